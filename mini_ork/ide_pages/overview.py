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


def recipes_page(store: Store, home: Path, *, recipe: str | None = None) -> dict[str, Any]:
    """The list of recipes, and one with its graph, findings and module. Nothing is run or written."""
    from mini_ork.operations.catalog import list_recipes

    listed = list_recipes(home)
    return {"recipes": listed, "recipe": _recipe_detail(_listed_recipe(recipe, listed), home) if recipe else None}


def _listed_recipe(name: str, listed: list["RecipeListing"]) -> "RecipeListing":
    """Never by path: a page reads no folder that the list does not hold."""
    runnable = {each.name: each for each in listed if not each.shadowed}
    if name not in runnable:
        raise MiniOrkError(f'no recipe is named "{name}"', did_you_mean(name, runnable))
    return runnable[name]


def _recipe_detail(recipe: "RecipeListing", home: Path) -> dict[str, Any]:
    from mini_ork.compiler.pipeline import analyse, emit
    from mini_ork.config.findings import unsilenced
    from mini_ork.ide_pages.runs import DIFF_CHARACTERS, excerpt

    folder = Path(recipe.path)
    analysis = analyse(folder, home)
    return recipe._asdict() | {
        "graph": plan_graph(analysis.lowered.plan) if analysis.lowered else None,
        "findings": [_finding(each, folder) for each in unsilenced(analysis.findings)],
        "module": excerpt(emit(analysis), DIFF_CHARACTERS) if analysis.lowered else None,
    }


def _finding(finding: "Finding", folder: Path) -> dict[str, Any]:
    file, line, column, *_ = finding.span
    place = {"file": str(file.relative_to(folder) if file.is_relative_to(folder) else file), "line": line}
    words = {"rule": finding.rule, "message": finding.message, "fix": finding.fix}
    return {**place, "column": column, "severity": finding.severity, **words}
