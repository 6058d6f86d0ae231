"""Resolve what a recipe leaves implicit: output files, the producer, verifiers, gates and the rollback.

The rules check the result, and lowering reads it.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.graph import RecipeGraph, build_graph
from mini_ork.compiler.load import YamlValue, is_file, is_plain, normal, stays_inside
from mini_ork.compiler.recipe import EdgeSpec, FailurePolicy, GateSpec, NodeSpec, Recipe
from mini_ork.compiler.scripts import Extensions, read_extensions
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.verifiers import find_verifier, verifier_name
from mini_ork.workflow.plan import CORE_TYPES, MODEL_TYPES, Flow, Gate, Input, Output, Verifier

_WRITE_NOTHING = ("verifier", "publisher", "rollback", "finish")
_KINDS = {"json": "json", "md": "markdown"}
BUDGET, SCOPE, HUMAN, ADEQUACY = "budget_gate", "scope_gate", "human_gate", "adequacy_gate"
BUILT_IN_GATES = (BUDGET, SCOPE, HUMAN, "hackability_gate", ADEQUACY)


class AssignedOutputs(NamedTuple):
    """The files that each node writes, and the node whose work is the artifact."""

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
        return None if edge.parameter else next(filter(is_json, self.carried(edge)), None)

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


def assign_outputs(recipe: Recipe, graph: RecipeGraph) -> AssignedOutputs:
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
    return AssignedOutputs(of_node, by_name, producer, artifact)


class Rollback(NamedTuple):
    """What `failure_policy: rollback` starts."""

    name: str
    script: str | None = None  # Then no node has this name, and the compiler adds the step.


def rollback_nodes(recipe: Recipe) -> list[str]:
    return [spec.name for spec in recipe.nodes if spec.type == "rollback"]


def find_rollback(recipe: Recipe) -> Rollback | None:
    """`rollback_policy` is prose, so a name counts wherever it stands in it."""
    if recipe.policy is not FailurePolicy.ROLLBACK:
        return None
    nodes, strategy = rollback_nodes(recipe), recipe.files.workflow["rollback_strategy"].text
    text = recipe.files.contract.read("rollback_policy", "").strip()
    if not text:
        return Rollback(strategy) if strategy in nodes else Rollback(nodes[0]) if len(nodes) == 1 else None
    words = [text, *(word.rstrip(".") for word in re.findall(r"[\w./-]+", text))]
    for word in words:
        if (word == text or word.endswith((".py", ".sh"))) and stays_inside(word) and is_file(recipe.folder / word):
            return Rollback(_unused_name(recipe), normal(word))
    mentioned = set(nodes).intersection(words)
    return next((Rollback(word) for word in (strategy, *words) if word in mentioned), None)


class Reference(NamedTuple):
    """A place that names a verifier, and the verifier that it means."""

    at: YamlValue
    verifier: Verifier
    in_recipe: bool  # Otherwise it enters the plan by name alone, so that the plan is the same whatever a home holds.

    @property
    def sources(self) -> list[str]:
        """The files that would change the plan if they were edited, or appeared."""
        written = normal(self.at.data)
        path = self.verifier.script or (written if "/" in written else f"verifiers/{written}")
        stem, suffix = posixpath.splitext(path)
        if self.in_recipe:
            return [f"{stem}.yaml"]
        return [path] if suffix else [stem + ending for ending in (".py", ".sh", "", ".yaml")]


class Verifiers(NamedTuple):
    chain: tuple[Reference, ...]  # The contract's, in order.
    of_node: dict[str, Reference]
    of_items: dict[str, tuple[Reference, ...]]  # By node.

    @property
    def references(self) -> list[Reference]:
        return [*self.chain, *self.of_node.values(), *(ref for refs in self.of_items.values() for ref in refs)]


def resolve_verifiers(recipe: Recipe, findings: list[Finding]) -> Verifiers:
    found: dict[str, Verifier | None] = {}

    def resolve(at: YamlValue) -> Reference | None:
        if not at.text or not stays_inside(at.text):
            return None
        if at.text not in found:
            found[at.text] = _find(at.text, recipe.folder, findings)
        return Reference(at, found[at.text] or Verifier(verifier_name(at.text)), found[at.text] is not None)

    chain = map(resolve, recipe.files.contract["success_verifiers"].items())
    nodes = {spec.name: resolve(spec.at["verifier_ref"]) for spec in recipe.nodes if spec.type == "verifier"}
    listing = (spec for spec in recipe.nodes if "item_verifiers" in spec.at.data)
    items = {spec.name: tuple(filter(None, map(resolve, spec.at["item_verifiers"].items()))) for spec in listing}
    return Verifiers(tuple(filter(None, chain)), {name: ref for name, ref in nodes.items() if ref}, items)


class Gates(NamedTuple):
    """The gates before and after a step, in order."""

    before: tuple[Gate, ...] = ()
    after: tuple[Gate, ...] = ()


def node_gates(recipe: Recipe, spec: NodeSpec) -> Gates:
    applies = {BUDGET: spec.type in MODEL_TYPES, SCOPE: spec.node.edits}
    defaults = (default for default in recipe.default_gates if applies.get(default.gate.type))
    return _arrange((*defaults, *spec.gates), early=(BUDGET, HUMAN))


def accept_gates(recipe: Recipe) -> Gates:
    """By default they follow the verifiers, so that a person is asked only about work that passed."""
    return _arrange((spec for spec in recipe.default_gates if spec.gate.type not in (BUDGET, SCOPE)), early=())


def approval(after: str) -> Gate:
    return Gate(HUMAN, f"after {after}")


class Resolved(NamedTuple):
    recipe: Recipe
    extensions: Extensions
    verifiers: Verifiers
    graph: RecipeGraph
    outputs: AssignedOutputs
    rollback: Rollback | None
    contract_nodes: dict[str, str]  # Each node that runs a verifier of the contract, to that verifier's name.

    def reads_prompt(self, spec: NodeSpec) -> bool:
        return spec.type in MODEL_TYPES or spec.type not in CORE_TYPES or spec.type in self.extensions.node_types

    @property
    def prompts(self) -> dict[str, YamlValue]:
        """Each prompt file that a node reads, to the first place that names it."""
        named = (spec.at["prompt_ref"] for spec in reversed(self.recipe.nodes) if self.reads_prompt(spec))
        return {normal(at.text): at for at in named if at.text and is_plain(at.text)}

    @property
    def complete(self) -> bool:
        """Whether every node and edge is in the graph. Only then can rules about reachability be checked."""
        edges = self.recipe.files.workflow["edges"]
        drawn = len(edges.items()) == len(self.graph.edges) and (bool(edges.items()) or not edges.faulty)
        return self.recipe.whole and drawn and not self.graph.dag.cycles


def resolve(recipe: Recipe, findings: list[Finding]) -> Resolved:
    graph, verifiers = build_graph(recipe), resolve_verifiers(recipe, findings)
    chain = {reference.verifier.name for reference in verifiers.chain}
    return Resolved(
        recipe,
        read_extensions(recipe.folder, findings),
        verifiers,
        graph,
        assign_outputs(recipe, graph),
        find_rollback(recipe),
        {node: ref.verifier.name for node, ref in verifiers.of_node.items() if ref.verifier.name in chain},
    )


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


def _last_before_check(main: list[NodeSpec], graph: RecipeGraph, artifact: str | None) -> str | None:
    """The last model node, or else the last other node that made something for a check to judge."""
    model: str | None = None
    other: str | None = None
    for spec in main:
        has_work_to_judge = model is not None or (other is not None and spec.type != "verifier")
        if has_work_to_judge and _is_check(spec, graph):
            return model or other
        if spec.type in MODEL_TYPES:
            model = spec.name
        elif spec.type not in _WRITE_NOTHING and (spec.node.edits or not artifact):
            other = spec.name
    return model


def _is_check(spec: NodeSpec, graph: RecipeGraph) -> bool:
    """A verifier that declares outputs is a stage of the work, and so is a reviewer that only merges several."""
    if spec.type == "reviewer":  # In doubt it is a check: taking it for a writer would silence its veto.
        merges = len({edge.source for edge in graph.entering[spec.name] if edge.type == "supplies_context_to"}) > 1
        sends_back = any(edge.flow is Flow.RETRY for edge in graph.leaving[spec.name])
        return "synth" not in spec.name and (sends_back or not merges)
    return spec.type == "eval" or (spec.type == "verifier" and not spec.outputs)


def _unused_name(recipe: Recipe) -> str:
    name, taken = "rollback", {spec.name for spec in recipe.nodes}
    while name in taken:
        name += "_script"
    return name


def _find(written: str, folder: Path, findings: list[Finding]) -> Verifier | None:
    try:
        return find_verifier(normal(written), folder)
    except FindingsError as error:
        findings.extend(error.findings)
        return Verifier(verifier_name(written), local=True)  # It is there; its faults are reported.


def _arrange(specs: Iterable[GateSpec], early: tuple[str, ...]) -> Gates:
    timed = dict.fromkeys(
        (spec.gate, spec.when == "before" if spec.when else spec.gate.type in early) for spec in specs
    )
    return Gates(tuple(gate for gate, first in timed if first), tuple(gate for gate, first in timed if not first))
