"""Stored benchmarks, and what their trials add up to."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.learning.candidates import Difference, Estimate, difference, mean, rate
from mini_ork.state.db import Store
from mini_ork.state.locks import is_leased

RECIPE, CANDIDATE = "recipe", "candidate"


class Progress(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    CAPPED = "capped"
    INTERRUPTED = "interrupted"


class Score(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNVERIFIED = "unverified"
    WAITING = "waiting"  # For a person, before it had a verdict.
    UNFINISHED = "unfinished"


class Trial(NamedTuple):
    pair: int
    side: str
    kickoff: str
    run_id: str
    result: str
    cost_usd: float | None
    seconds: float
    detail: str

    @property
    def decided(self) -> bool:
        return self.result in (Score.PASSED, Score.FAILED)


class Side(NamedTuple):
    name: str
    passed: int
    failed: int
    unverified: int
    waiting: int
    unfinished: int
    pass_rate: Estimate | None
    cost_usd: Estimate | None
    seconds: Estimate | None


class Comparison(NamedTuple):
    pass_rate: Difference | None
    cost_usd: Difference | None
    seconds: Difference | None


class Benchmark(NamedTuple):
    id: int
    recipe: str
    candidate_id: int | None
    base_commit: str | None
    planned: int
    budget_usd: float | None
    created_at: float
    status: str
    spent_usd: float
    sides: list[Side]
    comparison: Comparison | None
    trials: list[Trial]


def lease_name(number: int) -> str:
    return f"benchmark-{number}"


def list_benchmarks(store: Store, home: Path, limit: int, candidate: int | None = None) -> list[Benchmark]:
    query = "SELECT id FROM benchmarks WHERE ?1 IS NULL OR candidate_id = ?1 ORDER BY id DESC LIMIT ?2"
    return [find_benchmark(store, home, row[0]) for row in store.execute(query, [candidate and str(candidate), limit])]


def find_benchmark(store: Store, home: Path, number: int) -> Benchmark:
    if not (row := store.one("SELECT * FROM benchmarks WHERE id = ?", [str(number)])):
        raise MiniOrkError(f"there is no benchmark {number}", "`mini-ork benchmark --list` lists them")
    query = f"SELECT {', '.join(Trial._fields)} FROM benchmark_trials WHERE benchmark_id = ? ORDER BY rowid"
    trials = [Trial(*each) for each in store.execute(query, [number])]
    died = row["status"] == Progress.RUNNING and not is_leased(home, lease_name(number))
    names = (RECIPE, CANDIDATE) if row["candidate_id"] else (RECIPE,)
    return Benchmark(
        **{**dict(row), "status": Progress.INTERRUPTED if died else row["status"]},
        spent_usd=spent_on(trials),
        sides=[_side(name, [trial for trial in trials if trial.side == name]) for name in names],
        comparison=_compare(trials) if row["candidate_id"] else None,
        trials=trials,
    )


def spent_on(trials: Sequence[Trial]) -> float:
    return round(sum(trial.cost_usd or 0.0 for trial in trials), 9)


def _side(name: str, trials: list[Trial]) -> Side:
    counts, decided = Counter(trial.result for trial in trials), [trial for trial in trials if trial.decided]
    costs = [trial.cost_usd for trial in decided if trial.cost_usd is not None]
    return Side(
        name,
        **{score.value: counts[score] for score in Score},
        pass_rate=rate(counts[Score.PASSED], len(decided)),
        cost_usd=mean(costs) if len(costs) == len(decided) else None,
        seconds=mean([trial.seconds for trial in decided]),
    )


def _compare(trials: list[Trial]) -> Comparison:
    ours = {trial.pair: trial for trial in trials if trial.decided and trial.side == RECIPE}
    pairs = [(ours[each.pair], each) for each in trials if each.decided and each.side != RECIPE and each.pair in ours]
    return Comparison(
        difference((a.result == Score.PASSED, b.result == Score.PASSED) for a, b in pairs),
        difference((a.cost_usd, b.cost_usd) for a, b in pairs if a.cost_usd is not None and b.cost_usd is not None),
        difference((a.seconds, b.seconds) for a, b in pairs),
    )
