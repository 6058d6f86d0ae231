"""The `costs` table: one row for every model call, failed ones too."""

import json
import time
from typing import NamedTuple

from mini_ork.state.db import Store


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


def record_charge(store: Store, charge: Charge) -> None:
    with store.transaction():
        store.insert("costs", {**charge._asdict(), "at": time.time()})
        store.execute(
            "UPDATE task_runs SET cost_usd = cost_usd + ? WHERE id IN (?, ?)",
            [charge.cost_usd, charge.run_id, charge.root_id],
        )


def write_off_lost_calls(store: Store, run_id: str) -> None:
    """Calls that were in flight when the run's last process died. The provider had their prompts, so they count."""
    with store.transaction():
        for (charge,) in store.execute("DELETE FROM calls_in_flight WHERE run_id = ? RETURNING if_lost", [run_id]):
            record_charge(store, Charge(*json.loads(charge)))


def spent(store: Store, root_id: str) -> float | None:
    """By a run and its children, in every resume. None if any call's price is unknown."""
    cost: float | None = store.execute("SELECT cost_usd FROM task_runs WHERE id = ?", [root_id])[0][0]
    return cost


_GROUPS = {
    "run": "root_id",
    "node": "step",
    "lane": "lane",
    "model": "model",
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


def totals(store: Store, by: str, since: float = 0, run_id: str | None = None) -> list[Total]:
    """Most recently charged last. A run's children count with it."""
    where, values = ("(root_id = ?1 OR run_id = ?1)", [run_id]) if run_id else ("at >= ?", [since])
    rows = store.execute(
        f"SELECT {_GROUPS[by]}, count(*), count(failure), count(*) - count(cost_usd), sum(estimated),"
        " sum(input_tokens + cache_read_tokens + cache_write_tokens), sum(output_tokens), sum(cost_usd), sum(seconds)"
        f" FROM costs WHERE {where} GROUP BY 1 ORDER BY max(id)",
        values,
    )
    return [Total(*row) for row in rows]


def spent_today(store: Store) -> float:
    midnight = time.mktime((*time.localtime()[:3], 0, 0, 0, 0, 0, -1))
    return float(store.execute("SELECT total(cost_usd) FROM costs WHERE at >= ?", [midnight])[0][0])
