"""The `costs` table: one row for every model call, failed ones too."""

import time
from typing import NamedTuple

from mini_ork.state.db import Store


class Charge(NamedTuple):
    run_id: str
    root_id: str
    step: str
    round: int
    node_type: str
    lane: str
    model: str
    failure: str | None
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float | None
    seconds: float


def record_charge(store: Store, charge: Charge) -> None:
    with store.transaction():
        store.insert("costs", {**charge._asdict(), "at": time.time()})
        store.execute(
            "UPDATE task_runs SET cost_usd = cost_usd + ? WHERE id IN (?, ?)",
            [charge.cost_usd, charge.run_id, charge.root_id],
        )


def spent(store: Store, root_id: str) -> float | None:
    """By a run and its children, in every resume. None if any call's price is unknown."""
    cost: float | None = store.execute("SELECT cost_usd FROM task_runs WHERE id = ?", [root_id])[0][0]
    return cost
