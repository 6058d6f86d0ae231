"""Choosing a sandbox, and the launcher that runs each command inside it."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from platformdirs import user_cache_path

from mini_ork.config.project import Project
from mini_ork.errors import MiniOrkError
from mini_ork.process.command import Command, Finished, Launcher, base_environment, run_process, without_relative_paths

if TYPE_CHECKING:
    from mini_ork.dispatch.sandbox.policy import Boundary
    from mini_ork.dispatch.sandbox.probe import Backend, Finding

_CANDIDATES = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}
_INSTALLERS = {
    "apt-get": "sudo apt-get install bubblewrap",
    "dnf": "sudo dnf install bubblewrap",
    "pacman": "sudo pacman -S bubblewrap",
    "zypper": "sudo zypper install bubblewrap",
    "apk": "sudo apk add bubblewrap",
}
_UNCONFINED = "pass --sandbox none to run model-written code with all of your own rights"


class Sandbox(NamedTuple):
    name: str
    flaw: str = ""  # What the probe found. Only a sandbox that was asked for by name can have one.
    supervised: bool = True


def choose(choice: str, *, fresh: bool = False) -> Sandbox:
    """For `auto`, the first sandbox that passes the probe. A pass is remembered, unless `fresh`."""
    candidates = [name for name in _CANDIDATES.get(sys.platform, ()) if choice in ("auto", name)]
    flaws = []
    for name in candidates:
        if not fresh and _passed_before(name):
            return Sandbox(name)
        finding = _probe(Sandbox(name))
        _remember(name, passed=not finding.flaw)
        if not finding.flaw or (finding.runs and choice == name):
            return Sandbox(name, finding.flaw)
        if choice == "landlock" and (weaker := _probe(Sandbox(name, supervised=False))).runs:
            return Sandbox(name, weaker.flaw, supervised=False)
        flaws.append(f"{name} {finding.flaw}")
    summary = "no sandbox works" if choice == "auto" else f'the sandbox "{choice}" does not work'
    raise MiniOrkError(": ".join(filter(None, [f"{summary} on this machine", "; ".join(flaws)])), _remedy(choice))


def make_launcher(choice: str, project: Project, home: Path, project_dir: Path) -> Launcher:
    """Refuses now if there is no sandbox. The rest of the work waits until a command starts."""
    if choice == "none":
        return run_process
    sandbox = choose(choice)

    @cache
    def boundary() -> Boundary:
        from mini_ork.dispatch.sandbox.policy import Boundary

        return Boundary(project, home, project_dir)

    def launch(command: Command) -> Finished:
        with boundary().policy(command) as policy:
            confined = command._replace(env={**policy.env, "MINI_ORK_SANDBOX": sandbox.name})
            return _backend(sandbox)(_loader_settings_inside(confined), policy)

    return launch


def _loader_settings_inside(command: Command) -> Command:
    """The sandbox's own program starts unconfined in the workspace, so it must not load a library from there.

    It gets only the engine's absolute library folders, and the command's settings take effect inside.
    """
    loader = {name: value for name, value in command.env.items() if name.startswith(("LD_", "DYLD_", "GCONV_"))}
    if not loader:
        return command
    engine = without_relative_paths(base_environment()).get("LD_LIBRARY_PATH", "")
    outside = {name: value for name, value in command.env.items() if name not in loader}
    settings = shlex.join(f"{name}={value}" for name, value in loader.items())
    argv = ["/bin/sh", "-c", f'export {settings}; exec "$@"', "sh", *command.argv]
    return command._replace(argv=argv, env={**outside, "LD_LIBRARY_PATH": engine})


def _backend(sandbox: Sandbox) -> Backend:
    if sandbox.name == "bubblewrap":
        from mini_ork.dispatch.sandbox import bubblewrap

        return bubblewrap.run
    if sandbox.name == "landlock":
        from mini_ork.dispatch.sandbox import landlock

        return partial(landlock.run, supervised=sandbox.supervised)
    from mini_ork.dispatch.sandbox import seatbelt

    return seatbelt.run


def _probe(sandbox: Sandbox) -> Finding:
    from mini_ork.dispatch.sandbox.probe import Finding, probe

    if sandbox.name == "bubblewrap" and not shutil.which("bwrap"):
        return Finding(False, "is not installed")
    if sandbox.name == "landlock":
        from mini_ork.dispatch.sandbox.landlock_guest import OLDEST_ABI, landlock_abi

        if landlock_abi() < OLDEST_ABI:
            return Finding(False, "needs Linux 6.2 or later, with Landlock enabled")
    return probe(_backend(sandbox))


def _remedy(choice: str) -> str:
    if choice not in ("auto", "bubblewrap"):
        return "use --sandbox auto"
    if sys.platform != "linux":
        return _UNCONFINED
    if shutil.which("bwrap"):
        return f"allow bubblewrap to make user namespaces, or {_UNCONFINED}"
    line = next((line for program, line in _INSTALLERS.items() if shutil.which(program)), _INSTALLERS["apt-get"])
    return f"run `{line}`, or {_UNCONFINED}"


def _record(name: str) -> Path:
    return user_cache_path("mini-ork", appauthor=False) / f"probe-{name}"


def _conditions(name: str) -> str:
    """What the probe's result depends on: the boot, the kernel, the container, the user and the programs."""
    facts: list[object] = [tuple(os.uname()), os.getuid()]
    with suppress(OSError):
        facts.append(Path("/proc/sys/kernel/random/boot_id").read_bytes())
        facts += [Path(f"/proc/self/ns/{kind}").readlink() for kind in ("user", "mnt")]
        facts += [line for line in Path("/proc/self/status").read_bytes().splitlines() if line.startswith(b"Seccomp")]
    programs = [sys.executable, __file__, shutil.which("bwrap") if name == "bubblewrap" else None]
    facts += [(program, Path(program).stat().st_ctime_ns) for program in programs if program]
    return ascii(facts)


def _passed_before(name: str) -> bool:
    with suppress(OSError):
        return _record(name).read_bytes() == _conditions(name).encode()
    return False


def _remember(name: str, passed: bool) -> None:
    with suppress(OSError):  # Without a cache folder, each run probes.
        if passed:
            _record(name).parent.mkdir(parents=True, exist_ok=True)
            _record(name).write_bytes(_conditions(name).encode())
        else:
            _record(name).unlink()
