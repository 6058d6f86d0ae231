"""Gives unittest a JUnit report, whichever command starts its runner. Runs in the project's Python."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def record_when_loaded(loader: Any) -> None:
    execute = loader.exec_module

    def exec_module(module: Any) -> None:
        execute(module)
        _record(module.TextTestRunner, sys.modules["unittest.result"].TestResult)

    loader.exec_module = exec_module


def _record(runner: Any, result: Any) -> None:
    run, start = runner.run, result.startTest

    def start_test(self: Any, test: Any) -> None:
        vars(self).setdefault("mini_ork_started", []).append(test.id())
        start(self, test)

    def run_and_report(self: Any, test: Any) -> Any:
        folder = os.environ.get("MINI_ORK_REPORTS")
        if not folder or "PYTEST_CURRENT_TEST" in os.environ:
            return run(self, test)
        del os.environ["MINI_ORK_REPORTS"]  # Suites that the tests themselves run are not the project's.
        if only := os.environ.get("MINI_ORK_ONLY"):
            _keep(test, {file.rpartition("/")[2][: -len(".py")] for file in only.splitlines()})
        self.failfast = self.failfast or "MINI_ORK_FAIL_FAST" in os.environ
        try:
            outcome = run(self, test)
        finally:
            os.environ["MINI_ORK_REPORTS"] = folder
        _write(outcome, folder)
        return outcome

    runner.run, result.startTest = run_and_report, start_test


def _keep(test: Any, modules: set[str]) -> bool:
    """Prunes a suite to the tests of these modules, and says whether any is left."""
    if not hasattr(test, "_tests"):
        return not modules.isdisjoint(test.id().split("."))
    test._tests[:] = [each for each in test._tests if _keep(each, modules)]
    return bool(test._tests)


def _write(result: Any, folder: str) -> None:
    import re
    import tempfile
    from xml.etree.ElementTree import Element, ElementTree, SubElement

    suite = Element("testsuite")
    cases = {name: SubElement(suite, "testcase", name=name) for name in getattr(result, "mini_ork_started", ())}
    surprises = [(test, "unexpected success") for test in result.unexpectedSuccesses]
    marks = {
        "failure": result.failures + result.errors + surprises,
        "skipped": result.skipped + result.expectedFailures,
    }
    for tag, entries in marks.items():
        for test, text in entries:
            name = getattr(test, "test_case", test).id()  # A subtest counts for its test.
            if name not in cases:
                cases[name] = SubElement(suite, "testcase", name=name)
            SubElement(cases[name], tag).text = re.sub("[\0-\b\v-\x1f\ud800-\udfff\ufffe\uffff]", "?", str(text))
    with tempfile.NamedTemporaryFile(dir=folder, suffix=".xml", delete=False) as file:
        ElementTree(suite).write(file, encoding="utf-8")
