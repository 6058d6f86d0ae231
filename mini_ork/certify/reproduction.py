"""The reproduction stage: a test that is red on the base, for a reason that lies in the project's code."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.certify.findings import Stage
from mini_ork.certify.lab import TEST_SECONDS, Lab, Recorded
from mini_ork.verify.levels import LevelStatus
from mini_ork.verify.report import clip
from mini_ork.verify.runners.results import Kind, SuiteResult, Test
from mini_ork.verify.runners.results import Status as Ended

_NAME = "test_certify_reproduction.py"
_EXCEPTION = re.compile(r"\b[A-Z]\w+(?:Error|Exception)\b")
_MISSING_NAME = re.compile(
    r"\b(?:ImportError|ModuleNotFoundError|NameError)\b|unexpected keyword argument|positional arguments? but \d+"
    r"|AttributeError: (?!'(?:NoneType|str|bytes|int|float|bool|list|tuple|dict|set)' object)"
)
_FRAME = re.compile(r'(?m)File "([^"\n]+)", line \d+|^(\S+\.py):\d+:')
_NOT_THE_PROJECTS = re.compile(r"^(?:/|<|\.\./)|site-packages")


class Reproduction(NamedTuple):
    source: str
    path: str = ""  # Where it lies in the repository, if it does.
    issue: str = ""  # Set when a model wrote it.

    def place(self, lab: Lab) -> str:
        """Beside the project's tests, so that it can use their fixtures."""
        if self.path and lab.subject.change.is_test(self.path):
            return self.path
        folders = {name.partition("/")[0] for name in lab.files.sources if "/" in name}
        folder = next((name for name in ("tests", "test") if name in folders), ".")
        return Path(lab.folder, folder, _NAME).as_posix()


def changed_tests(change: Change) -> dict[str, bytes]:
    """The base gets them too, so that a changed fixture or hook cannot pass for a fix."""
    files = {path: change.read(change.head, path) for path in change.paths if change.is_test(path)}
    return {path: content for path, content in files.items() if content is not None}


def has_tests(result: SuiteResult) -> bool:
    return any(test.kind is Kind.TEST for test in result.tests.values())


def _red(result: SuiteResult) -> list[Test]:
    return result.with_status(Ended.FAILED, Ended.LOST)


def failing(change: Change, result: SuiteResult) -> list[Test]:
    """Red, and not just for want of a name. The same error raised inside the project's own code is a bug."""

    def stops_at_a_name(output: str) -> bool:
        files = ("".join(groups) for groups in _FRAME.findall(output))
        inside = any(not _NOT_THE_PROJECTS.search(file) and not change.is_test(file) for file in files)
        return bool(_MISSING_NAME.search(output)) and not inside

    return [test for test in _red(result) if not stops_at_a_name(result.output_of(test))]


def on_base(change: Change, test: Reproduction, result: SuiteResult, calls: Recorded, command: str) -> Stage:
    red = failing(change, result)
    output = clip("\n".join(map(result.output_of, red)) or result.output, 2500)
    if fault := _fault(test, result, red, bool(calls), output):
        return Stage(LevelStatus.UNVERIFIED, f"{fault}\n{output}", facts={"command": command})
    names = [each.id for each in red]
    return Stage(
        LevelStatus.PROVEN, f"Red on the base: {', '.join(names)}.", facts={"command": command, "output": output}
    )


def _fault(test: Reproduction, result: SuiteResult, red: list[Test], calls_the_project: bool, output: str) -> str:
    if not _red(result):
        return "The test does not fail on the base, so it does not show the bug."
    if result.timed_out and not test.issue:  # The bug may be a hang.
        return ""
    if not red and not result.missing_tool:
        return "On the base the test fails only because a name is missing. It must use names that exist there."
    if not has_tests(result) and (result.missing_tool or not calls_the_project):
        return "The test cannot be run on the base. Its runner and all that it imports must be installed."
    if test.issue and not calls_the_project:
        return "The test never calls the project's code."
    named = set(_EXCEPTION.findall(test.issue)) - {"AssertionError"}
    if named and not any(name in output for name in named):
        return f"The issue speaks of {', '.join(sorted(named))}, and the test fails for another reason."
    return ""


def on_head(change: Change, base: SuiteResult, head: SuiteResult) -> Stage | None:
    """What stands against the fix, if anything."""
    due = [test for test in (*failing(change, base), *base.with_status(Ended.PASSED)) if test.kind is Kind.TEST]
    red = _red(head)
    bad = [test.id for test in (*red, *due) if head.status_of(test) is not Ended.PASSED]
    if not bad and any(test.kind is Kind.TEST for test in head.with_status(Ended.PASSED)):
        return None
    if head.timed_out and base.timed_out:
        return Stage(LevelStatus.UNVERIFIED, f"The reproduction ends on neither side within {TEST_SECONDS} s.")
    names, output = ", ".join(dict.fromkeys(bad)) or "no test ran", "\n".join(map(head.output_of, red[:2]))
    return Stage(
        LevelStatus.REFUTED, f"The reproduction does not pass on the head: {names}.\n{clip(output, 2000)}".strip()
    )
