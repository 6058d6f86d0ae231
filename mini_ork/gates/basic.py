"""`budget_gate`, `scope_gate` and `human_gate`."""

import json

from mini_ork.config.kickoff import outside_scope
from mini_ork.gates.gate_registry import DEFER, FAIL, PASS, Answer, parse_cap, register_gate_evaluator


def budget_gate(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    """No node starts once the run has spent its cap. A condition is a lower cap, in USD."""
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


def scope_gate(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    """The change stays inside the kickoff's `scope`, and inside the condition's globs if it has any."""
    context = json.loads(context_json)
    if "changed" not in context:
        return Answer(DEFER, "the list of changed files is missing")
    for globs in (context.get("scope"), condition.replace(",", " ").split()):
        if globs and (outside := outside_scope(context["changed"], globs)):
            return Answer(FAIL, f"Outside the scope ({', '.join(globs)}): {', '.join(outside)}. Undo those changes.")
    return PASS


def human_gate(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    """Always a person's decision, so it defers to the inbox."""
    return Answer(DEFER, f"a person must approve the work {condition}".strip())


register_gate_evaluator("budget_gate", budget_gate)
register_gate_evaluator("scope_gate", scope_gate)
register_gate_evaluator("human_gate", human_gate)
