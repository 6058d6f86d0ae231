"""The facts that the compiler adds to a plan so that the runtime need not work them out.

These are each node's traits, each step's parents, gates and digest, and which node is the planner.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from mini_ork.workflow.plan import MODEL_TYPES, PLAN_FILE, Gate, Node, Plan, Section

_DIGEST_CHARACTERS = 16


def with_traits(node: Node) -> Node:
    """The node with the behaviour that follows from its type. `edits`, `judges` and `outputs` must be final."""
    calls_model = node.type in MODEL_TYPES
    assesses = node.judges or node.type in ("eval", "reflector")
    reviews = assesses or node.type == "reviewer"
    is_command = node.type == "command"
    sections: dict[Section, bool] = {
        "lessons": calls_model and not node.judges,
        "repository": node.edits or node.type in ("planner", "researcher"),
        "artifact": assesses,
        "change": reviews or node.edits,
        "verifier_results": reviews,
        "failures": node.type == "reflector",
    }
    return node._replace(
        calls_model=calls_model,
        sees=tuple(section for section, shown in sections.items() if shown),
        checks=node.judges or node.type == "verifier" or (is_command and not node.edits),
        commentary=assesses or (is_command and not any(output.declared for output in node.outputs)),
        advisory=node.type == "eval",
        implements=node.type == "implementer",
        reflects=node.type == "reflector",
        runs_child=node.type == "subgraph",
        runs_transform=node.type == "transform",
    )


def complete(plan: Plan, calls: Mapping[str, Sequence[object]]) -> Plan:
    """Fill in `planner`, and each step's `after`, `gates` and `digest`.

    `calls` holds, for each step, the values that its function hands to the run, in order.
    """
    entering: dict[str, list[tuple[str, tuple[str, ...], bool]]] = {step.name: [] for step in plan.steps}
    for step in plan.steps:
        for edge in step.edges:
            entering[edge.to].append((step.name, edge.when, edge.order_only))
    steps = tuple(
        step._replace(
            after=tuple(parent for parent, _, _ in entering[step.name]),
            gates=tuple(call for call in calls[step.name] if isinstance(call, Gate)),
            digest=_digest([calls[step.name], sorted(entering[step.name])]),
        )
        for step in plan.steps
    )
    return plan._replace(steps=steps, planner=_planner(plan))


def _planner(plan: Plan) -> str | None:
    planners = [node for node in plan.nodes if node.type == "planner" and node.outputs]
    preferred = [node for node in planners if node.outputs[0].path == PLAN_FILE] or planners
    return preferred[0].name if preferred else None


def _digest(value: object) -> str:
    text = json.dumps(_as_json(value), sort_keys=True, default=dict)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_CHARACTERS]


def _as_json(value: Any) -> object:
    """A record goes by field name and without its defaults, so that writing out a default changes no digest."""
    if not isinstance(value, tuple | list):
        return value
    if not hasattr(value, "_fields"):
        return [_as_json(each) for each in value]
    record: Any = value
    defaults, fields = record._field_defaults, zip(record._fields, record, strict=True)
    return {name: _as_json(each) for name, each in fields if name not in defaults or each != defaults[name]}
