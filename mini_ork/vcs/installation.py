"""Installed dependencies: the ignored files that a project's install commands make, and their package cache.

They are made once, in a checkout that no run works in. Runs then link to them as they do to the user's own.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from mini_ork.atomic import write_atomically
from mini_ork.context import environ
from mini_ork.locks import locked
from mini_ork.vcs import files
from mini_ork.vcs.checkout import Checkout
from mini_ork.vcs.git import join_z, split_z
from mini_ork.vcs.mirror import Mirror, git_dir_of
from mini_ork.vcs.provision import DEPENDENCY_FOLDERS, Provision
from mini_ork.vcs.repository import Repository

RECORD = "installed"  # Describes an installation, in its own folder and in that of each run which uses it.
BORROWED = "borrowed"  # In a run's folder: a subfolder with a record for each further installation that it uses.
_SPARE = 3  # Kept besides those that a run borrows.
# How package managers reach a registry and log in to it. None of these says where to install.
_REGISTRY_VARIABLE = re.compile(
    r"(?i)(https?|all|no)_proxy|go(proxy|private|noproxy|sumdb|nosumdb)|curl_ca_bundle|netrc|npm_token|node_auth_token"
    r"|(pip|uv|poetry|npm_config|yarn|corepack|cargo)_\w*"
    r"(index|registr|find_links|auth|token|basic|cert|cafile|trusted|tls|proxy|config_file|userconfig)\w*"
)
# Settings and logins, from the user's home folder.
_SETTINGS = (
    *(".netrc", ".npmrc", ".yarnrc", ".yarnrc.yml", ".pip", ".gemrc", ".bundle/config", ".gitconfig", ".ssh"),
    *(".git-credentials", ".cargo/config.toml", ".cargo/credentials.toml", ".gradle/gradle.properties"),
    *(f".config/{tool}" for tool in ("pip", "uv", "pypoetry", "pnpm", "go/env", "git", "gh", "mise")),
    *(f"Library/Application Support/{tool}" for tool in ("pip", "pypoetry", "go/env")),
)
# Packages that tools keep outside a project: their folder, and the variable and value that lead a tool there.
_DOWNLOADS = (
    (".cargo/registry", "CARGO_HOME", "{home}/.cargo"),
    (".cargo/git", "CARGO_HOME", "{home}/.cargo"),
    ("go/pkg/mod", "GOMODCACHE", "{home}/go/pkg/mod"),
    (".m2/repository", "MAVEN_OPTS", "-Dmaven.repo.local={home}/.m2/repository"),
    (".cache/node/corepack", "COREPACK_HOME", "{home}/.cache/node/corepack"),
    (".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH", "{home}/.cache/ms-playwright"),
    (".yarn/berry", "YARN_GLOBAL_FOLDER", "{home}/.yarn/berry"),
)
_CACHES = {
    "HOME": "",
    "XDG_CACHE_HOME": ".cache",
    "UV_CACHE_DIR": ".cache/uv",
    "PIP_CACHE_DIR": ".cache/pip",
    "GOCACHE": ".cache/go-build",
    "GRADLE_USER_HOME": ".gradle",
    "npm_config_cache": ".npm",
    "PNPM_HOME": ".pnpm",
}


class Installation(NamedTuple):
    """The paths that install commands made in the checkout `root`."""

    root: Path
    paths: tuple[str, ...]

    @property
    def provisions(self) -> list[Provision]:
        """Dependency folders are linked, and all else is copied."""
        return [Provision(self.root, path, linked=_holds_dependencies(self.root / path)) for path in self.paths]

    def save(self, folder: Path) -> None:
        write_atomically(folder / RECORD, join_z([str(self.root), *self.paths]))


class PackageCache:
    """The home folder of a project's install commands, so that package managers leave the user's caches alone."""

    def __init__(self, storage: Path) -> None:
        self.path = storage / "packages"

    def prepare(self, toolchains: Mapping[str, Path]) -> dict[str, str]:
        """Link the user's settings and `toolchains` into it. Returns the variables for an install command."""
        self.path.mkdir(exist_ok=True)
        links = {name: Path.home() / name for name in _SETTINGS} | dict(toolchains)
        for name in links.keys() - {folder for folder, _, _ in _DOWNLOADS}:
            if os.access(links[name], os.R_OK) and not os.path.lexists(self.path / name):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).symlink_to(links[name])
        caches = {name: str(self.path / folder) for name, folder in _CACHES.items()}
        return caches | {name: value.format(home=self.path) for _, name, value in _DOWNLOADS}

    @property
    def settings(self) -> tuple[Path, ...]:
        """The user's files that it links to. Only an install command may be given them."""
        return tuple(Path.home() / name for name in _SETTINGS)

    @property
    def downloads(self) -> tuple[Path, ...]:
        """The folders of packages that the project's other commands need to read."""
        return tuple(self.path / folder for folder, _, _ in _DOWNLOADS if (self.path / folder).is_dir())

    @property
    def variables(self) -> dict[str, str]:
        """The variables that lead those commands to `downloads`."""
        filled = ((name, value) for folder, name, value in _DOWNLOADS if (self.path / folder).is_dir())
        return {name: value.format(home=self.path) for name, value in filled}


def load_installation(folder: Path) -> Installation | None:
    if not (folder / RECORD).is_file():
        return None
    root, *paths = split_z(os.fsdecode((folder / RECORD).read_bytes()))
    return Installation(Path(root), tuple(paths))


def install(
    folder: Path,
    repository: Repository,
    commit: str,
    tree: str,
    copies: Iterable[Provision],
    commands: Callable[[Path], None],
) -> Installation:
    """The installation in `folder`. If there is none, `commands` make it in a checkout of `tree`."""
    with files.explained(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.with_suffix(".lock")):
            found = load_installation(folder)
            if found and all(os.path.lexists(found.root / path) for path in found.paths):
                (folder / RECORD).touch()
                return found
            _delete(folder)
            try:
                made = _make(folder / "main", repository, commit, tree, copies, commands)
            except BaseException:
                files.delete(folder)
                raise
            made.save(folder)
            return made


def drop_unused(installations: Path, borrowers: Iterable[Path]) -> None:
    """Delete the installations that no run uses, apart from the few that were used last."""
    folders = [folder for run in borrowers for folder in (run, *run.glob(f"{BORROWED}/*"))]
    borrowed = {each.root.parent for each in map(load_installation, folders) if each}
    with files.explained(installations), locked(installations / "dropping.lock"):
        records = sorted(installations.glob(f"*/{RECORD}"), key=lambda record: record.stat().st_mtime_ns)
        for record in [each for each in records if each.parent not in borrowed][:-_SPARE]:
            with locked(record.parent.with_suffix(".lock")):
                _delete(record.parent)


def registry_variables() -> dict[str, str]:
    """The user's variables that tell package managers how to reach a registry."""
    return {name: value for name, value in environ().items() if _REGISTRY_VARIABLE.fullmatch(name)}


def _make(
    root: Path,
    repository: Repository,
    commit: str,
    tree: str,
    copies: Iterable[Provision],
    commands: Callable[[Path], None],
) -> Installation:
    checkout = Checkout(repository, root, Mirror(repository), commit, tree)
    checkout.provisions = {each.path: each for each in copies}
    checkout.restore(tree)
    checkout.attach_submodules()
    commands(root)
    paths = checkout.ignored()
    files.delete(git_dir_of(root))
    _keep_only(root, paths)
    return Installation(root, tuple(sorted(paths)))


def _keep_only(root: Path, paths: Collection[str]) -> None:
    """With the sources gone, no editable install or link can make them stand in for the code under test."""
    above = {parent for path in paths for parent in files.parents(path)}
    for path in files.scan(root, paths).keys() - above:
        if above.issuperset(files.parents(path)):
            files.delete(root / path)


def _delete(folder: Path) -> None:
    (folder / RECORD).unlink(missing_ok=True)  # First, so that no remnant looks whole.
    files.delete(folder)


def _holds_dependencies(folder: Path) -> bool:
    return files.is_folder(folder) and (folder.name in DEPENDENCY_FOLDERS or (folder / "pyvenv.cfg").is_file())
