"""Runs handed-in test files on both sides of a change, and says what each test shows.

A test's result on the base decides whether it is sound: it must be red or green there as its file claims. Only then
does its result on the head say anything about the change.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum
from itertools import chain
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
_PATIENCE, _SLOWER = 10.0, 5  # A run hangs once it is silent for these seconds and this multiple of the slowest run.

_Key = tuple[str, str]  # A handed-in file's path, and a test's id.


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
    for suite, own in _by_suite(subject, files):
        with Checkouts(subject.sites, _with_files(subject.change, subject.change.head, own)) as checkouts:
            found += Trial(subject, _Runner(subject, suite, checkouts), own).results() if suite else _not_run(own)
    by_path = {file.path: file for file in files}
    return found if task is None else [_grounded(subject.change, by_path[each.file], each, task) for each in found]


class _Side(NamedTuple):
    """One file's tests on one tree."""

    tree: str
    tests: dict[str, Test]
    result: SuiteResult
    failure: str  # Why there are no tests, if there are none.


class _Runner:
    """One suite, on trees with the handed-in files. It keeps every result, so that no run is made twice."""

    def __init__(self, subject: Subject, suite: Suite, checkouts: Checkouts) -> None:
        self._subject, self._suite, self._checkouts = subject, suite, checkouts
        self._seen: dict[tuple[str, str], Test] = {}
        self._untidy: set[tuple[str, str]] = set()  # They passed once, and then failed in the same checkout.
        self._slowest = 0.0

    def sides(self, tree: str, files: Sequence[TestFile], repeat: int = 2) -> dict[str, _Side]:
        """The files run together, and then alone where one that does not compile may have taken others with it."""
        with_files = _with_files(self._subject.change, tree, files)
        result = self._run(with_files, Selection([file.path for file in files], repeat=repeat))
        sides: dict[str, _Side] = {}
        for file in files:
            tests = _tests_of(file, result)
            own_errors = [error for error in result.load_errors if error.file == file.path]
            if len(files) > 1 and not (tests or own_errors):
                sides |= self.sides(tree, [file], repeat)
                continue
            failure = next((error.output for error in own_errors or result.load_errors), "") or result.output
            sides[file.path] = _Side(with_files, tests, result, clip(failure, _OUTPUT))
            self._record(with_files, result, tests.values())
        return sides

    def seen(self, tree: str, test: Test) -> Test:
        """The test with all of its attempts on that tree so far, and the output of its first failure."""
        return self._seen.get((tree, test.id), test._replace(attempts=(), output=""))

    def repeat(self, tree: str, tests: Sequence[Test], times: int) -> None:
        """Runs them until each has `times` results, is seen to be flaky, or can get no more."""
        while wanting := [test for test in tests if _wants(self.seen(tree, test).attempts, times)]:
            done = min(len(self.seen(tree, test).attempts) for test in wanting)
            fresh = any((tree, test.id) in self._untidy for test in wanting)
            selection = selecting(wanting)._replace(repeat=1 if fresh else times - done, seed=done + 1, exact=True)
            result = self._run(tree, selection, fresh)
            if not self._record(tree, result, wanting):
                lost = [test for test in wanting if result.status_of(test) is Status.LOST]
                if len(wanting) == 1 or not lost:
                    return
                # A crash or a hang loses the results of the tests after it, so the first suspect runs alone.
                self.repeat(tree, lost[:1], times)
                tests = [test for test in tests if test != lost[0]]

    def _record(self, tree: str, result: SuiteResult, tests: Collection[Test]) -> bool:
        """Whether any of them gained a result."""
        gained = False
        for test in tests:
            attempts = tuple(each for each in result.attempts_of(test) if each not in _UNSETTLED)
            if test.id not in result.tests:
                attempts = ()
            if not attempts and _ended_the_run(test, result):
                attempts = (Status.LOST,) * (1 + REPEATS if result.timed_out else len(result.attempts_of(test)))
            if not attempts:
                continue
            gained, key, old = True, (tree, test.id), self.seen(tree, test)
            attempts = old.attempts + attempts
            if attempts[0] is Status.PASSED and always_red(attempts[1:]) and key not in self._untidy:
                self._untidy.add(key)
                attempts = attempts[:1]
            output = old.output or result.tests.get(test.id, old).output
            if not output and Status.LOST in attempts:
                output = f"It {'hangs' if result.timed_out else 'ends the process'}.\n{result.output}"
            self._seen[key] = old._replace(attempts=attempts, output=output)
        return gained

    def _run(self, tree: str, selection: Selection, fresh: bool = False) -> SuiteResult:
        self._suite.warm(self._subject.sites, self._subject.change.base)
        silence = min(GRACE, _PATIENCE + _SLOWER * self._slowest) if self._slowest else GRACE
        result = self._suite.run(self._checkouts.at(tree, fresh), selection, self._subject.limit, silence)
        if result.missing_tool and self._suite.fallback:
            first, self._suite = self._suite, self._suite.fallback
            other = self._run(tree, selection)
            if _has_tests(other):
                return other
            self._suite = first
        if _has_tests(result) and not result.timed_out:
            self._slowest = max(self._slowest, result.seconds)
        return result


class Trial:
    """The files of one suite, on the base and on the head."""

    def __init__(self, subject: Subject, runner: _Runner, files: Sequence[TestFile]) -> None:
        self._change, self._runner, self._files = subject.change, runner, {file.path: file for file in files}
        self._heads = runner.sides(self._change.head, files)
        self._bases = self._heads
        if self._change.base != self._change.head:
            self._bases = runner.sides(self._change.base, files)
            self._lend_test_helpers()
        self._problems = {path: problem for path in self._files if (problem := self._unusable(path))}
        self._tests = {
            (path, name): test
            for path in self._files
            if path not in self._problems
            for name, test in (self._heads[path].tests | self._bases[path].tests).items()
        }

    def results(self) -> list[TestResult]:
        self._repeat(list(self._tests), 1)
        sound = [key for key in self._tests if self._is_as_claimed(key) and not self._is_explained(key)]
        # A pass by chance would only be weak evidence. A failure by chance would be a wrong verdict.
        self._repeat([key for key in sound if always_red(self._on(self._heads, key).attempts)], 1 + REPEATS)
        self._repeat([key for key in sound if self._files[key[0]].kind is Claim.BUG], 2)
        found = {key: self._result(key) for key in self._tests if not self._is_explained(key)}
        if red := [key for key in found if found[key].finding is Finding.INCOMPLETE]:
            contents = {path: self._files[path].content for path, _ in red}
            for key in set(red) - self._reaching(tripwires.on_named_code(self._change, contents), red):
                found[key] = _dropped(found[key], f"It fails without calling the project's code.\n{found[key].detail}")
        if green := [key for key in found if found[key].finding is Finding.UNRELATED]:
            for key in self._reaching(tripwires.on_changed_code(self._change), green):
                found[key] = found[key]._replace(finding=Finding.DIFFERENTIAL)
        return [*found.values(), *(TestResult(path, "", Finding.DROPPED, why) for path, why in self._problems.items())]

    def _lend_test_helpers(self) -> None:
        """A file that does not load on the base may use a helper or a fixture that the change adds to the tests."""
        unloaded = [
            file for path, file in self._files.items() if self._heads[path].tests and not self._bases[path].tests
        ]
        if unloaded and (tree := SplitChange(self._change).new_tests_tree) != self._change.base:
            self._bases |= {path: side for path, side in self._runner.sides(tree, unloaded).items() if side.tests}

    def _unusable(self, path: str) -> str:
        base, head, claim = self._bases[path], self._heads[path], self._files[path].kind
        if not (base.tests or head.tests):
            return f"The project's runner found no test in it.\n{head.failure}"
        if not head.tests and (claim is Claim.BUG or not head.result.load_errors):
            return f"It does not run on the head.\n{head.failure}"
        if not base.tests:
            change = self._change
            with_file = Change(change.repository, change.base, head.tree, change.test_paths)
            if claim is Claim.NEIGHBOUR or not (base.result.timed_out or lacks_new_name(with_file, base.failure)):
                return f"It does not run on the base.\n{base.failure}"
        return ""

    def _repeat(self, keys: Sequence[_Key], times: int) -> None:
        for sides in (self._bases, self._heads):
            for tree, group in _by_tree(sides, keys).items():
                self._runner.repeat(tree, [self._tests[key] for key in group], times)

    def _on(self, sides: dict[str, _Side], key: _Key) -> Test:
        """A test fails on a side where its file does not load."""
        side, test = sides[key[0]], self._tests[key]
        if side.tests:
            return self._runner.seen(side.tree, test)
        return test._replace(attempts=(Status.FAILED,), output=side.failure)

    def _is_as_claimed(self, key: _Key) -> bool:
        claimed = always_red if self._files[key[0]].kind is Claim.BUG else always_green
        return claimed(self._on(self._bases, key).attempts)

    def _is_explained(self, key: _Key) -> bool:
        """Whether its subtests say why it fails on the head. It may fail on the base for quite other ones."""
        subtests = [each for each in self._tests if each[0] == key[0] and _is_subtest(each[1], key[1])]
        red = [each for each in subtests if always_red(self._on(self._heads, each).attempts)]
        return bool(red) and all(self._on(self._bases, each).attempts for each in red)

    def _result(self, key: _Key) -> TestResult:
        base, head = self._on(self._bases, key), self._on(self._heads, key)
        before, after, is_bug = base.attempts, head.attempts, self._files[key[0]].kind is Claim.BUG
        result = TestResult(*key, Finding.DROPPED, clip(head.output, _OUTPUT))
        if Status.SKIPPED in (*before, *after):
            return _dropped(result, "It is skipped.")
        if not (before and after):
            return _dropped(result, "It has no result on one side: a crash came first, or its name differs there.")
        if not all(always_red(each) or always_green(each) for each in (before, after)):
            return _dropped(result, "It is flaky.")
        if not self._is_as_claimed(key):
            there = "passes" if always_green(after) else "fails"
            if is_bug:
                return _dropped(result, f"It passes on the base, so it shows no bug. It {there} on the head.")
            return _dropped(result, f"It fails on the base, and {there} on the head.\n{clip(base.output, _OUTPUT)}")
        if always_green(after):
            return result._replace(finding=Finding.RELATION if is_bug else Finding.UNRELATED, detail="")
        return result._replace(finding=Finding.INCOMPLETE if is_bug else Finding.REGRESSION)

    def _reaching(self, wires: tripwires.Tripwires, keys: Sequence[_Key]) -> set[_Key]:
        """Those that notice the tripwires."""
        if not wires.files:
            return set()
        wired = edit_tree(self._change.repository, self._change.head, written=wires.files)
        sides: dict[str, _Side] = {}
        for group in _by_tree(self._heads, keys).values():
            sides |= self._runner.sides(wired, [self._files[path] for path in dict(group)], repeat=1)
        around = {key: [each for each in self._tests if _is_subtest(key[1], each[1])] for key in keys}
        for tree, group in _by_tree(sides, list(dict.fromkeys(chain(*around.values(), keys)))).items():
            self._runner.repeat(tree, [self._tests[key] for key in group], 1)

        def notices(key: _Key) -> bool:
            tripped = self._on(sides, key)
            if not sides[key[0]].tests:
                return wires.emptied or tripwires.MARK in sides[key[0]].result.output_of(tripped) + tripped.output
            if not tripped.attempts:  # A subtest never starts once the test around it has tripped.
                return any(map(notices, around.get(key, ())))
            turned = always_red(tripped.attempts) != always_red(self._on(self._heads, key).attempts)
            return turned or tripwires.MARK in tripped.output

        return set(filter(notices, keys))


def _by_tree(sides: dict[str, _Side], keys: Sequence[_Key]) -> dict[str, list[_Key]]:
    """The tests that can run together. Those of files that did not load are left out."""
    groups: dict[str, list[_Key]] = {}
    for key in keys:
        if sides[key[0]].tests:
            groups.setdefault(sides[key[0]].tree, []).append(key)
    return groups


def _is_subtest(name: str, of: str) -> bool:
    return name.startswith((f"{of}/", f"{of} > "))


def _wants(attempts: Sequence[Status], times: int) -> bool:
    return len(attempts) < times and (not attempts or always_red(attempts) or always_green(attempts))


def _has_tests(result: SuiteResult) -> bool:
    return any(test.kind is Kind.TEST for test in result.tests.values())


def _ended_the_run(test: Test, result: SuiteResult) -> bool:
    """Whether it has no result, and no other test can be the cause of that."""
    red = (each for each in result.with_status(Status.LOST, Status.FAILED) if each.kind is Kind.TEST)
    others = [each for each in red if each.id != test.id and not _is_subtest(test.id, each.id)]
    others = [each for each in others if not _is_subtest(each.id, test.id)]
    return test.id in result.tests and result.status_of(test) is Status.LOST and not others


def _by_suite(subject: Subject, files: Sequence[TestFile]) -> Iterator[tuple[Suite | None, list[TestFile]]]:
    """Each file goes to the nearest suite above it. The scripts that run it are the head's."""
    change = subject.change
    groups: dict[Suite | None, list[TestFile]] = {}
    # Suites are found from the paths that differ, so a file that the head already has must be made to differ.
    known = [file._replace(content=f"{file.content}\n") for file in files if change.read(change.head, file.path)]
    before, after = (_with_files(change, change.head, each) for each in (known, files))
    with_files = Change(change.repository, before, after, change.test_paths)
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
    if quote and quote in source and len(file.rests_on) >= min(_SHORTEST_QUOTE, len(source)):
        return result
    where = "the task" if from_task else f"the base's {file.source}"
    return result._replace(finding=Finding.UNGROUNDED, detail=f"`rests_on` is not in {where}.\n{result.detail}")


def _words(text: str) -> str:
    """Without the line breaks, comment marks and case in which a true quotation may differ."""
    return " ".join(re.findall(r"\w+", text.casefold()))
