"""Runs handed-in test files on both sides of a change, and says what each test shows.

A test's result on the base decides whether it is sound: it must be red or green there as its file claims. Only then
does its result on the head say anything about the change.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.analysis.symbols import lacks_new_name, missing_names
from mini_ork.analysis.syntax import is_code
from mini_ork.certify import tripwires
from mini_ork.vcs.trees import edit_tree
from mini_ork.verify.delta.comparison import REPEATS, SplitChange, always_green, always_red
from mini_ork.verify.delta.runs import GRACE, Checkouts, selecting
from mini_ork.verify.report import clip
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Kind, Selection, Status, SuiteResult, Test, is_inside
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.subject import Subject

TASK = "task"  # As the `source` of a quotation.
MOST_FILES, LARGEST_FILE = 8, 100_000
_SHORTEST_QUOTE = 8
_OUTPUT = 1200
_UNSETTLED = (Status.LOST, Status.ABSENT, Status.NOT_RUN)


class Claim(StrEnum):
    """What a file's tests say of the base."""

    BUG = "bug"  # Red there: what the task asks for.
    NEIGHBOUR = "neighbour"  # Green there: what must stay as it is.


class TestFile(NamedTuple):
    path: str
    content: str
    kind: Claim
    rests_on: str = ""  # A quotation.
    source: str = TASK  # Or the path of the base's file that is quoted.

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> TestFile:
        return cls(**{**data, "kind": Claim(data["kind"])})


class Finding(StrEnum):
    RELATION = "relation"  # Red on the base, green on the head.
    DIFFERENTIAL = "differential"  # Green on both, and it reaches the changed code.
    UNRELATED = "unrelated"  # Green on both, and not seen to reach the changed code.
    REGRESSION = "regression"  # Green on the base, red on the head.
    INCOMPLETE = "incomplete"  # Red on both.
    UNGROUNDED = "ungrounded"  # Red on the head, and its quotation is not true. It neither refutes nor passes.
    DROPPED = "dropped"


class TestResult(NamedTuple):
    file: str
    test: str  # The runner's id. Empty where the whole file is dropped.
    finding: Finding
    detail: str = ""  # How it fails, or why it was dropped.

    @property
    def is_counter_example(self) -> bool:
        return self.finding in (Finding.REGRESSION, Finding.INCOMPLETE)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> TestResult:
        return cls(**{**data, "finding": Finding(data["finding"])})


def refusal(change: Change, file: TestFile) -> str:
    """Why a model may not hand in this file, if it may not. It can add tests, and replace or configure nothing."""
    path, parts = file.path, file.path.split("/")
    plain = re.fullmatch(r"[\w.+@/-]{1,200}", path) and posixpath.normpath(path) == path
    if not plain or any(part.startswith((".", "-")) or not part for part in parts):
        return "The path must be a plain one from the project's root."
    taken = {*change.files(change.base), *change.files(change.head)}
    if any(is_inside(each, path) or is_inside(path, each) for each in taken):
        return "That path is taken. Hand in a new file."
    if not (is_code(path) and change.is_test(path)) or re.search(r"conftest|[._-](config|setup)\.\w+$", parts[-1]):
        return "That is no test file. Name it and place it like the project's own."
    return f"It is longer than {LARGEST_FILE:,} characters." if len(file.content) > LARGEST_FILE else ""


def try_tests(subject: Subject, files: Sequence[TestFile], task: str | None) -> list[TestResult]:
    """What each test shows. A counter-example must quote its source truly, unless `task` is None."""
    found = []
    with Checkouts(subject.sites, "") as checkouts:
        for suite, own in _by_suite(subject, files):
            found += Trial(subject, _Runner(subject, suite, checkouts), own).results() if suite else _not_run(own)
    by_path = {file.path: file for file in files}
    return found if task is None else [_grounded(subject.change, by_path[each.file], each, task) for each in found]


class _Side(NamedTuple):
    """One file's tests on one tree."""

    tree: str
    result: SuiteResult
    tests: dict[str, Test]

    @property
    def failure(self) -> str:
        """Why there are no tests."""
        errors = [error.output for error in self.result.load_errors]
        return clip(errors[0] if errors else self.result.output, _OUTPUT)


class _Runner:
    """One suite, on trees with the handed-in files."""

    def __init__(self, subject: Subject, suite: Suite, checkouts: Checkouts) -> None:
        self._subject, self._suite, self._checkouts = subject, suite, checkouts
        self._attempts: dict[tuple[str, str], list[Status]] = {}

    def sides(self, tree: str, files: Sequence[TestFile]) -> dict[str, _Side]:
        """The files run together, and then alone where one that does not compile may have taken others with it."""
        tree_with_files = _with_files(self._subject.change, tree, files)
        result = self.run(tree_with_files, Selection([file.path for file in files], repeat=2))
        sides = {file.path: _Side(tree_with_files, result, _tests_of(file, result)) for file in files}
        for file in files:
            if len(files) > 1 and not sides[file.path].tests:
                sides |= self.sides(tree, [file])
        return sides

    def attempts(self, side: _Side, tests: Sequence[Test], times: int) -> dict[str, list[Status]]:
        """At least `times` results of each test, where they can be had. A crash loses those of the tests after it."""
        made = {test.id: self._attempts.setdefault((side.tree, test.id), _settled(side.result, test)) for test in tests}
        seed = 0
        while wanting := [test for test in tests if len(made[test.id]) < times]:
            seed += 1
            repeat = times - min(len(made[test.id]) for test in wanting)
            result = self.run(side.tree, selecting(wanting)._replace(repeat=repeat, seed=seed))
            gained = {test.id: _settled(result, test) for test in wanting}
            if lost := [test for test in wanting if not gained[test.id] and result.status_of(test) is Status.LOST]:
                if len(wanting) == 1:  # Alone, it is the one that hangs or ends the process.
                    made[lost[0].id] += [Status.LOST] * repeat
                elif not any(gained.values()):
                    self.attempts(side, lost[:1], times)
                    continue
            elif not any(gained.values()):
                break
            for test in wanting:
                made[test.id] += gained[test.id]
                if test.id in result.tests and not side.tests.get(test.id, test._replace(output="")).output:
                    side.tests[test.id] = result.tests[test.id]
        return made

    def run(self, tree: str, selection: Selection) -> SuiteResult:
        self._suite.warm(self._subject.sites, self._subject.change.base)
        result = self._suite.run(self._checkouts.at(tree), selection, self._subject.limit, silence=GRACE)
        if result.missing_tool and self._suite.fallback:
            first, self._suite = self._suite, self._suite.fallback
            if (other := self.run(tree, selection)).with_status(Status.PASSED, Status.FAILED):
                return other
            self._suite = first
        return result


class Trial:
    """The files of one suite, on the base and on the head."""

    def __init__(self, subject: Subject, runner: _Runner, files: Sequence[TestFile]) -> None:
        self._change, self._runner, self._files = subject.change, runner, files
        self._heads = runner.sides(self._change.head, files)
        self._bases = self._heads
        if self._change.base != self._change.head:
            self._bases = runner.sides(self._change.base, files)
            self._lend_test_helpers()
        self._tests = {file.path: {**self._bases[file.path].tests, **self._heads[file.path].tests} for file in files}

    def results(self) -> list[TestResult]:
        found = [result for file in self._files for result in self._judge(file)]
        changed = tripwires.on_changed_code(self._change)
        for file in self._files:
            if incomplete := [each for each in found if each.file == file.path and each.finding is Finding.INCOMPLETE]:
                wires = tripwires.on_named_code(self._change, file.path, file.content)
                reached = self._reached(wires, incomplete)
                why = "It fails without reaching the project's code.\n"
                found = [
                    _dropped(each, why + each.detail) if each in incomplete and each not in reached else each
                    for each in found
                ]
        reached = self._reached(changed, [each for each in found if each.finding is Finding.UNRELATED])
        return [each._replace(finding=Finding.DIFFERENTIAL) if each in reached else each for each in found]

    def _lend_test_helpers(self) -> None:
        """A file that does not load on the base may use a helper or a fixture that the change adds to the tests."""
        unloaded = [file for file in self._files if self._heads[file.path].tests and not self._bases[file.path].tests]
        if unloaded and (tree := SplitChange(self._change).new_tests_tree) != self._change.base:
            self._bases |= {path: side for path, side in self._runner.sides(tree, unloaded).items() if side.tests}

    def _judge(self, file: TestFile) -> Iterator[TestResult]:
        base, head = self._bases[file.path], self._heads[file.path]
        if problem := self._unusable(file, base, head):
            yield TestResult(file.path, "", Finding.DROPPED, problem)
            return
        tests = list(self._tests[file.path].values())
        as_claimed = always_red if file.kind is Claim.BUG else always_green
        before, after = self._on(base, tests, 1), self._on(head, tests, 1)
        sound = [test for test in tests if as_claimed(before[test.id])]
        # A pass by chance would only be weak evidence. A failure by chance would be a wrong verdict.
        turned = sound if file.kind is Claim.BUG else []
        for chosen, times in ([test for test in sound if always_red(after[test.id])], 1 + REPEATS), (turned, 2):
            before |= self._on(base, chosen, times)
            after |= self._on(head, chosen, times)
        for test in tests:
            yield self._result(file, test, before[test.id], after[test.id], as_claimed)

    def _on(self, side: _Side, tests: Sequence[Test], times: int) -> dict[str, list[Status]]:
        if side.tests:
            return self._runner.attempts(side, tests, times)
        return {test.id: [Status.FAILED] for test in tests}  # The file does not load there.

    def _unusable(self, file: TestFile, base: _Side, head: _Side) -> str:
        if not (base.tests or head.tests):
            return f"The project's runner found no test in it.\n{head.failure}"
        if not head.tests and (file.kind is Claim.BUG or not head.result.load_errors):
            return f"It does not run on the head.\n{head.failure}"
        if not base.tests:
            change = self._change
            with_file = Change(change.repository, change.base, head.tree, change.test_paths)
            if file.kind is Claim.NEIGHBOUR or not (base.result.timed_out or lacks_new_name(with_file, base.failure)):
                return f"It does not run on the base.\n{base.failure}"
        return ""

    def _result(
        self,
        file: TestFile,
        test: Test,
        before: list[Status],
        after: list[Status],
        as_claimed: Callable[[Sequence[Status]], bool],
    ) -> TestResult:
        base, head = self._bases[file.path], self._heads[file.path]
        result = TestResult(file.path, test.id, Finding.DROPPED, _output(head, test))
        if Status.SKIPPED in (*before, *after):
            return _dropped(result, "It is skipped.")
        if not (before and after):
            return _dropped(result, "It has no result on one side. Its name must be the same on both.")
        if not all(always_red(each) or always_green(each) for each in (before, after)):
            return _dropped(result, "It is flaky.")
        if not as_claimed(before):
            there = "passes" if always_green(after) else "fails"
            if file.kind is Claim.BUG:
                return _dropped(result, f"It passes on the base, so it shows no bug. It {there} on the head.")
            return _dropped(result, f"It fails on the base, and {there} on the head.\n{_output(base, test)}")
        if always_green(after):
            return result._replace(finding=Finding.RELATION if file.kind is Claim.BUG else Finding.UNRELATED, detail="")
        return result._replace(finding=Finding.INCOMPLETE if file.kind is Claim.BUG else Finding.REGRESSION)

    def _reached(self, wires: tripwires.Tripwires, results: Sequence[TestResult]) -> list[TestResult]:
        """Those whose tests notice the tripwires."""
        if not (results and wires.files):
            return []
        files = [file for file in self._files if any(each.file == file.path for each in results)]
        wired = edit_tree(self._change.repository, self._change.head, written=wires.files)
        tests = {each: self._tests[each.file][each.test] for each in results}
        tripped = self._runner.run(_with_files(self._change, wired, files), selecting(list(tests.values())))

        def notices(result: TestResult) -> bool:
            test, was = tests[result], Status.FAILED if result.is_counter_example else Status.PASSED
            status = tripped.status_of(test)
            if test.id in tripped.tests and status in (Status.PASSED, Status.FAILED):
                return status is not was or tripwires.MARK in tripped.output_of(test)
            if tripped.load_error(test) or not tripped.with_status(Status.FAILED):
                return wires.emptied or tripwires.MARK in tripped.output_of(test)
            return False  # Another test's crash came first.

        return list(filter(notices, results))


def _by_suite(subject: Subject, files: Sequence[TestFile]) -> Iterator[tuple[Suite | None, list[TestFile]]]:
    """Each file goes to the nearest suite above it. The scripts that run it are the head's."""
    change = subject.change
    groups: dict[Suite | None, list[TestFile]] = {}
    with_files = Change(change.repository, change.head, _with_files(change, change.head, files), change.test_paths)
    suites = find_suites(with_files, subject.project, subject.kickoff.test_command)[0] if files else []
    for file in files:
        holding = [suite for suite in suites if is_inside(file.path, suite.task.path)]
        suite = max(holding, key=lambda suite: (suite.runs(file.path), len(suite.task.path)), default=None)
        groups.setdefault(suite, []).append(file)
    yield from groups.items()


def _not_run(files: Sequence[TestFile]) -> list[TestResult]:
    return [TestResult(file.path, "", Finding.DROPPED, "No test command of the project covers it.") for file in files]


def _with_files(change: Change, tree: str, files: Sequence[TestFile]) -> str:
    written = {file.path: file.content.encode(errors="replace") for file in files}
    return edit_tree(change.repository, tree, written=written)


def _tests_of(file: TestFile, result: SuiteResult) -> dict[str, Test]:
    """Some runners do not say which file a test is in."""
    tests = (test for test in result.tests.values() if test.kind is Kind.TEST and test.status is not Status.NOT_RUN)
    return {test.id: test for test in tests if test.file == file.path or (not test.file and test.name in file.content)}


def _settled(result: SuiteResult, test: Test) -> list[Status]:
    found = result.tests.get(test.id)
    return [status for status in found.attempts if status not in _UNSETTLED] if found else []


def _output(side: _Side, test: Test) -> str:
    found = side.tests.get(test.id)
    return clip(found.output, _OUTPUT) if found and found.output else side.failure


def _dropped(result: TestResult, why: str) -> TestResult:
    return result._replace(finding=Finding.DROPPED, detail=why)


def _grounded(change: Change, file: TestFile, result: TestResult, task: str) -> TestResult:
    """A counter-example must rest on words that its author did not make up. Only the task can call for a change."""
    if not result.is_counter_example:
        return result
    if result.finding is Finding.INCOMPLETE:
        invented = missing_names(result.detail) & set(re.findall(r"\w+", file.content)) - set(re.findall(r"\w+", task))
        if invented:
            return _dropped(result, f"It fails on a name that does not exist, not on an assertion.\n{result.detail}")
    from_task = file.source == TASK or result.finding is Finding.INCOMPLETE
    quote, source = _words(file.rests_on), _words(task if from_task else change.text(change.base, file.source))
    if quote and quote in source and len(quote) >= min(_SHORTEST_QUOTE, len(source)):
        return result
    where = "the task" if from_task else f"the base's {file.source}"
    return result._replace(finding=Finding.UNGROUNDED, detail=f"`rests_on` is not in {where}.\n{result.detail}")


def _words(text: str) -> str:
    """Without the line breaks, comment marks and case in which a true quotation may differ."""
    return " ".join(re.findall(r"\w+", text.casefold()))
