"""Bubblewrap: a file system, a loopback and a process tree of the command's own."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from mini_ork.dispatch import sandbox_relay
from mini_ork.dispatch.process import Command, Finished, run_process
from mini_ork.dispatch.sandbox_policy import Access, Policy, access_to

_APART = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent")
_DEVICES = ("--proc", "/proc", "--dev", "/dev")


def works() -> bool:
    argv = ["bwrap", *_APART, "--ro-bind", "/", "/", *_DEVICES, "/bin/sh", "-c", ":"]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def run(command: Command, policy: Policy) -> Finished:
    network = ["--share-net"] if policy.network else []
    argv = [shutil.which("bwrap") or "bwrap", *_APART, *network, *_DEVICES, *_file_system(policy)]
    with ExitStack() as cleanup:
        relay = _relay(policy, cleanup) if policy.ports and not policy.network else []
        argv += ["--chdir", str(command.cwd.resolve()), "--", *relay, *command.argv]
        finished = run_process(command._replace(argv=argv))
    if finished.code == 1 and not finished.stdout and finished.stderr.startswith("bwrap: "):  # It never started.
        return finished._replace(code=127 if "No such file" in finished.stderr else 126)
    return finished


def _file_system(policy: Policy) -> Iterator[str]:
    yield from ("--tmpfs", "/tmp")
    emptied = [path for path, access in policy.rules.items() if access is Access.HIDDEN and path.is_dir()]
    for path, access in policy.rules.items():
        if path in emptied:
            yield from ("--tmpfs", str(path))
        elif access is Access.HIDDEN:
            yield from ("--ro-bind", str(policy.stand_ins.get(path, os.devnull)), str(path))
        else:
            yield from ("--bind" if access is Access.WRITE else "--ro-bind", str(path), str(path))
    for path in policy.sockets:
        yield from ("--ro-bind", str(path), str(path))
    for link in {
        link
        for path in policy.spellings
        if path.resolve() != path and os.access(path, os.F_OK)
        for link in _links_in(path)
    }:
        if access_to(link, policy.rules) is Access.HIDDEN:
            yield from ("--symlink", str(link.readlink()), str(link))
    for path in (*emptied, Path("/")):
        yield from ("--remount-ro", str(path))


def _links_in(path: Path) -> Iterator[Path]:
    """Every link that is followed on the way to `path`."""
    for part in (path, *path.parents):
        if part.is_symlink():
            folder = part.parent.resolve()
            yield folder / part.name
            yield from _links_in(folder / part.readlink())


def _relay(policy: Policy, cleanup: ExitStack) -> list[str]:
    """Each granted port gets a Unix socket that leads to it. Returns the program that serves the port inside."""
    for port in set(policy.ports):
        listener = cleanup.enter_context(socket.create_server(str(policy.scratch / str(port)), family=socket.AF_UNIX))
        cleanup.callback(listener.shutdown, socket.SHUT_RDWR)  # Wakes the thread that accepts.
        sandbox_relay.in_background(
            sandbox_relay.serve, listener, partial(socket.create_connection, ("localhost", port))
        )
    ports = ",".join(map(str, set(policy.ports)))
    return [sys.executable, "-I", "-S", sandbox_relay.__file__, str(policy.scratch), ports]
