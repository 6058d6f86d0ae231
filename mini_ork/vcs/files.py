"""Plain file work in a folder that untrusted code has used. No link is followed. Paths are relative, with "/"."""

import errno
import os
import shutil
import stat
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from mini_ork.errors import DiskFull, MiniOrkError
from mini_ork.process.command import start_detached

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
NODE_MODULES = "node_modules"
FOLDER: Literal["folder"] = "folder"

# Mode, change time, size and inode. No program can set the change time back, so equal stamps mean equal bytes.
Stamp = tuple[int, int, int, int] | Literal["folder"]
Scan = dict[str, Stamp]


def is_cache(path: str) -> bool:
    return path.endswith(".pyc") or not CACHES.isdisjoint(path.split("/"))


def is_always_ignored(path: str) -> bool:
    """Whether `path` is of a kind that never joins a change, whatever .gitignore says."""
    return is_cache(path) or not {NODE_MODULES, ".git"}.isdisjoint(path.split("/"))


def own_files(untracked: tuple[str, ...]) -> list[str]:
    """Without virtual environments, and without other repositories, which git lists as folders."""
    virtualenvs = tuple(path.removesuffix("pyvenv.cfg") for path in untracked if path.endswith("/pyvenv.cfg"))
    return [path for path in untracked if not path.endswith("/") and not path.startswith(virtualenvs)]


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def root_of(path: str, roots: Container[str]) -> str | None:
    """The one of `roots` that is `path` or holds it."""
    return next((each for each in (path, *parents(path)) if each in roots), None)


def is_storable(stamp: Stamp | None) -> bool:
    """Git stores regular files and links, but no folder, socket or pipe."""
    return isinstance(stamp, tuple) and (stat.S_ISREG(stamp[0]) or stat.S_ISLNK(stamp[0]))


def stamp_of(status: os.stat_result) -> Stamp:
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    return (status.st_mode, status.st_ctime_ns, status.st_size, status.st_ino)


def scan(root: Path, skip: Container[str] = ()) -> Scan:
    """Everything below `root`. Folders that were locked against their owner are opened on the way."""
    found: Scan = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        for name, stamp in _entries(f"{root}/{prefix}"):
            if (path := prefix + name) not in skip:
                found[path] = stamp
                if stamp is FOLDER:
                    pending.append(f"{path}/")
    return found


def _entries(folder: str) -> list[tuple[str, Stamp]]:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        Path(folder).chmod(0o755)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # spares the kernel a path walk for every file
    try:
        with os.scandir(descriptor) as entries:
            return [(entry.name, stamp_of(entry.stat(follow_symlinks=False))) for entry in entries]
    finally:
        os.close(descriptor)


def await_tick(file: Path) -> None:
    """Wait for the file system's clock to move, so that any later write gets a stamp that no file has now."""
    file.touch()
    start = file.stat().st_ctime_ns
    while file.stat().st_ctime_ns == start:
        time.sleep(0.001)
        file.touch()


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def delete(path: Path) -> None:
    if not is_folder(path):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        scan(path)
        shutil.rmtree(path)


def delete_later(folder: Path, trash: Path) -> None:
    """Move the folder to `trash` at once. A detached process then empties the trash."""
    trash.mkdir(mode=0o700, exist_ok=True)
    folder.rename(trash / os.urandom(8).hex())
    start_detached(["sh", "-c", 'rm -rf -- "$1"/* &', "sh", str(trash)]).wait()


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn an OSError into an error that names the folder and a fix."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise DiskFull(folder) from error
        fix = "check the folder's permissions and your disk quota, then try again"
        raise MiniOrkError(f"cannot work in {folder}: {error}", fix) from error
