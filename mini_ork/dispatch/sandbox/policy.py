# ruff: noqa: PTH110, PTH111  # Unlike these, the methods of Path can raise.
"""What one command may reach, whichever sandbox enforces it. A policy only grants: all else is refused."""

import os
import shlex
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mini_ork import resources
from mini_ork.config.project import Project
from mini_ork.context import HOME_NAME
from mini_ork.dispatch.sandbox.toolchains import MOVED, Readable, editable_installs, home_folders, system, toolchains
from mini_ork.dispatch.sandbox.views import PendingView, View, ViewCopy, copy_view, merged, project_view
from mini_ork.folders import hooks_root, storage_root
from mini_ork.process.command import Command

# A grant of the whole home folder does not mean these.
_HOME_SECRETS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".mini-ork"),
    *(".git-credentials", ".config/gh", ".config/gcloud", ".claude", ".claude.json", ".codex", ".local/share/keyrings"),
)
_GIT_LAUNCHER = """\
#!/bin/sh
while [ "$1" = -C ]; do cd "$2" || exit 128; shift 2; done
case $1 in init | clone) exec {git} "$@" ;; esac
case $(pwd -P)/ in
{cases}
esac
exec {git} "$@"
"""


class SandboxPolicy(NamedTuple):
    """What one command may read, write and connect to. No path leads through a link, except in `spellings`."""

    read: frozenset[Path]
    write: frozenset[Path]
    views: tuple[View, ...]
    listed: frozenset[Path]  # Folders that can be listed, though only some of their entries are granted.
    spellings: frozenset[Path]  # Paths that programs use, and that lead through links.
    sockets: frozenset[Path]
    ports: tuple[int, ...]
    network: bool
    scratch: Path
    env: Mapping[str, str]
    snapshot: Callable[[View], ViewCopy]
    masked: frozenset[Path] = frozenset()  # For the user's own command alone: folders to cover with empty ones.


def is_within(path: Path, folders: Container[Path]) -> bool:
    return path in folders or any(parent in folders for parent in path.parents)


class PolicyMaker:
    """Makes the policies of one run's commands, and keeps the views and snapshots that they share."""

    def __init__(self, project: Project, home: Path, project_dir: Path, can_mount: bool = False) -> None:
        self._can_mount = can_mount
        self._project, self._home, self._project_dir = project, home.resolve(), project_dir.resolve()
        state = storage_root()
        self._engine_folders = {self._home, state, hooks_root(), (self._project_dir / HOME_NAME).resolve()}
        self._changed_by_commands = {self._home / "runs", state}
        users_own = [self._project_dir, self._project_dir / ".git", *(Path.home() / name for name in _HOME_SECRETS)]
        self._private = self._engine_folders | _real([*users_own, Path.home()])
        self._lock = threading.Lock()
        self._views: dict[PendingView, View] = {}
        self._merged: dict[frozenset[PendingView], tuple[View, ...]] = {}
        self._snapshots: dict[View, ViewCopy] = {}

    @contextmanager
    def policy(self, command: Command) -> Iterator[SandboxPolicy]:
        """The policy, and a private folder that lasts as long as the command."""
        with tempfile.TemporaryDirectory(prefix="mo-", ignore_cleanup_errors=True) as folder:
            yield self._policy(command, Path(folder).resolve())

    def _policy(self, command: Command, scratch: Path) -> SandboxPolicy:
        grants, env = self._project.sandbox.plus(command.grants), _private_environment(command, scratch)
        granted_read, granted_write, sockets = map(self._granted, (grants.read, grants.write, grants.sockets))
        needed = [path for path in (command.cwd, *command.readable) if not self._is_redirected(path)]
        writable = [path for path in command.writable if not self._is_redirected(path)]
        writable += [scratch / "tmp", scratch / "home"]

        in_place = self._project_dir in _real(needed)
        project = {PendingView(self._project_view, self._project_dir)} if in_place else set()
        installed = [path for view in self._list(project) for path in view.folders]
        tools = self._tools(command.env, [*needed, *installed], in_place)
        whole = [*system(), *needed, *(each for each in tools if isinstance(each, Path)), scratch]
        parts = {each for each in tools if isinstance(each, PendingView)}

        spellings = {*whole, *granted_read, *granted_write, *writable, *sockets, *(part.folder for part in parts)}
        listed = {resources.PACKAGE.parent}
        write = _real(writable) | self._divided(_real(granted_write) - self._engine_folders, listed, spellings)
        wanted = (_real(whole) - self._private) | (_real(granted_read) - self._engine_folders)
        unbounded = _real(needed) if command.trusted else set()
        shown = write | self._divided(wanted - unbounded, listed, spellings)
        homes = _real([*self._engine_folders, Path.home() / ".mini-ork"]) if unbounded else set()
        # Listing every entry around the homes could take more mounts than bubblewrap allows.
        masked = homes if self._can_mount else set()
        shown |= _without(unbounded, homes - masked, listed, spellings)
        parts = {part._replace(folder=part.folder.resolve()) for part in parts if os.path.exists(part.folder)}
        views = self._list({part for part in project | parts if not is_within(part.folder, shown)})
        beside = {folder for view in views for folder in view.folders}
        shown |= self._divided(_real(beside) - self._private, listed, spellings)
        return SandboxPolicy(
            read=frozenset(path for path in shown - write if _needs_grant(path, shown, masked, write)),
            write=frozenset(path for path in write if not is_within(path.parent, write)),
            views=views,
            listed=frozenset(listed),
            spellings=frozenset(path.absolute() for path in spellings | beside if _has_links(path)),
            sockets=frozenset(_real(sockets)),
            ports=grants.ports,
            network=grants.network or command.network,
            scratch=scratch,
            env=env,
            snapshot=self._snapshot,
            masked=frozenset(masked),
        )

    def _granted(self, paths: Iterable[str]) -> list[Path]:
        return [self._project_dir / os.path.expanduser(path) for path in paths]

    def _is_redirected(self, path: Path) -> bool:
        """Whether an earlier command put a link in the path's place, which would grant whatever the link leads to."""
        return is_within(path, self._changed_by_commands) and os.path.realpath(path) != str(path)

    def _tools(self, env: Mapping[str, str], needed: list[Path], in_place: bool) -> set[Readable]:
        tools = toolchains(env, needed)
        environments = (each for each in (*tools, *needed) if isinstance(each, Path))
        sources = editable_installs(each for each in environments if not is_within(each, self._changed_by_commands))
        for source in sources:
            path = (source if isinstance(source, Path) else source.folder).resolve()
            # Imports from the user's checkout are led to the worktree, and the engine's own code is listed already.
            if (in_place or not path.is_relative_to(self._project_dir)) and path != resources.PACKAGE.parent:
                tools.add(source)
        return tools

    def _divided(self, paths: Iterable[Path], listed: set[Path], spellings: set[Path]) -> set[Path]:
        return _without(paths, self._private, listed, spellings)

    def _project_view(self, root: Path) -> View:
        return project_view(root, self._home, self._project.copy, self._store)

    def _list(self, parts: set[PendingView]) -> tuple[View, ...]:
        with self._lock:
            if (key := frozenset(parts)) not in self._merged:
                self._views |= {part: part.select(part.folder) for part in parts if part not in self._views}
                self._merged[key] = merged(self._views[part] for part in parts)
            return self._merged[key]

    def _snapshot(self, view: View) -> ViewCopy:
        with self._lock:
            if view not in self._snapshots:
                self._snapshots[view] = copy_view(view, Path(tempfile.mkdtemp(dir=self._store)))
            return self._snapshots[view]

    @cached_property
    def _store(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="mo-views-")).resolve()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder


def environment_without_mounts(env: Mapping[str, str], policy: SandboxPolicy) -> dict[str, str]:
    """Where nothing can be mounted over the project's .git, a script on PATH leads git to the mirror.

    GIT_DIR in the environment would also capture the repositories that a command makes for itself.
    """
    mirrors = sorted((each for view in policy.views for each in view.mirrors), reverse=True)  # Innermost first.
    search = env.get("PATH", os.defpath)
    if not mirrors or not (git := shutil.which("git", path=search)):
        return dict(env)
    quoted = [(shlex.quote(str(checkout)), shlex.quote(str(git_dir))) for checkout, git_dir in mirrors]
    cases = (f"  {checkout}/*) export GIT_WORK_TREE={checkout} GIT_DIR={git_dir} ;;" for checkout, git_dir in quoted)
    launcher = policy.scratch / "bin/git"
    launcher.parent.mkdir()
    launcher.write_bytes(os.fsencode(_GIT_LAUNCHER.format(git=shlex.quote(git), cases="\n".join(cases))))
    launcher.chmod(0o700)
    return {**env, "PATH": f"{launcher.parent}{os.pathsep}{search}"}


def _needs_grant(path: Path, shown: set[Path], masked: set[Path], write: set[Path]) -> bool:
    """Whether no grant of a folder above shows it already."""
    is_covered = is_within(path.parent, masked) and not is_within(path.parent, write)
    return is_covered or not is_within(path.parent, shown)


def _without(paths: Iterable[Path], private: set[Path], listed: set[Path], spellings: set[Path]) -> set[Path]:
    """`paths`, where a folder that holds a private place is replaced by its other entries.

    Adds each such folder to `listed`, and the links in it to `spellings`.
    """
    above = {parent for path in private for parent in path.parents}
    found: set[Path] = set()
    for path in paths:
        if path not in above:
            found.add(path)
            continue
        listed.add(path)
        with suppress(OSError):
            entries = set(path.iterdir()) - private
            links = {entry for entry in entries if entry.is_symlink()}
            spellings |= links
            found |= _without(entries - links, private, listed, spellings)
    return found


def _real(paths: Iterable[Path]) -> set[Path]:
    return {path.resolve() for path in paths if os.path.exists(path)}


def _has_links(path: Path) -> bool:
    return os.path.exists(path) and os.path.realpath(path) != str(path)


def _private_environment(command: Command, scratch: Path) -> dict[str, str]:
    """An empty home folder takes every cache but the command's own. Links lead to what the real one has installed."""
    env, own = command.env, set(map(str, command.writable))
    moved = {name for name in MOVED if env.get(name) not in own}
    for name in ("tmp", "home"):
        (scratch / name).mkdir()
    for usual, place in home_folders(env).items():
        link = scratch / "home" / usual
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(place)
    kept = {name: value for name, value in env.items() if name not in moved and not name.startswith("XDG_")}
    no_system_git = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}  # Git stops at a file that it cannot read.
    return {**kept, **no_system_git, "HOME": str(scratch / "home"), "TMPDIR": str(scratch / "tmp")}
