"""Which tests are steadily red on the base's code and green on the head's?"""

from collections.abc import Iterator
from itertools import count

from mini_ork.analysis.symbols import lacks_new_name, may_lack_export
from mini_ork.analysis.tests import (
    likely_tests,
)
from mini_ork.verify.delta.comparison import REPEATS, SuiteComparison, always_green, always_red
from mini_ork.verify.delta.runs import selecting
from mini_ork.verify.runners.results import Kind, Selection, Status, SuiteResult, Test

_MOST_CONFIRMED = 10  # Of the tests that turned green. One steady test is enough.


def find_turned_green(comparison: SuiteComparison, new_names_count: bool) -> Iterator[None]:
    """Tries one group of candidates and yields, in turn, so that the caller can stop once any suite has a test."""
    tree = comparison.split.new_tests_tree
    if tree == comparison.change.head:
        return
    tried: set[str] = set()
    for candidates in _candidates(comparison):
        if fresh := [test for test in candidates if test.id not in tried]:
            repeat = 1 + REPEATS if len(fresh) <= _MOST_CONFIRMED else 1  # A few are cheaper than another start.
            result = comparison.runs.once(tree, selecting(fresh)._replace(repeat=repeat))
            tried |= {test.id for test in fresh}
            _record_turned_green(comparison, fresh, result, new_names_count)
        yield


def red_on_old_code(comparison: SuiteComparison) -> tuple[SuiteResult, list[Test]]:
    """The head's green tests that steadily fail on the base's code, and the run that shows it."""
    tree = comparison.split.new_tests_tree
    result = comparison.runs.whole(tree)
    passed = comparison.head.with_status(Status.PASSED)
    if any(result.status_of(test).is_red and lacks_name(comparison, test, result) for test in passed):
        tree = comparison.split.new_names_tree  # A test may use a helper that the change extracts.
        result = comparison.runs.whole(tree)
    red = [test for test in passed if result.status_of(test).is_red]
    red = [test for test in red if test.kind is not Kind.LINT and not _only_collateral(comparison, test, result)]
    attempts = comparison.runs.again(tree, red, REPEATS)
    return result, [test for test in red if always_red(attempts[test.id])]


def find_silenced(comparison: SuiteComparison) -> list[Test]:
    """Tests that the change wrote, which fail on the base's code and are not collected with the head's."""
    if not (files := [path for path, edits in comparison.split.edits.items() if edits.added or edits.changed]):
        return []
    before = comparison.runs.once(comparison.split.new_tests_tree, Selection(files))
    red = [test for test in before.with_status(Status.FAILED) if test.kind is Kind.TEST and test.file in files]
    return [test for test in red if (test.file, test.name) not in comparison.green_names and comparison.is_new(test)]


def lacks_name(comparison: SuiteComparison, test: Test, result: SuiteResult) -> bool:
    """A test that the base has as it is was red before the change, whatever it lacked."""
    brought = comparison.is_new(test) if test.kind is Kind.TEST else bool(comparison.split.edits)
    return brought and lacks_new_name(comparison.change, result.output_of(test))


def _candidates(comparison: SuiteComparison) -> Iterator[list[Test]]:
    """Widening groups of green tests: the new, edited or once red; those near the change; all; opaque steps."""
    if not comparison.has_results:
        yield [test for test in comparison.head.with_status(Status.PASSED) if test.kind is Kind.STEP]
        return
    yield [test for test in comparison.green_tests if comparison.is_new(test) or comparison.base.status_of(test).is_red]
    reached = comparison.reached_files(comparison.change.head, comparison.green_tests)
    unknown = [
        t for t in comparison.green_tests if t.file in reached or comparison.base.status_of(t) is not Status.PASSED
    ]
    near = {*likely_tests(comparison.change, sorted({test.file for test in unknown})), *comparison.split.edits}
    yield [test for test in unknown if test.file in near]
    yield unknown
    yield [test for test in comparison.head.with_status(Status.PASSED) if test.id in comparison.suite.opaque_steps]


def _record_turned_green(
    comparison: SuiteComparison, candidates: list[Test], result: SuiteResult, new_names_count: bool
) -> None:
    red = [test for test in candidates if result.status_of(test) is Status.FAILED]
    # A crash or a hang loses the results of the tests after it too, so only the first is taken.
    red = red or [test for test in result.with_status(Status.LOST) if test in candidates][:1]
    red = [
        test for test in red if test.id not in comparison.facts.flaky and not _only_collateral(comparison, test, result)
    ]
    lacking = [] if new_names_count else [test for test in red if _may_lack_name(comparison, test, result)]
    _confirm(comparison, comparison.split.new_tests_tree, [test for test in red if test not in lacking])
    if lacking and not comparison.facts.turned_green:
        tree = comparison.split.new_names_tree
        with_names = comparison.runs.once(tree, selecting(lacking))
        failed = [
            test for test in lacking if test.id in with_names.tests and with_names.status_of(test) is Status.FAILED
        ]
        _confirm(comparison, tree, [test for test in failed if not lacks_name(comparison, test, with_names)])
        comparison.facts.lacking += lacking


def _only_collateral(comparison: SuiteComparison, test: Test, result: SuiteResult) -> bool:
    """An old test that did not load only because a new one beside it did not."""
    return test.id not in result.tests and not comparison.is_new(test) and not comparison.base.load_error(test)


def _may_lack_name(comparison: SuiteComparison, test: Test, result: SuiteResult) -> bool:
    is_doubtful = comparison.is_new(test) and may_lack_export(comparison.change, result.output_of(test))
    return is_doubtful or lacks_name(comparison, test, result)


def _confirm(comparison: SuiteComparison, tree: str, red: list[Test]) -> None:
    """A flaky test can be red on one side and green on the other by chance, so both are repeated."""
    for start in count(0, _MOST_CONFIRMED):
        if not (sample := red[start : start + _MOST_CONFIRMED]):
            return
        bases = comparison.runs.again(tree, sample, REPEATS)
        heads = comparison.runs.again(
            comparison.change.head, [test for test in sample if always_red(bases[test.id])], REPEATS
        )
        steady = {test.id for test in sample if always_green(heads.get(test.id, []))}
        steady = steady or _steady_in_suite(
            comparison, tree, [t for t in sample if always_red(heads.get(t.id, [])[1:])]
        )
        comparison.facts.flaky |= {test.id for test in sample} - steady
        if steady:
            comparison.facts.turned_green = [test for test in red if test.id not in comparison.facts.flaky]
            return


def _steady_in_suite(comparison: SuiteComparison, tree: str, tests: list[Test]) -> set[str]:
    """For tests that cannot be repeated alone: they need those before them, or trip over what they left."""
    for seed in range(1, REPEATS + 2):
        for side, expected in ((comparison.change.head, Status.PASSED), (tree, Status.FAILED)):
            if tests:
                result = comparison.runs.afresh(side, seed)
                tests = [test for test in tests if result.status_of(test) is expected]
    return {test.id for test in tests}
