"""The rows of a run and its children, without what holds on one machine alone: row numbers and paths."""

import json
import re
from collections import Counter
from collections.abc import Set
from pathlib import Path, PurePosixPath
from typing import Any

from mini_ork.fleet.run_ref import DamagedRun
from mini_ork.operations.discard import RUN_TABLES
from mini_ork.runtime.options import REMEMBERED
from mini_ork.runtime.recipe_snapshot import pinned_folder
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow, run_by_id

Row = dict[str, Any]
Tables = dict[str, list[Row]]

OBJECT_COLUMNS = ("head_commit", "base_commit", "tree", "salvaged", "commit_id")
_PROGRESS = ("status", "verdict", "tree", "salvaged", "branch", "commit_id", "cost_usd", "result", "updated_at")
_CHOICES = {*REMEMBERED, "learns"} - {"sandbox"}  # Each machine confines code as its owner chose.
_FAMILY = "run_id IN (SELECT id FROM task_runs WHERE id = ?1 OR (parent_id IS NOT NULL AND root_id = ?1))"
_CHILD = re.compile(r"(child|accept)-[0-9a-f]+")
_HEX = re.compile(r"[0-9a-f]{24,64}")


def family(store: Store, root: str) -> list[RunRow]:
    """The root first."""
    children = store.execute("SELECT id FROM task_runs WHERE parent_id IS NOT NULL AND root_id = ?", [root])
    return [row for name in (root, *(each["id"] for each in children)) if (row := run_by_id(store, name))]


def dump(store: Store, home: Path, root: str, other_costs: Set[int]) -> Tables:
    with store.transaction():
        tables = {table: [row for _, row in _numbered(store, table, root)] for table in RUN_TABLES}
        tables["costs"] = [row for number, row in _numbered(store, "costs", root) if number not in other_costs]
        tables["task_runs"] = [row._replace(project_dir="", recipe_dir="")._asdict() for row in family(store, root)]
    for item in tables["inbox"]:
        place = Path(item["evidence"])
        item["evidence"] = str(place.relative_to(home)) if place.is_relative_to(home) else f"runs/{item['run_id']}"
    return tables


def check(store: Store, tables: Tables, root: str, pins: Set[str]) -> None:
    """Nothing in them may name another run, another recipe, or a file outside the run's own."""
    _require(set(tables) == {"task_runs", "costs", *RUN_TABLES}, "its tables are not this version's")
    for table, rows in tables.items():
        columns = {column["name"] for column in store.execute(f"PRAGMA table_info({table})")}
        columns -= set() if table == "task_runs" else {"id"}
        _require(all(set(row) == columns for row in rows), f"its columns of {table} are not this version's")
    ids = [row["id"] for row in tables["task_runs"]]
    _require(ids[:1] == [root] and all(map(_CHILD.fullmatch, ids[1:])), "it holds another run")
    for row in tables["task_runs"]:
        _check_run(store, RunRow(**row), ids, pins)
    for row in (row for table in (*RUN_TABLES, "costs") for row in tables[table]):
        _require(row["run_id"] in ids and row.get("root_id", root) == root, "it holds rows of another run")
    _require(all(is_inside(row["path"]) and is_hex(row["digest"]) for row in tables["files"]), "a file is not its own")
    _require(all(is_inside(row["evidence"]) for row in tables["inbox"]), "a question's evidence is not its own")


def _check_run(store: Store, row: RunRow, ids: list[str], pins: Set[str]) -> None:
    root, known = ids[0], run_by_id(store, row.id)
    _require(row.root_id == root == (known.root_id if known else root), "it holds another run")
    _require(row.parent_id is None if row.id == root else row.parent_id in ids, "it holds another run's child")
    _require(row.pin in pins, "it names a recipe that was not sent with it")
    _require(row.branch in (None, f"mini-ork/{row.id}"), "it names another branch")
    _require(all(map(is_hex, filter(None, (getattr(row, name) for name in OBJECT_COLUMNS)))), "it names no git object")


def is_inside(path: str) -> bool:
    parts = PurePosixPath(path).parts
    return bool(parts) and not path.startswith("/") and ".." not in parts and "\0" not in path


def is_hex(text: str) -> bool:
    return bool(_HEX.fullmatch(text))


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise DamagedRun(otherwise)


def load(store: Store, home: Path, project: Path, tables: Tables) -> set[int]:
    """Loading twice changes nothing. Gives the costs that this ledger has for the run, and the tables do not."""
    root = tables["task_runs"][0]["id"]
    with store.transaction():
        for row in tables["task_runs"]:
            _load_run(store, _local(RunRow(**row), home, project))
        for table in RUN_TABLES:
            if table != "inbox":
                _replace(store, table, root, tables[table])
        for item in tables["inbox"]:
            _load_item(store, {**item, "evidence": str(home / item["evidence"])})
        return _load_costs(store, root, tables["costs"])


def _local(row: RunRow, home: Path, project: Path) -> RunRow:
    places = {"run_dir": str(home / "runs" / row.id), "worktree": None, "artifact": None}
    return row._replace(
        project_dir=str(project),
        recipe_dir=str(pinned_folder(home, row.pin)),
        options=json.dumps({name: value for name, value in json.loads(row.options).items() if name in _CHOICES}),
        result=row.result and json.dumps({**json.loads(row.result), **places}),
    )


def _load_run(store: Store, row: RunRow) -> None:
    """What a known run was asked to do stays as it is."""
    progress = ", ".join(f"{name} = ?" for name in _PROGRESS)
    values = [*(getattr(row, name) for name in _PROGRESS), row.id]
    if not store.execute(f"UPDATE task_runs SET {progress} WHERE id = ? RETURNING id", values):
        store.insert("task_runs", row._asdict())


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
