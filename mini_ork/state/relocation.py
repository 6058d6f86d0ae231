"""Make the paths in state.db follow a project that was copied, moved or restored, so none leads to its old place."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from mini_ork.context import HOME_NAME, current_folder, git_root
from mini_ork.errors import MiniOrkError
from mini_ork.folders import project_storage

Moves = dict[Path, Path]  # From a folder's old place to its new one.


class Database(Protocol):
    """What a move needs of the store, which follows one while it opens."""

    path: Path

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]: ...

    def transaction(self) -> AbstractContextManager[None]: ...


def moved(path: str, moves: Moves) -> str:
    """Where a path is now. Of the moved folders that hold it, the innermost decides."""
    place = Path(path)
    old = next((folder for folder in (place, *place.parents) if folder in moves), None)
    return str(moves[old] / place.relative_to(old)) if old else path


def moved_result(text: str, moves: Moves) -> str:
    """A run's result. One that cannot be read is left for its readers to report."""
    try:
        result = json.loads(text)
        places = {key: moved(result[key], moves) for key in ("run_dir", "artifact", "worktree") if result.get(key)}
    except (ValueError, AttributeError):
        return text
    return text if places.items() <= result.items() else json.dumps(result | places, indent=2) + "\n"


def _moved_search_path(text: str, moves: Moves) -> str:
    return os.pathsep.join(moved(entry, moves) for entry in text.split(os.pathsep))


# Every column that holds an absolute path.
_COLUMNS: dict[str, dict[str, Callable[[str, Moves], str]]] = {
    "task_runs": {"project_dir": moved, "recipe_dir": moved, "result": moved_result},
    "epics": {"project_dir": moved, "recipe_dir": moved},
    "automations": {"project_dir": moved, "recipe": moved, "search_path": _moved_search_path},
    "candidates": {"recipe_dir": moved},
    "inbox": {"evidence": moved},
}


def follow_move(store: Database) -> None:
    """Rewrite the stored paths, if the database is not where it was when it was last opened."""
    home = store.path.parent.resolve()
    if _recorded_home(store) == home:
        return
    with store.transaction():
        recorded, moves = _recorded_home(store), Moves()
        for former in [recorded] if recorded else set(_inferred_homes(store, home)):
            moves |= _moves(former, home)
        try:
            _rewrite(store, moves)
        except UnicodeEncodeError:
            raise MiniOrkError(f"the path {home} is not UTF-8", "rename the folder") from None
        store.execute("DELETE FROM location")
        store.execute("INSERT INTO location VALUES (?)", [os.fsencode(home)])


def _recorded_home(store: Database) -> Path | None:
    rows = store.execute("SELECT folder FROM location")
    return Path(os.fsdecode(rows[0][0])) if rows else None


def _inferred_homes(store: Database, home: Path) -> Iterator[Path]:
    """Format 8 recorded none. A result names its run directory; failing that, a home keeps its place in its project."""
    run_dir = "CASE WHEN json_valid(result) THEN json_extract(result, '$.run_dir') END"
    runs = store.execute(f"SELECT project_dir, {run_dir} FROM task_runs")
    known = {project for project, folder in runs if folder}
    yield from (Path(folder).parent.parent for _, folder in runs if folder)
    if around := _project_around(home):
        rows = store.execute("SELECT project_dir FROM task_runs UNION SELECT project_dir FROM epics")
        homes = (Path(project, home.relative_to(around)) for (project,) in rows if project not in known)
        yield from (each for each in homes if each.is_dir() or not each.parent.exists())


def _project_around(home: Path) -> Path | None:
    return git_root(home) or (home.parent if home.name == HOME_NAME else None)


def _moves(former: Path, home: Path) -> Moves:
    """The home has moved, and with it a project that holds it, or that lies beside it and is the current one."""
    worktrees = project_storage(home) / "worktrees"
    moves = {former: home, former / "worktrees": worktrees, project_storage(former) / "worktrees": worktrees}
    for project in filter(None, (git_root(current_folder()), _project_around(home))):
        before = Path(os.path.normpath(former / os.path.relpath(project, home)))
        same_layout = os.path.relpath(former, before) == os.path.relpath(home, project)
        if same_layout and (git_root(project) or not (before / ".git").exists()):
            moves[before] = project
    return moves


def _rewrite(store: Database, moves: Moves) -> None:
    for table, columns in _COLUMNS.items():
        for column, move in columns.items():
            for number, old in store.execute(f"SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL"):
                if (new := move(old, moves)) != old:
                    store.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [new, number])
