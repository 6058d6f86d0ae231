"""The `costs` table: one row for every model call, failed ones too."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.state.db import StorageError, Store
from mini_ork.state.locks import is_away, was_released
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
