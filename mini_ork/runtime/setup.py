"""The project's `setup` commands, which install what its code needs. They run in the sandbox, with the network."""

import hashlib
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path

from mini_ork.config.project import Project
from mini_ork.dispatch.sandbox.toolchains import home_folders
from mini_ork.errors import MiniOrkError
from mini_ork.locks import locked
from mini_ork.process.command import Command, Launcher, base_environment, shell
from mini_ork.vcs.files import is_folder
from mini_ork.vcs.installation import PackageCache, drop_unused, install, registry_variables
from mini_ork.vcs.mirror import git_dir_of
from mini_ork.vcs.provision import find_copies
from mini_ork.vcs.storage import open_storage, worktrees_in
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.report import clip

SETUP_SECONDS = 3600.0
_FIX = (
    "mend `setup` in project.yaml. Its checkout has only tracked files and those in `copy`, and it can write only "
    "there: install into a folder such as .venv that it makes itself"
)


def set_up(
    project: Project,
    workspace: Workspace,
    home: Path,
    launch: Launcher,
    commit: str = "",
    say: Callable[[str], object] = str,
    cancel: threading.Event | None = None,
) -> str:
    """Give the workspace what the commands install, running them unless an earlier run has. Returns their output.

    Call it before the workspace is opened. `commit`, the base by default, must hold no model-written code.
    """
    repository, commit, storage = workspace.repository, commit or workspace.base, open_storage(home)
    env = {name: value for name, value in base_environment(project.env).items() if name != "VIRTUAL_ENV"}
    tree = repository.resolve(f"{commit}^{{tree}}")
    cache, log = PackageCache(storage), []

    def run_commands(checkout: Path) -> None:
        # A submodule that the user has not fetched may be named relative to one of their remotes.
        repository.share_config(checkout)
        with locked(storage / "packages.lock"):
            places = cache.prepare(home_folders(env))
        # Set by `env`, since the sandbox gives each command a home folder that does not outlast it.
        prefix = ["env", *(f"{name}={value}" for name, value in places.items())]
        for task in project.setup:
            say(f"setup: {task.command}")
            command = Command(
                [*prefix, *shell(task.command)],
                checkout / task.path,
                env | registry_variables(),
                SETUP_SECONDS,
                cancel=cancel,
                readable=(*_host_folders(), *cache.settings),
                writable=(checkout, git_dir_of(checkout), cache.path),
                network=True,
                trusted=True,
            )
            done = launch(command)
            log.append(f"$ {task.command}\n{done.stdout}{done.stderr}")
            if done.code:
                output = clip(done.stdout + done.stderr, 1500)
                raise MiniOrkError(f"`{task.command}` exits {done.code}:\n{output}", _FIX)

    copies = find_copies(repository.root, project.copy)
    stamps = {each.path: (each.origin / each.path).stat().st_ctime_ns for each in copies}
    variables = {name: env.get(name) for name in ("PATH", *project.env)}
    facts = [project.setup, tree, stamps, variables]
    key = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
    workspace.use(install(storage / "installed" / key, repository, commit, tree, copies, run_commands), cache, tree)
    drop_unused(storage / "installed", worktrees_in(storage))
    return "\n".join(log)


def _host_folders() -> list[Path]:
    """An install may name wheels, certificates or other projects anywhere, and runs nothing that a model wrote."""
    folders = (each for each in Path("/").iterdir() if each.name not in ("dev", "proc", "run", "sys"))
    return [each for each in folders if is_folder(each) and os.access(each, os.R_OK | os.X_OK)]
