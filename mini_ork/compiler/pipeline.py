"""The compiler's stages in order: load, schema, typed recipe, resolve, rules, lower, emit."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.compiler.load import load
from mini_ork.compiler.recipe import build
from mini_ork.compiler.resolve import Resolved, resolve
from mini_ork.compiler.rules.all import check
from mini_ork.compiler.rules.secrets import concealed
from mini_ork.config.findings import Finding, FindingsError, has_errors

if TYPE_CHECKING:
    from mini_ork.compiler.lower import Lowered


class Analysis:
    def __init__(self, folder: Path, findings: list[Finding], resolved: Resolved) -> None:
        self.folder = folder
        self.findings = findings
        self.recipe = resolved.recipe  # Without the parts that could not be read.
        self._resolved = resolved

    @cached_property
    def lowered(self) -> Lowered | None:
        """None when there are errors. `validate` never asks, and so never loads the later stages."""
        from mini_ork.compiler.lower import lower

        return None if has_errors(self.findings) else lower(self._resolved)


def analyse(folder: Path, home: Path | None) -> Analysis:
    """Every finding in one pass. The home decides only what is found by name, never what the plan is."""
    findings: list[Finding] = []
    resolved = resolve(build(folder, load(folder, findings)), findings)
    findings.extend(check(resolved, home))
    return Analysis(folder, concealed(findings), resolved)


def emit(analysis: Analysis) -> str:
    from mini_ork.compiler.emit import emit_module

    if analysis.lowered is None:
        raise FindingsError(analysis.findings)
    return emit_module(analysis.lowered)


def compile_recipe(folder: Path, home: Path | None) -> str:
    return emit(analyse(folder, home))
