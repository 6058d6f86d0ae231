"""Starting a program. `run_process` bounds its time and output, and leaves no process behind."""

import os
import selectors
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from mini_ork import context
from mini_ork.errors import NO_SPACE, Cancelled, DiskFull, FolderLost
from mini_ork.process.tree import ProcessTree
from mini_ork.workflow.plan import Grants

# An Event cannot be selected on, so it is looked at this often. Only cancelling is delayed by it, never finishing.
_CANCEL_CHECK_SECONDS = 0.05
LEAST_BYTES = 1024 * 1024
SUSPECT_BYTES = 1024**3  # A program that ran out of room often deletes what it wrote, and so frees some.
Process = subprocess.Popen[bytes]
KEPT_BYTES = 4 * 1024 * 1024  # Of each end of each stream.
_CHUNK = 64 * 1024
_LARGEST_PIPE = 1024 * 1024
_ALIVE_SECONDS = 0.2
# What a toolchain needs to find itself. Whole names only: a prefix such as NPM_ or UV_ also matches tokens.
_ALLOWED = frozenset(
    {
        *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "TERM", "CI", "NO_COLOR"),
        *("LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME"),
        *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR"),
        *("REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CC", "CXX", "SDKROOT"),
        *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR"),
        *("NVM_DIR", "VOLTA_HOME", "PNPM_HOME", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "RBENV_ROOT"),
        *("CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOPATH", "GOROOT", "GOCACHE", "GOMODCACHE"),
        *("GOFLAGS", "GOTOOLCHAIN", "GOEXPERIMENT", "CGO_ENABLED", "RUSTFLAGS"),
        *("JAVA_HOME", "GRADLE_USER_HOME", "DOTNET_ROOT", "GEM_HOME", "GEM_PATH"),
    }
)


class Command(NamedTuple):
    """A program to run, and what a sandbox must let it reach."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    timeout: float
    stdin: str = ""
    cancel: threading.Event | None = None
    readable: tuple[Path, ...] = ()  # What it needs, for a launcher that confines it.
    writable: tuple[Path, ...] = ()
    network: bool = False
    trusted: bool = False  # The user's own command: `readable` is shown with their logins, but not our homes.
    listens: tuple[int, ...] = ()  # Ports that it serves and reaches itself, where it has no loopback of its own.
    alive: Callable[[], bool] | None = None  # Asked while it runs. False ends it, as a time-out.
    on_stdout: Callable[[bytes], None] | None = None  # Given all of its output, piece by piece, as it arrives.
    grants: Grants = Grants()  # On top of the project's.


class Finished(NamedTuple):
    code: int  # As a shell gives it: 126 or 127 when it cannot start, 128 + N after signal N.
    stdout: str
    stderr: str
    seconds: float
    timed_out: bool


Launcher = Callable[[Command], Finished]


class Deadline:
    """A limit on waiting that also notices when the run is cancelled."""

    def __init__(self, seconds: float, cancel: threading.Event | None = None) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds
        self._cancel = cancel

    def raise_if_cancelled(self) -> None:
        if self._cancel and self._cancel.is_set():
            raise Cancelled

    def slices(self) -> Iterator[float]:
        """How long each next wait may be, until the time is up."""
        while (left := self._end - time.monotonic()) > 0:
            self.raise_if_cancelled()
            yield min(left, _CANCEL_CHECK_SECONDS)

    def sleep(self) -> None:
        for seconds in self.slices():
            time.sleep(seconds)


def run_unconfined(command: Command) -> Finished:
    """The launcher for no sandbox. It keeps Python's bytecode out of mini-ork's files and the user's dependencies."""
    return run_process(command._replace(env={**command.env, "PYTHONDONTWRITEBYTECODE": "1"}))


def run_process(command: Command) -> Finished:
    """Run it until it exits or its time is up, then end whatever it started. Raises Cancelled when cancelled.

    Raises MiniOrkError if its folder was deleted or a disk that it writes to is full, however it exited.
    """
    with watching_folder(command.cwd):
        finished = _run(command)
    if command.cwd in command.writable:  # A workspace, which may have gone before the command could start.
        require_usable_folder(command.cwd)
    require_disk_space(command.writable, finished.stdout + finished.stderr if finished.code else "")
    return finished


def start_detached(
    argv: Sequence[str],
    *,
    output: IO[bytes] | int = subprocess.DEVNULL,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
) -> Process:
    """Start a trusted program that may outlive the caller: it has no deadline, and Ctrl-C does not reach it."""
    return subprocess.Popen(
        argv, cwd=cwd, env=env, stdin=stdin, stdout=output, stderr=output, pass_fds=pass_fds, start_new_session=True
    )


def require_disk_space(folders: Iterable[Path], output: str = "") -> None:
    """Raise DiskFull if a folder's disk is full. Work that failed for that reason says nothing about the change.

    A mention of a full disk in `output` only raises the threshold, since a test may be about full disks.
    """
    least = SUSPECT_BYTES if NO_SPACE.lower() in output.lower() else LEAST_BYTES
    for folder in folders:
        with suppress(OSError):
            disk = os.statvfs(folder)
            free = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
            if (disk.f_blocks and free < least) or (disk.f_files and not disk.f_favail):  # Some disks count neither.
                raise DiskFull(folder)


def require_usable_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise FolderLost(folder)
    require_disk_space([folder])


@contextmanager
def watching_folder(folder: Path) -> Iterator[None]:
    """Raise FolderLost if the folder is deleted meanwhile, even if it is made again: while open, it keeps its inode."""
    with ExitStack() as cleanup:
        held = None
        with suppress(OSError):  # Whoever enters it says why that fails.
            held = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            cleanup.callback(os.close, held)
        yield
        if held is not None and not (folder.is_dir() and os.path.samestat(os.fstat(held), folder.stat())):
            raise FolderLost(folder)


def shell(line: str) -> list[str]:
    return ["bash", "-c", line]


def base_environment(passed: Iterable[str] = ()) -> dict[str, str]:
    """The variables that a child may see: no credential, unless it is among the names `passed`."""
    names = _ALLOWED.union(passed)
    return {name: value for name, value in context.environ().items() if name in names}


def without_relative_paths(env: Mapping[str, str]) -> dict[str, str]:
    """Drop empty and relative search paths, by which a program that holds a key could load what a model wrote."""
    searched = env.keys() & {"PATH", "LD_LIBRARY_PATH"}
    kept = {name: os.pathsep.join(filter(os.path.isabs, env[name].split(os.pathsep))) for name in searched}
    return {**env, **kept}


def _run(command: Command) -> Finished:
    started = time.monotonic()
    deadline = Deadline(command.timeout, command.cancel)
    deadline.raise_if_cancelled()
    tree = ProcessTree()
    with ExitStack() as cleanup:
        try:
            try:
                process = cleanup.enter_context(_start(command, tree.mark))
            except (OSError, ValueError) as error:
                code = 127 if isinstance(error, FileNotFoundError) else 126
                return Finished(code, "", f"cannot start {command.argv[0]}: {error}", time.monotonic() - started, False)
            tree.adopt(process.pid)
            pipes = _Pipes(process, command, cleanup)
            exited = pipes.pump(deadline, command.alive)
        finally:
            tree.end()
        stdout, stderr = pipes.drain()
    code = process.returncode
    return Finished(code if code >= 0 else 128 - code, stdout, stderr, time.monotonic() - started, not exited)


def _start(command: Command, mark: str) -> Process:
    return subprocess.Popen(
        command.argv,
        cwd=command.cwd,
        env={**command.env, mark: "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )


class _Output:
    """The head and the tail of a stream."""

    def __init__(self, listener: Callable[[bytes], None] | None = None) -> None:
        self._listener = listener
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        if self._listener:
            self._listener(data)
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(0, len(self._tail) - KEPT_BYTES)
        del self._tail[:excess]
        self._dropped += excess

    def text(self) -> str:
        gap = b"\n[... %d bytes left out ...]\n" % self._dropped if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class _Pipes:
    """Feeds and reads a process until it exits. Never waits for the end of its output, which a straggler may hold."""

    def __init__(self, process: Process, command: Command, cleanup: ExitStack) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._stdin = process.stdin
        self._unsent = memoryview(command.stdin.encode(errors="replace"))
        self._outputs = {process.stdout.fileno(): _Output(command.on_stdout), process.stderr.fileno(): _Output()}
        self._exit = _exit_signal(process)
        cleanup.callback(os.close, self._exit)
        self._selector = cleanup.enter_context(selectors.PollSelector())
        for descriptor in (self._exit, *self._outputs, self._stdin.fileno()):
            os.set_blocking(descriptor, False)
            writes = descriptor == self._stdin.fileno()
            self._selector.register(descriptor, selectors.EVENT_WRITE if writes else selectors.EVENT_READ)

    def pump(self, deadline: Deadline, alive: Callable[[], bool] | None) -> bool:
        """True when the process exited in time."""
        asked = time.monotonic()
        for patience in deadline.slices():
            if alive and time.monotonic() - asked > _ALIVE_SECONDS:
                asked = time.monotonic()
                if not alive():
                    return False
            for key, _ in self._selector.select(patience):
                if key.fd == self._exit:
                    return True
                if key.fd in self._outputs:
                    self._read(key.fd)
                else:
                    self._write(key.fd)
        return False

    def drain(self) -> list[str]:
        for descriptor, output in self._outputs.items():
            with suppress(BlockingIOError):
                output.add(os.read(descriptor, _LARGEST_PIPE))
        return [output.text() for output in self._outputs.values()]

    def _read(self, descriptor: int) -> None:
        if data := os.read(descriptor, _CHUNK):
            self._outputs[descriptor].add(data)
        else:
            self._selector.unregister(descriptor)

    def _write(self, descriptor: int) -> None:
        try:
            sent = os.write(descriptor, self._unsent[:_CHUNK])
        except BrokenPipeError:  # A command need not read its input.
            sent = len(self._unsent)
        self._unsent = self._unsent[sent:]
        if not self._unsent:
            self._selector.unregister(descriptor)
            self._stdin.close()


def _exit_signal(process: Process) -> int:
    """A descriptor that becomes readable the moment the process exits."""
    readable, writable = os.pipe()

    def wait() -> None:
        process.wait()
        os.close(writable)

    threading.Thread(target=wait, daemon=True).start()
    return readable
