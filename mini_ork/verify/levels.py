"""The level vector: five separate claims about a piece of work, each with its own status. No I/O."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

LEVELS = ("applies", "executes", "target", "preserve", "contract")


class LevelStatus(StrEnum):
    """In order of precedence: where verifiers differ on a level, the first of these stands."""

    REFUTED = "REFUTED"
    UNVERIFIED = "UNVERIFIED"
    PROVEN = "PROVEN"
    NOT_APPLICABLE = "n/a"


class Level(NamedTuple):
    status: LevelStatus
    detail: str = ""
    evidence: str | None = None


def merged(vectors: Iterable[Mapping[str, Level]]) -> dict[str, Level]:
    """Each level that any of them claims, at its worst status."""
    claims = [claim for vector in vectors for claim in vector.items()]
    named = {name: [level for each, level in claims if each == name] for name in LEVELS}
    return {name: _worst(levels) for name, levels in named.items() if levels}


def _worst(levels: list[Level]) -> Level:
    first = min(levels, key=lambda level: list(LevelStatus).index(level.status))
    details = dict.fromkeys(level.detail for level in levels if level.status is first.status and level.detail)
    return first._replace(detail=" ".join(details))


def claim_of(levels: Mapping[str, Mapping[str, str]]) -> str:
    """A sentence for work that had only to break nothing, so that its PROVEN is not read as a fix. Otherwise ""."""
    preserve, target = (levels.get(name, {}).get("status") for name in ("preserve", "target"))
    if preserve == LevelStatus.PROVEN and target == LevelStatus.NOT_APPLICABLE:
        return "The claim is only that nothing broke: no fix or new behaviour was shown."
    return ""


def to_json(vector: Mapping[str, Level]) -> dict[str, dict[str, str | None]]:
    return {name: {**level._asdict(), "status": level.status.value} for name, level in vector.items()}


def from_json(claims: object, evidence: str | None = None) -> dict[str, Level]:
    """A verifier's `levels`. A claim that cannot be read is UNVERIFIED, and its evidence is never its own to name."""
    if not isinstance(claims, dict):
        return {}
    return {name: _read(claims[name])._replace(evidence=evidence) for name in LEVELS if name in claims}


def _read(claim: object) -> Level:
    if isinstance(claim, dict) and claim.get("status") in list(LevelStatus):
        return Level(LevelStatus(claim["status"]), str(claim.get("detail") or ""))
    return Level(LevelStatus.UNVERIFIED, f"The verifier's claim needs a status: one of {', '.join(LevelStatus)}.")
