"""Make a run's folders and workspace ready, for its first step or to go on from its last checkpoint."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork import resources
from mini_ork.config.project import Project
from mini_ork.runtime.desk import WorktreeDesk
from mini_ork.runtime.session import Session
from mini_ork.runtime.threads import in_background
from mini_ork.state.evidence import ENGINE
from mini_ork.state.home import private_folder
from mini_ork.state.runs import RunRow, update_run
from mini_ork.workflow.plan import ACCEPT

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
    for name in ("runs", "records"):
        (private_folder(session.context.home, name) / session.row.id).mkdir(mode=0o700, exist_ok=True)
    _restore_evidence(session)
    session.evidence.write("kickoff.md", session.row.kickoff)


def _restore_evidence(session: Session) -> None:
    evidence = session.evidence
    for path in evidence.changed():
        found = evidence.folder.read(path)
        aside = "" if found is None else f"; what was there is in {evidence.set_aside(path, found)}"
        if evidence.lost(path) and not _needed(session, path):
            evidence.drop(path)
            session.say(f"{path} is damaged, and so is its copy; the run goes on without it{aside}")
            continue
        evidence.put_back(path)
        if aside:
            session.say(f"{path} differed from its record, which is back in place{aside}")


def _needed(session: Session, path: str) -> bool:
    """A node's output, or the list of what was accepted. The engine's other files are logs, or are written again."""
    return session.evidence.records()[path].author != ENGINE or path.startswith(f"evidence/{ACCEPT}/")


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
