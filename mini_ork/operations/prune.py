"""`mini-ork garden --prune`: find expired runs and abandoned worktrees, and remove those that hold no work."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.findings import Finding, Severity, Span
from mini_ork.context import RunContext
from mini_ork.locks import is_driven, lease
from mini_ork.operations.discard import (
    losses_of,
    remove_run,
    remove_worktree,
    work_in_orphan,
    work_in_stray,
    work_in_worktree,
)
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow, all_runs, is_delivered, run_by_id
from mini_ork.vcs import files
from mini_ork.vcs.storage import orphaned_storage, worktree_folders, worktrees_in
from mini_ork.workflow.outcome import FINAL, WITHOUT_WORKTREE

DAY = 86_400


class Leftover(NamedTuple):
    """An expired run, an abandoned worktree, or what is stored for a project that is gone."""

    run_id: str
    path: Path
    what: str
    work: str | None = None  # The work that removing it would lose.
    expired: bool = False  # The whole run, not just its worktree.
    storage: Path | None = None  # The storage folder that holds it, if its project is gone.
    expires: bool = False  # That work may go with the user's consent.

    def stays(self, consent: bool) -> bool:
        return bool(self.work) and not (consent and self.expires)

    @property
    def finding(self) -> Finding:
        if self.work:
            way = "--prune --yes" if self.expires else f"`mini-ork discard {self.run_id}`" if self.expired else "hand"
            fix = f"copy or deliver that work, or drop it by {way}; until then --prune leaves it"
            return Finding(Span(self.path), "undelivered-work", f"{self.what}, but {self.work}", fix, Severity.WARNING)
        rule = "expired-run" if self.expired else "abandoned-worktree"
        return Finding(Span(self.path), rule, self.what, "run mini-ork garden --prune", Severity.WARNING)


def find_leftovers(context: RunContext, consent: bool = False) -> list[Leftover]:
    """All that could be pruned. With `consent`, expired runs may go with work that was never accepted."""
    home, rows = context.home, _rows(context)
    runs = dict(_expired_runs(rows, context, consent))
    folders = worktree_folders(home)
    others = (folder for folder in folders if folder.name not in runs or runs[folder.name].stays(consent))
    worktrees = (_abandoned(folder, rows.get(folder.name), home) for folder in others)
    idle = (each for each in worktrees if each and not is_driven(home, each.run_id))
    return [*runs.values(), *(each for each in idle if not (each.work and each.run_id in runs)), *_orphans()]


def prune(leftover: Leftover, context: RunContext, consent: bool = False) -> bool:
    """Remove a leftover under its run's lease, if it is still as it was found. Returns whether it was removed."""
    home, run_id = context.home, leftover.run_id
    if leftover.stays(consent):
        return False
    if leftover.storage:
        return _prune_orphan(leftover, leftover.storage)
    with lease(home, run_id):
        row = _rows(context, run_id).get(run_id)
        if leftover.expired:
            if not row or (row.parent_id and _rows(context, row.parent_id)):
                return False
            now = _expired(row, context)
            if not now or now.stays(consent) or now.work not in (None, leftover.work):
                return False
            with Store(context.db) as store:
                remove_run(store, home, row)
        elif _abandoned(leftover.path, row, home) != leftover:
            return False
        else:
            remove_worktree(home, run_id)
    return True


def _orphans() -> Iterator[Leftover]:
    """Worktrees and dependencies of projects that were deleted, or were moved and not used since."""
    for storage, home in orphaned_storage():
        folders = worktrees_in(storage)
        for folder in folders:
            what = f"this worktree's home, {home}, is gone"
            edits = work_in_orphan(folder)
            work = edits or "it may hold the only copy of a patch"
            yield Leftover(folder.name, folder, what, work, storage=storage, expires=not edits)
        if not folders and (storage / "installed").exists():
            yield Leftover(storage.name, storage, f"these dependencies' home, {home}, is gone", storage=storage)


def _prune_orphan(leftover: Leftover, storage: Path) -> bool:
    if leftover not in _orphans():
        return False
    with files.explained(storage):
        files.delete(leftover.path)
        if not worktrees_in(storage):
            files.delete(storage)
    return True


def _rows(context: RunContext, run_id: str | None = None) -> dict[str, RunRow]:
    """The runs by id, oldest first, which puts a parent before its children."""
    if not context.db.is_file():
        return {}
    with Store(context.db) as store:
        found = [run_by_id(store, run_id)] if run_id else all_runs(store)
        return {row.id: row for row in found if row}


def _expired_runs(rows: dict[str, RunRow], context: RunContext, consent: bool) -> Iterator[tuple[str, Leftover]]:
    going: set[str] = set()
    for row in rows.values():
        if row.parent_id in rows and row.parent_id not in going:
            continue
        if (leftover := _expired(row, context)) and not is_driven(context.home, row.id):
            yield row.id, leftover
            if not leftover.stays(consent):
                going.add(row.id)


def _expired(row: RunRow, context: RunContext) -> Leftover | None:
    is_over = row.status in FINAL or row.is_verification  # Nothing is lost with one that still waits.
    if not is_over or not 0 < row.retention_days * DAY < time.time() - row.updated_at:
        return None
    what = f"the {row.status} run {row.id} is past its retention_days ({row.retention_days})"
    with Store(context.db) as store:
        losses = losses_of(store, context.home, row)
    work, expires = "; ".join(loss.text for loss in losses) or None, all(loss.expires for loss in losses)
    return Leftover(row.id, context.home / "runs" / row.id, what, work, expired=True, expires=expires)


def _abandoned(folder: Path, row: RunRow | None, home: Path) -> Leftover | None:
    """The worktree as a leftover, if no run needs it. A failed run's is kept for inspection until the run expires."""
    if row is None:
        return Leftover(folder.name, folder, "no recorded run owns this worktree", work_in_stray(folder, home))
    if row.status in WITHOUT_WORKTREE or (row.status in FINAL and is_delivered(row)):
        what = f"the {row.status} run {row.id} has no more use for this worktree"
        return Leftover(row.id, folder, what, work_in_worktree(row, home))
    return None
