"""The `verifier_results` and `gate_results` tables."""

import json
import time
from typing import Any, NamedTuple

from mini_ork.state.db import Store
from mini_ork.workflow.outcome import COUNTER_EXAMPLE, Outcome
from mini_ork.workflow.plan import Gate


class Check(NamedTuple):
    step: str
    round: int
    item: str
    verifier: str
    outcome: Outcome
    report: dict[str, Any]

    @property
    def counter_examples(self) -> list[dict[str, Any]]:
        """Those that failed a challenge. A script's report may have any keys, so its reason tells them apart."""
        return list(self.report["counter_examples"]) if self.outcome.reason == COUNTER_EXAMPLE else []


def record_check(store: Store, run_id: str, check: Check) -> None:
    row = {**check._asdict(), "outcome": json.dumps(check.outcome.to_json()), "report": json.dumps(check.report)}
    judged = {"result": check.outcome.result, "digest": check.outcome.digest}
    store.insert("verifier_results", {"run_id": run_id, **row, **judged, "at": time.time()})


def checks_of(store: Store, run_id: str) -> list[Check]:
    """Oldest first."""
    rows = store.execute(
        f"SELECT {', '.join(Check._fields)} FROM verifier_results WHERE run_id = ? ORDER BY id", [run_id]
    )
    return [
        Check(step, round, item, verifier, Outcome.from_json(json.loads(outcome)), json.loads(report))
        for step, round, item, verifier, outcome, report in rows
    ]


def record_gate(store: Store, run_id: str, step: str, round: int, gate: Gate, result: str, detail: str) -> None:
    place = {"run_id": run_id, "step": step, "round": round, "gate_type": gate.type, "condition": gate.condition}
    store.insert("gate_results", {**place, "result": result, "detail": detail, "at": time.time()})


def failed_before(store: Store, run_id: str, gate: Gate, round: int) -> bool:
    query = "SELECT 1 FROM gate_results WHERE run_id = ? AND gate_type = ? AND condition = ? AND round < ?"
    return bool(store.one(f"{query} AND result = 'fail'", [run_id, *gate, round]))


def gate_notes(store: Store, run_id: str, step: str, round: int) -> list[str]:
    """The notes of the gates that passed this round, a line each."""
    rows = store.execute(
        "SELECT detail, result, MAX(id) FROM gate_results WHERE run_id = ? AND step = ? AND round = ? "
        "GROUP BY gate_type, condition ORDER BY MAX(id)",
        [run_id, step, round],
    )
    return [line for detail, result, _ in rows if result == "pass" for line in detail.splitlines()]


def last_gate_note(store: Store, run_id: str, gate_type: str) -> str:
    """What a gate said the last time that it was asked, if it passed."""
    query = "SELECT result, detail FROM gate_results WHERE run_id = ? AND gate_type = ? ORDER BY id DESC LIMIT 1"
    return next((detail for result, detail in store.execute(query, [run_id, gate_type]) if result == "pass"), "")
