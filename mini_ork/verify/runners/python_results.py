"""Runs pytest, unittest and Django, and parses the journal that guests in the project's Python keep of their tests."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mini_ork.verify.runners.adapter import Adapter, StepResults, TreeFiles
from mini_ork.verify.runners.junit_results import as_test, read_junit
from mini_ork.verify.runners.results import Kind, Status, Test
from mini_ork.verify.runners.shell import ShellCommand
from mini_ork.verify.sites import Ran

SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "requirements.txt", "mypy.ini")
_TEST_FILE = re.compile(r"((conf)?tests?|test_.*|.*_test)\.py")
_NEEDS_PYTEST = re.compile(r"(?m)pytest|^(async )?def test|^class Test\w*(\((object)?\))?:")
_BARE_ASSERTION = re.compile(r"(?m)^[ \t]*assert\b")
_IMPORTED = re.compile(r"(?m)^(?:[ \t]*(?:from|import) +|(?=pytest_plugins))(\w+|\.)")
_FALLBACK_REPORT = "fallback.xml"
_LAST_WORDS = 3000
_NO_TESTS = 5  # The exit code of pytest and unittest when they run nothing.
_BY_WEIGHT = (Status.NOT_RUN, Status.PASSED, Status.SKIPPED, Status.LOST, Status.FAILED)


class Python(Adapter):
    suffixes = (".py", ".pyi")
    hooks = True

    @classmethod
    def detect(cls, files: TreeFiles) -> str | None:
        if not files.is_package("manage.py", *SETTINGS):
            return None
        tests = _test_files(files)
        if not tests:
            return None
        settings = "\n".join(map(files.text, SETTINGS))
        # A folder in a path is not the tool.
        names_pytest = files.has("pytest.ini") or re.search(r"(?<!/)pytest", settings)
        if "django" in files.text("manage.py"):
            is_set_up = names_pytest and re.search(r"DJANGO_SETTINGS_MODULE|--ds\b", settings)
            if not is_set_up and not any(_NEEDS_PYTEST.search(files.text(str(test))) for test in tests):
                return "python3 manage.py test"
        if names_pytest:
            return "python3 -m pytest"
        for script in ("runtests.py", "tests/runtests.py"):
            if "django" in files.text(script):
                return f"python3 {script}"
        return unittest_command(files, tests) or "python3 -m pytest"

    @classmethod
    def fallback(cls, files: TreeFiles) -> str | None:
        """A project may name pytest in its settings, and have tests that need only unittest."""
        return unittest_command(files, _test_files(files))

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        is_django = command.program in ("manage", "django-admin", "django") and command.words[:1] == ["test"]
        return is_django or command.program in ("pytest", "py.test", "unittest")

    def environment(self) -> Mapping[str, str]:
        start, selection = self.start, self.start.selection
        tests = selection.tests
        plan = {
            "root": str(start.site.path),
            "reports": str(start.reports),
            "files": list(selection.files),
            "tests": None if tests is None else [test.id for test in tests if test.kind is Kind.TEST],
            "loads": [test.file for test in tests or () if test.kind is Kind.LOAD],
            "repeat": selection.repeat,
            "forks_late": selection.repeat > 1 and not _conftest_imports_code(start.files),
            "seed": selection.seed,
        }
        given = start.site.environment(start.folder)
        variables = {
            "MINI_ORK_TESTS": str(start.write("plan.json", json.dumps(plan))),
            "PYTHONHASHSEED": given.get("PYTHONHASHSEED") or str(selection.seed % 2**32),
        }
        # A Makefile or script that replaces PYTHONPATH keeps the guests out. Where they get in, they drop these.
        report = shlex.quote(f"--junitxml={start.reports / _FALLBACK_REPORT}")
        fallback = f"--maxfail=0 --continue-on-collection-errors -o junit_family=xunit1 {report}"
        return variables | {"PYTEST_ADDOPTS": f"{given.get('PYTEST_ADDOPTS', '')} {fallback}".strip()}

    def parse(self, ran: Ran) -> StepResults:
        names = self.start.report_names()
        if names == [_FALLBACK_REPORT]:
            return self._parse_fallback()
        journals = [_Journal(self.start.read(name), ran) for name in names if name != _FALLBACK_REPORT]
        tests: list[Test] = []
        latest: dict[str, int] = {}
        for journal in journals:
            for test in journal.tests():
                if journal.repetition and test.id in latest:
                    first = tests[latest[test.id]]
                    attempts = first.attempts + test.attempts
                    tests[latest[test.id]] = first._replace(attempts=attempts, output=first.output or test.output)
                else:
                    latest[test.id] = len(tests)
                    tests.append(test)
        problem = next(filter(None, (journal.problem() for journal in journals)), "")
        is_empty = bool(journals) and ran.code == _NO_TESTS and not problem
        return StepResults(tests, problem, code=0 if is_empty else None)

    def _parse_fallback(self) -> StepResults:
        cases, problem = read_junit([self.start.read(_FALLBACK_REPORT)])
        tests = [as_test(case, self.start) for case in cases]
        tests = [
            test._replace(file=test.file or ".", kind=Kind.LOAD) if not case.classname else test
            for case, test in zip(cases, tests, strict=True)
            if case.classname or test.status is Status.FAILED  # Not a module that skipped itself.
        ]
        return StepResults(tests, problem, ran_whole=True)


def _conftest_imports_code(files: TreeFiles) -> bool:
    """If so, repetitions fork before any conftest.py is loaded, so that each imports that code afresh."""
    texts = (files.text(name) for name in files.sources if name.rpartition("/")[2] == "conftest.py")
    imported = {name for text in texts for name in _IMPORTED.findall(text)}
    return not imported <= {"pytest", *sys.stdlib_module_names} - {"importlib"}


def _test_files(files: TreeFiles) -> list[Path]:
    return [Path(name) for name in files.sources if _TEST_FILE.fullmatch(name.rpartition("/")[2])]


def unittest_command(files: TreeFiles, tests: Sequence[Path]) -> str | None:
    """A command that finds all of the tests, if they need nothing but unittest."""
    texts = [files.text(str(file)) for file in tests]
    # A test's base class may come from a module of the project's. Bare assertions are then a sign of pytest.
    others = [text for text in texts if "unittest" not in text and "TestCase" not in text]
    has_conftest = any(file.name == "conftest.py" for file in tests)
    needs_pytest = any(map(_NEEDS_PYTEST.search, texts)) or any(map(_BARE_ASSERTION.search, others))
    if has_conftest or needs_pytest or len(others) == len(texts):
        return None
    pattern = "" if all(file.name.startswith("test") for file in tests) else " -p '*test*.py'"
    for start in (Path(), Path(os.path.commonpath([file.parent for file in tests]))):
        between = {up for file in tests for up in file.relative_to(start).parents[:-1]}
        if all(files.has(str(start / up / "__init__.py")) for up in between):
            return "python3 -m unittest discover" + (f" -s {shlex.quote(str(start))}" if start.parts else "") + pattern
    return None


class _Journal:
    """One session of a runner. The events are described in guest/mini_ork_journal.py."""

    def __init__(self, text: str, ran: Ran) -> None:
        self.repetition = 0
        self._last_words = ran.output[-_LAST_WORDS:]
        self._started: set[str] = set()
        self._known: dict[str, Test] = {}
        self._retried: set[str] = set()
        self._ending: str | None = None
        for line in text.split("\n"):
            with suppress(ValueError, TypeError, LookupError):  # The runner may have died in the middle of a line.
                self._take(*json.loads(line))

    def _take(self, event: str, *values: Any) -> None:
        if event == "session":
            self.repetition = int(values[0])
        elif event == "finished":
            self._ending = str(values[0])
        elif event in ("listed", "due"):
            name, file, function = map(str, values)
            status = Status.LOST if event == "due" else Status.NOT_RUN
            if name not in self._known or self._known[name].status is Status.NOT_RUN:
                self._known[name] = Test(name, file, function, (status,))
        elif event == "unloaded":
            file, output = map(str, values)
            self._known[file] = Test(file, file, file, (Status.FAILED,), output, Kind.LOAD)
        elif event == "started":
            self._started.add(values[0])
        elif event == "retried":
            self._retried.add(values[0])
            self._known[values[0]] = self._known[values[0]]._replace(output=str(values[1]))
        elif event == "ended":
            self._end(self._known[values[0]], Status(values[1]), str(values[2]))

    def _end(self, test: Test, status: Status, output: str) -> None:
        """A test can end more than once, as when its class's teardown fails. The worst outcome stands."""
        if test.status is not Status.LOST:
            status = max(status, test.status, key=_BY_WEIGHT.index)
        self._known[test.id] = test._replace(attempts=(status,), output=f"{test.output}\n{output}".strip())

    def tests(self) -> Iterator[Test]:
        for test in self._known.values():
            if test.status is Status.LOST and test.id in self._started:
                yield test._replace(output=f"The runner ended during this test.\n{self._last_words}")
            elif test.id in self._retried:
                yield test._replace(attempts=(Status.FAILED, *test.attempts))
            else:
                yield test

    def problem(self) -> str:
        if self._ending is None:
            return "The runner ended before it had finished."
        lost = sum(test.status is Status.LOST for test in self._known.values())
        return self._ending or (f"The runner gave no result for {lost} of the tests that it collected." if lost else "")
