# ruff: noqa: PTH118
"""Selects the tests of unittest and Django and keeps their journal, whichever program runs them."""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections import Counter
from functools import wraps

from mini_ork_journal import RunnerSession

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_NO_TESTS = 5
_FIXTURE = re.compile(r"(setUp|tearDown)(?:Class|Module) \((.+)\)")
_OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def hook_unittest(unittest: Any) -> None:
    """A session is the outermost of `unittest.main`, Django's `run_tests` and a suite's `run`."""
    _wrap(unittest.TestProgram, "__init__", _in_session)
    _wrap(unittest.TestSuite, "run", lambda run, *args, **named: _in_session(_run_suite, run, *args, **named))
    _wrap(unittest.TestLoader, "discover", _discover)
    _wrap(unittest.TestLoader, "_find_test_path", _load_path)
    _wrap(unittest.TestLoader, "loadTestsFromModule", _load_module)
    _wrap(unittest.TestLoader, "loadTestsFromName", _load_name)


def hook_django(runner: Any) -> None:
    _wrap(runner.DiscoverRunner, "run_tests", _in_session)
    _wrap(runner.DiscoverRunner, "build_suite", _build_django_suite)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **named: wrapper(original, *args, **named)))


class UnittestRecorder:
    """Follows one session. Each test that it has collected carries its id, file and name as `_mini_ork_test`."""

    current: UnittestRecorder | None = None

    def __init__(self, session: RunnerSession) -> None:
        self.session = session
        self.is_running = self.is_discovering = self.narrows = False
        self.loaded: set[str] = set()
        self._seen: Counter[str] = Counter()
        self._members: dict[str, list[str]] = {}  # The ids of the tests that are due, by class and by module.
        self._ended: set[str] = set()
        self._outcomes: dict[str, list[tuple[str, str]]] = {}

    @classmethod
    def outside_tests(cls) -> UnittestRecorder | None:
        return cls.current if cls.current and not cls.current.is_running else None

    def select(self, suite: Any) -> bool:
        """Prunes a suite to the selection, and says whether anything is left."""
        self.session.has_collected = True
        if hasattr(suite, "_tests"):
            suite._tests[:] = [each for each in suite._tests if each is not None and self.select(each)]
            return bool(suite._tests)
        return hasattr(suite, "_mini_ork_test") or not hasattr(suite, "id") or self._collect(suite)

    def _collect(self, test: Any) -> bool:
        kind = type(test)
        module, path = getattr(test, "_mini_ork_source", None) or _source(sys.modules.get(kind.__module__))
        if kind.__module__ == "unittest.loader":  # It stands for a module that failed to load, or skipped itself.
            file = self.session.relative(path) if hasattr(test, "_mini_ork_source") else ""
            is_reported = kind.__name__ == "_FailedTest" and self.session.loads(file)
            if is_reported:
                self.session.unloaded(file, str(test._exception))
            return is_reported
        name, function = test.id(), getattr(test, "_testMethodName", "")
        if hasattr(test, "_dt_test"):
            path, function = test._dt_test.filename or path, test._dt_test.name.rpartition(".")[2]
        elif module != kind.__module__:  # Each module that imports a class runs its tests again.
            name = f"{module}: {name}"
        file = self.session.relative(path) if path else ""
        name = self.session.steady(name).replace("__main__", file[: -len(".py")].replace("/", "."), 1)
        self._seen[name] += 1
        number = f" [no. {self._seen[name]}]" if self._seen[name] > 1 else ""
        if not self.session.collect(name, file, function, number):
            return False
        test._mini_ork_test = (name + number, file, function)
        for group in (kind.__module__, f"{kind.__module__}.{kind.__qualname__}"):
            self._members.setdefault(group, []).append(name + number)
        return True

    def follow(self, result: Any) -> None:
        result.failfast = False
        if vars(result).get("_mini_ork_recorder") is not self:
            result._mini_ork_recorder = self
            for method in (*_OUTCOMES, "startTest", "stopTest", "addSubTest"):
                if hasattr(result, method):
                    _wrap(result, method, self._listener(method))

    def _listener(self, method: str) -> Callable[..., Any]:
        def listen(original: Any, test: Any, *args: Any, **named: Any) -> Any:
            if UnittestRecorder.current is self:
                self._record(method, test, *args, *named.values())
            return original(test, *args, **named)

        return listen

    def _record(self, method: str, test: Any, *details: Any) -> None:
        known = getattr(test, "_mini_ork_test", None)
        if known and method == "startTest":
            self.session.write("started", known[0])
        elif known and method == "stopTest":
            self._end(known[0])
        elif known and method == "addSubTest":
            status, output = ("failed", _reason(details[1])) if details[1] else ("passed", "")
            self.session.subtest_ended(known, details[0]._subDescription(), status, output)
            self._outcomes.setdefault(known[0], []).append((status, output))
        elif method in _OUTCOMES:
            outcome = _OUTCOMES[method], _reason(details[0]) if details else ""
            known = known or getattr(getattr(test, "test_case", None), "_mini_ork_test", None)
            if known:
                self._outcomes.setdefault(known[0], []).append(outcome)
            else:
                self._end_group(str(test), *outcome)

    def _end(self, name: str) -> None:
        """A test with subtests has several outcomes. It is skipped only if none of them passed."""
        outcomes = self._outcomes.pop(name, [])
        self._ended.add(name)
        for status in ("failed", "passed", "skipped"):
            outputs = [output for each, output in outcomes if each == status]
            if outputs:
                self.session.ended(name, status, "\n".join(filter(None, outputs)))
                return

    def _end_group(self, description: str, status: str, output: str) -> None:
        """What befalls the fixture of a class or a module befalls its tests."""
        fixture = _FIXTURE.fullmatch(description)
        if fixture:
            for name in self._members.get(fixture[2], ()):
                if (name in self._ended) == (fixture[1] == "tearDown"):
                    self.session.ended(name, status, output)


def _in_session(function: Any, *args: Any, **named: Any) -> Any:
    session = RunnerSession.begin()
    if not session:
        return function(*args, **named)
    UnittestRecorder.current, problem = UnittestRecorder(session), ""
    try:
        return function(*args, **named)
    except SystemExit as stop:
        problem = "" if session.has_collected else "unittest stopped before it had collected the tests."
        if stop.code == _NO_TESTS and not session.is_whole:
            stop.code = 0
            stop.args = (0,)
        raise
    except Exception:
        if not session.has_collected:
            session.unloaded(".", traceback.format_exc())
        raise
    finally:
        UnittestRecorder.current = None
        session.finish(problem)


def _run_suite(run: Any, suite: Any, result: Any, *args: Any, **named: Any) -> Any:
    recorder = UnittestRecorder.outside_tests()
    if not recorder:
        return run(suite, result, *args, **named)
    recorder.select(suite)
    recorder.follow(result)
    recorder.is_running = True
    try:
        return run(suite, result, *args, **named)
    finally:
        recorder.is_running = False


def _build_django_suite(build: Any, runner: Any, *args: Any, **named: Any) -> Any:
    """Selecting this early spares the databases that only other tests need. Workers would keep no journal."""
    recorder = UnittestRecorder.outside_tests()
    if not recorder:
        return build(runner, *args, **named)
    runner.parallel = 1
    suite = build(runner, *args, **named)
    recorder.select(suite)
    return suite


def _discover(discover: Any, *args: Any, **named: Any) -> Any:
    """Imports only the selected files. One that is not found so may be loaded by another, through `load_tests`."""
    recorder = UnittestRecorder.outside_tests()
    if not recorder or recorder.is_discovering or not recorder.session.files:
        return discover(*args, **named)
    recorder.is_discovering = recorder.narrows = True
    try:
        suite = discover(*args, **named)
        recorder.narrows = False
        return suite if recorder.loaded.issuperset(recorder.session.files) else discover(*args, **named)
    finally:
        recorder.is_discovering = recorder.narrows = False


def _load_path(find: Any, loader: Any, path: str, *args: Any, **named: Any) -> Any:
    recorder = UnittestRecorder.outside_tests()
    file = recorder.session.relative(path) if recorder else ""
    if recorder and recorder.narrows and not recorder.session.loads(file):
        return None, False
    tests, recurse = find(loader, path, *args, **named)
    if tests is not None:
        _mark(tests, ("", path))
        if recorder:
            recorder.loaded.add(file)
    return tests, recurse


def _load_module(load: Any, loader: Any, module: Any, *args: Any, **named: Any) -> Any:
    return _mark(load(loader, module, *args, **named), _source(module))


def _load_name(load: Any, loader: Any, name: str, *args: Any, **named: Any) -> Any:
    """A test that is named has its class's file. A name that fails to load has the file that it spells."""
    suite = load(loader, name, *args, **named)
    parts = name.split(".")
    paths = (os.path.join(*parts[:end]) + ".py" for end in range(len(parts), 0, -1))
    failures = [test for test in _leaves(suite) if type(test).__name__ == "_FailedTest"]
    for test in failures:
        _mark(test, ("", next(filter(os.path.isfile, paths), os.curdir)))
    return suite


def _source(module: Any) -> tuple[str, str]:
    return getattr(module, "__name__", ""), getattr(module, "__file__", None) or ""


def _mark(suite: Any, source: tuple[str, str]) -> Any:
    """Notes on each test the module that it was loaded from. The innermost is noted first, and stands."""
    for test in _leaves(suite):
        getattr(test, "__dict__", {}).setdefault("_mini_ork_source", source)
    return suite


def _leaves(suite: Any) -> Iterator[Any]:
    if hasattr(suite, "_tests"):
        for each in suite._tests:
            yield from _leaves(each)
    else:
        yield suite


def _reason(detail: Any) -> str:
    """Why a test was skipped, or its traceback without unittest's own frames."""
    if not isinstance(detail, tuple):
        return str(detail)
    return "".join(part for part in traceback.format_exception(*detail) if "/unittest/case.py" not in part)
