# ruff: noqa: PTH110
"""A pytest plugin that selects tests and keeps their journal, whichever command starts pytest. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import gc
import os
import sys
import traceback

import pytest
from mini_ork_journal import PLAN, SHARED_JOURNAL, RunnerSession

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

    Wrapper = Generator[None, Any, None]

_FEW = 50  # Tests that are not worth starting xdist's workers for.
_NO_TESTS, _USAGE_ERROR = 5, 4
_EVERY_TEST = {
    "maxfail": 0,
    "continue_on_collection_errors": True,
    "lf": False,
    "failedfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
}


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> Wrapper:
    """The last moment before any of the project's files is imported."""
    session = RunnerSession.begin(can_wait=True)
    if not session:
        yield
        return
    recorder = PytestRecorder(session)
    early_config.add_cleanup(lambda: session.finish(recorder.problem))
    early_config.pluginmanager.register(recorder)
    if not session.is_whole:
        early_config.known_args_namespace.cov_source = []
        gc.freeze()  # pytest ends with several full collections, which need not visit its own objects.
    if session.only_lists:  # Rewriting assertions and collecting garbage take much of a listing's time.
        sys.meta_path[:] = [each for each in sys.meta_path if each is not early_config.pluginmanager.rewrite_hook]
        gc.disable()
    outcome = yield
    if outcome.excinfo:
        error = outcome.excinfo[1].__cause__ or outcome.excinfo[1]
        session.unloaded(".", "".join(traceback.format_exception(type(error), error, error.__traceback__)))


class PytestRecorder:
    """Under xdist the workers record their own tests, and the controller only the session."""

    def __init__(self, session: RunnerSession) -> None:
        self.session = session
        self.problem = ""
        self._is_controller = False
        self._tests: dict[str, tuple[str, str, str]] = {}  # Each node id's test: its id, file and name.
        self._reports: dict[str, list[Any]] = {}
        self._first_failures: dict[str, str] = {}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        options, plan = vars(config.option), self.session.plan
        options.update({name: value for name, value in _EVERY_TEST.items() if name in options})
        if options.get("randomly_seed") == "default":
            options["randomly_seed"] = plan["seed"] + self.session.repetition
        is_small = plan["tests"] is not None and len(plan["tests"]) <= _FEW
        if "numprocesses" in options and (is_small or plan["repeat"] > 1):
            options.update(numprocesses=0, dist="no", distload=False, tx=[])
        yield

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        self._is_controller = self.session.has_collected = True
        os.environ.update({PLAN: self.session.plan_file, SHARED_JOURNAL: self.session.journal})

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        """The files that the command or `testpaths` name are not offered to `pytest_ignore_collect`."""
        config = session.config
        self.session.repeat_from_here()
        if not self.session.is_whole:
            config.args[:] = [each for each in config.args if self._keeps(str(each), config.option.pyargs)]

    def _keeps(self, argument: str, may_be_module: bool) -> bool:
        path = argument.partition("::")[0]
        return self.session.loads(self.session.relative(path)) if os.path.exists(path) else may_be_module

    def _ignores(self, path: Any) -> bool | None:
        """Never False, which would collect what the project's settings leave out."""
        name = self.session.relative(path)
        return None if name.endswith("/__init__.py") or self.session.loads(name) else True

    if hasattr(pytest, "version_tuple"):  # Version 7 has it, and renamed the argument.

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
            return self._ignores(collection_path)

    else:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, path: Any) -> bool | None:  # type: ignore[misc]
            return self._ignores(path)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Wrapper:
        outcome = yield
        if not outcome.excinfo and outcome.get_result().failed:
            self.session.unloaded(self._file(collector), outcome.get_result().longreprtext)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed and not report.nodeid and not self._is_controller:  # Before version 8, a folder's conftest.py.
            self.session.unloaded(".", report.longreprtext)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Wrapper:
        yield
        self._tests = {item.nodeid: self._identify(item) for item in items}
        items[:] = [item for item in items if self.session.collect(*self._tests[item.nodeid])]
        self.session.has_collected = True
        if self.session.only_lists:
            gc.freeze()

    def _identify(self, item: Any) -> tuple[str, str, str]:
        """A node id depends on pytest's root folder and on xdist's groups, so the id is made of the nodes' names."""
        names, node = [], item
        while node is item or not isinstance(node, (pytest.File, pytest.Session)):
            names.append(node.name)
            node = node.parent
        file = self._file(item)
        name = "::".join([file or item.nodeid.partition("::")[0], *(each for each in reversed(names) if each != "()")])
        function = item.name.partition("[")[0]
        return self.session.steady(name), file, function.rpartition(".")[2] if file.endswith(".py") else function

    def _file(self, node: Any) -> str:
        return str(self.session.relative(getattr(node, "path", None) or node.fspath))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if nodeid in self._tests:
            self.session.write("started", self._tests[nodeid][0])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any) -> Wrapper:
        """Plugins that retry a test hide its failures from `pytest_runtest_logreport`."""
        outcome = yield
        if not outcome.excinfo and outcome.get_result().failed:
            self._first_failures.setdefault(item.nodeid, outcome.get_result().longreprtext)

    def pytest_runtest_logreport(self, report: Any) -> None:
        test = self._tests.get(report.nodeid)
        if not test:
            return
        reports = self._reports.setdefault(report.nodeid, [])
        if report.outcome == "rerun":
            reports.clear()
        elif type(report).__name__.lower() == "subtestreport":
            description = report.head_line.partition(" ")[2]
            self.session.subtest_ended(test, description, report.outcome, report.longreprtext)
            reports += [report] if report.failed else []
        else:
            reports.append(report)
            if report.when == "teardown":
                self._end(test[0], report.nodeid)

    def _end(self, name: str, nodeid: str) -> None:
        reports = self._reports.pop(nodeid)
        failed, skipped = [each for each in reports if each.failed], [each for each in reports if each.skipped]
        if failed or skipped:
            output = "\n".join(map(_reason, failed or skipped))
            self.session.ended(name, "failed" if failed else "skipped", output)
        elif any(each.when == "call" for each in reports):
            if nodeid in self._first_failures:
                self.session.write("retried", name, self._first_failures[nodeid])
            self.session.ended(name, "passed")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Wrapper:
        yield
        if self.session.is_late_fork:
            self.session.finish(self.problem)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if self._is_controller:
            del os.environ[SHARED_JOURNAL]
        if exitstatus == _NO_TESTS and not self.session.is_whole:
            session.exitstatus = 0
        if not self.session.has_collected and exitstatus != _USAGE_ERROR:
            self.problem = "pytest stopped before it had collected the tests."

    def pytest_internalerror(self) -> None:
        self.problem = "pytest stopped with an internal error."


def _reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"Expected failure. {report.wasxfail}".strip()
    return str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext)
