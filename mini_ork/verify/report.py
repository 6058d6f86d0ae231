"""What a shipped verifier answers, and the bounds on what any verifier hands to the next round."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from mini_ork.verify.levels import Level, merged, to_json
from mini_ork.workflow.outcome import Result

CANNOT_START = (126, 127)
DETAIL_LIMIT = 8000


class Expectation(NamedTuple):
    """An existing test that a change rewrote so that its old form fails, or removed. Only a person can accept that."""

    test: str  # As `outdated_tests` takes it.
    file: str
    line: int
    before: str
    after: str  # Empty if the test was removed.
    failure: str  # What the old form gives with the change, if it was run.


class Place(NamedTuple):
    """A finding at a line of the changed code, for annotations. Line 0 is the file as a whole."""

    file: str
    line: int
    message: str


class Report(NamedTuple):
    verdict: Result
    detail: str
    revisable: bool = False
    notes: tuple[str, ...] = ()
    already_failing: tuple[str, ...] = ()
    turned_green: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()  # The newly red tests, when a fail rests on them alone.
    levels: Mapping[str, Level] = MappingProxyType({})
    places: tuple[Place, ...] = ()
    summary: str = ""  # In one line, what was shown and what was not.
    counts: Mapping[str, int] = MappingProxyType({})
    expectations: tuple[Expectation, ...] = ()  # Why the verdict is BLOCKED.
    if_approved: "Report | None" = None
    challenge: Mapping[str, Any] | None = None  # The files that a challenger handed in, and what their tests showed.
    counter_examples: tuple[Mapping[str, Any], ...] = ()  # Those that the work fails. Later rounds must pass them.
    disputable: bool = False

    def approved(self) -> "Report":
        """The report once a person has accepted its changed expectations."""
        return self.if_approved or self

    def to_json(self) -> dict[str, Any]:
        plain = {
            "levels": to_json(self.levels),
            "counts": dict(self.counts),
            "places": [each._asdict() for each in self.places],
            "expectations": [each._asdict() for each in self.expectations],
            "if_approved": self.if_approved and self.if_approved.to_json(),
        }
        return {**self._asdict(), **plain}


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
        revisable=any(report.revisable for report in deciding),
        notes=tuple(note for report in reports for note in report.notes),
        already_failing=tuple(name for report in reports for name in report.already_failing),
        turned_green=tuple(name for report in reports for name in report.turned_green),
        broken=tuple(name for report in deciding for name in report.broken if explained),
        levels=merged(report.levels for report in reports),
        places=tuple(place for report in deciding for place in report.places),
    )


def clip(text: str, limit: int = DETAIL_LIMIT) -> str:
    """The start and the end of a long text: tools put the cause in one or the other."""
    text = text.strip()
    gap = "\n[...]\n"
    third = (limit - len(gap)) // 3
    return text if len(text) <= limit else text[:third] + gap + text[-2 * third :]


def redacted(value: Any, clean: Callable[[str], str]) -> Any:
    """A JSON value with `clean` applied to each of its strings."""
    if isinstance(value, Mapping):
        return {key: redacted(each, clean) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(each, clean) for each in value]
    return clean(str(value)) if isinstance(value, str) else value
