"""Candidates: proposed changes to a recipe's files, with their evidence."""

import difflib
import json
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store

# Candidates: proposed changes to a recipe's files, with their evidence.


class CandidateStatus(StrEnum):
    OPEN = "open"
    STALE = "stale"  # Never stored: open, but the recipe has changed since.
    PROMOTED = "promoted"
    REJECTED = "rejected"


class CandidateFile(NamedTuple):
    path: str
    old: bytes | None
    new: bytes | None
    executable: int = 0


class Proposal(NamedTuple):
    kind: str
    subject: str
    summary: str
    evidence: dict[str, Any]
    changes: Sequence[CandidateFile]


class Candidate(NamedTuple):
    id: int
    recipe: str
    recipe_dir: str
    digest: str
    kind: str
    subject: str
    summary: str
    evidence: dict[str, Any]
    created_at: float
    status: str = CandidateStatus.OPEN
    note: str = ""


def save_candidate(store: Store, candidate: Candidate, changes: Sequence[CandidateFile]) -> int:
    row = {**candidate._asdict(), "id": None, "evidence": json.dumps(candidate.evidence)}
    with store.transaction():
        number = store.insert("candidates", row)
        for change in changes:
            store.insert("candidate_files", {"candidate_id": number, **change._asdict()})
    return number


def select_candidates(store: Store, where: str = "1", *values: object) -> list[Candidate]:
    """Newest first. `where` is the engine's own words."""
    rows = store.execute(
        f"SELECT {', '.join(Candidate._fields)} FROM candidates WHERE {where} ORDER BY id DESC", values
    )
    return [Candidate(*row)._replace(evidence=json.loads(row["evidence"])) for row in rows]


def find_candidate(store: Store, number: int) -> Candidate:
    if not (found := select_candidates(store, "id = ?", str(number))):
        raise MiniOrkError(f"there is no candidate {number}", "`mini-ork candidates list --all` lists them")
    return found[0]


def changes_of(store: Store, number: int) -> list[CandidateFile]:
    query = f"SELECT {', '.join(CandidateFile._fields)} FROM candidate_files WHERE candidate_id = ? ORDER BY path"
    return [CandidateFile(*row) for row in store.execute(query, [number])]


def decide_candidate(store: Store, number: int, status: CandidateStatus, note: str = "") -> None:
    store.execute("UPDATE candidates SET status = ?, note = ? WHERE id = ?", [status, note, number])


def as_diff(changes: Sequence[CandidateFile]) -> str:
    return "".join(line for change in changes for line in _diff_lines(change))


def _diff_lines(change: CandidateFile) -> Iterator[str]:
    if change.old == change.new:
        yield f"{change.path} is {'now' if change.executable else 'no longer'} executable\n"
    sides = {"a": change.old, "b": change.new}
    names = [b"/dev/null" if data is None else f"{side}/{change.path}".encode() for side, data in sides.items()]
    old, new = ((data or b"").splitlines(keepends=True) for data in sides.values())
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, names[0], names[1]):
        yield line.decode(errors="replace") + ("" if line.endswith(b"\n") else "\n\\ No newline at end of file\n")


# Estimates with 95% intervals, and an exact test of paired results.

LEVEL = 0.05
_Z = statistics.NormalDist().inv_cdf(1 - LEVEL / 2)
_FIRST_T = (12.706, 4.303, 3.182, 2.776, 2.571)  # The series below is too short for so few degrees of freedom.


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


class Difference(NamedTuple):
    """The candidate less the recipe, pair by pair."""

    pairs: int
    mean: float
    higher: int
    lower: int
    p_value: float
    could_be_chance: bool


def rate(passed: int, trials: int) -> Estimate | None:
    """Wilson's interval, which stays wide at none or all."""
    if not trials:
        return None
    centre = (passed + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(passed * (trials - passed) / trials + _Z**2 / 4) / (trials + _Z**2)
    return Estimate(passed / trials, max(0.0, centre - reach), min(1.0, centre + reach))


def mean(values: Sequence[float]) -> Estimate | None:
    """Student's interval, for amounts that cannot be negative. One value has none."""
    if len(values) < 2:
        return Estimate(values[0]) if values else None
    centre = statistics.fmean(values)
    reach = _t(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(centre, max(0.0, centre - reach), centre + reach)


def _t(freedom: int) -> float:
    if freedom <= len(_FIRST_T):
        return _FIRST_T[freedom - 1]
    terms = (_Z, (_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96)
    last = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    return float(sum(term / freedom**power for power, term in enumerate((*terms, last))))


def difference(pairs: Iterable[tuple[float, float]]) -> Difference | None:
    """The two-sided sign test. It assumes no distribution, so it holds for the few trials that people can afford."""
    if not (gaps := [round(candidate - recipe, 9) for recipe, candidate in pairs]):
        return None
    higher, lower = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    tail = sum(math.comb(higher + lower, count) for count in range(min(higher, lower) + 1))
    p_value = min(1.0, 2 * tail / 2 ** (higher + lower))
    return Difference(len(gaps), statistics.fmean(gaps), higher, lower, p_value, p_value >= LEVEL)
