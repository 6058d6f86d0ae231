"""Which entry of the verifier registry each reference means."""

import posixpath
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.part import Part
from mini_ork.compiler.paths import normal, stays_inside
from mini_ork.compiler.recipe import Recipe
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.verifiers import find_verifier, verifier_name
from mini_ork.workflow.plan import Verifier


class Reference(NamedTuple):
    at: Part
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

    @property
    def references(self) -> list[Reference]:
        return [*self.chain, *self.of_node.values()]


def resolve_verifiers(recipe: Recipe, findings: list[Finding]) -> Verifiers:
    found: dict[str, Verifier | None] = {}

    def resolve(at: Part) -> Reference | None:
        if not at.text or not stays_inside(at.text):
            return None
        if at.text not in found:
            found[at.text] = _find(at.text, recipe.folder, findings)
        return Reference(at, found[at.text] or Verifier(verifier_name(at.text)), found[at.text] is not None)

    chain = map(resolve, recipe.files.contract["success_verifiers"].items())
    nodes = {spec.name: resolve(spec.at["verifier_ref"]) for spec in recipe.nodes if spec.type == "verifier"}
    return Verifiers(tuple(filter(None, chain)), {name: ref for name, ref in nodes.items() if ref})


def _find(written: str, folder: Path, findings: list[Finding]) -> Verifier | None:
    try:
        return find_verifier(normal(written), folder)
    except FindingsError as error:
        findings.extend(error.findings)
        return Verifier(verifier_name(written), local=True)  # It is there; its faults are reported.
