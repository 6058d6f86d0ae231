"""What is known of one suite on both sides of a change.

`regressions`, `edited_tests` and `turned_green` each answer one question about it, and add to its facts.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mini_ork.analysis.change import Change
from mini_ork.analysis.definitions import Definition
from mini_ork.analysis.symbols import with_new_names
from mini_ork.analysis.syntax import is_code
from mini_ork.analysis.tests import TestEdits, test_edits, users_of, with_tests_of
from mini_ork.vcs.trees import edit_tree
from mini_ork.verify.delta.runs import SuiteRuns
from mini_ork.verify.runners.results import Kind, Status, SuiteResult, Test

REPEATS = 3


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


class SplitChange:
    """A change's tests apart from its code, and the trees that have one side's tests with the other's code.

    `also_tests` are paths that count as tests whatever their names, such as a page that a runner reads.
    """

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


class SuiteComparison:
    """One suite on both sides of a change. Making one runs the head; `base` is filled in when it is needed."""

    def __init__(self, runs: SuiteRuns, change: Change) -> None:
        self.runs, self.change = runs, change
        self.facts = Facts()
        self.head = runs.first(change.head)
        self.suite = runs.suite  # The first run settles it, if it has a fallback.
        self.base = SuiteResult({})

    @cached_property
    def split(self) -> SplitChange:
        pages = {test.file for test in self.head.tests.values() if not is_code(test.file)}
        return SplitChange(self.change, pages if self.has_results else self.suite.scripts)

    @property
    def has_results(self) -> bool:
        """False for a runner that gives only an exit code."""
        return any(test.kind is Kind.TEST for test in self.head.tests.values())

    @cached_property
    def base_tests(self) -> list[Test]:
        return [test for test in self.base.tests.values() if test.kind is Kind.TEST]

    @cached_property
    def green_tests(self) -> list[Test]:
        return [test for test in self.head.with_status(Status.PASSED) if test.kind is Kind.TEST]

    @cached_property
    def green_names(self) -> set[tuple[str, str]]:
        return {(test.file, test.name) for test in self.green_tests}

    @cached_property
    def arrived(self) -> list[Test]:
        """The green tests whose ids the base lacks."""
        return [test for test in self.green_tests if test.id not in self.base.tests]

    def reached_files(self, tree: str, tests: Sequence[Test]) -> set[str]:
        """Which of these tests' files an edited helper or fixture can affect."""
        files = {test.file for test in tests}
        if not self.split.shared:
            return set()
        users = users_of(self.change, tree, self.split.shared, sorted(files))
        return files if users is None else {*users, *self.split.shared, ""}

    def is_new(self, test: Test) -> bool:
        """Whether the change added or edited it."""
        return not self.split.is_untouched(test) or self.base.status_of(test) is Status.ABSENT


def always_red(attempts: Sequence[Status]) -> bool:
    return bool(attempts) and all(each.is_red for each in attempts)


def always_green(attempts: Sequence[Status]) -> bool:
    return bool(attempts) and all(each is Status.PASSED for each in attempts)
