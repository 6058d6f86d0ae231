"""Which tests did the change break or skip?

The head runs whole, once. The base only lists its tests and runs those in question, unless the head has red tests:
a test may fail because of those before it, so only a whole run of the base can excuse one.
"""

from collections.abc import Collection, Sequence

from mini_ork.verify.delta.comparison import REPEATS, SuiteComparison, always_green, always_red
from mini_ork.verify.delta.edited_tests import find_missing
from mini_ork.verify.delta.runs import selecting
from mini_ork.verify.runners.results import Kind, Status, Test

_REPEATS_TO_BLAME = 10  # On the base, before an intermittent failure is put down to the change.


def find_regressions(comparison: SuiteComparison) -> None:
    """Records in the facts which tests the change broke, skipped or lost."""
    red = comparison.head.with_status(Status.FAILED, Status.LOST)
    red = [test for test in red if test.id not in comparison.facts.flaky]
    if red:
        comparison.base = comparison.runs.once(comparison.change.base, selecting(red))
        comparison.facts.broken = _steadily_broken(comparison, red)
        seen_green: set[str] = set()  # Red on the head, and green by themselves on the base.
        if not comparison.facts.broken:
            seen_green = {test.id for test in red if comparison.base.status_of(test) is Status.PASSED}
            comparison.base = comparison.runs.whole(comparison.change.base)
        _classify_red(comparison, red, seen_green)
    else:
        comparison.base = comparison.runs.listing(comparison.change.base, comparison.head.with_status(Status.SKIPPED))
    if comparison.head.problem and not comparison.facts.broken:
        comparison.facts.broken = _steadily_broken(comparison, _never_reached(comparison))
    if not comparison.facts.broken:
        _find_skipped(comparison)
        find_missing(comparison)


def find_written_red(comparison: SuiteComparison) -> list[Test]:
    """For a change that only writes tests: those of them that are steadily red. Regressions go in the facts."""
    comparison.base = comparison.runs.whole(comparison.change.base)
    red = comparison.head.with_status(Status.FAILED, Status.LOST)
    unloaded = [test for test in red if test.kind is not Kind.TEST and not comparison.base.status_of(test).is_red]
    written = [*unloaded, *(test for test in red if test.kind is Kind.TEST and comparison.is_new(test))]
    _classify_red(comparison, [test for test in red if test not in written])
    _find_skipped(comparison)
    find_missing(comparison)
    attempts = comparison.runs.again(comparison.change.head, written, REPEATS - 1)
    return [test for test in written if test.kind is not Kind.LINT and always_red(attempts[test.id])]


def _never_reached(comparison: SuiteComparison) -> list[Test]:
    """The base's tests that the head's runner ended without naming."""
    comparison.base = comparison.runs.whole(comparison.change.base)
    unnamed = (test for test in comparison.base.tests.values() if test.id not in comparison.head.tests)
    lost = [
        test
        for test in unnamed
        if comparison.head.status_of(test) is Status.LOST and comparison.split.is_untouched(test)
    ]
    return [] if comparison.base.problem else [test for test in lost if test.kind is Kind.TEST]


def _steadily_broken(comparison: SuiteComparison, red: list[Test]) -> list[Test]:
    """Those that also fail by themselves, every time, and on the base never do."""
    old = [test for test in red if comparison.base.status_of(test) is Status.PASSED]
    new = [
        test
        for test in red
        if comparison.base.status_of(test) is Status.ABSENT and test.file in comparison.change.paths
    ]
    heads = comparison.runs.again(comparison.change.head, [*old, *new], REPEATS)
    old, new = ([test for test in tests if always_red(heads[test.id])] for tests in (old, new))
    bases = comparison.runs.again(comparison.change.base, old, REPEATS)
    return [*(test for test in old if always_green(bases[test.id])), *new]


def _classify_red(comparison: SuiteComparison, red: list[Test], seen_green: Collection[str] = ()) -> None:
    """Tells the tests that were red already from those that are newly red."""
    facts, newly = comparison.facts, []
    for test in red:
        before = comparison.base.status_of(test)
        if before is Status.FAILED and test.id in seen_green and _is_flaky_on_base(comparison, test):
            newly.append(test)
        elif before is Status.FAILED and test.status is Status.FAILED:
            facts.still_red.append(test)
        elif before.is_red or before is Status.NOT_RUN:
            facts.unaccounted.append(test)
        else:
            newly.append(test)
    if newly and not facts.broken:
        _classify_unsteady(comparison, newly)


def _is_flaky_on_base(comparison: SuiteComparison, test: Test) -> bool:
    """If so, one red run of the base does not excuse it."""
    return not always_green(comparison.runs.again(comparison.change.base, [test], REPEATS)[test.id])


def _classify_unsteady(comparison: SuiteComparison, red: list[Test]) -> None:
    """Tests that are newly red in the whole suite, and by themselves are green or unsteady on one side."""
    facts, change = comparison.facts, comparison.change
    old = {test.id: test for test in red if comparison.base.status_of(test) in (Status.PASSED, Status.FAILED)}
    heads = comparison.runs.again(change.head, red, REPEATS)
    bases = comparison.runs.again(change.base, list(old.values()), _REPEATS_TO_BLAME)
    flaky_on_base = [test for test in old.values() if _is_flaky(bases[test.id])]
    never_green = [test for test in flaky_on_base if Status.PASSED not in heads[test.id]]
    heads |= comparison.runs.again(change.head, never_green, _REPEATS_TO_BLAME)
    in_suite = []
    for test in red:
        if test in flaky_on_base and Status.PASSED not in heads[test.id]:
            facts.intermittent.append(test)
        elif test in flaky_on_base or (test.id not in old and _is_flaky(heads[test.id])):
            facts.flaky.add(test.id)
        elif any(each.is_red for each in heads[test.id]) and always_green(bases.get(test.id, [Status.PASSED])):
            facts.broken.append(test)
        else:
            in_suite.append(test)
    if in_suite and not facts.broken:
        _classify_in_suite(comparison, in_suite, set(old))


def _classify_in_suite(comparison: SuiteComparison, red: list[Test], old: set[str]) -> None:
    """They may depend on the tests before them, or on a clean checkout, so both sides run whole once more."""
    head = comparison.runs.afresh(comparison.change.head, 1)
    base = comparison.runs.afresh(comparison.change.base, 1) if old & {test.id for test in red} else comparison.base
    for test in red:
        if base.status_of(test).is_red:
            comparison.facts.flaky.add(test.id)
        elif head.status_of(test).is_red:
            comparison.facts.broken.append(test)
        elif test.id in old:
            comparison.facts.intermittent.append(test)
        else:
            comparison.facts.flaky.add(test.id)


def _find_skipped(comparison: SuiteComparison) -> None:
    skipped = [test for test in comparison.head.with_status(Status.SKIPPED) if test.id in comparison.base.tests]
    comparison.facts.unaccounted += [test for test in skipped if comparison.base.status_of(test) is Status.NOT_RUN]
    ran = [test for test in skipped if comparison.base.status_of(test) in (Status.PASSED, Status.FAILED)]
    heads = comparison.runs.again(comparison.change.head, ran, 1)
    bases = comparison.runs.again(comparison.change.base, ran, 1)
    for test in ran:
        if Status.PASSED in heads[test.id] or Status.SKIPPED in bases[test.id]:
            comparison.facts.flaky.add(test.id)
        else:
            comparison.facts.skipped.append(test)


def _is_flaky(attempts: Sequence[Status]) -> bool:
    return Status.PASSED in attempts and any(each.is_red for each in attempts)
