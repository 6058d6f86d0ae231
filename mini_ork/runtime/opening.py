"""Make a run's folders and workspace ready, for its first step or to go on from its last checkpoint."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.config.project import Project
from mini_ork.errors import MiniOrkError
from mini_ork.runtime.desk import WorktreeDesk
from mini_ork.runtime.session import Session
from mini_ork.state.home import private_folder
from mini_ork.state.runs import RunRow, update_run

if TYPE_CHECKING:
    from mini_ork.vcs.workspace import Workspace

SETUP_SECONDS = 3600.0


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
        workspace.restore(workspace.base_tree)  # Setup is not confined, so it must meet no model-written code.
        _set_up(session, workspace)
        workspace.restore(tree)
    update_run(session.store, row.id, tree=tree)
    session.desk = WorktreeDesk(workspace, tree)
    if tree != workspace.base_tree or not row.salvaged:
        session.write_patch()


def _set_up(session: Session, workspace: Workspace) -> None:
    """The project's own commands, from its own configuration. They need the user's package caches and logins."""
    from mini_ork.dispatch.process import Command, base_environment, run_process, shell

    project = session.bindings.project
    env = {name: value for name, value in base_environment(project.env).items() if name != "VIRTUAL_ENV"}
    for number, task in enumerate(project.setup, 1):
        session.say(f"setup: {task.command}")
        command = Command(shell(task.command), workspace.path / task.path, env, SETUP_SECONDS, cancel=session.stopping)
        finished = run_process(command)
        log = f"evidence/setup/{number}.log"
        session.evidence.write(log, finished.stdout + finished.stderr)
        if finished.code:
            raise MiniOrkError(
                f"the setup command `{task.command}` exited {finished.code}:\n{finished.stderr[-2000:]}".rstrip(),
                f"read {session.run_dir / log}, and mend `setup` in project.yaml",
            )
    workspace.keep_ignored()
