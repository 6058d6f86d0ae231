"""Make a run's folders and workspace ready, for its first step or to go on from its last checkpoint."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork import resources
from mini_ork.config.project import Project
from mini_ork.runtime.desk import WorktreeDesk
from mini_ork.runtime.restoring import restore_evidence
from mini_ork.runtime.session import Session
from mini_ork.runtime.threads import in_background
from mini_ork.state.home import private_folder
from mini_ork.state.runs import RunRow, update_run

if TYPE_CHECKING:
    from mini_ork.vcs.workspace import Workspace


def workspace_of(row: RunRow, home: Path, project: Project) -> Workspace:
    from mini_ork.vcs.workspace import Workspace

    assert row.base_commit
    folder = private_folder(home, "worktrees") / row.id
    return Workspace(Path(row.project_dir), folder, row.id, row.base_commit, project.copy, borrow=not project.setup)


def open_run(session: Session) -> None:
    open_folders(session)
    if session.row.base_commit:
        _open_workspace(session)


def open_folders(session: Session) -> None:
    restore_evidence(session.evidence, session.context.home, session.row.id, session.say)
    session.evidence.write("kickoff.md", session.row.kickoff)


def _checks_types(session: Session) -> bool:
    scripts = (session.bindings.bound(each) for each in session.plan.contract.verifiers)
    return any(each.script == resources.VERIFIERS / "typecheck.py" and not each.contract.command for each in scripts)


def _open_workspace(session: Session) -> None:
    row, project = session.row, session.bindings.project
    workspace = workspace_of(row, session.context.home, project)
    tree = row.tree or workspace.base_tree
    workspace.open(tree)
    if project.setup and not workspace.set_up:
        from mini_ork.runtime.setting_up import set_up

        session.evidence.write("evidence/setup.log", set_up(project, workspace, session.say, session.stopping))
        workspace.restore(tree)
    update_run(session.store, row.id, tree=tree)
    session.desk = WorktreeDesk(workspace, tree)
    if tree == workspace.base_tree and _checks_types(session):
        from mini_ork.verify.checkers import require_checkers

        require_checkers(workspace.path, session.project_dir, project.typecheck)
    if any(session.bindings.bound(each).shipped for each in session.plan.contract.verifiers):
        in_background(workspace.warm_up)  # They compare with the base, which can be checked out while models think.
    if tree != workspace.base_tree or not row.salvaged:
        session.write_patch()
