"""What removing a run or a worktree would lose for good. What cannot be checked counts as lost."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.project import load_project
from mini_ork.context import git_root
from mini_ork.errors import MiniOrkError
from mini_ork.runtime.artifact import Artifact
from mini_ork.runtime.modules import load_plan
from mini_ork.runtime.opening import workspace_of
from mini_ork.runtime.pinning import pinned_folder
from mini_ork.runtime.reaccepting import is_recheck
from mini_ork.state.db import Store
from mini_ork.state.evidence import SET_ASIDE, Evidence
from mini_ork.state.runs import RunRow, find_run, run_by_id
from mini_ork.vcs.branches import has_change, is_on_a_branch
from mini_ork.vcs.files import is_folder, scan
from mini_ork.vcs.git import git
from mini_ork.vcs.merging import changed_paths
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.storage import worktree_folder
from mini_ork.vcs.workspace import Workspace
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import Verdict
from mini_ork.workflow.plan import MODULE

FILES_NAMED = 5


class Loss(NamedTuple):
    text: str
    expires: bool = False  # `garden --prune --yes` may take it. Anything else goes only by `discard`.


def losses_of(store: Store, home: Path, row: RunRow) -> list[Loss]:
    """Everything of which the run or its descendants hold the only copy."""
    losses: list[Loss] = []
    try:
        losses.extend(_patches(store, row))
        if edits := work_in_worktree(row, home):
            losses.append(Loss(edits))
        losses.extend(_files(store, home, row))
    except MiniOrkError as error:
        losses.append(Loss(_unchecked(error)))
    for child in store.execute("SELECT id FROM task_runs WHERE parent_id = ?", [row.id]):
        theirs = losses_of(store, home, find_run(store, child["id"]))
        losses += [loss._replace(text=f"in {child['id']}, {loss.text}") for loss in theirs]
    return losses


def _patches(store: Store, row: RunRow) -> Iterator[Loss]:
    if not row.base_commit or is_recheck(row) or row.is_verification:
        return
    if row.parent_id and row.verdict == Verdict.PROVEN and not run_by_id(store, row.parent_id):
        return  # It was weighed with its parent, which has been pruned.
    repository, base = find_repository(Path(row.project_dir)), row.base_commit
    parent = run_by_id(store, row.parent_id or "")
    handed_to = [tree for tree in (parent.tree, parent.salvaged) if tree] if parent else []
    for tree in dict.fromkeys(filter(None, (row.tree, row.salvaged))):
        if not (paths := changed_paths(repository, base, tree)) or is_on_a_branch(repository, row.id, base, tree):
            continue
        if any(has_change(repository, each, base, tree) for each in handed_to):
            continue
        is_trial = not json.loads(row.options).get("learns", True)
        if tree != row.tree or row.verdict != Verdict.PROVEN or parent or (is_trial and not row.branch):
            kind = "salvaged" if tree != row.tree else row.verdict or "unfinished"
            yield Loss(f"it holds the only copy of its {kind} patch to {first_few(paths, FILES_NAMED)}", expires=True)
        elif row.branch and repository.resolve(f"refs/heads/{row.branch}"):
            yield Loss(f"its branch {row.branch} is not merged, or its change was taken out again")
        else:
            yield Loss("its accepted change is on no branch", expires=bool(row.branch))


def _files(store: Store, home: Path, row: RunRow) -> Iterator[Loss]:
    evidence = Evidence(store, home, row.id)
    aside = [path for path in evidence.records() if path.startswith(SET_ASIDE)]
    if aside:
        yield Loss(f"edits were set aside in its {first_few(aside, FILES_NAMED)}", expires=True)
    if edited := [path for path in evidence.changed() if evidence.folder.stat(path)]:
        yield Loss(f"its {first_few(edited, FILES_NAMED)} was edited by hand", expires=True)
    if is_recheck(row) or (row.parent_id and row.verdict == Verdict.PROVEN):  # Its parent has its documents.
        return
    artifact = json.loads(row.result or "{}").get("artifact")
    if artifact and Path(artifact).exists() and home.resolve() not in Path(artifact).resolve().parents:
        return
    if documents := Artifact(load_plan(pinned_folder(home, row.pin) / MODULE), evidence).documents():
        yield Loss(f"it holds the only copy of {first_few(documents, FILES_NAMED)}", expires=True)


def _unchecked(error: MiniOrkError) -> str:
    return f"its work cannot be checked ({error.message})"


def work_in_worktree(row: RunRow, home: Path) -> str | None:
    try:
        return _hand_edits(row, home)
    except MiniOrkError as error:
        return _unchecked(error)


def work_in_stray(folder: Path, home: Path) -> str | None:
    """A worktree that the database does not know. Its refs show whether its run ever changed anything."""
    try:
        return (
            "it may hold the only copy of a change" if any(folder.iterdir()) and not _untouched(folder, home) else None
        )
    except MiniOrkError as error:
        return _unchecked(error)


def work_in_orphan(folder: Path) -> str | None:
    """A worktree without its repository. Only the times of its files tell whether a person has edited it."""
    main, record = folder / "main", folder / "main.tree"
    if not record.is_file() or not is_folder(main):
        return None
    written = record.stat().st_mtime_ns
    edited = any((main / path).lstat().st_mtime_ns > written for path in scan(main, {".git"}))
    return "it was edited by hand" if edited else None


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
