"""Outputs and the input ports that edges bind them to."""

from collections import Counter
from collections.abc import Iterator

from mini_ork.compiler.recipe import EdgeSpec, Flow
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.hints import Hints
from mini_ork.config.findings import Finding
from mini_ork.workflow.plan import MODEL_TYPES


def check(resolved: Resolved) -> Iterator[Finding]:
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
