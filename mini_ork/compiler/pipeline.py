"""The compiler's entry points: analyse a recipe, emit its run module, and check the home's config files.

The stages are load, schema, typed recipe, resolve, rules, lower and emit.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from os.path import lexists
from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.compiler.load import RecipeFile, load
from mini_ork.compiler.recipe import Mode, build
from mini_ork.compiler.resolve import Resolved, resolve
from mini_ork.compiler.rules import (
    contract,
    declared_parameters,
    files,
    finish,
    flow,
    grants,
    names,
    nodes,
    paths,
    secrets,
    verifiers,
)
from mini_ork.compiler.rules.secrets import concealed, literal_keys
from mini_ork.config.document import load_document
from mini_ork.config.findings import Finding, FindingsError, has_errors
from mini_ork.config.schema import check_schema_paths
from mini_ork.config.text import misspelt_extension

if TYPE_CHECKING:
    from mini_ork.compiler.lower import Lowered


class Analysis:
    """A recipe's findings, and its plan if there are no errors."""

    def __init__(self, folder: Path, findings: list[Finding], resolved: Resolved) -> None:
        self.folder = folder
        self.findings = findings
        self.recipe = resolved.recipe  # Without the parts that could not be read.
        self.resolved = resolved

    @cached_property
    def lowered(self) -> Lowered | None:
        """None when there are errors. `validate` never asks, and so never loads the later stages."""
        from mini_ork.compiler.lower import lower

        return None if has_errors(self.findings) else lower(self.resolved)

    def most_items(self) -> dict[str, int]:
        """For each partitioned node whose list a schema bounds, the most items that it can get."""
        from mini_ork.compiler.data import DataFlow

        flow = DataFlow(self.resolved)
        bounds = {spec.name: flow.most_items(spec) for spec in self.recipe.nodes if spec.mode is Mode.PARTITIONED}
        return {name: bound for name, bound in bounds.items() if bound is not None}


def analyse(folder: Path, home: Path | None) -> Analysis:
    """Every finding in one pass. The home decides only what is found by name, never what the plan is."""
    findings: list[Finding] = []
    resolved = resolve(build(folder, load(folder, findings)), findings)
    findings.extend(_check_rules(resolved, home))
    return Analysis(folder, concealed(findings), resolved)


def emit(analysis: Analysis) -> str:
    from mini_ork.compiler.emit import emit_module

    if analysis.lowered is None:
        raise FindingsError(analysis.findings)
    return emit_module(analysis.lowered)


def compile_recipe(folder: Path, home: Path | None) -> str:
    return emit(analyse(folder, home))


def check_home(home: Path) -> list[Finding]:
    """Check the home's config files as a run would read them. Each is optional. No key is read and no lane is tried."""
    files = (home / "config" / f"{name}.yaml" for name in ("agents", "project", "providers"))
    return [finding for file in files for finding in concealed(_check_config(file))]


def _check_rules(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    yield from names.check_names(resolved)
    yield from declared_parameters.check_declarations(resolved)
    yield from nodes.check_nodes(resolved)
    yield from nodes.check_gates(resolved)
    yield from flow.check_flow(resolved)
    yield from finish.check_finishes(resolved)
    yield from finish.check_empty_routes(resolved)
    yield from grants.check_grants(resolved, home)
    yield from flow.check_conditions(resolved)
    yield from flow.check_ports(resolved)
    if resolved.recipe.is_typed:
        from mini_ork.compiler.rules.data import check_data

        yield from check_data(resolved)
    if resolved.recipe.uses_parameters:
        from mini_ork.compiler.rules.parameter_uses import check_parameter_uses

        yield from check_parameter_uses(resolved, home)
    yield from paths.check_paths(resolved)
    yield from paths.check_patterns(resolved)
    yield from contract.check_rollback(resolved)
    yield from secrets.check_secrets(resolved)
    yield from nodes.check_unsupported(resolved)
    yield from files.check_prompts(resolved)
    yield from files.check_scripts(resolved)
    yield from verifiers.check_verifiers(resolved, home)
    yield from verifiers.check_behaviour(resolved, home)
    yield from nodes.check_children(resolved, home)
    yield from contract.check_contract(resolved, home)


def _check_config(file: Path) -> Iterator[Finding]:
    if not lexists(file):
        yield from filter(None, [misspelt_extension(file)])
        return
    try:
        document = load_document(file, allow_empty=file.stem == "project")
    except FindingsError as error:
        yield from error.findings
        return
    keys = dict(literal_keys(RecipeFile(file.name, file, document).root))
    yield from keys.values()
    # The schema's message would quote the value.
    yield from (finding for path, finding in check_schema_paths(document, file.stem) if path not in keys)
