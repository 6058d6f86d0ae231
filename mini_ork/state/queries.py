"""Runs as an onlooker sees them. Every query here goes by an index, however many runs there are."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mini_ork.state.db import Store
from mini_ork.state.locks import is_driven
from mini_ork.state.runs import COLUMNS, RunRow, find_run
from mini_ork.workflow.outcome import RunStatus

_NEWEST = "ORDER BY created_at DESC, rowid DESC"


class Attempt(NamedTuple):
    step: str
    round: int
    result: str | None  # None until it ends.
    finish_reason: str | None
    started_at: float
    ended_at: float | None


def observe(store: Store, home: Path, name: str) -> RunRow:
    return _observed(store, home, find_run(store, name))


def page_of_runs(store: Store, home: Path, limit: int, status: str | None, before: str | None) -> list[RunRow]:
    """Newest first, without child runs. `before` names the last run of the page before."""
    where, values = "parent_id IS NULL", []
    if before:
        where += " AND (created_at, rowid) < (SELECT created_at, rowid FROM task_runs WHERE id = ?)"
        values.append(find_run(store, before).id)

    def newest(condition: str, most: int, *more: str) -> list[RunRow]:
        query = f"SELECT {COLUMNS} FROM task_runs WHERE {where} AND {condition} {_NEWEST}"
        return [
            _observed(store, home, RunRow(*row)) for row in store.execute(f"{query} LIMIT {most}", [*values, *more])
        ]

    if status is None:
        return newest("1", limit)
    rows = [] if status == RunStatus.RUNNING else newest("status = ?", limit, status)
    if status in (RunStatus.RUNNING, RunStatus.INTERRUPTED):  # Only its lease tells which of the two a row is.
        marked = store.execute(
            f"SELECT id, root_id FROM task_runs WHERE {where} AND status = 'running' {_NEWEST}", values
        )
        fitting = (name for name, root in marked if is_driven(home, root) == (status == RunStatus.RUNNING))
        rows += [row for name in islice(fitting, limit) for row in newest("id = ?", 1, name) if row.status == status]
    return sorted(rows, key=lambda row: -row.created_at)[:limit]


def active_runs(store: Store, home: Path, limit: int) -> list[RunRow]:
    """Those that a process drives, then those that wait for a person."""
    waiting = (page_of_runs(store, home, limit, status, None) for status in (RunStatus.BLOCKED, RunStatus.ESCALATED))
    newest = sorted((row for rows in waiting for row in rows), key=lambda row: -row.created_at)
    return [*page_of_runs(store, home, limit, RunStatus.RUNNING, None), *newest][:limit]


def count_open_items(store: Store) -> int:
    return int(store.execute("SELECT count(*) FROM inbox WHERE status = 'open'")[0][0])


def children_of(store: Store, home: Path, parent: RunRow) -> list[RunRow]:
    rows = store.execute(f"SELECT {COLUMNS} FROM task_runs WHERE parent_id = ? ORDER BY created_at", [parent.id])
    return [_observed(store, home, RunRow(*row)) for row in rows]


def attempts_of(store: Store, run_id: str) -> list[Attempt]:
    """In the order that they started."""
    query = f"SELECT {', '.join(Attempt._fields)} FROM attempts WHERE run_id = ? ORDER BY started_at"
    return [Attempt(*row) for row in store.execute(query, [run_id])]


def costs_by_round(store: Store, run: RunRow) -> dict[tuple[str, int], float | None]:
    """By step and round. None where a call had no known price."""
    rows = store.execute(
        "SELECT step, round, CASE WHEN count(*) = count(cost_usd) THEN sum(cost_usd) END"
        " FROM costs WHERE root_id = ? AND run_id = ? GROUP BY step, round",
        [run.root_id, run.id],
    )
    return {(step, round): cost for step, round, cost in rows}


def _observed(store: Store, home: Path, row: RunRow) -> RunRow:
    """A run that no process drives is interrupted, whatever its row says. A child is driven by its root's process."""
    if row.status != RunStatus.RUNNING or is_driven(home, row.root_id):
        return row
    row = find_run(store, row.id)  # It may have ended between the two looks.
    return row._replace(status=RunStatus.INTERRUPTED) if row.status == RunStatus.RUNNING else row
