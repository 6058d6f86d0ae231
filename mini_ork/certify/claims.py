"""What `certify` is asked to try, and the two checks of it that need no model: the reproduction and the delta."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.analysis.syntax import language_of
from mini_ork.analysis.tests import likely_tests
from mini_ork.certify.trial import Claim, Finding, TestFile, TestResult, try_tests
from mini_ork.verify.delta.judge import check_change
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.report import Report, clip
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.subject import Subject
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import Result

# For a test from outside the project's tests: a name that its language's runners collect.
_NAMES = {
    "python": "test_certify_reproduction",
    "go": "certify_reproduction_test",
    "javascript": "certify_reproduction.test",
}
_SHOWN = 4


class Reproduction(NamedTuple):
    """A test file that shows the bug. With no `source`, the change's own tests are meant."""

    source: str = ""
    path: str = ""  # From the repository's root, or the bare name of a file outside it.
    issue: str = ""  # The task, if a model wrote the file.
    name: str = ""  # Of the tests that count, if not all do.


class Request(NamedTuple):
    """The inputs of a certification. A certificate has the same keys, so that it can be repeated."""

    base: str
    head: str
    task: str
    test: Reproduction = Reproduction()
    tests: tuple[TestFile, ...] | None = None  # An earlier challenge's files. With them, no model is asked.
    doubt: str = ""  # What its model had against its own counter-examples.

    def to_json(self) -> dict[str, Any]:
        tests = None if self.tests is None else [file._asdict() for file in self.tests]
        return {**self._asdict(), "test": self.test._asdict(), "tests": tests}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Request:
        test = Reproduction(**data["test"])
        tests = None if data.get("tests") is None else tuple(map(TestFile.from_json, data["tests"]))
        return cls(data["base"], data["head"], data.get("task", test.issue), test, tests, data.get("doubt", ""))


def check_delta(subject: Subject) -> Report:
    """The judge of `verify`. A change that brings no test passes if it breaks none: the reproduction comes next."""
    report = check_change(subject)
    if report.if_approved:
        return report._replace(if_approved=_as_delta(subject, report.if_approved))
    return _as_delta(subject, report)


def _as_delta(subject: Subject, report: Report) -> Report:
    if report.verdict is not Result.VACUOUS:
        return report
    levels = {name: level for name, level in report.levels.items() if name != "target"}
    if not any(find_suites(subject.change, subject.project, subject.kickoff.test_command)):
        levels = {"preserve": Level(LevelStatus.NOT_APPLICABLE, "The project has no tests.")}
    elif levels["preserve"].status is not LevelStatus.PROVEN:
        return report._replace(verdict=Result.UNVERIFIED, revisable=False)
    return report._replace(verdict=Result.PASS, detail=levels["preserve"].detail, revisable=False, levels=levels)


def check_reproduction(subject: Subject, test: Reproduction) -> tuple[Report, TestFile, list[TestResult]]:
    """Whether the file is red on the base and green on the head. Also gives it as it was placed, and its results."""
    file = TestFile(_place(subject.change, test.path), test.source, Claim.BUG)
    results = _named(try_tests(subject, [file], None), test.name)
    if any(each.test and each.finding is Finding.DROPPED for each in results):  # Green on the base, perhaps.
        kept = _named(try_tests(subject, [file._replace(kind=Claim.NEIGHBOUR)], None), test.name)
        broken = {each.test: each for each in kept if each.finding is Finding.REGRESSION}
        results = [broken.get(each.test, each) for each in results]
    return _judged(test, results), file, results


def reproduced(tests: Sequence[str]) -> Report:
    detail = f"Red on the base, green on the head: {first_few(list(tests), _SHOWN)}"
    ran = Level(LevelStatus.PROVEN, "The reproduction ran on the head.")
    levels = {"executes": ran, "target": Level(LevelStatus.PROVEN, detail)}
    return Report(Result.PASS, detail, turned_green=tuple(tests), levels=levels)


def not_reproduced(detail: str) -> Report:
    return Report(Result.UNVERIFIED, detail, levels={"target": Level(LevelStatus.UNVERIFIED, detail)})


def _judged(test: Reproduction, results: Sequence[TestResult]) -> Report:
    red = [each for each in results if each.is_counter_example]
    if red and test.issue:  # Its author saw neither the change nor this failure, so it may just have guessed wrong.
        doubt = "The model's reproduction does not pass on the head, so either it or the change is wrong."
        return not_reproduced(_listed(doubt, red))
    if red:
        failure = "The reproduction does not pass on the head."
        return Report(Result.FAIL, _listed(failure, red), levels={"target": Level(LevelStatus.REFUTED, failure)})
    if turned := [each.test for each in results if each.finding is Finding.RELATION]:
        return reproduced(turned)
    if not results:
        return not_reproduced(f'{test.path} has no test named "{test.name}".')
    return not_reproduced(_listed("The reproduction shows no bug on the base.", results))


def _listed(title: str, results: Sequence[TestResult]) -> str:
    return clip("\n".join([title, *(f"{each.test or each.file}\n{each.detail}" for each in results[:_SHOWN])]))


def _named(results: Sequence[TestResult], name: str) -> list[TestResult]:
    """Runners join a test's file, class and name each in their own way, so only the words are compared."""

    def words(text: str) -> str:
        return " ".join(["", *re.findall(r"\w+", text), ""])

    return [each for each in results if not (name and each.test) or words(name) in words(each.test)]


def _place(change: Change, path: str) -> str:
    """Where the file lies among the project's tests, or else beside them, so that it can use their fixtures."""
    if change.is_test(path) and ("/" in path or path in change.files(change.head)):
        return path
    given = PurePosixPath(path or "reproduction.py")  # The first certificates hold Python, and may name no file.
    language = language_of(given.name)
    tests = [each for each in change.files(change.head) if language_of(each) == language and change.is_test(each)]
    beside = likely_tests(change, tests) or tests or [""]
    return posixpath.join(posixpath.dirname(beside[0]), _NAMES.get(language or "", given.stem) + given.suffix)
