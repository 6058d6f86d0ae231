"""Remove what a run left. The caller holds its lease. The rows go last, so a second try finishes the job."""

import json
from collections.abc import Iterator
from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.state.costs import write_off_lost_calls
from mini_ork.state.db import Store
from mini_ork.state.locks import SPAWNED, STOP
from mini_ork.state.runs import RunRow
from mini_ork.vcs import files
from mini_ork.vcs.branches import delete_branch
from mini_ork.vcs.refs import Refs
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.storage import worktree_folder

# Not `costs`: money that was spent stays in the ledger.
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
_RUN_FOLDERS = ("runs", "records", "artifacts")


def remove_run(store: Store, home: Path, row: RunRow) -> None:
    """Its branch stays, and so does the copy of its recipe, which other runs share."""
    if row.id == ".." or Path(row.id).parts != (row.id,):
        raise MiniOrkError(f'the run id "{row.id}" is not the name of a folder', "remove its files by hand")
    project = Path(row.project_dir)
    remove_worktree(home, row.id)
    if row.base_commit and (project / ".git").exists():
        Refs(find_repository(project), row.id, row.base_commit).forget()
    with files.explained(home):
        for folder in _folders(home, row):
            files.delete(folder)
        for suffix in ("log", "refusal", "ticket"):
            files.delete(home / "spawned" / f"{row.id}.{suffix}")
        for suffix in (SPAWNED, STOP):
            files.delete(home / "locks" / f"{row.id}.{suffix}")
        with store.transaction():
            write_off_lost_calls(store, row.id)
            for table in RUN_TABLES:
                store.execute(f"DELETE FROM {table} WHERE run_id = ?", [row.id])
            store.execute("DELETE FROM task_runs WHERE id = ?", [row.id])
        files.delete(home / "locks" / f"{row.id}.lock")


def remove_branch(row: RunRow) -> str | None:
    """Before `remove_run`, whose refs tell the run's commits from the user's. Says why, if the branch stays."""
    if not row.base_commit or not (Path(row.project_dir) / ".git").exists():
        return None
    repository = find_repository(Path(row.project_dir))
    branch = Refs(repository, row.id, row.base_commit).branch
    reason = delete_branch(repository, row.id, branch)
    return reason and f"the branch {branch}: {reason}"


def remove_worktree(home: Path, run_id: str) -> None:
    folder = worktree_folder(home, run_id)
    with files.explained(folder):
        if files.is_folder(folder):
            (folder / "main.tree").unlink(missing_ok=True)  # First, so that no remnant looks whole.
        files.delete(folder)


def _folders(home: Path, row: RunRow) -> Iterator[Path]:
    """An artifact goes only from a folder in the home that bears the run's id."""
    yield from (home / name / row.id for name in _RUN_FOLDERS)
    if artifact := json.loads(row.result or "{}").get("artifact"):
        place = Path(artifact).resolve()
        yield from (each for each in (place, *place.parents) if each.name == row.id and home.resolve() in each.parents)
