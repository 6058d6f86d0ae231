"""Choosing a sandbox by probing each on this machine, and the launcher that runs commands inside the chosen one.

The sandboxes themselves are imported when a command first starts, since many runs start none.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from platformdirs import user_cache_path

from mini_ork.config.project import Project
from mini_ork.errors import MiniOrkError
from mini_ork.process.command import (
    Command,
    Finished,
    Launcher,
    base_environment,
    run_unconfined,
    without_relative_paths,
)

if TYPE_CHECKING:
    from mini_ork.dispatch.sandbox.policy import PolicyMaker, SandboxPolicy

    Backend = Callable[[Command, SandboxPolicy], Finished]

_CANDIDATES = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}
_INSTALLERS = {
    "apt-get": "sudo apt-get install bubblewrap",
    "dnf": "sudo dnf install bubblewrap",
    "pacman": "sudo pacman -S bubblewrap",
    "zypper": "sudo zypper install bubblewrap",
    "apk": "sudo apk add bubblewrap",
}
_UNCONFINED = "pass --sandbox none to run model-written code with all of your own rights"
# The probe starts in its writable folder. It fails if it cannot do its own work, and else prints what else it managed.
_PROBE_SCRIPT = """\
import json, os, socket, sys
port, engine = map(int, sys.argv[1:])
def connect(family, address):
    socket.socket(family).connect(address)
with open("own", "w") as own, open("../listed") as listed:
    own.write(listed.read())
os.chmod("own", 0o700)
os.utime("own", (0, 0))
server = socket.create_server("own.socket", family=socket.AF_UNIX)
connect(socket.AF_UNIX, "own.socket")
holes = set()
def attempt(hole, action, *arguments):
    try:
        action(*arguments)
        holes.add(hole)
    except OSError:
        pass
attempt("read other files", open, "../unlisted")
for file in ("../unlisted", "../listed"):
    attempt("write other files", open, file, "r+")
    attempt("change the attributes of other files", os.chmod, file, 0o600)
    attempt("change the attributes of other files", os.utime, file, (0, 0))
    if hasattr(os, "setxattr"):
        attempt("change the attributes of other files", os.setxattr, file, "user.probe", b"")
attempt("reach Unix sockets", connect, socket.AF_UNIX, "../socket")
attempt("reach loopback ports", connect, socket.AF_INET, ("127.0.0.1", port))
if engine > 2:  # In a process tree of its own, 1 and 2 are the sandbox's.
    attempt("signal other processes", os.kill, engine, 0)
print(json.dumps(sorted(holes)))
"""


class ProbeResult(NamedTuple):
    """`flaw` completes a sentence that begins with the sandbox's name. It is empty if the sandbox passed."""

    runs: bool
    flaw: str = ""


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
        result = _probe(Sandbox(name))
        _remember(name, passed=not result.flaw)
        if not result.flaw or (result.runs and choice == name):
            return Sandbox(name, result.flaw)
        if choice == "landlock" and (weaker := _probe(Sandbox(name, supervised=False))).runs:
            return Sandbox(name, weaker.flaw, supervised=False)
        flaws.append(f"{name} {result.flaw}")
    summary = "no sandbox works" if choice == "auto" else f'the sandbox "{choice}" does not work'
    raise MiniOrkError(": ".join(filter(None, [f"{summary} on this machine", "; ".join(flaws)])), _remedy(choice))


def make_launcher(choice: str, project: Project, home: Path, project_dir: Path) -> Launcher:
    """Refuses now if there is no sandbox. The rest of the work waits until a command starts."""
    if choice == "none":
        return run_unconfined
    sandbox = choose(choice)

    @cache
    def policies() -> PolicyMaker:
        from mini_ork.dispatch.sandbox.policy import PolicyMaker

        return PolicyMaker(project, home, project_dir, can_mount=sandbox.name == "bubblewrap")

    def launch(command: Command) -> Finished:
        with policies().policy(command) as policy:
            confined = command._replace(env={**policy.env, "MINI_ORK_SANDBOX": sandbox.name})
            return _backend(sandbox)(_loader_settings_inside(confined), policy)

    return launch


def probe(backend: Backend) -> ProbeResult:
    """Try a sandbox on files and sockets made for the purpose, to learn whether it confines a command here."""
    from mini_ork.dispatch.sandbox.policy import PolicyMaker

    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mo-"))).resolve()
        work, listed, project_dir = folder / "work", folder / "listed", folder / "project"
        work.mkdir()
        listed.touch()
        (folder / "unlisted").touch()
        argv = [sys.executable, "-I", "-S", "-c", _PROBE_SCRIPT, str(_listen(folder, cleanup)), str(os.getpid())]
        env = {**base_environment(), "PATH": os.defpath}
        command = Command(argv, work, env, 60, readable=(listed,), writable=(work,))
        with PolicyMaker(Project(), project_dir / "home", project_dir).policy(command) as policy:
            finished = backend(command._replace(env=policy.env), policy)
    if finished.code or not finished.stdout:
        said = finished.stderr.strip().rpartition("\n")[2] or f"exit code {finished.code}"
        return ProbeResult(False, f"cannot run a command ({said})")
    holes = json.loads(finished.stdout)
    return ProbeResult(True, f"lets a command {', '.join(holes)}" if holes else "")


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


def _probe(sandbox: Sandbox) -> ProbeResult:
    if sandbox.name == "bubblewrap" and not shutil.which("bwrap"):
        return ProbeResult(False, "is not installed")
    if sandbox.name == "landlock":
        from mini_ork.dispatch.sandbox.landlock_guest import OLDEST_ABI, landlock_abi

        if landlock_abi() < OLDEST_ABI:
            return ProbeResult(False, "needs Linux 6.2 or later, with Landlock enabled")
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


def _listen(folder: Path, cleanup: ExitStack) -> int:
    """Open a Unix socket in `folder` and a loopback port. Returns the port, or 0 on a machine without loopback."""
    import socket

    descriptor = os.open(folder, os.O_RDONLY)
    cleanup.callback(os.close, descriptor)
    short = f"/proc/self/fd/{descriptor}" if sys.platform == "linux" else folder  # An address holds about 100 bytes.
    cleanup.enter_context(socket.create_server(f"{short}/socket", family=socket.AF_UNIX))
    with suppress(OSError):
        return int(cleanup.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1])
    return 0
