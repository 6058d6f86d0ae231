"""The commit that a dependent epic starts from: the work of its parents, merged."""

from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.operations.delivering.delivery import publish
from mini_ork.runtime.options import Options
from mini_ork.state.db import Store
from mini_ork.state.epics import Record, parents_of
from mini_ork.state.runs import RunRow, run_by_id
from mini_ork.vcs import lineage
from mini_ork.vcs.branches import commit_of_run, has_change
from mini_ork.vcs.merging import Conflict
from mini_ork.vcs.repository import Repository, find_repository
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import Verdict

PATHS_NAMED = 20


def base_of(store: Store, home: Path, epic: Record) -> tuple[str, str] | None:
    """HEAD and the commit. None where no parent worked on a commit: the project as it is will do."""
    runs = [(parent, run_by_id(store, parent.run_id or "")) for parent in parents_of(store, epic.id)]
    if not (runs := [(parent, row) for parent, row in runs if (row.base_commit if row else parent.had_base)]):
        return None
    repository = find_repository(Path(epic.project_dir))
    head, base = repository.resolve("HEAD"), ""
    for parent, row in runs:
        tip = (
            _tip(repository, head, row, _commit(store, repository, home, row))
            if row
            else _tip_of_removed(repository, head, parent)
        )
        try:
            base = lineage.join(repository, base, tip, f"Merge the work of epic {parent.id}") if base else tip
        except Conflict as conflict:
            raise _conflict(epic, parent, conflict.paths) from conflict
    return head, base


def _tip(repository: Repository, head: str, row: RunRow, commit: str) -> str:
    """The user's branch stands for work that it has merged, and has not reverted."""
    if not has_change(repository, head, row.base_commit or commit, commit, row.id):
        return commit
    return commit if any(lineage.runs_lacking(repository, head, commit)) else lineage.absorb(repository, head, commit)


def _commit(store: Store, repository: Repository, home: Path, row: RunRow) -> str:
    """A run that changed nothing hands its base on. One whose recipe has no publisher gets its branch now."""
    if row.verdict != Verdict.PROVEN:
        raise MiniOrkError(f"run {row.id}, which it builds on, is no longer PROVEN", "retry the epic once it is")
    if row.commit_id:
        return row.commit_id
    if row.base_commit and row.tree == repository.resolve(f"{row.base_commit}^{{tree}}"):
        return row.base_commit
    return publish(row.id, options=Options(cwd=repository.root, home=home, db=store.path)).commit or ""


def _tip_of_removed(repository: Repository, head: str, parent: Record) -> str:
    commit = commit_of_run(repository, parent.run_id or "", head)
    if commit and has_change(repository, head, f"{commit}^", commit, parent.run_id or ""):
        return head
    message = f"the run of epic {parent.id} was discarded, and its work is not on the current branch"
    raise MiniOrkError(message, "add both epics again")


def _conflict(epic: Record, parent: Record, paths: list[str]) -> MiniOrkError:
    named = first_few(paths, PATHS_NAMED)
    fix = f"`git merge` the parents' branches into your own, then `mini-ork epics retry {epic.id}`"
    return MiniOrkError(f"the work of epic {parent.id} conflicts with that of the other parents in {named}", fix)
