"""The graph must end, and must reach the publisher only through `accept`."""

from collections.abc import Iterator

from mini_ork.compiler.dag import Cycle
from mini_ork.compiler.graph import Graph
from mini_ork.compiler.part import Part
from mini_ork.compiler.recipe import EdgeSpec, Flow, Mode, Policy
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rollback import rollback_nodes
from mini_ork.config.findings import Finding
from mini_ork.workflow.reach import reachable


def check(resolved: Resolved) -> Iterator[Finding]:
    graph, complete = resolved.graph, resolved.complete
    yield from map(_cycle, graph.dag.cycles)
    yield from _bounds(resolved)
    yield from _publisher(resolved)
    for edge in graph.edges:
        yield from _edge(edge, graph, complete)
        yield from _never_fires(edge, resolved)
    if complete:
        yield from _unreachable(resolved)
        yield from _isolated(graph)


def _cycle(cycle: Cycle) -> Finding:
    closing = cycle.edges[-1]
    skipped = [closing.target, "..."] if cycle.length > len(cycle.edges) else []
    path = " -> ".join([*skipped, *(edge.source for edge in cycle.edges), closing.target])
    if implied := next((edge for edge in cycle.edges if edge.implied), None):
        message = f'"{implied.target}" must run after "{implied.source}", which it retries, and that is a cycle: {path}'
        return implied.at["to"].error("cycle", message, "retry a node that comes before it, or use escalates_to")
    fix = "remove an edge, or make this one a loop: edge_type: retries, or recursive: true"
    return closing.at["to"].error("cycle", f"these nodes wait for each other: {path}", fix)


def _bounds(resolved: Resolved) -> Iterator[Finding]:
    workflow = resolved.recipe.files.workflow
    recursion, recursive = workflow["recursion"], [edge for edge in resolved.recipe.edges if edge.recursive]
    if recursion.faulty:
        return
    if recursive and resolved.recipe.max_iterations is None:
        fix = "add recursion: {max_iterations: N} to the workflow"
        yield recursive[0].at["recursive"].error("unbounded-loop", "nothing bounds this recursive edge", fix)
    if recursion.present and not recursive and not workflow["edges"].faulty:
        fix = "put recursive: true on the edge that loops back, or remove recursion"
        yield recursion.warning("unused-key", "no edge is recursive", fix)._replace(span=recursion.key_span)


def _publisher(resolved: Resolved) -> Iterator[Finding]:
    graph = resolved.graph
    undoing = reachable(rollback_nodes(resolved.recipe), graph.dag.children)
    for name, spec in graph.nodes.items():
        if spec.type == "publisher" and name != graph.publisher:
            message = f'"{graph.publisher}" is the publisher already'
            yield spec.at["type"].error("several-publishers", message, "keep one, and join the branches in it")
        elif name in graph.published and spec.node.edits:
            message = f'"{name}" edits after the work is accepted, so nothing would verify its edits'
            yield spec.at["name"].error("edit-after-publish", message, "move the edits before the publisher")
        elif name == graph.publisher and name in undoing:
            yield spec.at["name"].error("bad-edge", "the publisher follows a rollback", "remove the edge between them")


def _edge(edge: EdgeSpec, graph: Graph, complete: bool) -> Iterator[Finding]:
    at, target = edge.at["to"], graph.nodes[edge.target].type
    if edge.flow is Flow.FORWARD:
        if target == "rollback":
            message = "a rollback node waits for a failure, so this edge is ignored"
            yield at.warning("dead-edge", message, "use edge_type: escalates_to")
    elif target == "publisher":
        yield at.error("bad-edge", "only acceptance can start the publisher", "point this edge at another node")
    elif edge.flow is Flow.ESCALATE:
        if edge.recursive or edge.source == edge.target:
            yield at.error("bad-edge", "an escalates_to edge cannot be a loop", "use edge_type: retries")
    elif target == "rollback":
        yield at.error("bad-edge", "a loop cannot start at a rollback node", "use edge_type: escalates_to")
    elif edge.flow is Flow.REPEAT and complete and not _loops_back(edge, graph):
        message = f'a recursive edge loops back, but "{edge.target}" does not come before "{edge.source}"'
        yield at.error("bad-edge", message, "remove recursive, or point it at an earlier node")


def _loops_back(edge: EdgeSpec, graph: Graph) -> bool:
    return edge.source in graph.standby or graph.dag.leads(edge.target, edge.source)


def _never_fires(edge: EdgeSpec, resolved: Resolved) -> Iterator[Finding]:
    policy = resolved.recipe.policy
    if edge.flow is Flow.RETRY and not edge.recursive and not edge.max_rounds:
        yield edge.at["max_rounds"].warning("dead-edge", "with no round, this edge never fires", "allow at least one")
    if edge.tested and _never_holds(edge.at["condition"]):
        fix = "make match a schema that some output fits, such as {const: done}"
        yield edge.at["condition"].warning("dead-edge", "no output meets this condition, so the edge never fires", fix)
    if edge.source not in resolved.contract_nodes or edge.tested:
        return
    elsewhere = edge.flow is Flow.ESCALATE and resolved.rollback and edge.target != resolved.rollback.name
    if elsewhere or (edge.flow is Flow.RETRY and policy in (Policy.ESCALATE, Policy.ROLLBACK)):
        message = f'this edge never fires: "{edge.source}" is in the contract, whose failure_policy is {policy}'
        yield edge.at.warning("dead-edge", message, "remove it, or use failure_policy: request_changes")


def _never_holds(condition: Part) -> bool:
    match = condition["match"].data
    return not condition.faulty and not condition["negate"].data and match in (False, {"not": {}}, {"enum": []})


def _isolated(graph: Graph) -> Iterator[Finding]:
    """Serial nodes have their order from the file, and the publisher and a rollback theirs from the contract."""
    for name, spec in graph.nodes.items():
        placed = spec.mode is Mode.SERIAL or spec.type in ("publisher", "rollback") or spec.at.faulty
        if graph.edges and not graph.entering[name] and not graph.leaving[name] and not placed:
            message = f'no edge touches "{name}", so it starts at once and only acceptance waits for it'
            yield spec.at["name"].warning("isolated-node", message, "draw an edge to it or from it, or remove it")


def _unreachable(resolved: Resolved) -> Iterator[Finding]:
    graph = resolved.graph
    for name, spec in graph.nodes.items():
        by_policy = resolved.recipe.policy in (Policy.ROLLBACK, None) and name in graph.standby
        if name in graph.unreachable and not graph.dag.parents[name] and not by_policy:
            message = f'nothing can start "{name}"'
            yield spec.at["name"].warning("unreachable-node", message, "draw an edge to it, or remove it")
