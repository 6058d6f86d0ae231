"""Whether a run or a worktree holds work that is nowhere else. What cannot be checked counts as such work."""

import json
from collections.abc import Callable
from pathlib import Path

from mini_ork.config.project import load_project
from mini_ork.context import git_root
from mini_ork.errors import MiniOrkError
from mini_ork.runtime.opening import workspace_of
from mini_ork.state.runs import RunRow
from mini_ork.vcs.files import is_folder, scan
from mini_ork.vcs.git import git
from mini_ork.vcs.storage import worktree_folder
from mini_ork.vcs.workspace import Workspace
from mini_ork.workflow.outcome import Verdict


def work_in_run(row: RunRow, home: Path) -> str | None:
    return undelivered_change(row, home) or work_in_worktree(row, home)


def undelivered_change(row: RunRow, home: Path) -> str | None:
    return _or_trouble(lambda: _undelivered_change(row, home))


def work_in_worktree(row: RunRow, home: Path) -> str | None:
    return _or_trouble(lambda: _hand_edits(row, home))


def work_in_stray(folder: Path, home: Path) -> str | None:
    """A worktree that the database does not know. Its refs show whether its run ever changed anything."""
    if not any(folder.iterdir()):
        return None
    return _or_trouble(lambda: None if _untouched(folder, home) else "it may hold the only copy of a change")


def work_in_orphan(folder: Path) -> str | None:
    """A worktree without its repository. Only the times of its files tell whether a person has edited it."""
    main, record = folder / "main", folder / "main.tree"
    if not record.is_file() or not is_folder(main):
        return None
    written = record.stat().st_mtime_ns
    edited = any((main / path).lstat().st_mtime_ns > written for path in scan(main, {".git"}))
    return "it was edited by hand" if edited else None


def _or_trouble(look: Callable[[], str | None]) -> str | None:
    try:
        return look()
    except MiniOrkError as error:
        return f"its work cannot be checked ({error.message})"


def _undelivered_change(row: RunRow, home: Path) -> str | None:
    if row.delivered_at or row.parent_id or not row.base_commit:  # A child's work is its parent's to deliver.
        return None
    if not json.loads(row.options).get("learns", True) and not row.branch:  # A trial's work is not for delivery.
        return None
    if row.branch:
        return None if _settled(row) else f"its branch {row.branch} is not merged"
    if row.verdict != Verdict.PROVEN:
        return None
    unchanged = row.tree == workspace_of(row, home, load_project(home)).base_tree
    return None if unchanged else "its accepted change is on no branch"


def _settled(row: RunRow) -> bool:
    """The branch is deleted, or its commit is on a remote or on a branch that is no run's."""
    repository, branch = Path(row.project_dir), f"refs/heads/{row.branch}"
    if not git(repository, "for-each-ref", branch):
        return True
    options = ("--format=%(refname)", f"--contains={row.commit_id}")
    holders = git(repository, "for-each-ref", *options, "refs/heads", "refs/remotes")
    return any(not ref.startswith(branch.removesuffix(row.id)) for ref in holders.splitlines())


def _hand_edits(row: RunRow, home: Path) -> str | None:
    if not row.base_commit or not (worktree_folder(home, row.id) / "main").is_dir():
        return None
    workspace = workspace_of(row, home, load_project(home))
    edited = workspace.whole and workspace.snapshot() not in (row.tree, workspace.base_tree)
    return "its worktree was edited by hand" if edited else None


def _untouched(folder: Path, home: Path) -> bool:
    if not (repository := git_root(home)):
        return False
    pins = git(repository, "for-each-ref", "--format=%(objectname)", f"refs/mini-ork/{folder.name}/").split()
    if len(pins) != 1:  # The base alone: any more are checkpoints.
        return False
    project = load_project(home)
    workspace = Workspace(repository, folder, folder.name, pins[0], project.copy, borrow=not project.setup)
    return not workspace.whole or workspace.snapshot() == workspace.base_tree
