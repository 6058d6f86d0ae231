"""The circuit breaker of revise loops: rounds that get nowhere are not worth paying for."""

import re

from mini_ork.workflow.outcome import Outcome

SAME_FAILURES = 4
_VARIES = re.compile(r"\d+\.\d+|0x[0-9a-f]+")  # Timings and addresses.


class Breaker:
    def __init__(self) -> None:
        self.tripped: str | None = None  # Why it last refused a round.
        self._judged: set[tuple[str, str]] = set()
        self._streaks: dict[str, tuple[str, int]] = {}

    def allows(self, target: str, digest: str, findings: list[Outcome]) -> bool:
        """Without a digest there is no artifact to compare, as in a dry run."""
        if digest and (target, digest) in self._judged:
            self.tripped = f"another round of {target} gave work that had been judged already"
        elif digest and findings and self._streak(target, findings) >= SAME_FAILURES:
            self.tripped = f"{SAME_FAILURES} rounds of {target} in a row failed in the same way"
        else:
            return True
        return False

    def note(self, target: str, digest: str, findings: list[Outcome]) -> None:
        self.tripped = None
        self._judged.add((target, digest))
        self._streaks[target] = (_signature(findings), self._streak(target, findings))

    def _streak(self, target: str, findings: list[Outcome]) -> int:
        signature, count = self._streaks.get(target, ("", 0))
        return count + 1 if signature == _signature(findings) else 1


def _signature(findings: list[Outcome]) -> str:
    return _VARIES.sub("", repr([(each.source, each.reason, each.detail) for each in findings]))
