"""The tables of candidates, which are proposed changes to a recipe's files, and of the benchmarks that try them."""

import difflib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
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


class BenchmarkRow(NamedTuple):
    id: int
    recipe: str
    candidate_id: int | None
    base_commit: str | None
    planned: int
    budget_usd: float | None
    created_at: float
    status: str


def create_benchmark(
    store: Store, recipe: str, candidate_id: int | None, base_commit: str | None, planned: int, budget_usd: float | None
) -> int:
    what = {"recipe": recipe, "candidate_id": candidate_id, "base_commit": base_commit}
    limits = {"planned": planned, "budget_usd": budget_usd}
    return store.insert("benchmarks", {**what, **limits, "created_at": time.time(), "status": "running"})


def set_benchmark_status(store: Store, number: int, status: str) -> None:
    store.execute("UPDATE benchmarks SET status = ? WHERE id = ?", [status, number])


def delete_benchmark(store: Store, number: int) -> None:
    store.execute("DELETE FROM benchmarks WHERE id = ?", [number])


def benchmark_numbers(store: Store, limit: int, candidate: int | None) -> list[int]:
    """Newest first."""
    query = "SELECT id FROM benchmarks WHERE ?1 IS NULL OR candidate_id = ?1 ORDER BY id DESC LIMIT ?2"
    return [number for (number,) in store.execute(query, [candidate and str(candidate), limit])]


def benchmark_row(store: Store, number: int) -> BenchmarkRow:
    if row := store.one(f"SELECT {', '.join(BenchmarkRow._fields)} FROM benchmarks WHERE id = ?", [str(number)]):
        return BenchmarkRow(*row)
    raise MiniOrkError(f"there is no benchmark {number}", "`mini-ork benchmark --list` lists them")


def add_benchmark_trial(store: Store, number: int, trial: Mapping[str, Any]) -> None:
    store.insert("benchmark_trials", {"benchmark_id": number, **trial})


def benchmark_trials(store: Store, number: int) -> list[dict[str, Any]]:
    """In the order that they ended."""
    columns = "pair, side, kickoff, run_id, result, cost_usd, seconds, detail"
    query = f"SELECT {columns} FROM benchmark_trials WHERE benchmark_id = ? ORDER BY rowid"
    return [dict(row) for row in store.execute(query, [number])]
