"""Rules for edges: the graph ends, only `accept` leads to the publisher, and conditions and ports fit."""

from collections import Counter
from collections.abc import Iterator

from mini_ork.compiler.graph import Cycle, RecipeGraph
from mini_ork.compiler.load import YamlValue
from mini_ork.compiler.recipe import EdgeSpec, FailurePolicy, Mode
from mini_ork.compiler.resolve import Resolved, rollback_nodes
from mini_ork.compiler.rules.declared_parameters import sample_values
from mini_ork.compiler.rules.names import Hints
from mini_ork.config.findings import Finding
from mini_ork.workflow.parameters import filled
from mini_ork.workflow.plan import MODEL_TYPES, Flow, reachable


def check_flow(resolved: Resolved) -> Iterator[Finding]:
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


def check_conditions(resolved: Resolved) -> Iterator[Finding]:
    samples = sample_values(resolved.recipe.parameters)
    for edge in resolved.graph.edges:
        at = edge.at["condition"]
        if at.text is not None:
            yield from _word(edge, at)
        elif edge.tested and not at.faulty:
            yield from _test(edge, at, resolved)
            yield from _schema(at["match"], samples)


def check_ports(resolved: Resolved) -> Iterator[Finding]:
    """Outputs, and the input ports that edges bind them to."""
    hints = Hints()
    for edge in resolved.graph.edges:
        if not resolved.graph.nodes[edge.source].at.faulty and not edge.at.faulty:
            yield from _from_output(edge, resolved, hints)
        target = resolved.graph.nodes[edge.target]
        if edge.to_input and edge.to_input not in target.ports and not target.at.faulty:
            message, fix = f'"{edge.target}" has no input "{edge.to_input}"', "declare it under that node's inputs"
            yield hints.unknown(edge.at["to_input"], "unknown-port", message, target.ports, fix)
    yield from _bound_twice(resolved)
    yield from _unbound(resolved)
    yield from _collisions(resolved)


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


def _edge(edge: EdgeSpec, graph: RecipeGraph, complete: bool) -> Iterator[Finding]:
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


def _loops_back(edge: EdgeSpec, graph: RecipeGraph) -> bool:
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
    if elsewhere or (edge.flow is Flow.RETRY and policy in (FailurePolicy.ESCALATE, FailurePolicy.ROLLBACK)):
        message = f'this edge never fires: "{edge.source}" is in the contract, whose failure_policy is {policy}'
        yield edge.at.warning("dead-edge", message, "remove it, or use failure_policy: request_changes")


def _never_holds(condition: YamlValue) -> bool:
    match = condition["match"].data
    return not condition.faulty and not condition["negate"].data and match in (False, {"not": {}}, {"enum": []})


def _isolated(graph: RecipeGraph) -> Iterator[Finding]:
    """Serial nodes have their order from the file, and the publisher and a rollback theirs from the contract."""
    for name, spec in graph.nodes.items():
        placed = spec.mode is Mode.SERIAL or spec.type in ("publisher", "rollback") or spec.at.faulty
        if graph.edges and not graph.entering[name] and not graph.leaving[name] and not placed:
            message = f'no edge touches "{name}", so it starts at once and only acceptance waits for it'
            yield spec.at["name"].warning("isolated-node", message, "draw an edge to it or from it, or remove it")


def _unreachable(resolved: Resolved) -> Iterator[Finding]:
    graph = resolved.graph
    for name, spec in graph.nodes.items():
        by_policy = resolved.recipe.policy in (FailurePolicy.ROLLBACK, None) and name in graph.standby
        if name in graph.unreachable and not graph.dag.parents[name] and not by_policy:
            message = f'nothing can start "{name}"'
            yield spec.at["name"].warning("unreachable-node", message, "draw an edge to it, or remove it")


def _word(edge: EdgeSpec, at: YamlValue) -> Iterator[Finding]:
    if (at.text == "fail") != (edge.flow in (Flow.RETRY, Flow.ESCALATE)):
        message = f'"{at.text}" contradicts the edge\'s type, {edge.type}'
        yield at.error("bad-condition", message, "retries and escalates_to follow a failure, the other types a pass")


def _test(edge: EdgeSpec, at: YamlValue, resolved: Resolved) -> Iterator[Finding]:
    misnamed = edge.from_output is not None and not resolved.outputs.carried(edge)
    excused = misnamed or resolved.graph.nodes[edge.source].at.faulty
    if edge.flow is Flow.ESCALATE:
        yield at.error("bad-condition", "an escalates_to edge cannot test an output", "remove the condition")
    elif resolved.outputs.tested_by(edge) is None and not (excused or edge.parameter):
        message = f'this edge carries no JSON output of "{edge.source}" to test'
        yield at.error("bad-condition", message, "declare an output of kind json on that node")


def _schema(at: YamlValue, samples: dict[str, object]) -> Iterator[Finding]:
    if not at.present:
        return
    from jsonschema_rs import Draft202012Validator, ReferencingError, ValidationError

    try:
        Draft202012Validator(filled(at.data, samples), retriever=_no_retrieval)
    except (ValidationError, ReferencingError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        yield at.error("bad-condition", f'"match" is no JSON Schema: {cause}', "write it like {const: done}")


def _no_retrieval(uri: str) -> None:
    raise ValueError("a condition may not refer to another document")


def _from_output(edge: EdgeSpec, resolved: Resolved, hints: Hints) -> Iterator[Finding]:
    carried, to_model = resolved.outputs.carried(edge), resolved.graph.nodes[edge.target].type in MODEL_TYPES
    if edge.from_output is not None and not carried:
        names = [output.name for output in resolved.outputs.of_node[edge.source]]
        message, fix = f'"{edge.source}" has no output "{edge.from_output}"', "declare it under that node's outputs"
        yield hints.unknown(edge.at["from_output"], "unknown-port", message, names, fix)
    elif edge.to_input and len(carried) != 1:
        message = f'"{edge.source}" has {len(carried)} outputs, and a port takes one'
        yield edge.at["to_input"].error("unknown-port", message, "name a declared output in from_output")
    elif (edge.to_input or edge.from_output) and to_model and carried[0].visibility == "system_only":
        message = f'"{carried[0].name}" is system_only, so no model may read it'
        yield edge.at.error("hidden-output", message, "bind another output, or change its visibility")


def _bound_twice(resolved: Resolved) -> Iterator[Finding]:
    first: dict[tuple[str, str], tuple[str, str | None]] = {}
    for edge in resolved.graph.edges:
        port = resolved.graph.nodes[edge.target].ports.get(edge.to_input or "")
        if edge.to_input and port and not port.many and not port.at.faulty and edge.flow is Flow.FORWARD:
            binding = (edge.source, edge.from_output)
            if first.setdefault((edge.target, edge.to_input), binding) != binding:
                message = f'the input "{edge.to_input}" of "{edge.target}" is bound already'
                yield edge.at["to_input"].error("port-bound-twice", message, "give it many: true, or use another input")


def _unbound(resolved: Resolved) -> Iterator[Finding]:
    nodes, edges = resolved.graph.nodes, resolved.recipe.files.workflow["edges"]
    if edges.faulty:
        return
    bound = {(edge.target, edge.to_input) for edge in resolved.recipe.edges}
    # An edge with a misspelt end may be the one that was meant, and it has its own finding.
    stray_ports = {port for target, port in bound if target not in nodes}
    stray_targets = {target for target, port in bound if port and target in nodes and port not in nodes[target].ports}
    for spec in nodes.values():
        for name, port in spec.ports.items():
            excused = name in stray_ports or spec.name in stray_targets or port.at.faulty
            if port.required and (spec.name, name) not in bound and not excused:
                fix = f"add an edge with to_input: {name}, or give it required: false"
                yield Finding(port.at.key_span, "unbound-port", f'no edge binds the input "{name}"', fix)


def _collisions(resolved: Resolved) -> Iterator[Finding]:
    defaults = ((name, output) for name, outputs in resolved.outputs.of_node.items() for output in outputs)
    writers = {output.path: name for name, output in defaults if not output.declared}
    for spec in resolved.graph.nodes.values():
        names: Counter[str] = Counter()
        for at, output in spec.outputs:
            names[output.name] += 1
            if names[output.name] > 1:
                yield at["name"].error("duplicate-output", f'two outputs are named "{output.name}"', "rename one")
            elif output.path in writers:
                message = f'"{writers[output.path]}" writes {output.path} too'
                yield at["path"].error("output-collision", message, "give each output its own path")
            writers.setdefault(output.path, spec.name)
