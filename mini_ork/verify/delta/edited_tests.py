"""Which of the base's tests are missing on the head, and do the edited ones still pass as they were written?"""

from collections import Counter

from mini_ork.analysis.tests import (
    TestEdits,
    overwrites_state,
)
from mini_ork.verify.delta.comparison import REPEATS, SuiteComparison, always_red
from mini_ork.verify.delta.runs import selecting
from mini_ork.verify.runners.results import Kind, Status, Test


def find_missing(comparison: SuiteComparison) -> None:
    """Records in the facts what became of each test that only the base has."""
    absent = [test for test in comparison.base_tests if comparison.head.status_of(test) is Status.ABSENT]
    untouched = [test for test in absent if comparison.split.is_untouched(test)]
    comparison.facts.unstable = _unstable(comparison, untouched)
    absent = [test for test in absent if test.id not in comparison.facts.unstable]
    unrun = [test for test in absent if test.status is Status.NOT_RUN]
    statuses = comparison.runs.again(comparison.change.base, unrun, 1)
    shortfall = _shortfall(comparison, absent)
    for test in absent:
        status = statuses.get(test.id, [test.status])[0]
        if status is not Status.SKIPPED and not (status is Status.FAILED and comparison.split.is_untouched(test)):
            _classify_absent(comparison, test, file_shrank=test.file in shortfall)


def find_changed_expectations(comparison: SuiteComparison) -> None:
    """Runs the edited tests in their old form on the head's code, and records those that fail or do not run."""
    split, facts = comparison.split, comparison.facts
    if not (expected := _exposed_to_edits(comparison)):
        return
    tree = split.old_tests_tree
    result = comparison.runs.once(tree, selecting(expected))
    if any(result.status_of(test) in (Status.ABSENT, Status.NOT_RUN) for test in expected):
        result = comparison.runs.whole(tree)
    excused = {test.id for test in facts.still_red} | facts.flaky
    expected = [test for test in expected if test.id not in excused]
    red = [test for test in expected if result.status_of(test).is_red]
    before = comparison.runs.again(comparison.change.base, red, 1)
    # An expected failure that now passes is red in its old form, and was never green.
    red = [test for test in red if Status.SKIPPED not in before[test.id]]
    if not result.ran_whole and any(always_red(before[test.id]) for test in red):
        whole = comparison.runs.afresh(tree, 0)  # They may only need the tests before them.
        red = [test for test in red if whole.status_of(test) is not Status.PASSED]
    attempts = comparison.runs.again(tree, red, REPEATS)
    for test in red:
        if always_red(attempts[test.id]):
            facts.outdated.append(test._replace(output=result.output_of(test)))
        else:
            facts.intermittent.append(test._replace(output=result.output_of(test)))
    silent = [test for test in expected if result.status_of(test) in (Status.ABSENT, Status.SKIPPED)]
    unproven = [test for test in silent if test.id in facts.renamed and test.status is not Status.SKIPPED]
    facts.renamed -= {test.id for test in unproven}
    facts.removed += unproven


def _unstable(comparison: SuiteComparison, absent: list[Test]) -> set[str]:
    """Ids that the base itself does not give twice, where the head has as many green tests in their place."""
    if not absent:
        return set()
    again = comparison.runs.listing_elsewhere(comparison.change.base)
    unstable = [test for test in absent if again.status_of(test) is Status.ABSENT]
    shortfall = _shortfall(comparison, unstable)
    return {test.id for test in unstable if test.file not in shortfall}


def _shortfall(comparison: SuiteComparison, absent: list[Test]) -> set[str]:
    """The files that lost more tests than they gained green ones."""
    return set(Counter(test.file for test in absent) - Counter(test.file for test in comparison.arrived))


def _classify_absent(comparison: SuiteComparison, test: Test, file_shrank: bool) -> None:
    """A test that lives on under another id is `renamed`, and must then pass in its old form too."""
    untouched, versions = comparison.split.is_untouched(test), comparison.split.versions(test)
    if versions:
        before, after = versions
        written_out = after is None or before in comparison.split.edits[test.file].replaced
        has_successor = bool(after and not written_out and _ran_on_head(comparison, after.file, after.name))
    elif untouched:  # Its cases or its title may come from the code or from a fixture.
        is_retitled = not file_shrank and _ran_on_head(comparison, test.file, test.name)
        has_cases = (test.file, test.name) in comparison.green_names or is_retitled
        has_successor, written_out = has_cases and bool(comparison.split.shared), has_cases
    else:  # Its title is made at run time, in a file that changed.
        has_successor = any(each.file in comparison.split.edits for each in comparison.arrived)
        written_out = True
    if has_successor:
        comparison.facts.renamed.add(test.id)
    else:
        (comparison.facts.removed if written_out else comparison.facts.gone).append(test)


def _ran_on_head(comparison: SuiteComparison, file: str, name: str) -> bool:
    """Its title may be made at run time. Then it is a new test there that no other definition accounts for."""
    edits = comparison.split.edits.get(file, TestEdits())
    others = {each.name for each in (*edits.added, *edits.unchanged, *(after for _, after in edits.changed))}
    unclaimed = (test for test in comparison.arrived if test.file == file and test.name not in others)
    return (file, name) in comparison.green_names or any(unclaimed)


def _exposed_to_edits(comparison: SuiteComparison) -> list[Test]:
    """The base's tests that the change edited, and those that an edited helper or fixture can reach."""
    split = comparison.split
    steps = [test for test in comparison.base.tests.values() if test.kind is Kind.STEP]
    if not comparison.has_results:
        edited = any(each.changed or each.removed or each.shared for each in split.edits.values())
        return steps if edited else []
    reached = comparison.reached_files(comparison.change.base, comparison.base_tests)
    if any(overwrites_state(comparison.change, path) for path in split.test_files):
        reached = {test.file for test in comparison.base_tests}
    exposed = [test for test in comparison.base_tests if test.file in reached or not split.is_untouched(test)]
    if set(split.shared) - {test.file for test in comparison.base_tests}:  # A script of checks, or what it reads.
        exposed += [step for step in steps if step.id in comparison.suite.opaque_steps]
    return [test for test in exposed if test.id not in comparison.facts.unstable and test.status is not Status.SKIPPED]
