"""A state machine whose every input is written down, so that another process can bring it to the same state."""

import json
import time
from collections.abc import Callable
from typing import Any

from mini_ork.state.db import Store
from mini_ork.workflow.machine import Machine, Start
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import Plan

_REPLAY: dict[str, Callable[[Machine, str, Any], object]] = {
    "start": lambda machine, step, _: machine.start(step),
    "finish": lambda machine, step, data: machine.finish(step, Outcome.from_json(data)),
    "resume": lambda machine, *_: machine.resume(),
    "answer": lambda machine, step, data: machine.answer(step, data["approved"], data["note"]),
}


def replay(store: Store, run_id: str, plan: Plan) -> Machine:
    machine = Machine(plan)
    for kind, step, data in store.execute("SELECT kind, step, data FROM traces WHERE run_id = ? ORDER BY id", [run_id]):
        if kind in _REPLAY:
            _REPLAY[kind](machine, step, data and json.loads(data))
    return machine


class TracedMachine:
    def __init__(self, store: Store, run_id: str, plan: Plan) -> None:
        self.store = store
        self.run_id = run_id
        self.machine = replay(store, run_id, plan)

    def start(self, name: str) -> Start:
        start = self.machine.start(name)
        self.note("start", name, start.round)
        self.store.execute(
            "INSERT OR REPLACE INTO attempts (run_id, step, round, started_at) VALUES (?, ?, ?, ?)",
            (self.run_id, name, start.round, time.time()),
        )
        return start

    def finish(self, start: Start, outcome: Outcome) -> None:
        name = start.step.name
        self.note("finish", name, start.round, outcome.to_json())
        self.store.execute(
            "UPDATE attempts SET result = ?, finish_reason = ?, ended_at = ?"
            " WHERE run_id = ? AND step = ? AND round = ?",
            (outcome.result, outcome.reason, time.time(), self.run_id, name, start.round),
        )
        self.machine.finish(name, outcome)

    def tell(self, kind: str, step: str = "", data: Any = None) -> None:
        """Any other input: one of the kinds that a replay knows."""
        self.note(kind, step or None, None, data)
        _REPLAY[kind](self.machine, step, data)

    def note(self, kind: str, step: str | None = None, round: int | None = None, data: Any = None) -> None:
        self.store.execute(
            "INSERT INTO traces (run_id, kind, step, round, data, at) VALUES (?, ?, ?, ?, ?, ?)",
            (self.run_id, kind, step, round, None if data is None else json.dumps(data), time.time()),
        )
