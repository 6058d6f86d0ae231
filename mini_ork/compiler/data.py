"""The shapes of the data in a recipe: what each output holds, and where a partitioned node finds its list."""

import math
from functools import cached_property
from typing import Any, NamedTuple

from mini_ork.compiler.recipe import Mode, NodeSpec
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.shapes import ANY, Shape, shape_of
from mini_ork.config.schema import users_validator
from mini_ork.workflow.parameters import parameter_named
from mini_ork.workflow.plan import PLAN_FILE, Flow, Output, reachable

# What the outputs of a partitioned node's items are gathered into. An item that failed may have written anything.
_GATHERED = {
    "type": "object",
    "properties": {"items": {"type": "array", "items": {"type": "object", "required": ["result", "output"]}}},
    "required": ["items"],
    "additionalProperties": False,
}


class Source(NamedTuple):
    """An output in which a partitioned node looks for its list."""

    node: str
    output: Output
    shape: Shape


def schema_fault(schema: Any) -> tuple[tuple[str | int, ...], str] | None:
    """Where and why this is no JSON Schema."""
    from jsonschema_rs import ReferencingError

    try:
        users_validator(schema)
    except (ReferencingError, ValueError) as error:
        return tuple(getattr(error, "instance_path", ())), str(error).partition("\n")[0]
    return None


class DataFlow:
    def __init__(self, resolved: Resolved) -> None:
        self._resolved = resolved
        self._shapes: dict[tuple[str, str], Shape | None] = {}
        nodes, of_node = resolved.graph.nodes, resolved.outputs.of_node
        self._plans = [
            (name, output)
            for name, outputs in of_node.items()
            for output in outputs
            if output.path == PLAN_FILE or (nodes[name].type == "planner" and output is outputs[0])
        ]

    def shape(self, node: str, output: Output) -> Shape | None:
        """What other nodes find in the file. None without a valid schema."""
        if (node, output.path) not in self._shapes:
            shape = None
            if output.schema is not None and not schema_fault(output.schema):
                gathered = self._resolved.graph.nodes[node].mode is Mode.PARTITIONED
                shape = shape_of(_GATHERED if gathered else output.schema)
            self._shapes[node, output.path] = shape
        return self._shapes[node, output.path]

    def sources(self, spec: NodeSpec) -> list[Source]:
        """The node's inputs, then the plan."""
        outputs, entering = self._resolved.outputs, self._resolved.graph.entering[spec.name]
        carrying = (
            edge for edge in entering if edge.to_input or edge.from_output or edge.type == "supplies_context_to"
        )
        found = [(edge.source, output) for edge in carrying for output in outputs.carried(edge)] + self._plans
        by_path = {output.path: Source(name, output, self.shape(name, output) or ANY) for name, output in found}
        return [source for source in by_path.values() if source.node != spec.name]

    def parameter(self, name: str) -> Shape | None:
        schema = self._resolved.recipe.parameters.get(name)
        return None if schema is None or schema_fault(schema) else shape_of(schema)

    def certain_list(self, spec: NodeSpec) -> Shape | None:
        """The list of a partitioned node, if it is always found in one place."""
        key = spec.node.partition_key or ""
        if name := parameter_named(key):
            return self.parameter(name)
        sources, entering = self._checked_sources(spec), self._resolved.graph.entering[spec.name]
        parents = {edge.source for edge in entering if edge.flow is Flow.FORWARD}
        if not sources or parents != {sources[0].node} or sources[0].output.visibility == "system_only":
            return None
        return sources[0].shape.at(key) if sources[0].shape.has_list(key) else None

    def most_items(self, spec: NodeSpec) -> int | None:
        """The most items that a partitioned node can get, if schemas bound them."""
        if listed := self.certain_list(spec):
            lengths = [listed.max_items]
        else:
            found = (source.shape.most_items(spec.node.partition_key or "") for source in self._checked_sources(spec))
            lengths = [length for length in found if length is not None]
        return int(max(lengths)) if lengths and math.inf not in lengths else None

    def _checked_sources(self, spec: NodeSpec) -> list[Source]:
        """No source, if any may break its schema, as the output of a node that failed or that only advises can."""
        graph, sources = self._resolved.graph, self.sources(spec)
        after_failure = spec.name in self._after_failure
        return [] if after_failure or any(graph.nodes[each.node].type == "eval" for each in sources) else sources

    @cached_property
    def _after_failure(self) -> set[str]:
        graph = self._resolved.graph
        targets = (edge.target for edge in graph.edges if edge.flow is Flow.ESCALATE)
        return reachable(targets, graph.dag.children) | set(graph.standby)
