"""The project's `setup` commands. They need the user's package caches and logins, so they are not confined."""

import threading
from collections.abc import Callable

from mini_ork.config.project import Project
from mini_ork.dispatch.process import Command, base_environment, run_process, shell
from mini_ork.errors import MiniOrkError
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.report import clip

SETUP_SECONDS = 3600.0


def set_up(
    project: Project, workspace: Workspace, say: Callable[[str], object] = str, cancel: threading.Event | None = None
) -> str:
    """Their output. They run on the base alone, so that they never meet model-written code."""
    workspace.restore(workspace.base_tree)
    env = {name: value for name, value in base_environment(project.env).items() if name != "VIRTUAL_ENV"}
    log = []
    for task in project.setup:
        say(f"setup: {task.command}")
        done = run_process(Command(shell(task.command), workspace.path / task.path, env, SETUP_SECONDS, cancel=cancel))
        log.append(f"$ {task.command}\n{done.stdout}{done.stderr}")
        if done.code:
            message = f"`{task.command}` exits {done.code}:\n{clip(done.stdout + done.stderr, 1500)}"
            raise MiniOrkError(message, "mend `setup` in project.yaml; it sees only tracked files and those in `copy`")
    workspace.keep_ignored()
    return "\n".join(log)
