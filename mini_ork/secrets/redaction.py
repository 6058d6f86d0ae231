"""Strikes the keys that a program left in a folder: in files, in their names and in links."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from mini_ork.process.command import Command, Finished, Launcher
from mini_ork.secrets.vault import Redactor
from mini_ork.state.folder import Folder

# Files found clean, by inode, time of change and size, so that a long run reads each only once.
_CLEAN: WeakKeyDictionary[Redactor, set[tuple[int, int, int]]] = WeakKeyDictionary()


def sweeping(launch: Launcher, runs: Path, redactor: Redactor) -> Launcher:
    """After a command that was given a key, however it ends, that key leaves the run directory."""

    def launch_and_sweep(command: Command) -> Finished:
        try:
            return launch(command)
        finally:
            if redactor.clean(given := "\0".join(command.env.values())) != given:
                for folder in command.writable:
                    if folder.resolve().is_relative_to(runs.resolve()):
                        strike_keys(folder, redactor)

    return launch_and_sweep


def strike_keys(root: Path, redactor: Redactor) -> None:
    """Follows no link. Other nodes may be at work in the folder, so an entry can vanish."""
    if not redactor.knows_a_secret or not root.is_dir():
        return
    for folder, folders, files, descriptor in os.fwalk(root, topdown=False):
        for name in (*files, *folders):
            with suppress(FileNotFoundError):
                found = os.lstat(name, dir_fd=descriptor)
                if stat.S_ISREG(found.st_mode):
                    _strike_content(root, Path(folder, name), found, redactor)
                _strike_name(name, descriptor, found, redactor)


def _strike_content(root: Path, file: Path, found: os.stat_result, redactor: Redactor) -> None:
    known, version = _CLEAN.setdefault(redactor, set()), (found.st_ino, found.st_ctime_ns, found.st_size)
    if version in known:
        return
    folder, name = Folder(root, found.st_mode & 0o777), file.relative_to(root).as_posix()
    content = folder.read(name) or b""
    if (struck := redactor.clean(content)) == content:
        known.add(version)
    else:
        folder.write(name, struck)


def _strike_name(name: str, folder: int, found: os.stat_result, redactor: Redactor) -> None:
    target = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(found.st_mode) else ""
    if redactor.clean(target) != target:
        os.unlink(name, dir_fd=folder)
    elif (struck := redactor.clean(name)) != name:
        while os.access(struck, os.F_OK, dir_fd=folder, follow_symlinks=False):  # From an earlier call.
            struck += "~"
        os.rename(name, struck, src_dir_fd=folder, dst_dir_fd=folder)
