"""The folders that mini-ork keeps its files in: where they lie, and safe access to them."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from mini_ork.atomic import write_atomically

IGNORED = """\
# State and secrets stay on this machine. Configuration, recipes and verifiers are for committing.
/*
!/config/
!/recipes/
!/verifiers/
"""
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Folder:
    """A folder that untrusted code can also write in. No method follows a link, or waits on a pipe."""

    def __init__(self, path: Path, mode: int = 0o600) -> None:
        self.path = path
        self._mode = mode

    def read(self, name: str) -> bytes | None:
        """None for anything but a plain file."""
        try:
            with self._parent(name) as (parent, base):
                descriptor = os.open(base, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        except OSError:
            return None
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                return None
            with open(descriptor, "rb", closefd=False) as file:
                return file.read()
        finally:
            os.close(descriptor)

    def write(self, name: str, data: bytes) -> None:
        """Whole or not at all. A link in its place is replaced, not written through."""
        with self._parent(name, create=True) as (parent, base):
            if (found := self.stat(name)) and stat.S_ISDIR(found.st_mode):
                import shutil  # Slow to import, and every command that opens the database loads this module.

                shutil.rmtree(base, dir_fd=parent)
            write_atomically(Path(base), data, mode=self._mode, dir_fd=parent)

    def stat(self, name: str) -> os.stat_result | None:
        if not os.path.lexists(f"{self.path}/{name}"):  # Most names are absent, and this is one system call.
            return None
        try:
            with self._parent(name) as (parent, base):
                return os.stat(base, dir_fd=parent, follow_symlinks=False)
        except OSError:
            return None

    def files(self, name: str) -> list[str]:
        """The plain file of that name, or those in the folder of that name."""
        if not (found := self.stat(name)):
            return []
        if not stat.S_ISDIR(found.st_mode):
            return [name] if stat.S_ISREG(found.st_mode) else []
        below = (Path(parent, file) for parent, _, files in os.walk(self.path / name) for file in files)
        return sorted(file.relative_to(self.path).as_posix() for file in below if stat.S_ISREG(file.lstat().st_mode))

    def make_parents(self, name: str) -> None:
        with self._parent(name, create=True):
            pass

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._parent(name) as (parent, base):
            os.unlink(base, dir_fd=parent)

    def backdate(self, name: str) -> None:
        with self._parent(name) as (parent, base):
            os.utime(base, (0, 0), dir_fd=parent, follow_symlinks=False)

    @contextmanager
    def _parent(self, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        *folders, base = parts = PurePosixPath(name).parts or ("..",)
        if ".." in parts or "/" in parts:
            raise OSError(f"{name} lies outside {self.path}")
        opened = [os.open(self.path, _FOLDER)]
        try:
            for folder in folders:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=opened[-1])
                opened.append(os.open(folder, _FOLDER, dir_fd=opened[-1]))
            yield opened[-1], base
        finally:
            for descriptor in opened:
                os.close(descriptor)


def private_folder(home: Path, name: str) -> Path:
    """A folder of the home that only its owner can read, and that git ignores."""
    home.mkdir(parents=True, exist_ok=True)
    if not (home / ".gitignore").exists():  # Whole or not at all: an empty one would stay, and ignore nothing.
        Folder(home.resolve(), 0o666).write(".gitignore", IGNORED.encode())
    (home / name).mkdir(mode=0o700, exist_ok=True)
    return home / name


def storage_root() -> Path:
    """The folder, in the user's state folder, that holds the storage of each of their projects."""
    from platformdirs import user_state_path

    return user_state_path("mini-ork", appauthor=False).resolve() / "projects"


def hooks_root() -> Path:
    """The folder, beside that one, where the stop hook keeps its records and its own homes."""
    return storage_root().with_name("hooks")


def project_storage(home: Path) -> Path:
    """Where a home's worktrees and installed dependencies go. The name gives the project and a digest of the path."""
    from hashlib import sha256

    real = home.resolve()
    name = re.sub(r"[^A-Za-z0-9]+", "-", real.parent.name if real.name.startswith(".") else real.name).strip("-")
    return storage_root() / f"{name[:32] or 'project'}-{sha256(os.fsencode(real)).hexdigest()[:12]}"
