"""The pages that list things: the board, runs, the inbox, costs, lessons, the queue and recipes.

The compiler, the lessons and the queue are imported by the page that needs them, so that `board` starts quickly.
"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mini_ork.errors import MiniOrkError
from mini_ork.operations.inbox import list_questions
from mini_ork.operations.inspecting.graph import plan_graph, run_graph
from mini_ork.operations.inspecting.runs import list_runs, summary_of
from mini_ork.registry import did_you_mean
from mini_ork.state.costs import spent_today, sum_of, totals
from mini_ork.state.db import Store
from mini_ork.state.runs import RunFilter, RunRow, active_runs, count_open_items, page_of_runs

if TYPE_CHECKING:
    from mini_ork.compiler.pipeline import Analysis
    from mini_ork.config.findings import Finding
    from mini_ork.operations.catalog import RecipeListing

BOARD_DAYS = 30
OVERDUE_SECONDS = 120  # Ticks come once a minute.


def board_page(store: Store, home: Path, *, limit: int = 10) -> dict[str, Any]:
    def with_nodes(row: RunRow) -> dict[str, Any]:
        return {"run": summary_of(row), "nodes": run_graph(store, home, row, []).nodes}

    active = active_runs(store, home, limit)
    listed = {row.id for row in active}
    recent = [row for row in page_of_runs(store, home, limit + len(active), None, None) if row.id not in listed]
    return {
        "active": [with_nodes(row) for row in active],
        "recent": [with_nodes(row) for row in recent[:limit]],
        "inbox": list_questions(store, limit),
        "waiting": count_open_items(store),
        "spend": _spend(store, BOARD_DAYS),
    }


def runs_page(
    store: Store,
    home: Path,
    *,
    status: str | None = None,
    search: str = "",
    verdict: str | None = None,
    undelivered: bool = False,
    before: str | None = None,
    limit: int = 50,
) -> dict[str, Any]:
    only = RunFilter(search, verdict and verdict.upper(), undelivered)
    runs = list_runs(store, home, limit + 1, status, before, only)
    following = runs[limit - 1].run_id if len(runs) > limit else None
    return {"runs": runs[:limit], "next": following, "waiting": count_open_items(store)}


def inbox_page(
    store: Store, home: Path, *, all: bool = False, before: int | None = None, limit: int = 50
) -> dict[str, Any]:
    items = list_questions(store, limit + 1, only_open=not all, before=before)
    following = items[limit - 1].id if len(items) > limit else None
    return {"items": items[:limit], "next": following, "waiting": count_open_items(store)}


def costs_page(store: Store, home: Path, *, days: int = 30) -> dict[str, Any]:
    def costliest_first(by: str) -> object:
        return sorted(totals(store, by, days), key=lambda each: -(each.cost_usd or 0))

    by_day = sorted(totals(store, "day", days))
    groups = {"by_day": by_day, "by_lane": costliest_first("lane"), "by_recipe": costliest_first("recipe")}
    return _spend(store, days) | groups


def lessons_page(
    store: Store, home: Path, *, recipe: str | None = None, all: bool = False, offset: int = 0, limit: int = 50
) -> dict[str, Any]:
    from mini_ork.state.lessons import list_lessons

    lessons = list_lessons(store, limit + 1, recipe, all, offset)
    return {"lessons": lessons[:limit], "next": offset + limit if len(lessons) > limit else None}


def queue_page(store: Store, home: Path, *, offset: int = 0, limit: int = 200) -> dict[str, Any]:
    from mini_ork.automations import overview
    from mini_ork.operations.epics import catch_up, has_scheduler
    from mini_ork.state.epics import EpicStatus, active_first, counts

    catch_up(store, home)
    now = time.time()
    automations = [
        each.automation._asdict() | {"held": each.held, "overdue": now - each.automation.next_slot > OVERDUE_SECONDS}
        for each in overview(store, home, now)
    ]
    epics, tally = active_first(store, limit + 1, offset), counts(store)
    return {
        "epics": epics[:limit],
        "next": offset + limit if len(epics) > limit else None,
        "queued": tally.get(EpicStatus.QUEUED, 0) + tally.get(EpicStatus.HELD, 0),
        "scheduler": has_scheduler(home),
        "automations": automations,
    }


def _spend(store: Store, days: int) -> dict[str, Any]:
    return {"days": days, "today_usd": spent_today(store), "total": sum_of(totals(store, "day", days))}


def recipes_page(store: Store, home: Path, *, recipe: str | None = None, node: str | None = None) -> dict[str, Any]:
    """The list of recipes, and one with its graph, explanation, findings and module. Nothing is run or written."""
    from mini_ork.compiler.pipeline import analyse
    from mini_ork.operations.catalog import list_recipes

    found = list_recipes(home)
    analyses = {each.path: analyse(Path(each.path), home) for each in found}
    listed = [each._replace(problem=_first_error(analyses[each.path])) for each in found]
    chosen = _listed_recipe(recipe, listed) if recipe else None
    return {"recipes": listed, "recipe": chosen and _recipe_detail(chosen, analyses[chosen.path], node, home)}


def _first_error(analysis: "Analysis") -> str | None:
    from mini_ork.config.findings import Severity

    errors = (each for each in analysis.findings if each.severity is Severity.ERROR)
    return next((f"{each.span.file.name}:{each.span.line}: {each.message}" for each in errors), None)


def _listed_recipe(name: str, listed: list["RecipeListing"]) -> "RecipeListing":
    """Never by path: a page reads no folder that the list does not hold."""
    runnable = {each.name: each for each in listed if not each.shadowed}
    if name not in runnable:
        raise MiniOrkError(f'no recipe is named "{name}"', did_you_mean(name, runnable))
    return runnable[name]


def _recipe_detail(recipe: "RecipeListing", analysis: "Analysis", node: str | None, home: Path) -> dict[str, Any]:
    from mini_ork.compiler.pipeline import emit
    from mini_ork.config.findings import unsilenced
    from mini_ork.ide_pages.runs import DIFF_CHARACTERS, excerpt
    from mini_ork.operations.explain import explain_analysis, sections_of

    lowered = analysis.lowered
    return recipe._asdict() | {
        "graph": plan_graph(lowered.plan, lowered.conditions()) if lowered else None,
        "explanation": sections_of(explain_analysis(analysis, home)) if lowered else [],
        "node": _node_source(analysis, node) if lowered else None,
        "findings": [_finding(each, analysis.folder) for each in unsilenced(analysis.findings)],
        "module": excerpt(emit(analysis), DIFF_CHARACTERS) if lowered else None,
    }


def _node_source(analysis: "Analysis", name: str | None) -> dict[str, Any] | None:
    """What the author wrote for a node. Only a valid recipe is asked, so its prompts are its own and can be read."""
    from mini_ork.config.text import read_text
    from mini_ork.ide_pages.runs import excerpt

    spec = next((each for each in analysis.recipe.nodes if each.name == name), None)
    if spec is None:
        return None
    node = spec.node
    prompt = node.prompt if analysis.resolved.reads_prompt(spec) else None
    return {
        "description": spec.at["description"].text,
        "prompt_path": prompt,
        "prompt": excerpt(read_text(analysis.folder / prompt)) if prompt else None,
        "runs": node.run or node.recipe or node.transform or spec.at["verifier_ref"].text,
    }


def _finding(finding: "Finding", folder: Path) -> dict[str, Any]:
    file, line, column, *_ = finding.span
    place = {"file": str(file.relative_to(folder) if file.is_relative_to(folder) else file), "line": line}
    words = {"rule": finding.rule, "message": finding.message, "fix": finding.fix}
    return {**place, "column": column, "severity": finding.severity, **words}
