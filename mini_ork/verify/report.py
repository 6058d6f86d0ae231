"""What a shipped verifier answers, and the bounds on what any verifier hands to the next round."""

import json
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from mini_ork.verify.levels import Level, merged, to_json
from mini_ork.verify.obstacles import Clue
from mini_ork.workflow.outcome import Result

CANNOT_START = (126, 127)
DETAIL_LIMIT = 8000


def clip(text: str, limit: int = DETAIL_LIMIT) -> str:
    """The start and the end of a long text: tools put the cause in one or the other."""
    text = text.strip()
    gap = "\n[...]\n"
    third = (limit - len(gap)) // 3
    return text if len(text) <= limit else text[:third] + gap + text[-2 * third :]


class Report(NamedTuple):
    verdict: Result
    detail: str
    revisable: bool = False
    notes: tuple[str, ...] = ()
    already_failing: tuple[str, ...] = ()
    turned_green: tuple[str, ...] = ()
    suspects: tuple[tuple[str, Clue], ...] = ()  # What red tests may have lacked. Only the engine can see the host.
    broken: tuple[str, ...] = ()  # The newly red tests, when a fail rests on them alone.
    levels: Mapping[str, Level] = MappingProxyType({})
    idle: tuple[str, ...] = ()  # Red or skipped on both sides, so they could show no harm.

    def to_json(self) -> str:
        return json.dumps({**self._asdict(), "levels": to_json(self.levels)}, indent=2)


EMPTY_PATCH = Report(Result.VACUOUS, "The patch is empty: no file was changed.", revisable=True)


def combine(reports: Sequence[Report]) -> Report:
    """One answer for several packages or relations: a pass needs one pass and nothing against it."""
    order = (Result.FAIL, Result.UNVERIFIED, Result.PASS, Result.VACUOUS)
    verdict = min((report.verdict for report in reports), key=order.index)
    deciding = [report for report in reports if report.verdict is verdict]
    explained = all(report.broken for report in deciding)
    return Report(
        verdict,
        "\n\n".join(report.detail for report in deciding),
        any(report.revisable for report in deciding),
        tuple(note for report in reports for note in report.notes),
        tuple(name for report in reports for name in report.already_failing),
        tuple(name for report in reports for name in report.turned_green),
        tuple(suspect for report in reports for suspect in report.suspects),
        tuple(name for report in deciding for name in report.broken if explained),
        merged(report.levels for report in reports),
    )
