"""`human_gate`: always a person's decision, so it defers to the inbox."""

from mini_ork.gates.gate_registry import DEFER, Answer, register_gate_evaluator


def human_gate(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    return Answer(DEFER, f"a person must approve the work {condition}".strip())


register_gate_evaluator("human_gate", human_gate)
