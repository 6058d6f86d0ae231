# ruff: noqa: PTH110, PTH111, PTH113  # Unlike these, the methods of Path can raise.
"""What one command may reach, whichever sandbox enforces it."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.project import Project
from mini_ork.dispatch.process import Command, base_environment
from mini_ork.dispatch.sandbox_checkout import copied, unshown
from mini_ork.dispatch.sandbox_toolchains import MOVED, SYSTEM, editable_installs, home_folders, toolchains
from mini_ork.state.home import project_storage, storage_root

_SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_HOME_SECRETS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".mini-ork"),
    *(".git-credentials", ".config/gh", ".config/gcloud", ".claude", ".claude.json", ".codex", ".local/share/keyrings"),
)
_CREDENTIAL = re.compile(rb"(?i)https?://[^/\s]*@|://[^/\s]*:[^/\s]*@|header|pass|token|secret|key\s*=|helper\s*=")
_GIT_FORMAT = r"^(core\.(repositoryformatversion|filemode|bare|symlinks|ignorecase|autocrlf|worktree)|extensions\..*)$"
_MOST_HIDDEN = 500


class Access(Enum):
    HIDDEN = auto()
    READ = auto()
    WRITE = auto()


Rules = dict[Path, Access]


class Policy(NamedTuple):
    rules: Rules  # By real path. The rule of the nearest folder decides, and what has none is hidden.
    spellings: frozenset[Path]  # The same paths as programs name them, perhaps through links.
    stand_ins: Mapping[Path, Path]  # For a hidden file, a harmless one to show in its place.
    sockets: tuple[Path, ...]
    ports: tuple[int, ...]
    network: bool
    scratch: Path
    env: Mapping[str, str]


def access_to(path: Path, rules: Rules) -> Access:
    return next((rules[each] for each in (path, *path.parents) if each in rules), Access.HIDDEN)


@contextmanager
def confined(command: Command, project: Project, home: Path, project_dir: Path) -> Iterator[Policy]:
    """The policy, and a private folder that lasts as long as the command."""
    with tempfile.TemporaryDirectory(prefix="mo-", ignore_cleanup_errors=True) as folder:
        scratch, grants = Path(folder).resolve(), project.sandbox
        env = _private_environment(command.env, scratch)
        read, write, sockets = (_granted(paths, project_dir) for paths in (grants.read, grants.write, grants.sockets))
        needed = [path for path in (command.cwd, *command.readable) if not _redirected(path, home)]
        tools = {*map(Path, SYSTEM), *toolchains(command.env, needed)}
        rules = _surroundings(tools, needed, home, project_dir)
        if project_dir in (path.resolve() for path in needed):
            rules = _in_place(project_dir, project.copy, [*read, *write], home) | rules
        else:
            rules.pop(project_dir, None)
            rules = _tracked_files(project_dir, home) | rules
        writable = [*command.writable, *write, scratch / "tmp", scratch / "home"]
        rules |= _each([*needed, *read, scratch], Access.READ)
        rules |= _each([home], Access.HIDDEN)
        rules = _with_writable(rules, _each(writable, Access.WRITE))
        stand_ins = _git_stand_ins([project_dir / ".git", *command.readable], rules, scratch)
        rules |= _each(stand_ins, Access.HIDDEN)
        spellings = frozenset(path.absolute() for path in (*tools, *needed, *read, *writable, *sockets))
        reachable = tuple(_each(sockets, Access.READ))
        network = grants.network or command.network
        yield Policy(_needed(rules), spellings, stand_ins, reachable, grants.ports, network, scratch, env)


def _granted(paths: Iterable[str], project_dir: Path) -> list[Path]:
    return [project_dir / os.path.expanduser(path) for path in paths]


def _redirected(path: Path, home: Path) -> bool:
    """An earlier command may have put a link in its place, to be granted whatever that leads to."""
    written = (project_storage(home) / "worktrees", home / "runs")
    return any(map(path.is_relative_to, written)) and Path(os.path.realpath(path)) != path


def _each(paths: Iterable[Path], access: Access) -> Rules:
    return {path.resolve(): access for path in paths if os.path.exists(path)}


def _surroundings(tools: set[Path], needed: list[Path], home: Path, project_dir: Path) -> Rules:
    """What a command may read without asking."""
    users_own = [path for path in (*tools, *needed) if not any(map(path.is_relative_to, (home, storage_root())))]
    sources = [path for path in editable_installs(users_own) if not path.resolve().is_relative_to(project_dir)]
    private = [source / name for source in sources for name in (".env", ".git", ".mini-ork")]
    secrets = [*private, *map(Path, _SYSTEM_SECRETS), *(Path.home() / name for name in _HOME_SECRETS)]
    return _each([*tools, *sources], Access.READ) | _each(secrets, Access.HIDDEN)


def _in_place(project_dir: Path, copy: tuple[str, ...], granted: list[Path], home: Path) -> Rules:
    """A run without a worktree is kept from the ignored files that a worktree would lack."""
    copies = [path for path in copied(project_dir, copy) if not path.is_relative_to(home)]
    spared = {home, *copies, *(path.resolve() for path in granted)}
    return _each(unshown(project_dir, spared), Access.HIDDEN) | _each(copies, Access.READ)


def _tracked_files(project_dir: Path, home: Path) -> Rules:
    """Editable installs point into the user's checkout, and tools in a worktree search upward into it for settings."""
    listing = _git("-C", project_dir, "ls-files", "--others", "--directory", "-z")
    names = [os.fsdecode(name) for name in listing.stdout.split(b"\0") if name and b"__pycache__" not in name]
    others = [project_dir / name for name in names]
    others = [path for path in others if not path.is_symlink() and not path.is_relative_to(home)]
    if listing.returncode or len(others) > _MOST_HIDDEN:
        return {project_dir: Access.HIDDEN}
    return {project_dir: Access.READ} | _each(others, Access.HIDDEN)


def _with_writable(rules: Rules, writable: Rules) -> Rules:
    """Asking to read part of a writable folder takes nothing away."""
    hidden = {path: access for path, access in rules.items() if access is Access.HIDDEN}
    bounds = hidden | writable
    return {path: access for path, access in rules.items() if access_to(path, bounds) is not Access.WRITE} | writable


def _needed(rules: Rules) -> Rules:
    """Outermost first, and without those that repeat the rule above them."""
    return {
        path: rules[path] for path in sorted(rules) if not path.name or rules[path] is not access_to(path.parent, rules)
    }


def _git_stand_ins(folders: Iterable[Path], rules: Rules, scratch: Path) -> dict[Path, Path]:
    """For each git configuration that may hold a credential, one that only says how the repository is stored."""
    stand_ins: dict[Path, Path] = {}
    for folder in {each.resolve() for each in folders if os.path.isfile(each / "HEAD")}:
        modules = (file for depth in range(1, 4) for file in folder.glob(f"modules/{'*/' * depth}config"))
        for file in (*folder.glob("config*"), *modules):
            if file.is_file() and access_to(file, rules) is not Access.HIDDEN and _CREDENTIAL.search(file.read_bytes()):
                stand_ins[file] = scratch / f"git-config-{len(stand_ins)}"
                stand_ins[file].write_bytes(_storage_settings(file))
    return stand_ins


def _storage_settings(config: Path) -> bytes:
    settings = _git("config", "--file", config, "--get-regexp", _GIT_FORMAT).stdout
    return re.sub(rb"(?m)^(\w+)\.(\S+) ", rb"[\1]\n\2 = ", settings)


def _git(*arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], env=base_environment(), stdin=subprocess.DEVNULL, capture_output=True)


def _private_environment(env: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """An empty home folder takes every tool's cache. Links in it lead to what is installed in the real one."""
    for name in ("tmp", "home"):
        (scratch / name).mkdir()
    for usual, place in home_folders(env).items():
        link = scratch / "home" / usual
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(place)
    kept = {name: value for name, value in env.items() if name not in MOVED and not name.startswith("XDG_")}
    return {**kept, "HOME": str(scratch / "home"), "TMPDIR": str(scratch / "tmp")}
