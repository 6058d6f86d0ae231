"""A plan's graph, and a run's: its pinned plan with the state of each node."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.operations.explain import EdgeKind, StepGraph, describe_condition
from mini_ork.operations.inspecting.runs import nodes_of
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow
from mini_ork.workflow.outcome import FINAL
from mini_ork.workflow.plan import ACCEPT, MODULE, Condition, Plan, Step


class GraphNode(NamedTuple):
    name: str
    type: str | None  # None for a node that only the run's record names.
    layer: int
    standby: bool = False
    lane: str | None = None
    approval: bool = False
    state: str = "pending"
    finish_reason: str | None = None
    rounds: int = 0
    seconds: float = 0.0
    cost_usd: float | None = 0.0


class GraphEdge(NamedTuple):
    source: str
    target: str
    kind: EdgeKind
    rounds: int | None
    when: tuple[str, ...]  # Names of conditions, of which one must hold.
    condition: str | None  # The same in words.


class Graph(NamedTuple):
    nodes: list[GraphNode]  # By layer, then as in the file.
    edges: list[GraphEdge]


def plan_graph(plan: Plan, conditions: Iterable[Condition]) -> Graph:
    shape = StepGraph(plan)
    layers = shape.layers()
    nodes = (_node(step, layers[step.name]) for step in plan.steps)
    words = {condition.name: describe_condition(condition) for condition in conditions}
    edges = [
        GraphEdge(*arrow, condition=" or ".join(words.get(name, name) for name in arrow.when) or None)
        for arrow in shape.arrows
    ]
    return Graph(sorted(nodes, key=lambda node: node.layer), edges)


def run_graph(store: Store, home: Path, row: RunRow, problems: list[str]) -> Graph:
    """Nodes that the plan lacks, since it is damaged or was refreshed, follow in the order that they started."""
    try:
        planned = _pinned_graph(home, row.pin)
    except MiniOrkError as error:
        problems.append(error.message)
        planned = Graph([], [])
    unstarted = "skipped" if row.status in FINAL else "pending"
    nodes = {node.name: node._replace(state=unstarted) for node in planned.nodes}
    for seen in nodes_of(store, row):
        node = nodes.get(seen.name) or GraphNode(seen.name, None, max((n.layer + 1 for n in nodes.values()), default=0))
        nodes[seen.name] = node._replace(**seen._asdict())
    return Graph(list(nodes.values()), planned.edges)


def _node(step: Step, layer: int) -> GraphNode:
    approval = any(gate.type == "human_gate" for gate in step.gates)
    if step.node is None:
        return GraphNode(ACCEPT, ACCEPT, layer, step.standby, approval=approval)
    lane = step.node.lane or (step.node.type if step.node.calls_model else None)
    return GraphNode(step.name, step.node.type, layer, step.standby, lane, approval)


def _conditions_in_module(plan: Plan) -> list[Condition]:
    """A plan only names its conditions. They are constants of the module that holds its steps' functions."""
    return [each for each in plan.steps[0].function.__globals__.values() if isinstance(each, Condition)]


@lru_cache(maxsize=256)
def _pinned_graph(home: Path, pin: str) -> Graph:
    plan = pinned_plan(home, pin)
    return plan_graph(plan, _conditions_in_module(plan))


def pinned_plan(home: Path, pin: str) -> Plan:
    """The generated module alone is loaded, and only while its folder has the digest that names it."""
    from mini_ork.runtime.recipe_modules import load_plan
    from mini_ork.runtime.recipe_snapshot import digest_of, pinned_folder, read_recipe

    folder = pinned_folder(home, pin)
    try:
        if digest_of(read_recipe(folder, home)) == pin:
            return load_plan(folder / MODULE)
    except (Exception, SystemExit) as error:
        raise MiniOrkError(f"the run's plan in {folder} cannot be loaded: {error!r}") from error
    raise MiniOrkError(f"the run's plan in {folder} is missing or has changed")
