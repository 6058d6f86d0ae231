"""`find_flaky` finds the tests that both pass and fail on one tree. `steady` proves that a change ended that.

Every run is a new process in a fresh checkout, with a seed of its own. Repeats within one process would share their
hash order and their files, and so would not be independent trials.
"""

import json
import time
from collections.abc import Iterator, Sequence
from itertools import count, islice
from math import comb
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.verify.delta import findings
from mini_ork.verify.delta.comparison import SuiteComparison, always_green
from mini_ork.verify.delta.judge import blocked_on, judge, outputs
from mini_ork.verify.delta.runs import Checkouts, Stopped, SuiteRuns, selecting
from mini_ork.verify.report import Expectation, Report, clip
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Kind, Selection, Status, SuiteResult, Test
from mini_ork.verify.subject import Subject
from mini_ork.wording import counted, first_few
from mini_ork.workflow.outcome import Result

FOUND = "flaky-tests.json"
USUAL_RUNS = 20
ODDS = 1000  # An unchanged test passes the proof less than once in so many tries.
MOST_TESTS = 10  # Measured in one run.
_ENOUGH_FAILURES = 8
_FEWEST_FAILURES = 3  # With fewer, a proof takes over thirty times the runs that the measurement took.
_MOST_RUNS = 300
_MOST_SECONDS = 300.0


class Flake(NamedTuple):
    """A flaky test, and how often it failed. The proof runs it in the same way: `alone`, or in its whole suite."""

    test: str  # Unique in the project.
    suite: str
    id: str
    file: str
    name: str
    kind: str
    alone: bool
    failures: int
    runs: int
    output: str

    def as_test(self) -> Test:
        return Test(self.id, self.file, self.name, (), kind=Kind(self.kind))


def runs_to_prove(failures: int, runs: int) -> int:
    """The green runs after which Fisher's exact test rejects an unchanged failure rate. They cover every seed seen."""
    return next(more for more in count(runs) if comb(runs + more, failures) > ODDS * comb(runs, failures))


def find_flaky(subject: Subject) -> Report:
    """`find_flaky`: runs every suite repeatedly, and lists its flaky tests with their failure rates."""
    change, times = subject.change, _times(subject)
    suites, _ = find_suites(change, subject.project, subject.kickoff.test_command, change.files(change.head))
    if not suites:
        return Report(Result.UNVERIFIED, "No tests were found. Set `test` in .mini-ork/config/project.yaml.")
    measured: list[Flake] = []
    seen: list[str] = []
    notes: list[str] = []
    with Checkouts(subject.sites, change.head) as checkouts:
        for suite in suites:
            runs = SuiteRuns(suite, checkouts, subject)
            try:
                results = _survey(runs, change.head, times)
            except Stopped as stop:
                return stop.report
            red = {test.id: test for result in results for test in result.tests.values() if _failed(result, test)}
            for test in red.values():
                if test.kind in (Kind.LOAD, Kind.LINT):
                    continue
                if not any(Status.PASSED in result.attempts_of(test) for result in results):
                    notes.append(f"{test.id} never passed, so it is broken and not flaky.")
                    continue
                seen.append(test.id)
                if len(measured) < MOST_TESTS:
                    measured.append(_measure(runs, change.head, test, results))
    provable = [flake for flake in measured if flake.failures >= _FEWEST_FAILURES]
    rare = [f"{_rate(flake)}: too rarely to prove a fix." for flake in measured if flake not in provable]
    if rare and not provable:
        return Report(Result.UNVERIFIED, "\n".join([*rare, "Raise the parameter `runs` to see more failures."]))
    if left := seen[len(measured) :]:
        notes.append(f"Also flaky, and left for another run: {first_few(left, MOST_TESTS)}")
    found = {"tests": [flake._asdict() for flake in provable]}
    outputs(subject).write(FOUND, subject.clean(json.dumps(found, indent=2, ensure_ascii=False)).encode())
    detail = "\n".join(f"{_rate(flake)}." for flake in provable) or f"No test changed its result in {times} runs."
    return Report(Result.PASS, detail, notes=(*rare, *notes))


def check_steady(subject: Subject) -> Report:
    """`steady`: nothing broke, and the item's test is steady. Outside an item, at least one of those found is."""
    if (written := outputs(subject).read(FOUND)) is None:
        return Report(Result.UNVERIFIED, f"There is no {FOUND}. An earlier find_flaky node must declare it.")
    flakes = [Flake(**each) for each in json.loads(written)["tests"]]
    item = subject.sites.env.get("MINI_ORK_ITEM")
    proof = _Proof([flake for flake in flakes if not item or flake.test == item])
    report = judge(subject._replace(flaky=frozenset(flake.id for flake in flakes), proven_tree=""), proof.claim)
    if report.approved().verdict is not Result.PASS:
        return report
    summary = f"Shown: {counted(len(report.approved().turned_green), 'flaky test')} now steady, and none broke."
    passed = report.approved()._replace(summary=summary)
    if item:  # A person is asked once, about the whole.
        return passed._replace(expectations=())
    return blocked_on(passed, [*report.expectations, *proof.edited_tests])


class _Proof:
    """Repeats the flaky tests on the changed code.

    A test that is steady only in its new form may have been mended, or made to retry or to check less. No run can tell
    these apart, so it goes to a person.
    """

    def __init__(self, flakes: Sequence[Flake]) -> None:
        self._flakes = flakes
        self.edited_tests: list[Expectation] = []

    def claim(self, suites: Sequence[SuiteComparison]) -> Report:
        by_name = {comparison.suite.name: comparison for comparison in suites}
        steady, unsteady = [], []
        for flake in self._flakes:
            if (comparison := by_name.get(flake.suite)) is None:
                unsteady.append(f"{flake.test} is still flaky: the patch does not reach `{flake.suite}`.")
            elif lapse := _first_lapse(comparison.runs, comparison.change.head, flake):
                if not _ever_passes(comparison, flake):
                    return Report(Result.FAIL, f"{flake.test} no longer passes at all. {lapse}")
                unsteady.append(f"{flake.test} is still flaky. {lapse}")
            else:
                steady.append(flake)
                comparison.facts.flaky.discard(flake.id)
                self._try_old_form(comparison, flake)
        if not steady:
            return Report(Result.FAIL, "\n\n".join(unsteady))
        ids = tuple(flake.test for flake in steady)
        lines = (f"{_rate(f)}, and now passes {runs_to_prove(f.failures, f.runs)} in a row." for f in steady)
        notes = tuple(each.partition("\n")[0] for each in unsteady)
        levels = {"target": findings.target(ids)}
        return Report(Result.PASS, "\n".join(lines), notes=notes, turned_green=ids, levels=levels)

    def _try_old_form(self, comparison: SuiteComparison, flake: Flake) -> None:
        tree, change = comparison.split.old_tests_tree, comparison.change
        if tree == change.head:
            return
        lapse = flake.output if tree == change.base else _first_lapse(comparison.runs, tree, flake)
        if tree == change.base or lapse:
            lines = findings.edited_lines(comparison, list(comparison.split.edits))
            self.edited_tests.append(Expectation(flake.test, flake.file, 0, *lines, lapse))


def _times(subject: Subject) -> int:
    given = subject.sites.env.get("MINI_ORK_PARAM_RUNS", str(USUAL_RUNS))
    if not given.isdecimal() or int(given) < 2:
        raise MiniOrkError(f"a flaky test cannot be found in {given} runs", "set the parameter `runs` to 2 or more")
    return int(given)


def _survey(runs: SuiteRuns, tree: str, times: int) -> list[SuiteResult]:
    first = runs.first(tree)
    results = [first] if first.missing_tool else [first, *islice(_trials(runs, tree, Selection()), times - 1)]
    named = any(test.kind is Kind.TEST for result in results for test in result.tests.values())
    kind = Kind.TEST if named else Kind.STEP
    if not any(test.kind is kind for result in results for test in result.with_status(Status.PASSED)):
        raise Stopped(Result.UNVERIFIED, f"No test of `{runs.suite.name}` passes.\n\n{clip(first.output, 3000)}")
    return results


def _trials(runs: SuiteRuns, tree: str, selection: Selection, first_seed: int = 1) -> Iterator[SuiteResult]:
    for seed in count(first_seed):
        yield runs.afresh(tree, seed, selection._replace(lint=False))


def _failed(result: SuiteResult, test: Test) -> bool:
    """Also if the runner's own retry made it good."""
    return any(attempt.is_red for attempt in result.attempts_of(test))


def _measure(runs: SuiteRuns, tree: str, test: Test, survey: Sequence[SuiteResult]) -> Flake:
    """By itself if it is flaky there too, since that is quicker. Else it depends on the other tests."""
    in_suite = [_failed(result, test) for result in survey]
    trials = _trials(runs, tree, selecting([test]))
    patience = 5 * len(in_suite) // sum(in_suite)  # Runs in which five failures are expected.
    by_itself = _sample([], islice(trials, patience), test)
    alone = any(by_itself) and not all(by_itself)
    if alone:
        failed = _sample(by_itself, trials, test)
    else:
        failed = _sample(in_suite, _trials(runs, tree, Selection(), len(survey)), test)
    output = next(result.output_of(test) for result in survey if _failed(result, test))
    folder = runs.suite.task.path
    label = test.id if folder == "." else f"{test.id} (in {folder})"
    place = (runs.suite.name, test.id, test.file, test.name, test.kind)
    return Flake(label, *place, alone, sum(failed), len(failed), clip(output, 2000))


def _sample(so_far: Sequence[bool], trials: Iterator[SuiteResult], test: Test) -> list[bool]:
    """Whether each run failed. It adds runs until the rate is known well enough, or a limit is reached."""
    failed, end = list(so_far), time.monotonic() + _MOST_SECONDS
    while sum(failed) < _ENOUGH_FAILURES and len(failed) < _MOST_RUNS and time.monotonic() < end:
        if (result := next(trials, None)) is None:
            break
        failed.append(_failed(result, test))
    return failed


def _repeated(runs: SuiteRuns, tree: str, flake: Flake) -> Iterator[SuiteResult]:
    trials = _trials(runs, tree, selecting([flake.as_test()])) if flake.alone else _trials(runs, tree, Selection(), 0)
    return islice(trials, runs_to_prove(flake.failures, flake.runs))


def _first_lapse(runs: SuiteRuns, tree: str, flake: Flake) -> str:
    """What happened in the first run that the test did not pass at its first attempt. Empty if there was none."""
    test = flake.as_test()
    for number, result in enumerate(_repeated(runs, tree, flake), 1):
        if not always_green(attempts := result.attempts_of(test)):
            return f"In run {number}: {', then '.join(attempts)}.\n{clip(result.output_of(test), 2000)}"
    return ""


def _ever_passes(comparison: SuiteComparison, flake: Flake) -> bool:
    results = _repeated(comparison.runs, comparison.change.head, flake)
    return any(Status.PASSED in result.attempts_of(flake.as_test()) for result in results)


def _rate(flake: Flake) -> str:
    return f"{flake.test} failed {flake.failures} of {flake.runs} runs"
