"""A recipe's planner: which node it is, what it waits for, and what the other nodes need of its plan."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.config.text import read_text
from mini_ork.errors import MiniOrkError
from mini_ork.runtime.handlers import HANDLERS
from mini_ork.runtime.outputs import is_json
from mini_ork.workflow.parameters import parameter_named
from mini_ork.workflow.plan import Node, Plan

if TYPE_CHECKING:
    from mini_ork.planning.form import Form


def writes_only_the_plan(node: Node) -> bool:
    return len(node.outputs) == 1 and not (node.edits or node.partition_key or node.copies > 1)


def require_planner(plan: Plan, name: str) -> Node:
    """The recipe's planner. Raises unless a plan file can stand in for it."""
    if (node := plan.planner_node) is None:
        raise MiniOrkError(f"the recipe {name} has no planner", "use `mini-ork run` without a plan, or another recipe")
    if not (writes_only_the_plan(node) and HANDLERS[node.type].built_in):
        message = f"{node.name}, the planner of {name}, does more than write one plan, so no file can stand in for it"
        raise MiniOrkError(message, "use `mini-ork run` without a plan; `review_after_nodes` pauses a run at a node")
    return node


def steps_to_the_plan(plan: Plan, planner: Node) -> frozenset[str]:
    """The planner, what it waits for, and what their failures may call."""
    return frozenset(plan.upstream([planner.name]) | {step.name for step in plan.steps if step.standby})


def form_of(plan: Plan, recipe: Path, planner: Node) -> Form:
    from mini_ork.planning.form import Form, keys_named

    path = planner.outputs[0].path
    split = [step.node for step in plan.steps if step.node and step.node.partition_key]
    split = [node for node in split if not parameter_named(node.partition_key)]
    lists = {node.partition_key or "" for node in split if all(each.path == path for each in node.inputs)}
    asked = keys_named(read_text(recipe / planner.prompt)) if planner.prompt else frozenset[str]()
    return Form(asked | {node.partition_key or "" for node in split}, tuple(sorted(lists)))


def given_plan(plan: Plan, recipe: Path, text: str, file: Path) -> str:
    """The text of a plan file as the recipe's planner would have written it. Raises on any fault."""
    from mini_ork.planning.validation import checked_file

    planner = require_planner(plan, recipe.name)
    if is_json(planner.outputs[0]):
        return checked_file(text, file, form_of(plan, recipe, planner))
    if not text.strip():
        raise MiniOrkError(f"{file} is empty", "write the plan in it")
    return text
