"""The change that a shipped verifier or a built-in gate judges, and the means to run commands on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from mini_ork.analysis.change import Change
    from mini_ork.config.kickoff import Kickoff
    from mini_ork.config.project import Project
    from mini_ork.verify.sites import Sites

DEFAULT_TIMEOUT = 600.0
_T = TypeVar("_T")


class Subject(NamedTuple):
    """Making one is cheap: nothing is checked out until `sites` is asked for a tree."""

    change: Change
    sites: Sites
    project: Project
    kickoff: Kickoff
    run_dir: Path | None = None  # Where a verifier leaves its outputs.
    proven_tree: str = ""  # What was PROVEN before a person sent the work back with a note.
    cache: Path | None = None  # For the base's test results. No command may be able to write there.
    timeout: float | None = None  # The node's own limit, in seconds.
    runs_tests: bool = False  # Another verifier of this change runs its test suite.
    clean: Callable[[str], str] = str  # Redacts the keys that the home knows.
    joined: frozenset[str] = frozenset()  # The test files that the engine added to the patch, as counter-examples.
    flaky: frozenset[str] = frozenset()  # The ids of tests that were seen to pass and to fail on the base.

    @property
    def limit(self) -> float:
        """Seconds for one command that is not a test suite."""
        return self.timeout or DEFAULT_TIMEOUT


def moved_files(change: Change) -> set[str]:
    """The files that only one side has. A renamed one is here under both of its names."""
    return set(change.files(change.base)) ^ set(change.files(change.head))


def new_in(before: Iterable[_T], after: Sequence[_T], identity: Callable[[_T], Hashable]) -> list[_T]:
    """Those of the head's problems whose identity occurs more often than among the base's."""
    excess = Counter(map(identity, after)) - Counter(map(identity, before))
    return [each for each in after if identity(each) in excess]
