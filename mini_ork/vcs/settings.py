"""The settings by which a change is judged: the base's files and the user's untracked ones, never the change's."""

import hashlib
import os
import posixpath
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.home import private_folder
from mini_ork.vcs.base import AUTHORED
from mini_ork.vcs.files import is_cache
from mini_ork.vcs.git import git, git_bytes, split_z
from mini_ork.vcs.repository import Repository

_LINK, _EXECUTABLE, _FILE, _SUBMODULE = "120000", "100755", "100644", "160000"
_JUDGES_SETTINGS = ("config/project.yaml", "verifiers")


class _File(NamedTuple):
    mode: str
    content: bytes


def judge_settings(repository: Repository, home: Path, base: str) -> Path:
    """The folder to read config/project.yaml and verifiers/ from. It is `home` unless the checkout changed them."""
    return as_on_base(repository, home, base, home, _JUDGES_SETTINGS)


def as_on_base(repository: Repository, home: Path, base: str, folder: Path, parts: Sequence[str] = (".",)) -> Path:
    """`folder`, or a copy of its `parts` in the home's cache if their tracked files differ from the base's."""
    for spelling in dict.fromkeys((Path(os.path.normpath(folder.absolute())), folder.resolve())):
        if spelling.is_relative_to(repository.root):
            inside = spelling.relative_to(repository.root)
            paths, entries = _entries(repository, base, [(inside / part).as_posix() for part in parts])
            if _git(repository, "diff", "--name-only", "--no-ext-diff", "--no-renames", "-z", base, "--", *paths):
                return _stored(home, {**_untracked(repository, paths), **_read(repository, entries)}) / inside
    return folder


def refuse_tracked_state(repository: Repository, home: Path) -> None:
    """A database or cache that came with a change could hold approvals, test results or code."""
    if not home.is_relative_to(repository.root) or home == repository.root:
        return
    prefix = home.relative_to(repository.root).as_posix()
    for path in split_z(git(repository.root, "ls-files", "-z", "--", f":(icase,literal){prefix}")):
        name, in_folder, _ = path[len(prefix) + 1 :].partition("/")
        is_text = not in_folder and (name.startswith(".git") or name.endswith((".md", ".txt")))
        if name not in AUTHORED and not is_text:
            fix = f"only {', '.join(AUTHORED)} belong in git: `git rm --cached` it, or set MINI_ORK_HOME"
            raise MiniOrkError(f"git tracks {path}, where mini-ork keeps its records", fix)


def _git(repository: Repository, *args: str) -> list[str]:
    return split_z(git(repository.root, *args, env={"GIT_LITERAL_PATHSPECS": "1"}))


def _entries(repository: Repository, base: str, paths: list[str]) -> tuple[list[str], dict[str, tuple[str, str]]]:
    """The paths, with those that links among them lead to, and the mode and object of the base's files there."""
    entries: dict[str, tuple[str, str]] = {}
    unread = paths
    while unread:
        lines = (line.split("\t", 1) for line in _git(repository, "ls-tree", "-r", "-z", base, "--", *unread))
        found = {path: (facts.split()[0], facts.split()[2]) for facts, path in lines}
        entries |= found
        links = {path: blob for path, (mode, blob) in found.items() if mode == _LINK}
        targets = {
            posixpath.normpath(posixpath.join(posixpath.dirname(path), git(repository.root, "cat-file", "blob", blob)))
            for path, blob in links.items()
        }
        unread = sorted(path for path in targets.difference(paths) if path.split("/")[0] not in ("", ".."))
        paths = [*paths, *unread]
    return paths, entries


def _read(repository: Repository, entries: dict[str, tuple[str, str]]) -> dict[str, _File]:
    return {
        path: _File(mode, git_bytes(repository.root, "cat-file", "blob", blob))
        for path, (mode, blob) in entries.items()
        if mode != _SUBMODULE
    }


def _untracked(repository: Repository, paths: list[str]) -> dict[str, _File]:
    files = {path: repository.root / path for path in _git(repository, "ls-files", "--others", "-z", "--", *paths)}
    return {
        path: _File(_EXECUTABLE if os.access(file, os.X_OK) else _FILE, file.read_bytes())
        for path, file in files.items()
        if file.is_file() and not is_cache(path)
    }


def _stored(home: Path, files: dict[str, _File]) -> Path:
    """A folder that is named by its contents, and is whole or absent."""
    cache = private_folder(home, "cache")
    folder = cache / f"settings-{hashlib.sha256(ascii(sorted(files.items())).encode()).hexdigest()[:24]}"
    if folder.is_dir():
        return folder
    with tempfile.TemporaryDirectory(dir=cache) as name:
        (draft := Path(name, "draft")).mkdir()
        # Links come last, so that nothing is written through one.
        for path, file in sorted(files.items(), key=lambda item: item[1].mode == _LINK):
            place = draft / path
            place.parent.mkdir(parents=True, exist_ok=True)
            if file.mode != _LINK:
                place.write_bytes(file.content)
                place.chmod(0o700 if file.mode == _EXECUTABLE else 0o600)
            elif not place.exists():
                place.symlink_to(os.fsdecode(file.content))
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process stored the same files first.
                raise
    return folder
