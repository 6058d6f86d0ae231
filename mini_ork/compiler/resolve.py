"""Everything that is known about a recipe before it is judged: what the rules check, and what lowering reads."""

from typing import NamedTuple

from mini_ork.compiler.extensions import Extensions, read_extensions
from mini_ork.compiler.graph import Graph, build_graph
from mini_ork.compiler.outputs import Outputs, assign_outputs
from mini_ork.compiler.part import Part
from mini_ork.compiler.paths import is_plain, normal
from mini_ork.compiler.recipe import NodeSpec, Recipe
from mini_ork.compiler.rollback import Rollback, find_rollback
from mini_ork.compiler.verifiers import Verifiers, resolve_verifiers
from mini_ork.config.findings import Finding
from mini_ork.workflow.plan import CORE_TYPES, MODEL_TYPES


class Resolved(NamedTuple):
    recipe: Recipe
    extensions: Extensions
    verifiers: Verifiers
    graph: Graph
    outputs: Outputs
    rollback: Rollback | None
    contract_nodes: dict[str, str]  # Each node that runs a verifier of the contract, to that verifier's name.

    def reads_prompt(self, spec: NodeSpec) -> bool:
        return spec.type in MODEL_TYPES or spec.type not in CORE_TYPES or spec.type in self.extensions.node_types

    @property
    def prompts(self) -> dict[str, Part]:
        """Each prompt file that a node reads, to the first place that names it."""
        named = (spec.at["prompt_ref"] for spec in reversed(self.recipe.nodes) if self.reads_prompt(spec))
        return {normal(at.text): at for at in named if at.text and is_plain(at.text)}

    @property
    def complete(self) -> bool:
        """What can reach what is known only when every node and edge is in the graph."""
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
