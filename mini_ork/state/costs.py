"""The `costs` table: one row for every model call, failed ones too."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.locks import is_away, was_released
from mini_ork.state.db import StorageError, Store
from mini_ork.state.runs import RunRow


class Charge(NamedTuple):
    run_id: str
    root_id: str
    step: str
    round: int
    iteration: int
    node_type: str
    lane: str
    model: str
    failure: str | None
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float | None
    estimated: bool
    seconds: float


class CallInFlight(NamedTuple):
    run_id: str
    root_id: str
    lane: str
    reserved_usd: float


class AnsweredCall(NamedTuple):
    """A call of a run, and who took it."""

    step: str
    round: int
    lane: str
    model: str
    failure: str | None


def begin_call(store: Store, call: CallInFlight, if_lost: Charge) -> int:
    """Returns the call's ticket. `if_lost` is charged should its process die."""
    return store.insert("calls_in_flight", {**call._asdict(), "if_lost": record_if_lost(if_lost)})


def end_call(store: Store, ticket: int, charge: Charge) -> None:
    with store.transaction():
        store.execute("DELETE FROM calls_in_flight WHERE id = ?", [ticket])
        record_charge(store, charge)


def calls_in_flight(store: Store) -> list[CallInFlight]:
    rows = store.execute(f"SELECT {', '.join(CallInFlight._fields)} FROM calls_in_flight")
    return [CallInFlight(*row) for row in rows]


def spent_in_iteration(store: Store, run: RunRow, iteration: int) -> float:
    query = "SELECT total(cost_usd) FROM costs INDEXED BY costs_by_root WHERE root_id = ? AND run_id = ?"
    return float(store.execute(f"{query} AND iteration = ?", [run.root_id, run.id, iteration])[0][0])


def lane_use(store: Store, root_id: str, lane: str) -> tuple[int, float]:
    """The calls and the minutes that a run and its children have used on a lane."""
    query = "SELECT count(*), total(seconds / 60) FROM costs INDEXED BY costs_by_root WHERE root_id = ? AND lane = ?"
    calls, minutes = store.execute(query, [root_id, lane])[0]
    return calls, minutes


def highest_recent_cost(store: Store, lane: str) -> float:
    recent = "SELECT cost_usd FROM costs WHERE lane = ? ORDER BY id DESC LIMIT 20"
    return float(store.execute(f"SELECT max(cost_usd) FROM ({recent})", [lane])[0][0] or 0)


def answers_in(store: Store, root_id: str, run_id: str) -> list[AnsweredCall]:
    """Oldest first."""
    query = f"SELECT {', '.join(AnsweredCall._fields)} FROM costs WHERE root_id = ? AND run_id = ? ORDER BY id"
    return [AnsweredCall(*row) for row in store.execute(query, [root_id, run_id])]


def last_failed_lane(store: Store, root_id: str) -> str | None:
    row = store.one("SELECT lane FROM costs WHERE root_id = ? AND failure NOT NULL ORDER BY id DESC", [root_id])
    return row[0] if row else None


def answering_lanes(store: Store, calls: int) -> list[str]:
    """Of the lanes in the last so many calls, those whose own last call succeeded. The latest first."""
    recent = "SELECT id, lane, failure FROM costs ORDER BY id DESC LIMIT ?"
    rows = store.execute(f"SELECT lane, failure, max(id) FROM ({recent}) GROUP BY 1 ORDER BY 3 DESC", [calls])
    return [lane for lane, failure, _ in rows if not failure]


def record_charge(store: Store, charge: Charge, at: float | None = None) -> None:
    with store.transaction():
        store.insert("costs", {**charge._asdict(), "at": at or time.time()})
        store.execute(
            "UPDATE task_runs SET cost_usd = cost_usd + ? WHERE id IN (?, ?)",
            [charge.cost_usd, charge.run_id, charge.root_id],
        )


def record_if_lost(charge: Charge) -> str:
    """What `calls_in_flight` keeps of a call: its charge, then the time at which it began."""
    return json.dumps([*charge, time.time()])


def write_off_lost_calls(store: Store, run_id: str) -> None:
    """Calls that were in flight when the run's last process died. The provider had their prompts, so they count."""
    size = len(Charge._fields)
    with store.transaction():
        for (kept,) in store.execute("DELETE FROM calls_in_flight WHERE run_id = ? RETURNING if_lost", [run_id]):
            values = json.loads(kept)
            record_charge(store, Charge(*values[:size]), *values[size:])


def write_off_dead_runs(store: Store, home: Path) -> None:
    """Charge the lost calls of every run whose process is gone. Call it before reading what was spent."""

    def dead() -> list[str]:
        runs = store.execute("SELECT DISTINCT run_id, root_id FROM calls_in_flight")
        return [run_id for run_id, root_id in runs if was_released(home, run_id) and not is_away(home, root_id)]

    if dead():
        with suppress(StorageError), store.transaction():  # A database that cannot be written can still be read.
            for run_id in dead():  # Asked again under the write lock, since a resume may have begun.
                write_off_lost_calls(store, run_id)


def spent(store: Store, root_id: str) -> float | None:
    """By a run and its children, in every resume. None if any call's price is unknown."""
    cost: float | None = store.execute("SELECT cost_usd FROM task_runs WHERE id = ?", [root_id])[0][0]
    return cost


_GROUPS = {
    "run": "root_id",
    "node": "step",
    "lane": "lane",
    "model": "model",
    "recipe": "(SELECT recipe FROM task_runs WHERE task_runs.id = costs.root_id)",
    "day": "date(at, 'unixepoch', 'localtime')",
}
GROUPINGS = tuple(_GROUPS)


class Total(NamedTuple):
    name: str
    calls: int
    failed: int
    unpriced: int
    estimated: int
    input_tokens: int  # Cached ones too.
    output_tokens: int
    cost_usd: float | None  # Of the calls whose price is known.
    seconds: float


def totals(store: Store, by: str, days: int) -> list[Total]:
    """Of the last `days` days, today among them, by anything but run. Most recently charged last."""
    rows = store.execute(
        "SELECT name, sum(calls), sum(failed), sum(unpriced), sum(estimated), sum(input_tokens), sum(output_tokens),"
        " iif(sum(unpriced) < sum(calls), sum(cost_usd), NULL), sum(seconds) FROM daily_costs"
        " WHERE grouping = ? AND day >= date(?, 'unixepoch', 'localtime') GROUP BY name ORDER BY max(last_id)",
        [by, _midnight(days)],
    )
    return [Total(*row) for row in rows]


def totals_by_run(store: Store, days: int, limit: int) -> list[Total]:
    """For the runs that were charged last. A run's children count with it."""
    latest = "SELECT DISTINCT root_id FROM costs INDEXED BY costs_by_time WHERE at >= ?1 ORDER BY at DESC LIMIT ?2"
    return _summed(store, "run", f"root_id IN ({latest}) AND at >= ?1", _midnight(days), limit)


def totals_in_run(store: Store, by: str, run: RunRow) -> list[Total]:
    return _summed(store, by, "root_id = ? AND ? IN (root_id, run_id)", run.root_id, run.id)


def sum_of(rows: list[Total]) -> Total:
    columns = list(zip(Total("", 0, 0, 0, 0, 0, 0, 0.0, 0.0), *rows, strict=True))[1:]
    return Total("total", *(sum(filter(None, column)) for column in columns))


def _summed(store: Store, by: str, where: str, *values: object) -> list[Total]:
    rows = store.execute(
        f"SELECT {_GROUPS[by]}, count(*), count(failure), count(*) - count(cost_usd), sum(estimated),"
        " sum(input_tokens + cache_read_tokens + cache_write_tokens), sum(output_tokens), sum(cost_usd), sum(seconds)"
        f" FROM costs INDEXED BY costs_by_root WHERE {where} GROUP BY 1 ORDER BY max(id)",
        values,
    )
    return [Total(*row) for row in rows]


def _midnight(days: int) -> float:
    """When the first of the last `days` days began."""
    year, month, day = time.localtime()[:3]
    return time.mktime((year, month, day - days + 1, 0, 0, 0, 0, 0, -1))


def spent_today(store: Store, root_id: str | None = None) -> float:
    query = "SELECT total(cost_usd) FROM costs WHERE at >= ?1 AND (?2 IS NULL OR root_id = ?2)"
    return float(store.execute(query, [_midnight(1), root_id])[0][0])
