"""Where runs' checkouts are kept: outside the project, so that none of the user's tools takes them for its own."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mini_ork.atomic import write_atomically
from mini_ork.context import git_root
from mini_ork.folders import project_storage, storage_root
from mini_ork.locks import is_leased, locked
from mini_ork.vcs import files

_WORKTREES = "worktrees"
_OWNER = "home"  # In the storage: the path of its home.
_LOCATION = "location"  # In the home: its inode and path when it last used its storage.


def worktree_folder(home: Path, run_id: str) -> Path:
    """The folder of a run's checkouts, which need not exist."""
    gather_worktrees(home)
    inside = home / _WORKTREES / run_id  # Release 0.1.0 kept it here, and may still be running it.
    return inside if files.is_folder(inside) else project_storage(home) / _WORKTREES / run_id


def worktree_folders(home: Path) -> list[Path]:
    gather_worktrees(home)
    return worktrees_in(project_storage(home))


def worktrees_in(storage: Path) -> list[Path]:
    return sorted(filter(files.is_folder, (storage / _WORKTREES).glob("*")))


def open_storage(home: Path) -> Path:
    """The project's storage, made for its owner alone and brought up to date with where the home is now."""
    home, storage = home.resolve(), project_storage(home)
    with files.explained(storage):
        for folder in (storage_root(), storage, storage / _WORKTREES):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(storage / "lock"):
            if not (storage / _OWNER).exists():
                write_atomically(storage / _OWNER, str(home))
            if (home / "records").is_dir() and (recorded := _read(home / _LOCATION)) != _location(home):
                if recorded:
                    _follow_home(home, recorded)
                write_atomically(home / _LOCATION, _location(home))
            _move_out_of_home(home)
    return storage


def gather_worktrees(home: Path) -> None:
    """Fetch the worktrees that lie in the home, or that it left behind when it moved. Otherwise creates nothing."""
    recorded = _read(home / _LOCATION)
    if (home / _WORKTREES).is_dir() or (recorded and recorded != _location(home.resolve())):
        open_storage(home)


def orphaned_storage() -> Iterator[tuple[Path, Path]]:
    """Each storage whose home is gone, and where that home was."""
    for record in sorted(storage_root().glob(f"*/{_OWNER}")):
        if not os.path.lexists(home := Path(_read(record))):
            yield record.parent, home


def _location(home: Path) -> str:
    return f"{home.stat().st_ino} {home}"


def _read(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if file.is_file() else ""


def _follow_home(home: Path, recorded: str) -> None:
    """A renamed home takes its worktrees along. Any other leaves them, and gets copies only if their owner is gone."""
    inode, _, path = recorded.partition(" ")
    former, renamed = Path(path), inode == str(home.stat().st_ino)
    for folder in worktrees_in(project_storage(former)):
        target = project_storage(home) / _WORKTREES / folder.name
        if target.exists() or not (home / "records" / folder.name).is_dir():
            continue
        still_owned = (former / "records" / folder.name).is_dir()
        if renamed and not still_owned:
            folder.rename(target)
        elif renamed or not still_owned:
            _copy(folder, target)
        if target.exists():
            _detach(target)
    if renamed and not former.exists() and not worktrees_in(project_storage(former)):
        files.delete(project_storage(former))


def _move_out_of_home(home: Path) -> None:
    """Release 0.1.0 kept worktrees in the home, and registered them in the repository."""
    folders = worktrees_in(home)
    if any(is_leased(home, folder.name) for folder in folders):
        return
    for folder in folders:
        _unregister(folder, home)
        _detach(folder)
        target = project_storage(home) / _WORKTREES / folder.name
        if target.exists():  # Neither may be lost: garden reports this one.
            target = target.with_name(f"{folder.name}-{os.urandom(3).hex()}")
        try:
            folder.rename(target)
        except OSError:  # Another file system.
            _copy(folder, target)
            files.delete(folder)
    if (home / _WORKTREES).is_dir():
        files.delete(home / "trash")
        with suppress(OSError):
            (home / _WORKTREES).rmdir()


def _unregister(folder: Path, home: Path) -> None:
    """Only from this project's repository. In a copy of the project, the pointers still lead to the original's."""
    pattern = f"mini-ork-{folder.name}@*"
    entries = list(root.glob(f".git/worktrees/{pattern}")) if (root := git_root(home)) else []
    for pointer in folder.glob("*/.git"):
        entry = Path(_read(pointer).removeprefix("gitdir: ").removesuffix("\n"))
        if entry.match(f"worktrees/{pattern}") and _read(entry / "gitdir") == f"{pointer}\n":
            entries.append(entry)
    for entry in entries:
        files.delete(entry)


def _detach(folder: Path) -> None:
    """Drop the pointers to git directories in the former place. A resume writes new ones."""
    for checkout in filter(files.is_folder, folder.iterdir()):
        files.delete(checkout / ".git")


def _copy(folder: Path, target: Path) -> None:
    """All of it or nothing. Pipes and sockets are left out."""

    def copy_file(source: str, destination: str) -> None:
        if Path(source).is_file():
            shutil.copy2(source, destination)

    draft = target.parent.with_name("draft")
    files.delete(draft)
    shutil.copytree(folder, draft, symlinks=True, copy_function=copy_file)
    draft.rename(target)
