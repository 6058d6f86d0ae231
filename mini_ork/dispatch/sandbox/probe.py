"""Tries a sandbox on files and sockets made for the purpose, to learn whether it keeps its promise on this machine."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.project import Project
from mini_ork.dispatch.sandbox.policy import Boundary, Policy
from mini_ork.process.command import Command, Finished, base_environment

Backend = Callable[[Command, Policy], Finished]

# Starts in its writable folder. It fails if it cannot do its own work, and else prints what it should not have managed.
_SCRIPT = """\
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


class Finding(NamedTuple):
    """`flaw` completes a sentence that begins with the sandbox's name. It is empty if the sandbox passed."""

    runs: bool
    flaw: str = ""


def probe(backend: Backend) -> Finding:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mo-"))).resolve()
        work, listed, project_dir = folder / "work", folder / "listed", folder / "project"
        work.mkdir()
        listed.touch()
        (folder / "unlisted").touch()
        argv = [sys.executable, "-I", "-S", "-c", _SCRIPT, str(_listen(folder, cleanup)), str(os.getpid())]
        env = {**base_environment(), "PATH": os.defpath}
        command = Command(argv, work, env, 60, readable=(listed,), writable=(work,))
        with Boundary(Project(), project_dir / "home", project_dir).policy(command) as policy:
            finished = backend(command._replace(env=policy.env), policy)
    if finished.code or not finished.stdout:
        said = finished.stderr.strip().rpartition("\n")[2] or f"exit code {finished.code}"
        return Finding(False, f"cannot run a command ({said})")
    holes = json.loads(finished.stdout)
    return Finding(True, f"lets a command {', '.join(holes)}" if holes else "")


def _listen(folder: Path, cleanup: ExitStack) -> int:
    """Open a Unix socket in `folder` and a loopback port. Returns the port, or 0 on a machine without loopback."""
    descriptor = os.open(folder, os.O_RDONLY)
    cleanup.callback(os.close, descriptor)
    short = f"/proc/self/fd/{descriptor}" if sys.platform == "linux" else folder  # An address holds about 100 bytes.
    cleanup.enter_context(socket.create_server(f"{short}/socket", family=socket.AF_UNIX))
    with suppress(OSError):
        return int(cleanup.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1])
    return 0
