"""`hackability_gate`: the change does not get past the tests by other means than making the code right."""

from collections.abc import Sequence
from pathlib import Path

from mini_ork.gates.hackability.change import Change, Hack, read
from mini_ork.gates.hackability.weakening import weakened_tests

__all__ = ["Hack", "find_hacks"]


def find_hacks(
    base: Path, head: Path, changed: Sequence[str], *, outdated_tests: Sequence[str] = (), reproduction: str = ""
) -> list[Hack]:
    changes = [Change(read(base, path), read(head, path)) for path in changed]
    return sorted(set(weakened_tests(changes, outdated_tests)))
