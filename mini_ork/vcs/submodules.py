"""A tree's submodules, taken from the objects that the user has already. No URL is read and nothing is fetched."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import GitError
from mini_ork.vcs.git import git, split_z
from mini_ork.vcs.repository import Listing, Repository, find_repository, list_tree


class Submodule(NamedTuple):
    path: str  # From the root of the outermost repository.
    commit: str
    repository: Repository


class Filled(NamedTuple):
    """A tree as `git clone --recurse-submodules` would write it."""

    listing: Listing
    submodules: tuple[Submodule, ...] = ()  # Outer ones first.
    missing: tuple[tuple[str, str], ...] = ()  # The path and commit of each that the user does not have.


def fill(repository: Repository, tree: str) -> Filled:
    listing = list_tree(repository, tree)
    if not listing.submodules:
        return Filled(listing)
    files: dict[str, str] = {}
    folders: set[str] = set()
    links: set[str] = set()
    found, missing = [], []
    pending = [("", tree, repository)]
    for prefix, revision, owner in pending:  # Grows as it is walked.
        listing = list_tree(owner, revision)
        files |= {prefix + path: entry for path, entry in listing.files.items()}
        folders |= {prefix + path for path in listing.folders}
        links |= {prefix + path for path in listing.submodules}
        for path in sorted(listing.submodules):
            commit = owner.resolve(f"{revision}:{path}")
            if source := _holder(repository, prefix + path, commit):
                found.append(Submodule(prefix + path, commit, source))
                pending.append((f"{prefix}{path}/", commit, source))
            elif path in _cloned_paths(owner, revision):
                missing.append((prefix + path, commit))
    return Filled(Listing(files, frozenset(folders), frozenset(links)), tuple(found), tuple(missing))


def _holder(repository: Repository, path: str, commit: str) -> Repository | None:
    for candidate in _candidates(repository, path):
        with suppress(GitError):
            if candidate.resolve(f"{commit}^{{commit}}"):
                return candidate
    return None


def _candidates(repository: Repository, path: str) -> Iterator[Repository]:
    """The checkout at that path, then every module: a submodule may have moved, or belong to another worktree."""
    if os.path.lexists(repository.root / path / ".git"):
        with suppress(GitError):
            yield find_repository(repository.root / path)
    for git_dir in dict.fromkeys((repository.git_dir, repository.common_dir)):
        for folder, inner, names in os.walk(git_dir / "modules"):
            if "HEAD" in names and "objects" in inner:
                inner[:] = ["modules"] if "modules" in inner else []
                yield Repository(Path(folder), Path(folder), Path(folder))


def _cloned_paths(repository: Repository, revision: str) -> set[str]:
    """A clone leaves a submodule empty if .gitmodules does not name it, or says `update = none`."""
    if ".gitmodules" not in list_tree(repository, revision).files:
        return set()
    listed = git(repository.root, "config", "-z", "--no-includes", "--blob", f"{revision}:.gitmodules", "--list")
    settings = {key: value for key, _, value in (entry.partition("\n") for entry in split_z(listed))}
    names = (key.removesuffix(".path") for key in settings if key.endswith(".path"))
    return {settings[f"{name}.path"] for name in names if settings.get(f"{name}.update") != "none"}
