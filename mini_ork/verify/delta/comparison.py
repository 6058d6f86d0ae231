"""Accounts for every test of one suite: which the change broke, dropped, rewrote or turned green.

The head runs whole, once. The base only lists its tests and runs those in question, unless the head has red tests:
a test may fail because of those before it, so only a whole run of the base can excuse one.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from mini_ork.analysis.change import Change
from mini_ork.analysis.symbols import lacks_new_name, may_lack_export, with_new_names
from mini_ork.analysis.syntax import is_code
from mini_ork.analysis.tests import (
    Definition,
    TestEdits,
    likely_tests,
    overwrites_state,
    test_edits,
    users_of,
    with_tests_of,
)
from mini_ork.vcs.trees import edit_tree
from mini_ork.verify.delta.runs import SuiteRuns, selecting
from mini_ork.verify.runners.results import Kind, Selection, Status, SuiteResult, Test

# Splits a change into its tests and its code, and builds trees with one side's tests and the other's code.


class SplitChange:
    """`also_tests` are paths that count as tests whatever their names, such as a page that a runner reads."""

    def __init__(self, change: Change, also_tests: Collection[str] = ()) -> None:
        self.change = change
        recorded = set(change.recorded_results)
        self.test_files = [p for p in change.paths if change.is_test(p) or p in recorded or p in also_tests]
        self.code_files = sorted(set(change.paths) - set(self.test_files))

    @cached_property
    def edits(self) -> dict[str, TestEdits]:
        """For each file whose tests the change touches. Source files are here when they have tests inside."""
        return {path: test_edits(self.change, path) for path in (*self._inline_files, *self.test_files)}

    @cached_property
    def shared(self) -> list[str]:
        """The files whose change may affect tests that were not edited themselves: helpers, fixtures and the like."""
        return [path for path, edits in self.edits.items() if edits.shared]

    def is_untouched(self, test: Test) -> bool:
        """Whether the test's own definition is certainly as it was."""
        if test.file not in self.edits:
            return True
        return test.name in self._untouched_names[test.file]

    def versions(self, test: Test) -> tuple[Definition, Definition | None] | None:
        """An edited or removed test's definition on the base, and the one that continues it on the head."""
        edits = self.edits.get(test.file)
        pairs = [pair for pair in (*edits.changed, *edits.removed) if pair[0].name == test.name] if edits else []
        in_scope = [pair for pair in pairs if all(part in test.id for part in pair[0].scope)]
        return next(iter(in_scope or pairs), None)

    @cached_property
    def new_tests_tree(self) -> str:
        """The base's code with the head's tests."""
        return self._with_tests(self.change.base, self.change.head)

    @cached_property
    def old_tests_tree(self) -> str:
        """The head's code with the base's tests."""
        return self._with_tests(self.change.head, self.change.base)

    @cached_property
    def new_names_tree(self) -> str:
        """`new_tests_tree` with the names that the change adds, so that a test which uses one reaches the old code."""
        change, tree = self.change, self.new_tests_tree
        written = {
            path: with_new_names(path, change.read(tree, path), new)
            for path in self.code_files
            if (new := change.read(change.head, path)) is not None
        }
        return edit_tree(change.repository, tree, written=written)

    @cached_property
    def _inline_files(self) -> list[str]:
        return list(self._spliced(self.change.head, self.change.base, self.code_files))

    @cached_property
    def _untouched_names(self) -> dict[str, set[str]]:
        """Two classes may each have a test of one name, so a name counts only if no edited test has it."""
        names = {}
        for path, edits in self.edits.items():
            touched = [*edits.added, *(before for before, _ in (*edits.changed, *edits.removed))]
            names[path] = {each.name for each in edits.unchanged} - {each.name for each in touched}
        return names

    def _with_tests(self, code: str, tests: str) -> str:
        spliced = self._spliced(code, tests, self._inline_files)
        return edit_tree(self.change.repository, code, copied=(tests, self.test_files), written=spliced)

    def _spliced(self, code: str, tests: str, paths: Iterable[str]) -> dict[str, bytes]:
        """The source files of the tree `code` that differ once they hold the inline tests of the tree `tests`."""
        found = {}
        for path in paths:
            source = self.change.read(code, path)
            if source is not None:
                spliced = with_tests_of(path, source, self.change.read(tests, path) or b"")
                if spliced != source:
                    found[path] = spliced
        return found


# Accounts for every test of one suite: which the change broke, dropped, rewrote or turned green.
#
# The head runs whole, once. The base only lists its tests and runs those in question, unless the head has red tests:
# a test may fail because of those before it, so only a whole run of the base can excuse one.

REPEATS = 3
_REPEATS_TO_BLAME = 10  # On the base, before an intermittent failure is put down to the change.
_MOST_CONFIRMED = 10  # Of the tests that turned green. One steady test is enough.


@dataclass
class Facts:
    """What the runs have shown so far."""

    broken: list[Test] = field(default_factory=list)  # Red because of the change.
    skipped: list[Test] = field(default_factory=list)  # They ran on the base.
    gone: list[Test] = field(default_factory=list)  # Green on the base, and no longer collected.
    removed: list[Test] = field(default_factory=list)  # Taken out by the change, with no test that continues them.
    outdated: list[Test] = field(default_factory=list)  # Their old form fails on the head. The output is from there.
    intermittent: list[Test] = field(default_factory=list)  # Red on the head, and the cause could not be settled.
    unaccounted: list[Test] = field(default_factory=list)  # A result that the verdict needs did not arrive.
    still_red: list[Test] = field(default_factory=list)
    flaky: set[str] = field(default_factory=set)
    renamed: set[str] = field(default_factory=set)  # Ids of the base that live on under others.
    unstable: set[str] = field(default_factory=set)  # Ids of the base that differ from run to run.
    turned_green: list[Test] = field(default_factory=list)
    lacking: list[Test] = field(default_factory=list)  # Red on the base only for lack of a new name.

    @property
    def harmed(self) -> bool:
        return bool(self.broken or self.skipped or self.gone)


class SuiteComparison:
    def __init__(self, runs: SuiteRuns, change: Change) -> None:
        self.runs, self.change, self.suite = runs, change, runs.suite
        self.facts = Facts()
        self.head = runs.first(change.head)
        self.base = SuiteResult({})
        self._seen_green: set[str] = set()  # Red on the head, and green by themselves on the base.

    @cached_property
    def split(self) -> SplitChange:
        pages = {test.file for test in self.head.tests.values() if not is_code(test.file)}
        return SplitChange(self.change, pages if self.has_results else self.suite.scripts)

    @property
    def has_results(self) -> bool:
        """False for a runner that gives only an exit code."""
        return any(test.kind is Kind.TEST for test in self.head.tests.values())

    # What was green must stay green

    def find_harm(self) -> None:
        red = self.head.with_status(Status.FAILED, Status.LOST)
        if red:
            self.base = self.runs.once(self.change.base, selecting(red))
            self.facts.broken = self._steadily_broken(red)
            if not self.facts.broken:
                self._seen_green = {test.id for test in red if self.base.status_of(test) is Status.PASSED}
                self.base = self.runs.whole(self.change.base)
            self._sort_red(red)
        else:
            self.base = self.runs.listing(self.change.base, self.head.with_status(Status.SKIPPED))
        if self.head.problem and not self.facts.broken:
            self.facts.broken = self._steadily_broken(self._never_reached())
        if not self.facts.broken:
            self._find_skipped()
            self._find_gone()

    def _never_reached(self) -> list[Test]:
        """The base's tests that the head's runner ended without naming."""
        self.base = self.runs.whole(self.change.base)
        unnamed = (test for test in self.base.tests.values() if test.id not in self.head.tests)
        lost = [test for test in unnamed if self.head.status_of(test) is Status.LOST and self.split.is_untouched(test)]
        return [] if self.base.problem else [test for test in lost if test.kind is Kind.TEST]

    def _steadily_broken(self, red: list[Test]) -> list[Test]:
        """Those that also fail by themselves, every time, and on the base never do."""
        old = [test for test in red if self.base.status_of(test) is Status.PASSED]
        new = [test for test in red if self.base.status_of(test) is Status.ABSENT and test.file in self.change.paths]
        heads = self.runs.again(self.change.head, [*old, *new], REPEATS)
        old, new = ([test for test in tests if _always_red(heads[test.id])] for tests in (old, new))
        bases = self.runs.again(self.change.base, old, REPEATS)
        return [*(test for test in old if _always_green(bases[test.id])), *new]

    def _sort_red(self, red: list[Test]) -> None:
        facts, newly = self.facts, []
        for test in red:
            before = self.base.status_of(test)
            if before is Status.FAILED and self._wavers_on_base(test):
                newly.append(test)
            elif before is Status.FAILED and test.status is Status.FAILED:
                facts.still_red.append(test)
            elif before.is_red or before is Status.NOT_RUN:
                facts.unaccounted.append(test)
            else:
                newly.append(test)
        if newly and not facts.broken:
            self._settle(newly)

    def _wavers_on_base(self, test: Test) -> bool:
        """Then one red run of the base does not excuse it."""
        if test.id not in self._seen_green:
            return False
        return not _always_green(self.runs.again(self.change.base, [test], REPEATS)[test.id])

    def _settle(self, red: list[Test]) -> None:
        """Tests that are newly red in the whole suite, and by themselves are green or unsteady on one side."""
        facts, change = self.facts, self.change
        old = {test.id: test for test in red if self.base.status_of(test) in (Status.PASSED, Status.FAILED)}
        heads = self.runs.again(change.head, red, REPEATS)
        bases = self.runs.again(change.base, list(old.values()), _REPEATS_TO_BLAME)
        wavering = [test for test in old.values() if _wavers(bases[test.id])]
        never_green = [test for test in wavering if Status.PASSED not in heads[test.id]]
        heads |= self.runs.again(change.head, never_green, _REPEATS_TO_BLAME)
        in_suite = []
        for test in red:
            if test in wavering and Status.PASSED not in heads[test.id]:
                facts.intermittent.append(test)
            elif test in wavering or (test.id not in old and _wavers(heads[test.id])):
                facts.flaky.add(test.id)
            elif any(each.is_red for each in heads[test.id]) and _always_green(bases.get(test.id, [Status.PASSED])):
                facts.broken.append(test)
            else:
                in_suite.append(test)
        if in_suite and not facts.broken:
            self._settle_in_suite(in_suite, set(old))

    def _settle_in_suite(self, red: list[Test], old: set[str]) -> None:
        """They may depend on the tests before them, or on a clean checkout, so both sides run whole once more."""
        head = self.runs.afresh(self.change.head, 1)
        base = self.runs.afresh(self.change.base, 1) if old & {test.id for test in red} else self.base
        for test in red:
            if base.status_of(test).is_red:
                self.facts.flaky.add(test.id)
            elif head.status_of(test).is_red:
                self.facts.broken.append(test)
            elif test.id in old:
                self.facts.intermittent.append(test)
            else:
                self.facts.flaky.add(test.id)

    def _find_skipped(self) -> None:
        skipped = [test for test in self.head.with_status(Status.SKIPPED) if test.id in self.base.tests]
        self.facts.unaccounted += [test for test in skipped if self.base.status_of(test) is Status.NOT_RUN]
        ran = [test for test in skipped if self.base.status_of(test) in (Status.PASSED, Status.FAILED)]
        heads = self.runs.again(self.change.head, ran, 1)
        bases = self.runs.again(self.change.base, ran, 1)
        for test in ran:
            if Status.PASSED in heads[test.id] or Status.SKIPPED in bases[test.id]:
                self.facts.flaky.add(test.id)
            else:
                self.facts.skipped.append(test)

    def _find_gone(self) -> None:
        absent = [test for test in self._base_tests if self.head.status_of(test) is Status.ABSENT]
        untouched = [test for test in absent if self.split.is_untouched(test)]
        self.facts.unstable = self._unstable(untouched)
        absent = [test for test in absent if test.id not in self.facts.unstable]
        unrun = [test for test in absent if test.status is Status.NOT_RUN]
        statuses = self.runs.again(self.change.base, unrun, 1)
        shortfall = self._shortfall(absent)
        for test in absent:
            status = statuses.get(test.id, [test.status])[0]
            if status is not Status.SKIPPED and not (status is Status.FAILED and self.split.is_untouched(test)):
                self._place_absent(test, file_shrank=test.file in shortfall)

    def _unstable(self, absent: list[Test]) -> set[str]:
        """Ids that the base itself does not give twice, where the head has as many green tests in their place."""
        if not absent:
            return set()
        again = self.runs.listing_elsewhere(self.change.base)
        unstable = [test for test in absent if again.status_of(test) is Status.ABSENT]
        shortfall = self._shortfall(unstable)
        return {test.id for test in unstable if test.file not in shortfall}

    def _shortfall(self, absent: list[Test]) -> set[str]:
        """The files that lost more tests than they gained green ones."""
        return set(Counter(test.file for test in absent) - Counter(test.file for test in self._arrived))

    def _place_absent(self, test: Test, file_shrank: bool) -> None:
        """A test that lives on under another id is `renamed`, and must then pass in its old form too."""
        untouched, versions = self.split.is_untouched(test), self.split.versions(test)
        if versions:
            before, after = versions
            written_out = after is None or before in self.split.edits[test.file].replaced
            heir = bool(after and not written_out and self._ran_on_head(after.file, after.name))
        elif untouched:  # Its cases or its title may come from the code or from a fixture.
            is_retitled = not file_shrank and self._ran_on_head(test.file, test.name)
            has_cases = (test.file, test.name) in self._green_names or is_retitled
            heir, written_out = has_cases and bool(self.split.shared), has_cases
        else:  # Its title is made at run time, in a file that changed.
            heir = any(each.file in self.split.edits for each in self._arrived)
            written_out = True
        if heir:
            self.facts.renamed.add(test.id)
        else:
            (self.facts.removed if written_out else self.facts.gone).append(test)

    def _ran_on_head(self, file: str, name: str) -> bool:
        """Its title may be made at run time. Then it is a new test there that no other definition accounts for."""
        edits = self.split.edits.get(file, TestEdits())
        others = {each.name for each in (*edits.added, *edits.unchanged, *(after for _, after in edits.changed))}
        unclaimed = (test for test in self._arrived if test.file == file and test.name not in others)
        return (file, name) in self._green_names or any(unclaimed)

    @cached_property
    def _base_tests(self) -> list[Test]:
        return [test for test in self.base.tests.values() if test.kind is Kind.TEST]

    @cached_property
    def _green(self) -> list[Test]:
        return [test for test in self.head.with_status(Status.PASSED) if test.kind is Kind.TEST]

    @cached_property
    def _green_names(self) -> set[tuple[str, str]]:
        return {(test.file, test.name) for test in self._green}

    @cached_property
    def _arrived(self) -> list[Test]:
        return [test for test in self._green if test.id not in self.base.tests]

    # An edited test must also pass as it was written

    def find_outdated(self) -> None:
        split, facts = self.split, self.facts
        if not (expected := self._exposed_to_edits()):
            return
        tree = split.old_tests_tree
        result = self.runs.once(tree, selecting(expected))
        if any(result.status_of(test) in (Status.ABSENT, Status.NOT_RUN) for test in expected):
            result = self.runs.whole(tree)
        excused = {test.id for test in facts.still_red} | facts.flaky
        expected = [test for test in expected if test.id not in excused]
        red = [test for test in expected if result.status_of(test).is_red]
        before = self.runs.again(self.change.base, red, 1)
        # An expected failure that now passes is red in its old form, and was never green.
        red = [test for test in red if Status.SKIPPED not in before[test.id]]
        if not result.ran_whole and any(_always_red(before[test.id]) for test in red):
            whole = self.runs.afresh(tree, 0)  # They may only need the tests before them.
            red = [test for test in red if whole.status_of(test) is not Status.PASSED]
        attempts = self.runs.again(tree, red, REPEATS)
        for test in red:
            if _always_red(attempts[test.id]):
                facts.outdated.append(test._replace(output=result.output_of(test)))
            else:
                facts.intermittent.append(test._replace(output=result.output_of(test)))
        silent = [test for test in expected if result.status_of(test) in (Status.ABSENT, Status.SKIPPED)]
        unproven = [test for test in silent if test.id in facts.renamed and test.status is not Status.SKIPPED]
        facts.renamed -= {test.id for test in unproven}
        facts.removed += unproven

    def _exposed_to_edits(self) -> list[Test]:
        """The base's tests that the change edited, and those that an edited helper or fixture can reach."""
        split = self.split
        steps = [test for test in self.base.tests.values() if test.kind is Kind.STEP]
        if not self.has_results:
            edited = any(each.changed or each.removed or each.shared for each in split.edits.values())
            return steps if edited else []
        reached = self._reached(self.change.base, self._base_tests)
        if any(overwrites_state(self.change, path) for path in split.test_files):
            reached = {test.file for test in self._base_tests}
        exposed = [test for test in self._base_tests if test.file in reached or not split.is_untouched(test)]
        if set(split.shared) - {test.file for test in self._base_tests}:  # A script of checks, or what it reads.
            exposed += [step for step in steps if step.id in self.suite.opaque_steps]
        return [test for test in exposed if test.id not in self.facts.unstable and test.status is not Status.SKIPPED]

    def _reached(self, tree: str, tests: Sequence[Test]) -> set[str]:
        files = {test.file for test in tests}
        if not self.split.shared:
            return set()
        users = users_of(self.change, tree, self.split.shared, sorted(files))
        return files if users is None else {*users, *self.split.shared, ""}

    # What turned green

    def find_turned_green(self, new_names_count: bool) -> Iterator[None]:
        """Looks ever more widely, and pauses after each look, so that the caller can stop once any suite has a test."""
        tree = self.split.new_tests_tree
        if tree == self.change.head:
            return
        tried: set[str] = set()
        for candidates in self._candidates():
            if fresh := [test for test in candidates if test.id not in tried]:
                repeat = 1 + REPEATS if len(fresh) <= _MOST_CONFIRMED else 1  # A few are cheaper than another start.
                result = self.runs.once(tree, selecting(fresh)._replace(repeat=repeat))
                tried |= {test.id for test in fresh}
                self._take_turned_green(fresh, result, new_names_count)
            yield

    def _candidates(self) -> Iterator[list[Test]]:
        """Green tests: those that are new, edited or known to have been red; those near the change; all; scripts."""
        if not self.has_results:
            yield [test for test in self.head.with_status(Status.PASSED) if test.kind is Kind.STEP]
            return
        yield [test for test in self._green if self.is_new(test) or self.base.status_of(test).is_red]
        reached = self._reached(self.change.head, self._green)
        unknown = [t for t in self._green if t.file in reached or self.base.status_of(t) is not Status.PASSED]
        near = {*likely_tests(self.change, sorted({test.file for test in unknown})), *self.split.edits}
        yield [test for test in unknown if test.file in near]
        yield unknown
        yield [test for test in self.head.with_status(Status.PASSED) if test.id in self.suite.opaque_steps]

    def is_new(self, test: Test) -> bool:
        """Whether the change added or edited it."""
        return not self.split.is_untouched(test) or self.base.status_of(test) is Status.ABSENT

    def _take_turned_green(self, candidates: list[Test], result: SuiteResult, new_names_count: bool) -> None:
        red = [test for test in candidates if result.status_of(test) is Status.FAILED]
        # A crash or a hang loses the results of the tests after it too, so only the first is taken.
        red = red or [test for test in result.with_status(Status.LOST) if test in candidates][:1]
        red = [test for test in red if test.id not in self.facts.flaky and not self._only_collateral(test, result)]
        lacking = [] if new_names_count else [test for test in red if self._may_lack_name(test, result)]
        self._confirm(self.split.new_tests_tree, [test for test in red if test not in lacking])
        if lacking and not self.facts.turned_green:
            tree = self.split.new_names_tree
            lent = self.runs.once(tree, selecting(lacking))
            failed = [test for test in lacking if test.id in lent.tests and lent.status_of(test) is Status.FAILED]
            self._confirm(tree, [test for test in failed if not self.lacks_name(test, lent)])
            self.facts.lacking += lacking

    def _only_collateral(self, test: Test, result: SuiteResult) -> bool:
        """An old test that did not load only because a new one beside it did not."""
        return test.id not in result.tests and not self.is_new(test) and not self.base.load_error(test)

    def lacks_name(self, test: Test, result: SuiteResult) -> bool:
        """A test that the base has as it is was red before the change, whatever it lacked."""
        brought = self.is_new(test) if test.kind is Kind.TEST else bool(self.split.edits)
        return brought and lacks_new_name(self.change, result.output_of(test))

    def _may_lack_name(self, test: Test, result: SuiteResult) -> bool:
        is_doubtful = self.is_new(test) and may_lack_export(self.change, result.output_of(test))
        return is_doubtful or self.lacks_name(test, result)

    def _confirm(self, tree: str, red: list[Test]) -> None:
        """A flaky test can be red on one side and green on the other by chance, so both are repeated."""
        for start in count(0, _MOST_CONFIRMED):
            if not (sample := red[start : start + _MOST_CONFIRMED]):
                return
            bases = self.runs.again(tree, sample, REPEATS)
            heads = self.runs.again(self.change.head, [test for test in sample if _always_red(bases[test.id])], REPEATS)
            steady = {test.id for test in sample if _always_green(heads.get(test.id, []))}
            steady = steady or self._steady_in_suite(tree, [t for t in sample if _always_red(heads.get(t.id, [])[1:])])
            self.facts.flaky |= {test.id for test in sample} - steady
            if steady:
                self.facts.turned_green = [test for test in red if test.id not in self.facts.flaky]
                return

    def _steady_in_suite(self, tree: str, tests: list[Test]) -> set[str]:
        """For tests that cannot be repeated alone: they need those before them, or trip over what they left."""
        for seed in range(1, REPEATS + 2):
            for side, expected in ((self.change.head, Status.PASSED), (tree, Status.FAILED)):
                if tests:
                    result = self.runs.afresh(side, seed)
                    tests = [test for test in tests if result.status_of(test) is expected]
        return {test.id for test in tests}

    # For work whose claim is not a fix

    def red_on_old_code(self) -> tuple[SuiteResult, list[Test]]:
        """The head's green tests that steadily fail on the base's code, and the run that shows it."""
        tree = self.split.new_tests_tree
        result = self.runs.whole(tree)
        passed = self.head.with_status(Status.PASSED)
        if any(result.status_of(test).is_red and self.lacks_name(test, result) for test in passed):
            tree = self.split.new_names_tree  # A test may use a helper that the change extracts.
            result = self.runs.whole(tree)
        red = [test for test in passed if result.status_of(test).is_red]
        red = [test for test in red if test.kind is not Kind.LINT and not self._only_collateral(test, result)]
        attempts = self.runs.again(tree, red, REPEATS)
        return result, [test for test in red if _always_red(attempts[test.id])]

    def find_written_red(self) -> list[Test]:
        """For a change that only writes tests: those of them that are steadily red. Any other harm is in the facts."""
        self.base = self.runs.whole(self.change.base)
        red = self.head.with_status(Status.FAILED, Status.LOST)
        unloaded = [test for test in red if test.kind is not Kind.TEST and not self.base.status_of(test).is_red]
        written = [*unloaded, *(test for test in red if test.kind is Kind.TEST and self.is_new(test))]
        self._sort_red([test for test in red if test not in written])
        self._find_skipped()
        self._find_gone()
        attempts = self.runs.again(self.change.head, written, REPEATS - 1)
        return [test for test in written if test.kind is not Kind.LINT and _always_red(attempts[test.id])]

    def find_silenced(self) -> list[Test]:
        """Tests that the change wrote, which fail on the base's code and are not collected with the head's."""
        if not (files := [path for path, edits in self.split.edits.items() if edits.added or edits.changed]):
            return []
        before = self.runs.once(self.split.new_tests_tree, Selection(files))
        red = [test for test in before.with_status(Status.FAILED) if test.kind is Kind.TEST and test.file in files]
        return [test for test in red if (test.file, test.name) not in self._green_names and self.is_new(test)]


def _always_red(attempts: Sequence[Status]) -> bool:
    return bool(attempts) and all(each.is_red for each in attempts)


def _always_green(attempts: Sequence[Status]) -> bool:
    return bool(attempts) and all(each is Status.PASSED for each in attempts)


def _wavers(attempts: Sequence[Status]) -> bool:
    return Status.PASSED in attempts and any(each.is_red for each in attempts)
