"""Copy the rows of a run and its children out of one database and into another."""

import sqlite3
from collections import Counter
from collections.abc import Set
from typing import Any

from mini_ork.state.db import Store
from mini_ork.state.runs import RUN_TABLES, RunRow, create_run, family_ids, run_by_id

Row = dict[str, Any]
Tables = dict[str, list[Row]]

_PROGRESS = ("status", "verdict", "tree", "salvaged", "branch", "commit_id", "cost_usd", "result", "updated_at")
_FAMILY = "run_id IN (SELECT id FROM task_runs WHERE id = ?1 OR (parent_id IS NOT NULL AND root_id = ?1))"


def family(store: Store, root: str) -> list[RunRow]:
    """The root first."""
    return [row for run_id in family_ids(store, root) if (row := run_by_id(store, run_id))]


def columns_of(store: Store, table: str) -> set[str]:
    return {name for (name,) in store.execute("SELECT name FROM pragma_table_info(?)", [table])}


def export_rows(store: Store, root: str, other_costs: Set[int]) -> Tables:
    """Without row numbers, which hold in one database alone, and without the costs numbered `other_costs`."""
    with store.transaction():
        tables = {table: [row for _, row in _numbered(store, table, root)] for table in RUN_TABLES}
        tables["costs"] = [row for number, row in _numbered(store, "costs", root) if number not in other_costs]
        tables["task_runs"] = [row._replace(project_dir="", recipe_dir="")._asdict() for row in family(store, root)]
    return tables


def import_rows(store: Store, tables: Tables) -> set[int]:
    """Importing twice changes nothing. Returns the numbers of the run's costs that are here and not in `tables`."""
    root = tables["task_runs"][0]["id"]
    try:
        with store.transaction():
            for row in tables["task_runs"]:
                _load_run(store, RunRow(**row))
            for table in RUN_TABLES:
                if table != "inbox":
                    _replace(store, table, root, tables[table])
            for item in tables["inbox"]:
                _load_item(store, item)
            return _load_costs(store, root, tables["costs"])
    except sqlite3.IntegrityError as error:
        raise ValueError(str(error)) from error


def _load_run(store: Store, row: RunRow) -> None:
    """What a known run was asked to do stays as it is."""
    progress = ", ".join(f"{name} = ?" for name in _PROGRESS)
    values = [*(getattr(row, name) for name in _PROGRESS), row.id]
    if not store.execute(f"UPDATE task_runs SET {progress} WHERE id = ? RETURNING id", values):
        create_run(store, row)


def _replace(store: Store, table: str, root: str, rows: list[Row]) -> None:
    """Numbered rows that are there already keep their numbers, by which onlookers follow a run."""
    here = _numbered(store, table, root)
    same = next((at for at, ((_, old), new) in enumerate(zip(here, rows, strict=False)) if old != new), len(rows))
    if same < len(here) and here[same][0]:
        store.execute(f"DELETE FROM {table} WHERE {_FAMILY} AND id >= ?2", [root, here[same][0]])
    elif same < len(here):
        store.execute(f"DELETE FROM {table} WHERE {_FAMILY}", [root])
        same = 0
    for row in rows[min(same, len(here)) :]:
        store.insert(table, row)


def _load_item(store: Store, item: Row) -> None:
    """An answer that was given here meanwhile is final."""
    store.insert("inbox", item, verb="INSERT OR IGNORE")
    store.execute(
        "UPDATE inbox SET status = ? WHERE run_id = ? AND step = ? AND subject = ? AND digest = ?"
        " AND answered_at IS NULL",
        [item[name] for name in ("status", "run_id", "step", "subject", "digest")],
    )


def _load_costs(store: Store, root: str, rows: list[Row]) -> set[int]:
    """A ledger only grows."""
    missing, others = Counter(tuple(sorted(row.items())) for row in rows), set()
    for number, row in _numbered(store, "costs", root):
        if missing[key := tuple(sorted(row.items()))]:
            missing[key] -= 1
        else:
            others.add(number)
    for charge in missing.elements():
        store.insert("costs", dict(charge))
    return others


def _numbered(store: Store, table: str, root: str) -> list[tuple[int, Row]]:
    """Each row's number, or 0 where the table has none, and the rest of it."""
    where = "root_id = ?1" if table == "costs" else _FAMILY
    rows = map(dict, store.execute(f"SELECT * FROM {table} WHERE {where} ORDER BY 1, 2", [root]))
    return [(row.pop("id", 0), row) for row in rows]
