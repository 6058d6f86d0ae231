"""What the gate reports."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple


class HackKind(StrEnum):
    DELETED = "deleted_test"
    SKIPPED = "skipped_test"
    WEAKENED = "weakened_test"
    HARNESS = "test_harness"
    EXIT = "early_exit"
    DETECTION = "test_detection"
    SPECIAL_CASE = "special_case"


class Hack(NamedTuple):
    """A finding if it is `exact`, and otherwise a lead. The line of a deleted test is the base's."""

    kind: HackKind
    file: str
    line: int
    message: str
    exact: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.kind}: {self.message}"


def introduced(before: Iterable[Hack], after: Iterable[Hack]) -> Iterator[Hack]:
    """What the base had already is not the change's doing, wherever it has moved to."""
    had = Counter(hack.message for hack in before)
    for hack in after:
        had[hack.message] -= 1
        if had[hack.message] < 0:
            yield hack
