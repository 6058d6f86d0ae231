"""The `benchmarks` and `benchmark_trials` tables."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store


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
