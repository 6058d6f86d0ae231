"""The list of recipes, or one with its graph, findings and module. Nothing of a recipe is run or written."""

from pathlib import Path
from typing import Any

from mini_ork.compiler.lower import Lowered
from mini_ork.compiler.pipeline import analyse, emit
from mini_ork.config.findings import Finding
from mini_ork.config.silencing import unsilenced
from mini_ork.errors import MiniOrkError
from mini_ork.ide_pages.cutting import DIFF_CHARACTERS, excerpt
from mini_ork.operations.inspecting.graph import Graph, plan_graph
from mini_ork.operations.listing import Listed, list_recipes
from mini_ork.registry import did_you_mean
from mini_ork.state.db import Store
from mini_ork.workflow.plan import Step


def recipes_page(store: Store, home: Path, *, recipe: str | None = None) -> dict[str, Any]:
    listed = list_recipes(home)
    return {"recipes": listed, "recipe": _opened(_named(recipe, listed), home) if recipe else None}


def _named(name: str, listed: list[Listed]) -> Listed:
    """Never by path: a page reads no folder that the list does not hold."""
    runnable = {each.name: each for each in listed if not each.shadowed}
    if name not in runnable:
        raise MiniOrkError(f'no recipe is named "{name}"', did_you_mean(name, runnable))
    return runnable[name]


def _opened(recipe: Listed, home: Path) -> dict[str, Any]:
    analysis = analyse(folder := Path(recipe.path), home)
    return recipe._asdict() | {
        "graph": _graph(analysis.lowered) if analysis.lowered else None,
        "findings": [_finding(each, folder) for each in unsilenced(analysis.findings)],
        "module": excerpt(emit(analysis), DIFF_CHARACTERS) if analysis.lowered else None,
    }


def _graph(lowered: Lowered) -> Graph:
    def gates_of(step: Step) -> list[str]:
        body = lowered.bodies[step.name]
        return [gate.type for gates in (body.gates, body.approvals) for gate in (*gates.before, *gates.after)]

    return plan_graph(lowered.plan, gates_of)


def _finding(finding: Finding, folder: Path) -> dict[str, Any]:
    file, line, column, *_ = finding.span
    place = {"file": str(file.relative_to(folder) if file.is_relative_to(folder) else file), "line": line}
    words = {"rule": finding.rule, "message": finding.message, "fix": finding.fix}
    return {**place, "column": column, "severity": finding.severity, **words}
