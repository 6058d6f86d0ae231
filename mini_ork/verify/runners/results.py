"""What the judge asks of a test suite, and what it gets back, whichever runner is behind it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

BEFORE_THE_TESTS = " (before the tests)"  # Ends the id of the load error for a step that kept the runner from starting.


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"  # Also an expected failure, and a test marked as to do.
    NOT_RUN = "not run"  # The runner listed it, and the selection left it out.
    LOST = "lost"  # It should have run, and no result arrived.
    ABSENT = "absent"  # The suite has no such test.

    @property
    def is_red(self) -> bool:
        return self in (Status.FAILED, Status.LOST)


class Kind(StrEnum):
    TEST = "test"
    LOAD = "load"  # A file or package that did not load or compile. Only reported when it failed.
    STEP = "step"  # A step of the test command, by its exit code: an unknown runner, or a threshold for the whole.
    LINT = "lint"  # A step of the test command that is a linter, a formatter or a type checker.


class Test(NamedTuple):
    """One test and its outcome. Paths are from the repository's root."""

    id: str  # Unique in the suite, and the same in every checkout, in every selection and wherever its lines move.
    file: str  # Empty if unknown. For a package that did not load, its folder ("." for the root).
    name: str  # The function's name or the title, without class, suite, parameters or subtests.
    attempts: tuple[Status, ...]  # One for each repetition.
    output: str = ""  # Why it failed or was skipped.
    kind: Kind = Kind.TEST

    @property
    def status(self) -> Status:
        return self.attempts[0]

    def covers(self, test: "Test") -> bool:
        """Whether this is a failure to load the file that holds `test`."""
        return self.kind is Kind.LOAD and test.kind is Kind.TEST and is_inside(test.file, self.file)


class Selection(NamedTuple):
    """The part of a suite to run. A runner that cannot select so finely runs more, and never less.

    With no `files`, the result names every test of the suite, as NOT_RUN if it was left out. So `Selection(tests=())`
    lists the suite. A runner that cannot list all of its tests exactly without running them runs them.
    Files that the checkout lacks are passed over. Selecting only linters runs only those, and selecting any other
    step runs the whole suite.
    """

    files: Sequence[str] = ()  # Load only these test files.
    tests: Collection[Test] | None = None  # Run only these. None runs all that are loaded, and the linters if all are.
    repeat: int = 1  # A runner that can repeat within one process does so. Any other runs once.
    seed: int = 0  # For hash order and the language's random numbers, where they can be set.
    exact: bool = False  # Leave out the other tests of `files` too, which some runners would keep for their order.
    lint: bool = True  # Whether a whole run includes the linters and thresholds.

    @property
    def is_whole(self) -> bool:
        return not self.files and self.tests is None


@dataclass(frozen=True)
class SuiteResult:
    tests: Mapping[str, Test]
    code: int = 0
    output: str = ""
    seconds: float = 0.0
    timed_out: bool = False
    problem: str = ""  # Why results may be missing: they disagree with the runner's totals or its exit code.
    missing_tool: str = ""  # What must be installed, if no test could run for lack of it.
    ran_whole: bool = False  # Every test was run, whatever was selected.

    def with_status(self, *statuses: Status) -> list[Test]:
        return [test for test in self.tests.values() if test.status in statuses]

    @cached_property
    def load_errors(self) -> list[Test]:
        return [test for test in self.tests.values() if test.kind is Kind.LOAD]

    def load_error(self, test: Test) -> Test | None:
        """The failure that kept `test` from being loaded here."""
        return next((error for error in self.load_errors if error.covers(test)), None)

    def attempts_of(self, test: Test) -> tuple[Status, ...]:
        """How a test, perhaps known from another run, fared in this one."""
        if found := self.tests.get(test.id):
            return found.attempts
        if error := self.load_error(test):
            return error.attempts
        if self.timed_out or (self.problem and test.kind is not Kind.LOAD):
            return (Status.LOST,)
        return (Status.PASSED if test.kind is Kind.LOAD else Status.ABSENT,)

    def status_of(self, test: Test) -> Status:
        return self.attempts_of(test)[0]

    def output_of(self, test: Test) -> str:
        found = self.tests.get(test.id) or self.load_error(test)
        return (found.output if found else "") or self.output


def is_inside(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


def not_compiled(folder: str, output: str) -> Test:
    """A build that did not compile, as a load error that covers all of its tests."""
    return Test(f"{folder} (compilation)", folder, "compilation", (Status.FAILED,), output, Kind.LOAD)
