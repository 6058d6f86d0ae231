"""Remove runs and their children, and find the work that removing them would lose.

Work that cannot be checked counts as lost. The ledger's rows are never removed.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.project import load_project
from mini_ork.context import git_root
from mini_ork.errors import MiniOrkError
from mini_ork.locks import SPAWNED, STOP, lease
from mini_ork.operations.background import ticket_file
from mini_ork.runtime.artifact import Artifact
from mini_ork.runtime.lifecycle import workspace_of
from mini_ork.runtime.options import Options, context_for, open_existing
from mini_ork.runtime.reaccepting import is_recheck
from mini_ork.runtime.recipe_modules import load_plan
from mini_ork.runtime.recipe_snapshot import pinned_folder
from mini_ork.state.costs import write_off_lost_calls
from mini_ork.state.db import Store
from mini_ork.state.evidence import SET_ASIDE, Evidence
from mini_ork.state.runs import RunRow, child_ids, delete_run, find_run, run_by_id
from mini_ork.vcs import files
from mini_ork.vcs.branches import Refs, delete_branch, has_change, is_on_a_branch, run_refs
from mini_ork.vcs.files import is_folder, scan
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.storage import worktree_folder
from mini_ork.vcs.trees import changed_paths
from mini_ork.vcs.workspace import Workspace
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import RunStatus, Verdict
from mini_ork.workflow.plan import MODULE

FILES_NAMED = 5
_RUN_FOLDERS = ("runs", "records", "artifacts")


class Loss(NamedTuple):
    text: str
    expires: bool = False  # `garden --prune --yes` may take it. Anything else goes only by `discard`.


class Discarded(NamedTuple):
    run_id: str
    children: tuple[str, ...]
    kept: tuple[str, ...]  # Each branch that stays, and why.


class WouldLoseWork(MiniOrkError):
    def __init__(self, run_id: str, losses: list[str]) -> None:
        message = f"discarding run {run_id} would lose work: {'; '.join(losses)}"
        super().__init__(message, "publish or copy what you want to keep, or give --yes")
        self.losses = losses


def discard(
    run: str, options: Options | None = None, *, confirm: Callable[[WouldLoseWork], bool] | None = None
) -> Discarded:
    """Remove a run and its children. If work would be lost, raise WouldLoseWork first, unless `confirm` agrees."""
    context = context_for(options or Options())
    with open_existing(context) as store, ExitStack() as leases:
        root, *children = family = list(_leased(store, context.home, find_run(store, run).id, leases))
        if root.parent_id and run_by_id(store, root.parent_id):
            raise MiniOrkError(f"run {root.id} is part of run {root.root_id}", "discard that one")
        if losses := [loss.text for loss in losses_of(store, context.home, root)]:
            warning = WouldLoseWork(root.id, losses)
            if not (confirm and confirm(warning)):
                raise warning
        kept = tuple(filter(None, map(remove_branch, family)))
        if root.branch and ticket_file(context.home, root.id).exists():
            kept += (f"the fleet remote's branch {root.branch}: `git push REMOTE --delete {root.branch}` removes it",)
        for row in reversed(family):  # The root goes last, so that a second try still finds the rest.
            remove_run(store, context.home, row)
        return Discarded(root.id, tuple(child.id for child in children), kept)


def preview_losses(store: Store, home: Path, run_id: str) -> list[str]:
    """What `discard` would warn of now."""
    with ExitStack() as leases:
        root, *_ = _leased(store, home, run_id, leases)
        return [loss.text for loss in losses_of(store, home, root)]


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
    for child in child_ids(store, row.id):
        theirs = losses_of(store, home, find_run(store, child))
        losses += [loss._replace(text=f"in {child}, {loss.text}") for loss in theirs]
    return losses


def remove_run(store: Store, home: Path, row: RunRow) -> None:
    """Remove a run's files and rows, but not its branch or its recipe snapshot, which other runs share.

    The caller holds the run's lease. The rows go last, so that a second try can finish the job.
    """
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
            delete_run(store, row.id)
        files.delete(home / "locks" / f"{row.id}.lock")


def remove_branch(row: RunRow) -> str | None:
    """Delete the run's branch, or say why it stays. Call it before `remove_run`, which drops refs that it needs."""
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


def work_in_worktree(row: RunRow, home: Path) -> str | None:
    try:
        return _hand_edits(row, home)
    except MiniOrkError as error:
        return _unchecked(error)


def work_in_stray(folder: Path, home: Path) -> str | None:
    """Describe any work in a worktree that the database does not know, judging by its run's refs."""
    try:
        untouched = not any(folder.iterdir()) or _untouched(folder, home)
    except MiniOrkError as error:
        return _unchecked(error)
    return None if untouched else "it may hold the only copy of a change"


def work_in_orphan(folder: Path) -> str | None:
    """Describe any hand edits in a worktree whose repository is gone, judging by modification times."""
    main, record = folder / "main", folder / "main.tree"
    if not record.is_file() or not is_folder(main):
        return None
    written = record.stat().st_mtime_ns
    edited = any((main / path).lstat().st_mtime_ns > written for path in scan(main, {".git"}))
    return "it was edited by hand" if edited else None


def _patches(store: Store, row: RunRow) -> Iterator[Loss]:
    if not row.base_commit or is_recheck(row) or row.is_verification:
        return
    if row.parent_id and row.verdict == Verdict.PROVEN and not run_by_id(store, row.parent_id):
        return  # Its work was counted with its parent, which has been pruned.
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
    if row.status == RunStatus.NOTHING_TO_DO:  # Its outputs only say so.
        return
    artifact = json.loads(row.result or "{}").get("artifact")
    if artifact and Path(artifact).exists() and home.resolve() not in Path(artifact).resolve().parents:
        return
    if documents := Artifact(load_plan(pinned_folder(home, row.pin) / MODULE), evidence).documents():
        yield Loss(f"it holds the only copy of {first_few(documents, FILES_NAMED)}", expires=True)


def _unchecked(error: MiniOrkError) -> str:
    return f"its work cannot be checked ({error.message})"


def _hand_edits(row: RunRow, home: Path) -> str | None:
    if not row.base_commit or not (worktree_folder(home, row.id) / "main").is_dir():
        return None
    workspace = workspace_of(row, home, load_project(home))
    edited = workspace.whole and workspace.snapshot() not in (row.tree, workspace.base_tree)
    return "its worktree was edited by hand" if edited else None


def _untouched(folder: Path, home: Path) -> bool:
    if not (repository := git_root(home)):
        return False
    pins = list(run_refs(repository, folder.name).values())
    if len(pins) != 1:  # The base alone: any more are checkpoints.
        return False
    project = load_project(home)
    workspace = Workspace(repository, folder, folder.name, pins[0], project.copy, borrow=not project.setup)
    return not workspace.whole or workspace.snapshot() == workspace.base_tree


def _folders(home: Path, row: RunRow) -> Iterator[Path]:
    """The run's folders. Its artifact counts only inside a folder of the home that is named after the run."""
    yield from (home / name / row.id for name in _RUN_FOLDERS)
    if artifact := json.loads(row.result or "{}").get("artifact"):
        place = Path(artifact).resolve()
        yield from (each for each in (place, *place.parents) if each.name == row.id and home.resolve() in each.parents)


def _leased(store: Store, home: Path, run_id: str, leases: ExitStack) -> Iterator[RunRow]:
    """Lease and yield the run, then its descendants."""
    leases.enter_context(lease(home, run_id))
    yield find_run(store, run_id)
    for child in child_ids(store, run_id):
        yield from _leased(store, home, child, leases)
