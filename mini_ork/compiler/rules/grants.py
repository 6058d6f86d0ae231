"""Rules for a node's sandbox grants: no model's work may come before one, unless a person approves in between.

A command can execute what is in the workspace and in the run directory, so every model counts, whether or not it edits.
What depends on the run, such as the base and the order of items, is left to runtime/grants.py.
"""

from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.load import YamlValue, load
from mini_ork.compiler.recipe import FailurePolicy, Mode, NodeSpec, build
from mini_ork.compiler.resolve import HUMAN, Resolved, node_gates, resolve
from mini_ork.config.findings import Finding
from mini_ork.config.recipes import find_child
from mini_ork.workflow.plan import CORE_TYPES, MODEL_TYPES, Flow, reachable


def check_grants(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    specs = resolved.recipe.nodes
    for spec in specs:
        if spec.type not in ("command", "") and spec.at["sandbox"].present:
            message, fix = "only a command node can have sandbox grants", "move that work to a command node before it"
            yield Finding(spec.at["sandbox"].key_span, "bad-grant", message, fix)
    if not resolved.complete or not any(any(spec.node.sandbox) or spec.type == "subgraph" for spec in specs):
        return
    family, order = _Family(home), _Order(resolved)
    for spec in specs:
        if any(spec.node.sandbox):
            earlier = (other for other in order.unapproved_before(spec.name) if family.asks_model(other, resolved))
            yield from _refusal(spec, spec.at["sandbox"], "has a sandbox grant", earlier, resolved)
        elif spec.type == "subgraph" and family.opens_with_grant(spec, resolved):
            editors = (other for other in order.unapproved_before(spec.name) if other.node.edits)
            earlier = (other for other in editors if family.asks_model(other, resolved))
            yield from _refusal(spec, spec.at["recipe"], "runs a command with a sandbox grant", earlier, resolved)


def _refusal(
    spec: NodeSpec, at: YamlValue, has: str, earlier: Iterator[NodeSpec], resolved: Resolved
) -> Iterator[Finding]:
    if not (model := next(earlier, None)):
        return
    message = f'"{spec.name}" {has}, and could execute what a model wrote in "{model.name}"'
    fix = f'run it before "{model.name}", or put a human_decision_gate edge between them'
    if resolved.graph.dag.leads(spec.name, model.name):
        message += ", when a loop comes back to it"
        fix = f'let the loop start after "{spec.name}", or give that node gates: [human_gate]'
    yield Finding(at.key_span, "unsafe-grant", message, fix)


class _Order:
    """Which nodes can run before which, and where a person approves."""

    def __init__(self, resolved: Resolved) -> None:
        recipe, graph = resolved.recipe, resolved.graph
        self._graph = graph
        self._places = {name: place for place, name in enumerate(graph.nodes)}
        self._parents = dict(graph.dag.parents)
        if graph.publisher:  # It waits for acceptance, whatever is drawn.
            self._parents[graph.publisher] = list(filter(graph.before_accept, graph.nodes))
        self._asks_before = {edge.target for edge in graph.edges if edge.type == "human_decision_gate"}
        self._asks_after = set(recipe.files.workflow.read("review_after_nodes", ()))
        for spec in recipe.nodes:
            for gates, names in zip(node_gates(recipe, spec), (self._asks_before, self._asks_after), strict=True):
                if any(gate.type == HUMAN for gate in gates):
                    names.add(spec.name)
        self._callers = {
            name: [edge.source for edge in edges if edge.flow is not Flow.FORWARD]
            for name, edges in graph.entering.items()
        }
        producer = resolved.outputs.producer
        if producer and recipe.self_corrections and recipe.policy in (FailurePolicy.REQUEST_CHANGES, None):
            self._callers[producer] += filter(graph.before_accept, reachable([producer], graph.dag.children))

    def unapproved_before(self, name: str) -> list[NodeSpec]:
        """The nodes that can run before this one or beside it, with no approval in between. In file order."""
        graph = self._graph
        found = self._since_approval(name)
        pending, followed = list(found), {name}
        while pending:
            if (target := pending.pop()) not in self._asks_before:
                for caller in set(self._callers[target]) - followed:
                    followed.add(caller)
                    fresh = self._since_approval(caller) - found
                    found |= fresh
                    pending += fresh
        ordered = reachable([name], self._parents) | reachable([name], graph.dag.children)
        if name not in graph.standby:
            found |= {other for other in graph.nodes.keys() - ordered - graph.standby if self._overlap(name, other)}
        return [spec for other, spec in graph.nodes.items() if other != name and other in found]

    def follows_approval(self, name: str) -> bool:
        ancestors = reachable([name], self._parents)
        return bool(ancestors & self._asks_before or ancestors & self._asks_after - {name})

    def _overlap(self, name: str, other: str) -> bool:
        """Whether the other node can start first, though no edge orders the two."""
        graph = self._graph
        if graph.nodes[name].mode is Mode.SERIAL is graph.nodes[other].mode and not self._parents[name]:
            return self._places[other] < self._places[name]
        return graph.before_accept(name) == graph.before_accept(other)

    def _since_approval(self, name: str) -> set[str]:
        """This node and its ancestors, without those that an approval on the way has covered."""
        ancestors = reachable([name], self._parents)
        approved = [parent for each in ancestors & self._asks_before for parent in self._parents[each]]
        approved += ancestors & self._asks_after - {name}
        return ancestors - reachable(approved, self._parents)


class _Family:
    """What the recipes that subgraph nodes run hold, at any depth. Each is read once."""

    def __init__(self, home: Path | None) -> None:
        self._home = home
        self._children: dict[Path, Resolved] = {}
        self._asks: dict[Path, bool] = {}
        self._opens: dict[Path, bool] = {}

    def asks_model(self, spec: NodeSpec, resolved: Resolved) -> bool:
        """A type that register.py adds may ask one too."""
        if not (child := self._child(spec, resolved)):
            return spec.type in MODEL_TYPES or spec.type not in CORE_TYPES
        if (folder := child.recipe.folder) not in self._asks:
            self._asks[folder] = False  # A recipe that includes itself has a finding of its own.
            self._asks[folder] = any(self.asks_model(each, child) for each in child.recipe.nodes)
        return self._asks[folder]

    def opens_with_grant(self, spec: NodeSpec, resolved: Resolved) -> bool:
        """Whether the node uses a grant, or its child does before it has asked a person."""
        if not (child := self._child(spec, resolved)):
            return any(spec.node.sandbox)
        if (folder := child.recipe.folder) not in self._opens:
            self._opens[folder] = False
            granted = [each.name for each in child.recipe.nodes if self.opens_with_grant(each, child)]
            self._opens[folder] = bool(granted) and not all(map(_Order(child).follows_approval, granted))
        return self._opens[folder]

    def _child(self, spec: NodeSpec, resolved: Resolved) -> Resolved | None:
        named = spec.node.recipe if spec.type == "subgraph" else None
        if not named or not (folder := find_child(named, resolved.recipe.folder, self._home)):
            return None
        if folder not in self._children:
            self._children[folder] = resolve(build(folder, load(folder, [])), [])
        return self._children[folder]
