"""The files that each node writes and reads, and the node whose work is the artifact."""

from collections.abc import Iterator
from typing import NamedTuple

from mini_ork.compiler.graph import Graph
from mini_ork.compiler.recipe import EdgeSpec, Flow, NodeSpec, Recipe
from mini_ork.workflow.plan import MODEL_TYPES, Input, Output

_WRITE_NOTHING = ("verifier", "publisher", "rollback")
_KINDS = {"json": "json", "md": "markdown"}


class Outputs(NamedTuple):
    of_node: dict[str, tuple[Output, ...]]
    by_name: dict[tuple[str, str], Output]  # By node and output name.
    producer: str | None
    artifact: str | None

    def carried(self, edge: EdgeSpec) -> tuple[Output, ...]:
        """The output that an edge names, else all of its source's."""
        if edge.from_output is None:
            return self.of_node[edge.source]
        named = self.by_name.get((edge.source, edge.from_output))
        return (named,) if named else ()

    def tested_by(self, edge: EdgeSpec) -> Output | None:
        return next(filter(is_json, self.carried(edge)), None)

    def judges(self, spec: NodeSpec) -> bool:
        writes = "synth" in spec.name or spec.name == self.producer
        return spec.type == "reviewer" and not writes and any(map(is_json, self.of_node[spec.name]))

    def inputs(self, spec: NodeSpec, entering: list[EdgeSpec]) -> tuple[Input, ...]:
        return tuple(dict.fromkeys(bound for edge in entering for bound in self._bind(spec, edge)))

    def _bind(self, spec: NodeSpec, edge: EdgeSpec) -> Iterator[Input]:
        if edge.to_input:
            port = spec.ports[edge.to_input]
            required = port.required and edge.flow is Flow.FORWARD
            yield Input(edge.to_input, edge.source, self.carried(edge)[0].path, required, port.many)
        elif edge.from_output or edge.type == "supplies_context_to":
            shown = (output for output in self.carried(edge) if output.visibility != "system_only")
            yield from (Input(edge.source, edge.source, output.path) for output in shown)


def is_json(output: Output) -> bool:
    return output.kind == "json" or output.path.endswith(".json")


def assign_outputs(recipe: Recipe, graph: Graph) -> Outputs:
    # "First" and "last" go by the order of running, and the main path outranks what waits for a failure.
    ordered = [graph.nodes[name] for name in graph.dag.order()]
    main = [spec for spec in ordered if graph.before_accept(spec.name)]
    ranked = [spec for spec in ordered if not graph.before_accept(spec.name)] + main
    planner = next((spec.name for spec in main + ordered if spec.type == "planner"), None)
    of_node = _with_defaults(ranked, planner, recipe.source_artifact)
    producer = _writer_of(recipe.source_artifact, ranked, of_node) or _last_implementer(main)
    if producer is None:
        producer = _last_before_check(main, graph, recipe.source_artifact)
        if producer and recipe.source_artifact and not graph.nodes[producer].outputs:
            of_node[producer] = (_default(producer, recipe.source_artifact),)
    artifact = recipe.source_artifact or (of_node[producer][0].path if producer else None)
    by_name = {(name, output.name): output for name, outputs in of_node.items() for output in outputs}
    return Outputs(of_node, by_name, producer, artifact)


def _with_defaults(ranked: list[NodeSpec], planner: str | None, artifact: str | None) -> dict[str, tuple[Output, ...]]:
    of_node = {spec.name: tuple(declared.output for declared in spec.outputs) for spec in ranked}
    taken = {output.path for outputs in of_node.values() for output in outputs}
    for spec in reversed(ranked):
        if not spec.outputs and spec.type not in _WRITE_NOTHING:
            path = "plan.json" if spec.name == planner else _usual_path(spec, artifact)
            path = path if path and path not in taken else f"context-{spec.name}.json"
            taken.add(path)
            of_node[spec.name] = (_default(spec.name, path),)
    return of_node


def _usual_path(spec: NodeSpec, artifact: str | None) -> str | None:
    match spec.type:
        case "researcher" if spec.name.endswith("_lens"):
            return f"lens-{spec.name.removesuffix('_lens')}.md"
        case "reviewer":
            return (artifact or "synthesis.md") if "synth" in spec.name else f"review-{spec.name}.json"
        case "implementer":
            return "implementer-summary.json"
    return None


def _default(node: str, path: str) -> Output:
    return Output(node, path, _KINDS.get(path.rpartition(".")[2], "file"), declared=False)


def _writer_of(path: str | None, ranked: list[NodeSpec], of_node: dict[str, tuple[Output, ...]]) -> str | None:
    return next((spec.name for spec in ranked if any(output.path == path for output in of_node[spec.name])), None)


def _last_implementer(main: list[NodeSpec]) -> str | None:
    return next((spec.name for spec in reversed(main) if spec.type == "implementer"), None)


def _last_before_check(main: list[NodeSpec], graph: Graph, artifact: str | None) -> str | None:
    """The last model node, or else the last other node that made something for a check to judge."""
    model = other = None
    for spec in main:
        if _is_check(spec, graph) and (model or (other and spec.type != "verifier")):
            return model or other
        if spec.type in MODEL_TYPES:
            model = spec.name
        elif spec.type not in _WRITE_NOTHING and (spec.node.edits or not artifact):
            other = spec.name
    return model


def _is_check(spec: NodeSpec, graph: Graph) -> bool:
    """A verifier that declares outputs is a stage of the work, and so is a reviewer that only merges several."""
    if spec.type == "reviewer":  # In doubt it is a check: taking it for a writer would silence its veto.
        merges = len({edge.source for edge in graph.entering[spec.name] if edge.type == "supplies_context_to"}) > 1
        sends_back = any(edge.flow is Flow.RETRY for edge in graph.leaving[spec.name])
        return "synth" not in spec.name and (sends_back or not merges)
    return spec.type == "eval" or (spec.type == "verifier" and not spec.outputs)
