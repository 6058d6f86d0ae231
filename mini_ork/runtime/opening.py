"""Make a run's folders and workspace ready, for its first step or to go on from its last checkpoint."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.config.project import Project
from mini_ork.runtime.desk import WorktreeDesk
from mini_ork.runtime.session import Session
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
    for name in ("runs", "records"):
        (private_folder(session.context.home, name) / session.row.id).mkdir(mode=0o700, exist_ok=True)
    _restore_evidence(session)
    session.evidence.write("kickoff.md", session.row.kickoff)
    if session.row.base_commit:
        _open_workspace(session)


def _restore_evidence(session: Session) -> None:
    evidence = session.evidence
    for path in evidence.changed():
        if (found := evidence.folder.read(path)) is not None:
            aside = evidence.set_aside(path, found)
            session.say(f"{path} differed from its record, which is back in place; what was there is in {aside}")
        evidence.put_back(path)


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
    if tree != workspace.base_tree or not row.salvaged:
        session.write_patch()
