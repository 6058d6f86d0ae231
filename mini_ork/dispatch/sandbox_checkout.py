"""What to hide in the user's checkout from a run that works there, having no worktree."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from mini_ork.dispatch.files import is_private, unignored_files
from mini_ork.errors import MiniOrkError
from mini_ork.vcs.files import parents
from mini_ork.vcs.git import GitError, git, split_z
from mini_ork.vcs.provision import DEPENDENCY_FOLDERS, find_copies

MOST_UNSHOWN = 2000  # Each is a mount, and bubblewrap takes 9,000 arguments.
_TOOLING = frozenset({".git", "__pycache__", *DEPENDENCY_FOLDERS})
_COMPILED = (".pyc", ".so", ".dylib", ".o", ".class")


def copied(project_dir: Path, patterns: Iterable[str]) -> set[Path]:
    """What `copy` would put in a worktree, by real path. A folder that it names stands for all of its files."""
    found = {project_dir / pattern for pattern in patterns}
    with suppress(GitError):
        files = (project_dir / each.path for each in find_copies(project_dir, patterns))
        found |= {file for file in files if found.isdisjoint(file.parents)}
    return {path for path in found if os.path.realpath(path) == str(path) and path.is_relative_to(project_dir)}


def unshown(project_dir: Path, spared: set[Path]) -> list[Path]:
    """Whatever is ignored, or is untracked and named like a secret, outside the `spared` paths."""
    found = list(_in_repository(project_dir, set(map(str, spared)))) if project_dir not in spared else []
    if len(found) > MOST_UNSHOWN:
        raise MiniOrkError(
            f"{project_dir} has {len(found):,} ignored files and folders, and the sandbox can hide {MOST_UNSHOWN:,}",
            "move them into one ignored folder, or list folders without secrets under sandbox.read in project.yaml",
        )
    return found


def _in_repository(root: Path, spared: set[str]) -> Iterator[Path]:
    shown = _shown(root)
    folders = {"", *(folder for name in shown for folder in parents(name))}

    def below(prefix: str) -> Iterator[Path]:
        for entry in _entries(root / prefix):
            if entry.path in spared or entry.is_symlink() or _is_tooling(entry):
                continue
            if (name := prefix + entry.name) in folders and entry.is_dir():
                yield from below(f"{name}/")
            elif name in shown and os.access(f"{entry.path}/.git", os.F_OK):  # A submodule, or another repository.
                yield from _in_repository(Path(entry), spared)
            elif name not in shown or entry.is_dir():
                yield Path(entry)

    return below("")


def _shown(root: Path) -> set[str]:
    tracked = []
    with suppress(GitError):
        tracked = split_z(git(root, "ls-files", "-z"))
    others = set(unignored_files(root)).difference(tracked)
    return {name.rstrip("/") for name in (*tracked, *(name for name in others if not is_private(name)))}


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _is_tooling(entry: os.DirEntry[str]) -> bool:
    if entry.name in _TOOLING:
        return True
    return os.access(f"{entry.path}/pyvenv.cfg", os.F_OK) if entry.is_dir() else entry.name.endswith(_COMPILED)
