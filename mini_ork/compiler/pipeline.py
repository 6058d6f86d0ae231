"""The compiler's stages in order: load, schema, typed recipe, resolve, rules, lower, emit."""

from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.build import build
from mini_ork.compiler.emit import emit_module
from mini_ork.compiler.load import load
from mini_ork.compiler.lower import Lowered, lower
from mini_ork.compiler.recipe import Recipe
from mini_ork.compiler.resolve import resolve
from mini_ork.compiler.rules.all import check
from mini_ork.compiler.rules.secrets import concealed
from mini_ork.config.findings import Finding, FindingsError, has_errors


class Analysis(NamedTuple):
    folder: Path
    findings: list[Finding]
    recipe: Recipe  # Without the parts that could not be read.
    lowered: Lowered | None  # None when there are errors.


def analyse(folder: Path, home: Path | None) -> Analysis:
    """Every finding in one pass. The home decides only what is found by name, never what the plan is."""
    findings: list[Finding] = []
    resolved = resolve(build(folder, load(folder, findings)), findings)
    findings.extend(check(resolved, home))
    findings = concealed(findings)
    return Analysis(folder, findings, resolved.recipe, None if has_errors(findings) else lower(resolved))


def emit(analysis: Analysis) -> str:
    if analysis.lowered is None:
        raise FindingsError(analysis.findings)
    return emit_module(analysis.lowered)


def compile_recipe(folder: Path, home: Path | None) -> str:
    return emit(analyse(folder, home))
