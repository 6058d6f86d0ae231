"""The `candidates` and `candidate_files` tables: proposed changes to a recipe's files, with their evidence."""

import difflib
import json
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store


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


def list_candidates(store: Store) -> list[Candidate]:
    """Newest first."""
    return _candidates(store, "1")


def same_open_candidates(store: Store, recipe_dir: str, subject: str, digest: str) -> list[Candidate]:
    """Those that already propose this subject for this version of the recipe."""
    where = "recipe_dir = ? AND subject = ? AND digest = ? AND status = 'open'"
    return _candidates(store, where, recipe_dir, subject, digest)


def earlier_candidates(store: Store, recipe: str, digest: str) -> list[Candidate]:
    """A recipe's decided candidates, and the open ones that were made from this version of it."""
    return _candidates(store, "recipe = ? AND (status != 'open' OR digest = ?)", recipe, digest)


def find_candidate(store: Store, number: int) -> Candidate:
    if not (found := _candidates(store, "id = ?", str(number))):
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


def _candidates(store: Store, where: str, *values: object) -> list[Candidate]:
    rows = store.execute(
        f"SELECT {', '.join(Candidate._fields)} FROM candidates WHERE {where} ORDER BY id DESC", values
    )
    return [Candidate(*row)._replace(evidence=json.loads(row["evidence"])) for row in rows]
