"""Convert and validate the database rows of a run that moves between machines."""

import json
import re
from collections.abc import Set
from pathlib import Path, PurePosixPath

from mini_ork.fleet.run_ref import DamagedRun
from mini_ork.runtime.options import REMEMBERED
from mini_ork.runtime.recipe_snapshot import pinned_folder
from mini_ork.state.db import Store
from mini_ork.state.runs import RUN_TABLES, RunRow, run_by_id
from mini_ork.state.transfer import Tables, columns_of, export_rows, import_rows

OBJECT_COLUMNS = ("head_commit", "base_commit", "tree", "salvaged", "commit_id")
_CHOICES = {*REMEMBERED, "learns", "parameters"} - {"sandbox"}  # Each machine confines code as its owner chose.
_CHILD = re.compile(r"(child|accept)-[0-9a-f]+")
_HEX = re.compile(r"[0-9a-f]{24,64}")


def dump(store: Store, home: Path, root: str, other_costs: Set[int]) -> Tables:
    """The rows of a run and its children, without row numbers and local paths."""
    tables = export_rows(store, root, other_costs)
    for item in tables["inbox"]:
        place = Path(item["evidence"])
        item["evidence"] = str(place.relative_to(home)) if place.is_relative_to(home) else f"runs/{item['run_id']}"
    return tables


def check(store: Store, tables: Tables, root: str, pins: Set[str]) -> None:
    """Reject rows that name another run, another recipe, or a file outside the run's own folders."""
    _require(set(tables) == {"task_runs", "costs", *RUN_TABLES}, "its tables are not this version's")
    for table, rows in tables.items():
        columns = columns_of(store, table) - (set() if table == "task_runs" else {"id"})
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
    """Store the rows; doing so twice changes nothing. Returns the ids of local costs that `tables` lacks."""
    runs = [_local(RunRow(**row), home, project)._asdict() for row in tables["task_runs"]]
    items = [{**item, "evidence": str(home / item["evidence"])} for item in tables["inbox"]]
    return import_rows(store, {**tables, "task_runs": runs, "inbox": items})


def _local(row: RunRow, home: Path, project: Path) -> RunRow:
    places = {"run_dir": str(home / "runs" / row.id), "worktree": None, "artifact": None}
    return row._replace(
        project_dir=str(project),
        recipe_dir=str(pinned_folder(home, row.pin)),
        options=json.dumps({name: value for name, value in json.loads(row.options).items() if name in _CHOICES}),
        result=row.result and json.dumps({**json.loads(row.result), **places}),
    )
