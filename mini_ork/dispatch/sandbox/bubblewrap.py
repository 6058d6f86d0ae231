"""Bubblewrap: a file system, a loopback and a process tree of the command's own."""

import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from mini_ork.dispatch.sandbox import relay
from mini_ork.dispatch.sandbox.policy import SandboxPolicy, is_within
from mini_ork.dispatch.sandbox.seccomp import without_keyrings
from mini_ork.dispatch.sandbox.views import ViewCopy
from mini_ork.process.command import Command, Finished, run_process

_ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent")
_DEVICES = ("--proc", "/proc", "--dev", "/dev")


def run(command: Command, policy: SandboxPolicy) -> Finished:
    network = ["--share-net"] if policy.network else []
    argv = [*_bubblewrap(policy), *_ISOLATION, *network, *_DEVICES, *_file_system(policy)]
    with ExitStack() as cleanup:
        relay_argv = _relay(policy, cleanup) if policy.ports and not policy.network else []
        argv += ["--chdir", str(command.cwd.resolve()), "--", *relay_argv, *command.argv]
        finished = run_process(command._replace(argv=argv))
    if finished.code == 1 and not finished.stdout and finished.stderr.startswith("bwrap: "):  # It never started.
        return finished._replace(code=127 if "No such file" in finished.stderr else 126)
    return finished


def _bubblewrap(policy: SandboxPolicy) -> list[str]:
    """The program with its seccomp filter, which it reads from a descriptor."""
    program = shutil.which("bwrap") or "bwrap"
    if not (code := without_keyrings()):
        return [program]
    file = policy.scratch / "seccomp"
    file.write_bytes(code)
    return ["/bin/sh", "-c", 'exec "$@" 9<"$0"', str(file), program, "--seccomp", "9"]


def _file_system(policy: SandboxPolicy) -> Iterator[str]:
    snapshots = {view.root: policy.snapshot(view) for view in policy.views}
    whole = policy.read | policy.write
    large = (file for each in snapshots.values() for file in each.large if not is_within(file, whole))
    mounts = {path: ("--ro-bind-try", path) for path in (*policy.read, *policy.sockets, *large)}
    mounts |= {path: ("--bind", path) for path in policy.write}
    links = {link for path in policy.spellings for link in _links_in(path) if not is_within(link, whole)}
    copies = {root: ("--ro-bind", each.folder) for root, each in snapshots.items()}
    yield from ("--tmpfs", "/tmp")
    masks = {path: ("--tmpfs", path) for path in policy.masked}
    for path, (option, source) in sorted((copies | mounts | masks).items()):
        if in_snapshot := _place_in(snapshots, path):
            _make_mount_point(in_snapshot, is_folder=source.is_dir())
        yield from (option, str(path)) if path in masks else (option, str(source), str(path))
    for link in links:
        if in_snapshot := _place_in(snapshots, link):
            in_snapshot.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                in_snapshot.symlink_to(link.readlink())
        else:
            yield from ("--symlink", str(link.readlink()), str(link))
    yield from ("--remount-ro", "/")


def _place_in(snapshots: dict[Path, ViewCopy], path: Path) -> Path | None:
    """Snapshots are mounted read-only, so whatever must appear inside one is made beforehand."""
    return next((snapshots[up].folder / path.relative_to(up) for up in path.parents if up in snapshots), None)


def _make_mount_point(place: Path, is_folder: bool) -> None:
    (place if is_folder else place.parent).mkdir(parents=True, exist_ok=True)
    if not place.exists():
        place.touch()


def _links_in(path: Path) -> Iterator[Path]:
    """Every link that is followed on the way to `path`."""
    for part in (path, *path.parents):
        if part.is_symlink():
            folder = part.parent.resolve()
            yield folder / part.name
            yield from _links_in(folder / part.readlink())


def _relay(policy: SandboxPolicy, cleanup: ExitStack) -> list[str]:
    """Each granted port gets a Unix socket that leads to it. Returns the program that serves the port inside."""
    for port in set(policy.ports):
        listener = cleanup.enter_context(socket.create_server(str(policy.scratch / str(port)), family=socket.AF_UNIX))
        cleanup.callback(listener.shutdown, socket.SHUT_RDWR)  # Wakes the thread that accepts.
        relay.in_background(relay.serve, listener, partial(socket.create_connection, ("localhost", port)))
    ports = ",".join(map(str, set(policy.ports)))
    return [sys.executable, "-I", "-S", relay.__file__, str(policy.scratch), ports]
