# ruff: noqa: PTH110, PTH112, PTH113  # Unlike these, the methods of Path can raise.
"""Folders that a command sees only in part: the project itself, other projects' modules, folders of programs.

A view names its files once, so a file that is saved there later is in no view.
"""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.context import HOME_NAME
from mini_ork.dispatch.tools.workspace_files import is_private, unignored_files
from mini_ork.errors import GitError
from mini_ork.vcs.files import NODE_MODULES, parents
from mini_ork.vcs.mirror import mirror_checkout
from mini_ork.vcs.provision import find_copies
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.status import tracked_files

_BUILT = re.compile(r".*\.(pyc|so(\.\d+)*|dylib|o|class)|_version\.py")
_MODULE_SUFFIXES = (".py", ".pyi", ".so")
_LARGE_FILE, _MOST_MOUNTED = 256 * 1024, 300  # Each mount slows the start of a command.


class View(NamedTuple):
    """The files of a folder that a command may read."""

    root: Path
    files: frozenset[str] = frozenset()  # From the root: files, links, and folders that are shown empty.
    folders: frozenset[Path] = frozenset()  # Shown whole.
    mirrors: frozenset[tuple[Path, Path]] = frozenset()  # Each repository in it, and the git directory to use there.


class PendingView(NamedTuple):
    """A view that is yet to be listed."""

    select: Callable[[Path], View]
    folder: Path


class ViewCopy(NamedTuple):
    """A copy of a view, to be mounted in its place. The largest files are left out, to be mounted themselves."""

    folder: Path
    large: tuple[Path, ...]


def merged(views: Iterable[View]) -> tuple[View, ...]:
    """The same files, with no view inside another."""
    outermost: dict[Path, View] = {}
    for view in sorted(views, key=lambda each: each.root):
        outer = next((outermost[up] for up in (view.root, *view.root.parents) if up in outermost), None)
        if outer:
            prefix = "".join(f"{part}/" for part in view.root.relative_to(outer.root).parts)
            files = outer.files | {prefix + name for name in view.files}
            view = View(outer.root, files, outer.folders | view.folders, outer.mirrors | view.mirrors)
        outermost[view.root] = view
    return tuple(outermost.values())


def project_view(root: Path, home: Path, copy: tuple[str, ...], store: Path) -> View:
    """What a recipe without a worktree sees. Mirrors of the repository and its submodules are written in `store`."""
    view = _sources(root, lambda name: not is_private(name))
    inside_home = f"{os.path.relpath(home, root)}/"
    files = frozenset(name for name in (*view.files, *_copies(root, copy)) if not name.startswith(inside_home))
    folders, mirrors = set(view.folders), set()
    for number, checkout in enumerate([root, *(root / name for name in files if os.path.isdir(f"{root}/{name}"))]):
        if os.path.exists(checkout / ".git") and not checkout.is_symlink():
            with suppress(GitError):
                git_dir = store / f"{number}.git"
                folders.update((git_dir, *_mirror(checkout, git_dir)))
                mirrors.add((checkout, git_dir))
    return View(root, files, frozenset(folders), frozenset(mirrors))


def package_view(folder: Path) -> View:
    """Tracked files, new modules and compiled files. Where nothing is tracked, new data files count too."""
    if _tracked(folder):
        return _sources(folder, lambda name: name.endswith(_MODULE_SUFFIXES) and not is_private(name))
    view = _sources(folder, lambda name: not is_private(name))
    if view.files:
        return view
    modules = (path for path in folder.rglob("*") if path.suffix in _MODULE_SUFFIXES)  # All of it is ignored.
    return View(folder, frozenset(str(path.relative_to(folder)) for path in modules))


def modules_view(folder: Path) -> View:
    """What Python can import from a folder on its path: modules, and packages with their data."""
    view = package_view(folder)
    tops = {name.partition("/")[0] for name in view.files if name.endswith(_MODULE_SUFFIXES)}
    importable = {top for top in tops if top.partition(".")[0].isidentifier()}
    files = frozenset(name for name in view.files if name.partition("/")[0] in importable)
    return View(folder, files, frozenset(each for each in view.folders if each.suffix == ".egg-info"))


def programs_view(folder: Path) -> View:
    """Programs and libraries. In a project, a script that git ignores may be where someone keeps a key."""
    names = {each.name for each in _entries(folder) if is_program(each.path) or _BUILT.fullmatch(each.name)}
    if names and in_project(folder):
        known = set(unignored_files(folder))
        names = {name for name in names if name in known or _is_binary(folder / name)}
    return View(folder, frozenset(name for name in names if not is_private(name)))


def libraries_view(folder: Path) -> View:
    """Shared libraries, and pkg-config's descriptions of them."""
    names = (each.name for each in _entries(folder))
    return View(folder, frozenset(name for name in names if _BUILT.fullmatch(name) or name.endswith(".pc")))


def is_program(path: Path | str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def is_project(folder: Path) -> bool:
    """A repository of dotfiles does not make the user's home folder a project."""
    return any(os.path.exists(folder / mark) for mark in (".git", HOME_NAME)) and folder != Path.home()


def in_project(path: Path) -> bool:
    return any(map(is_project, (path, *path.parents)))


def copy_view(view: View, folder: Path) -> ViewCopy:
    """Files are copied, since a hard link would change the link count and change time of the user's own."""
    found = dict(_statuses(view))
    by_size = sorted(found, key=lambda name: found[name].st_size, reverse=True)
    large = {name for name in by_size[:_MOST_MOUNTED] if found[name].st_size > _LARGE_FILE}
    for parent in sorted({parent for name in found for parent in parents(name)}):
        (folder / parent).mkdir()
    for name, status in found.items():
        source, target = f"{view.root}/{name}", f"{folder}/{name}"
        with suppress(FileNotFoundError, PermissionError):
            if stat.S_ISDIR(status.st_mode):
                Path(target).mkdir(exist_ok=True)
            elif stat.S_ISLNK(status.st_mode):
                Path(target).symlink_to(Path(source).readlink())
            elif stat.S_ISREG(status.st_mode) and name not in large:
                _copy(source, target, status)
    for checkout, git_dir in view.mirrors:
        shutil.copytree(git_dir, folder / checkout.relative_to(view.root) / ".git")
    return ViewCopy(folder, tuple(view.root / name for name in large if stat.S_ISREG(found[name].st_mode)))


def _mirror(checkout: Path, git_dir: Path) -> tuple[Path, ...]:
    repository = find_repository(checkout)
    objects = mirror_checkout(repository, git_dir)
    # A copy keeps a file's size and time. By those git tells that it is unchanged, with no need of the user's filters.
    with (git_dir / "config").open("a", encoding="utf-8") as config:
        config.write("[core]\n\tcheckStat = minimal\n\ttrustctime = false\n")
        config.write("[diff]\n\tignoreSubmodules = dirty\n")  # Or git stops at a submodule's unreadable .git.
    with suppress(FileNotFoundError):
        shutil.copystat(repository.git_dir / "index", git_dir / "index")
    return objects


def _copies(root: Path, patterns: tuple[str, ...]) -> list[str]:
    """What `copy` would put in a worktree. Outside git it names files and folders, and takes no globs."""
    try:
        return [each.path for each in find_copies(root, patterns)]
    except GitError:
        paths = [path for pattern in patterns for path in (root / pattern, *(root / pattern).rglob("*"))]
        return [str(path.relative_to(root)) for path in paths if path.is_file() and path.resolve() == path]


def _is_binary(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as content:
        return b"\0" in content.read(64)
    return False


def _sources(root: Path, takes_new: Callable[[str], bool]) -> View:
    """Tracked files, the unignored ones that `takes_new` accepts, and what was built or installed beside them."""
    files: set[str] = set()
    installed: set[Path] = set()

    def add_repository(base: str) -> None:
        tracked = _tracked(root / base)
        new = filter(takes_new, set(unignored_files(root / base)) - tracked)
        listed = {base + name.rstrip("/") for name in (*tracked, *new)}
        folders = {folder for name in listed for folder in parents(name)}
        pending = [base]
        while pending:
            prefix = pending.pop()
            for entry in _entries(root / prefix):
                name = prefix + entry.name
                if name in folders and entry.is_dir(follow_symlinks=False) and not _is_installed(entry):
                    pending.append(f"{name}/")
                elif os.path.isdir(entry) and _is_installed(entry) and not (name in listed and entry.is_symlink()):
                    installed.add(Path(entry))
                elif name in listed or (_BUILT.fullmatch(entry.name) and os.path.isfile(entry)):
                    files.add(name)
                    if entry.is_dir(follow_symlinks=False) and os.path.exists(f"{entry.path}/.git"):
                        add_repository(f"{name}/")

    add_repository("")
    return View(root, frozenset(files), frozenset(installed))


def _tracked(folder: Path) -> set[str]:
    with suppress(GitError):
        return set(tracked_files(folder))
    return set()


def _is_installed(folder: os.DirEntry[str]) -> bool:
    if folder.name == NODE_MODULES or folder.name.endswith(".egg-info"):
        return True
    return any(os.path.exists(f"{folder.path}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _statuses(view: View) -> Iterator[tuple[str, os.stat_result]]:
    for name in view.files:
        with suppress(OSError):
            yield name, os.lstat(f"{view.root}/{name}")


def _copy(source: str, target: str, status: os.stat_result) -> None:
    """With its mode and times, in half the system calls of shutil.copy2."""
    with open(source, "rb", buffering=0) as original, open(target, "xb") as copy:  # noqa: PTH123
        shutil.copyfileobj(original, copy)
        copy.flush()
        os.fchmod(copy.fileno(), status.st_mode & 0o777)
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
