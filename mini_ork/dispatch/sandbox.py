"""Choosing a sandbox, and the launcher that runs each command inside it."""

import shutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from mini_ork.config.project import Project
from mini_ork.dispatch.process import Command, Finished, Launcher, run_process
from mini_ork.errors import MiniOrkError

_CHOICES = (
    "install bubblewrap and allow user namespaces, or use Linux 6.2 or later with Landlock enabled, "
    "or pass --sandbox none to run model-written code with all of your own rights"
)


@cache
def _bubblewrap_works() -> bool:
    from mini_ork.dispatch import sandbox_bubblewrap

    return shutil.which("bwrap") is not None and sandbox_bubblewrap.works()


def _landlock_works() -> bool:
    from mini_ork.dispatch.sandbox_guest import OLDEST_ABI, landlock_abi

    return sys.platform == "linux" and landlock_abi() >= OLDEST_ABI


_PROBES: dict[str, Callable[[], bool]] = {
    "bubblewrap": _bubblewrap_works,
    "landlock": _landlock_works,
    "seatbelt": lambda: sys.platform == "darwin",
}


def available() -> str | None:
    """The best sandbox that works here."""
    return next((name for name, works in _PROBES.items() if works()), None)


def make_launcher(choice: str, project: Project, home: Path, project_dir: Path) -> Launcher:
    """Refuses now if there is no sandbox. Which one `auto` means is settled when a command first starts."""
    if choice == "none":
        return run_process
    if choice == "auto" and not any(works() for works in reversed(_PROBES.values())):  # The cheapest probe first.
        raise MiniOrkError("no sandbox works on this machine, and the run would execute model-written code", _CHOICES)
    if choice != "auto" and not (choice in _PROBES and _PROBES[choice]()):
        other = available()
        raise MiniOrkError(
            f'the sandbox "{choice}" does not work on this machine',
            f"use --sandbox auto: {other} works" if other else _CHOICES,
        )

    def launch(command: Command) -> Finished:
        from mini_ork.dispatch import sandbox_bubblewrap, sandbox_landlock
        from mini_ork.dispatch.sandbox_policy import confined

        name = available() if choice == "auto" else choice
        run = sandbox_bubblewrap.run if name == "bubblewrap" else sandbox_landlock.run
        with confined(command, project, home.resolve(), project_dir.resolve()) as policy:
            return run(command._replace(env={**policy.env, "MINI_ORK_SANDBOX": str(name)}), policy)

    return launch
