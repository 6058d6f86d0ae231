"""The `task_runs` table. The queries that list and find runs go by an index, however many runs there are."""

import json
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.context import current_folder, git_root
from mini_ork.errors import MiniOrkError, UnknownRun
from mini_ork.locks import is_driven
from mini_ork.state.db import Store
from mini_ork.state.relocation import moved, moved_result
from mini_ork.state.search import fragments
from mini_ork.workflow.outcome import RunStatus

VERIFICATION = "verify-"  # Starts the id of each run of `mini-ork verify`.
# A proven change, on its branch or in its worktree, that `publish` has not merged or pushed.
_UNDELIVERED = f"""verdict = 'PROVEN' AND delivered_at IS NULL AND r.id NOT GLOB '{VERIFICATION}*'
    AND (branch IS NOT NULL OR (+status = 'accepted' AND tree IS NOT NULL))"""
_FEW_RUNS = 2_000  # Reading the texts of this many is quicker than going through every match of a common word.


class RunRow(NamedTuple):
    id: str
    recipe: str
    task_class: str
    title: str
    kickoff: str
    recipe_dir: str
    pin: str
    project_dir: str
    options: str
    root_id: str
    created_at: float
    updated_at: float
    status: str = RunStatus.RUNNING
    verdict: str | None = None
    parent_id: str | None = None
    head_commit: str | None = None
    base_commit: str | None = None
    tree: str | None = None
    salvaged: str | None = None
    branch: str | None = None
    commit_id: str | None = None
    cost_usd: float | None = 0.0
    result: str | None = None
    delivered_at: float | None = None
    retention_days: int = 30
    delivered_to: str | None = None

    @property
    def is_verification(self) -> bool:
        """Whether `mini-ork verify` made it. Its change is the user's own, so there is nothing to deliver."""
        return self.id.startswith(VERIFICATION)


COLUMNS = ", ".join(RunRow._fields)
# The tables whose rows go when their run is deleted. Not `costs`: money that was spent stays in the ledger.
RUN_TABLES = (
    "traces",
    "attempts",
    "journal",
    "calls_in_flight",
    "files",
    "verifier_results",
    "gate_results",
    "route_choices",
    "lesson_recalls",
    "inbox",
)


class RunProgress(NamedTuple):
    """The columns of a run that change while it goes on."""

    id: str
    root_id: str
    status: str
    updated_at: float
    cost_usd: float | None


class RunFilter(NamedTuple):
    """What a list of runs is narrowed to, besides a status."""

    search: str = ""
    verdict: str | None = None
    undelivered: bool = False


EVERY_RUN = RunFilter()


class Attempt(NamedTuple):
    step: str
    round: int
    result: str | None  # None until it ends.
    finish_reason: str | None
    started_at: float
    ended_at: float | None


def create_run(store: Store, row: RunRow) -> None:
    with store.transaction():
        store.insert("task_runs", row._asdict())
        index_runs(store, "id = ?", row.id)


def index_runs(store: Store, where: str, *values: object) -> None:
    """Make runs searchable. The text is read from their rows, where keys are already redacted."""
    store.execute(
        "INSERT INTO run_texts (run_id, text) SELECT id, searchable(CAST(title || ' ' || kickoff AS BLOB))"
        f" FROM task_runs WHERE parent_id IS NULL AND {where} ORDER BY created_at",
        values,
    )


def update_run(store: Store, run_id: str, **values: Any) -> None:
    values["updated_at"] = time.time()
    assignments = ", ".join(f"{column} = ?" for column in values)
    store.execute(f"UPDATE task_runs SET {assignments} WHERE id = ?", [*values.values(), run_id])


def delete_run(store: Store, run_id: str) -> None:
    with store.transaction():
        for table in (*RUN_TABLES, "run_texts"):
            store.execute(f"DELETE FROM {table} WHERE run_id = ?", [run_id])
        store.execute("DELETE FROM task_runs WHERE id = ?", [run_id])


def forget_branch(store: Store, run_id: str, result: str | None) -> None:
    store.execute("UPDATE task_runs SET branch = NULL, commit_id = NULL, result = ? WHERE id = ?", [result, run_id])


def all_runs(store: Store) -> list[RunRow]:
    """Oldest first, which puts a parent before its children."""
    rows = store.execute(f"SELECT {COLUMNS} FROM task_runs ORDER BY created_at")
    return [in_this_project(RunRow(*row)) for row in rows]


def child_ids(store: Store, parent_id: str) -> list[str]:
    return [id for (id,) in store.execute("SELECT id FROM task_runs WHERE parent_id = ?", [parent_id])]


def family_ids(store: Store, root_id: str) -> list[str]:
    """A root run, then its descendants."""
    rows = store.execute("SELECT id FROM task_runs WHERE parent_id IS NOT NULL AND root_id = ?", [root_id])
    return [root_id, *(id for (id,) in rows)]


def child_that_proved(store: Store, parent_id: str, base_commit: str | None, tree: str) -> str | None:
    query = "SELECT id FROM task_runs WHERE parent_id = ? AND base_commit = ? AND tree = ? AND verdict = 'PROVEN'"
    row = store.one(query, [parent_id, base_commit, tree])
    return row[0] if row else None


def running_or_named(store: Store, run_id: str | None) -> list[RunProgress]:
    """That run and its running children; for None, every running run."""
    select = f"SELECT {', '.join(RunProgress._fields)} FROM task_runs WHERE"
    query = f"{select} status = 'running' AND (?1 IS NULL OR ?1 IN (parent_id, root_id)) UNION ALL {select} id = ?1"
    return [RunProgress(*row) for row in store.execute(query, [run_id])]


def learning_recipes(store: Store) -> list[tuple[str, str]]:
    """The name and latest folder of each recipe whose runs taught. One whose runs are all pruned has only its name."""
    # Beside max(), SQLite takes the other columns from the same row.
    rows = store.execute(
        """WITH taught AS (SELECT * FROM task_runs WHERE json_extract(options, '$.learns') IS NOT 0)
           SELECT recipe, recipe_dir, max(created_at) FROM taught GROUP BY recipe
           UNION SELECT recipe, recipe, 0 FROM gradients WHERE recipe NOT IN (SELECT recipe FROM taught)"""
    )
    return [(name, folder) for name, folder, _ in rows]


def run_by_id(store: Store, run_id: str) -> RunRow | None:
    row = store.one(f"SELECT {COLUMNS} FROM task_runs WHERE id = ?", [run_id])
    return in_this_project(RunRow(*row)) if row else None


def in_this_project(row: RunRow) -> RunRow:
    """A home outside the project stays behind when that is moved or copied, but the run's refs go along."""
    recorded, here = Path(row.project_dir), git_root(current_folder())
    if not row.base_commit or not here or here == recorded:
        return row
    from mini_ork.vcs.branches import has_refs_of_run  # Most commands that read runs never need git.

    if not has_refs_of_run(here, row.root_id):
        return row
    moves = {recorded: here}
    result = row.result and moved_result(row.result, moves)
    return row._replace(project_dir=str(here), recipe_dir=moved(row.recipe_dir, moves), result=result)


def is_delivered(row: RunRow) -> bool:
    """Whether what `publish` delivered is still there. The record stands where the repository cannot be asked."""
    if not (row.delivered_at and row.base_commit and (work := row.commit_id or row.tree)):
        return bool(row.delivered_at)
    from mini_ork.vcs.branches import is_on_a_branch
    from mini_ork.vcs.repository import find_repository

    try:
        return is_on_a_branch(find_repository(Path(row.project_dir)), row.id, row.base_commit, work)
    except MiniOrkError:
        return True


def latest_ids(store: Store, start: str, limit: int) -> list[str]:
    """Of the runs that are nobody's child, those whose id begins with `start`."""
    where = "parent_id IS NULL AND instr(id, ?) = 1"
    rows = store.execute(f"SELECT id FROM task_runs WHERE {where} ORDER BY created_at DESC LIMIT ?", [start, limit])
    return [row["id"] for row in rows]


def find_run(store: Store, name: str) -> RunRow:
    """By id, by the start or end of one, or `last`, which is never a benchmark's trial."""
    select = f"SELECT {COLUMNS} FROM task_runs WHERE"
    if name == "last":
        no_trial = "id NOT IN (SELECT run_id FROM benchmark_trials)"
        rows = store.execute(f"{select} parent_id IS NULL AND {no_trial} ORDER BY created_at DESC LIMIT 1")
    else:
        rows = store.execute(f"{select} id = ?", [name]) or store.execute(f"{select} {_fits(name)} LIMIT 5", [name])
    if len(rows) > 1:
        raise MiniOrkError(f'"{name}" fits several runs', f"name one in full: {', '.join(row['id'] for row in rows)}")
    if not rows:
        raise UnknownRun(f'no run is named "{name}" in {store.path}', "`mini-ork status` lists the runs")
    return in_this_project(RunRow(*rows[0]))


def observe(store: Store, home: Path, name: str) -> RunRow:
    """Like `find_run`, but a run whose process has died shows as interrupted."""
    return _observed(store, home, find_run(store, name))


def page_of_runs(
    store: Store, home: Path, limit: int, status: str | None, before: str | None, only: RunFilter = EVERY_RUN
) -> list[RunRow]:
    """Newest first, without child runs. `before` names the last run of the page before."""
    last = find_run(store, before).id if before else None

    def observed(ids: Iterable[str]) -> list[RunRow]:
        rows = (store.one(f"SELECT {COLUMNS} FROM task_runs WHERE id = ?", [each]) for each in ids)
        return [_observed(store, home, RunRow(*row)) for row in rows if row]

    rows = [] if status == RunStatus.RUNNING else observed(_newest_ids(store, status, only, last, limit))
    if status in (RunStatus.RUNNING, RunStatus.INTERRUPTED):  # Only its lease tells which of the two a row is.
        marked = _newest_ids(store, RunStatus.RUNNING, only, last, -1)
        fitting = (name for name in marked if is_driven(home, name) == (status == RunStatus.RUNNING))
        rows += [row for row in observed(islice(fitting, limit)) if row.status == status]
        rows.sort(key=lambda row: -row.created_at)
    return rows[:limit]


def _newest_ids(store: Store, status: str | None, only: RunFilter, last: str | None, limit: int) -> list[str]:
    """The runs that have this recorded status and pass the filter, from the one after `last`."""
    equal = {name: value for name, value in {"status": status, "verdict": only.verdict}.items() if value}
    where = ["parent_id IS NULL", *(f"{name} = ?" for name in equal)]
    values: list[object] = [*equal.values()]
    if only.undelivered:
        where.append(_UNDELIVERED)

    def select(source: str, order: str, most: int) -> list[str]:
        query = f"SELECT r.id FROM {source} WHERE {' AND '.join(where)} {order} LIMIT {most}"
        return [id for (id,) in store.execute(query, values)]

    if not only.search.strip():
        if last:
            where.append("(created_at, rowid) < (SELECT created_at, rowid FROM task_runs WHERE id = ?)")
            values.append(last)
        return select("task_runs r", "ORDER BY created_at DESC, rowid DESC", limit)
    if not (wanted := fragments(only.search)):
        return []
    if len(where) > 1 and len(select("task_runs r", "", _FEW_RUNS)) < _FEW_RUNS:
        source, position = "task_runs r CROSS JOIN run_texts t ON t.run_id = r.id", "t.id"
        where.append("NOT EXISTS (SELECT 1 FROM json_each(?) WHERE NOT instr(t.text, value))")
        values.append(json.dumps(wanted))
    else:
        source = "run_words w CROSS JOIN run_texts t ON t.id = w.rowid CROSS JOIN task_runs r ON r.id = t.run_id"
        position = "w.rowid"
        where.append("run_words MATCH ?")
        values.append(" ".join(f'"{each}"' for each in wanted))  # A fragment holds no quotation mark.
    if last:
        where.append(f"{position} < (SELECT id FROM run_texts WHERE run_id = ?)")
        values.append(last)
    return select(source, f"ORDER BY {position} DESC", limit)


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


def _fits(name: str) -> str:
    """Ids that start or end with ?1. An index holds the last four characters of each."""
    indexed = "substr(id, -4) = substr(?1, -4) AND" if len(name) >= 4 else ""
    starts = "SELECT rowid FROM task_runs WHERE id BETWEEN ?1 AND ?1 || char(0x10FFFF)"
    ends = f"SELECT rowid FROM task_runs WHERE {indexed} substr(id, -length(?1)) = ?1"
    return f"rowid IN ({starts} UNION ALL {ends} LIMIT 10)"
