"""`budget_gate`: no node starts once the run has spent its cap. A condition is a lower cap, in USD."""

import json
from contextlib import suppress

from mini_ork.gates.gate_registry import DEFER, PASS, Answer, register_gate_evaluator


def parse_cap(condition: str) -> float:
    with suppress(ValueError):
        if (cap := float(condition)) >= 0:  # False for NaN, which no spend would ever reach.
            return cap
    raise ValueError(f'cannot read "{condition}" as the condition of budget_gate, which takes a number of USD')


def budget_gate(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    context = json.loads(context_json)
    caps = [
        cap for cap in (context.get("budget_cap_usd"), parse_cap(condition) if condition else None) if cap is not None
    ]
    if not caps:
        return PASS
    if (spent := context.get("spent_usd")) is None:
        return Answer(DEFER, "a call had no known price, so the run's spend is unknown; give its lane a `price`")
    if spent >= min(caps) and spent > 0:
        return Answer(
            DEFER, f"the run has spent ${spent:.2f} of its ${min(caps):.2f} cap; resume with a higher --budget"
        )
    return PASS


register_gate_evaluator("budget_gate", budget_gate)
