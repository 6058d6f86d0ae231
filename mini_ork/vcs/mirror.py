"""A small git directory that shows the user's history and nothing else of their `.git`.

It is for the people, agents and tests that run git in a checkout; the engine reads none of it. It has plain settings,
a snapshot of the branches and tags, and borrows the user's objects as gitrepository-layout(5) describes. Remotes,
hooks, filters and whatever else lies in `.git` stay out, and the user's repository does not know of it.
"""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from mini_ork.vcs import files
from mini_ork.vcs.git import git, git_bytes, split_z
from mini_ork.vcs.repository import Repository

_PLAIN_SETTINGS = r"^(core\.(filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol)|user\.(name|email))$"
_COPIED = ("shallow", "info/exclude")


class Mirror:
    """Reads the repository once, and writes any number of git directories from what it read."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    @cached_property
    def object_folders(self) -> tuple[Path, ...]:
        """What git must be able to read besides the mirror: the user's objects, and those that they borrow."""
        own = self._repository.common_dir / "objects"
        if not (own / "info/alternates").exists():
            return (own.resolve(),)
        lines = git(self._repository.root, "count-objects", "-v", settings=["core.quotePath=false"]).split("\n")
        borrowed = [Path(line.removeprefix("alternate: ")) for line in lines if line.startswith("alternate: ")]
        return tuple(folder.resolve() for folder in (own, *borrowed))

    def write(self, git_dir: Path, head: str, own_files: Mapping[str, bytes]) -> None:
        """Make `git_dir` a mirror with that HEAD and those further files, whatever was committed or staged there."""
        wanted = {**self._shared_files, "HEAD": os.fsencode(f"{head}\n"), **own_files}
        if files.is_folder(git_dir):
            found = {path for path, stamp in files.scan(git_dir).items() if stamp is not files.FOLDER}
            if found == wanted.keys() and all(_holds(git_dir / name, data) for name, data in wanted.items()):
                return
        files.delete(git_dir)
        (git_dir / "refs").mkdir(parents=True)
        for name, content in wanted.items():
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (git_dir / name).write_bytes(content)

    def attach(self, checkout: Path, head: str, index: bytes) -> None:
        """Give `checkout` a mirror beside it, detached at `head`."""
        self.write(git_dir_of(checkout), head, {"index": index})
        pointer, content = checkout / ".git", os.fsencode(f"gitdir: {git_dir_of(checkout)}\n")
        if not _holds(pointer, content):
            files.delete(pointer)
            pointer.write_bytes(content)

    @cached_property
    def _shared_files(self) -> dict[str, bytes]:
        root, common = self._repository.root, self._repository.common_dir
        refs = ("--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
        return {
            "config": os.fsencode(self._config()),
            "packed-refs": git_bytes(root, "for-each-ref", *refs),
            "objects/info/alternates": os.fsencode("".join(f"{folder}\n" for folder in self.object_folders)),
            **{name: (common / name).read_bytes() for name in _COPIED if (common / name).is_file()},
        }

    def _config(self) -> str:
        root = self._repository.root
        found = split_z(self._repository.setting("-z", "--get-regexp", _PLAIN_SETTINGS))
        entries = (entry.partition("\n") for entry in found)
        settings = {key: value if has_value else "true" for key, has_value, value in entries}
        settings["core.repositoryformatversion"] = "0"
        if (object_format := git(root, "rev-parse", "--show-object-format")) != "sha1":
            settings |= {"core.repositoryformatversion": "1", "extensions.objectformat": object_format}
        return "".join(_config_entry(key, value) for key, value in settings.items())


def git_dir_of(checkout: Path) -> Path:
    return checkout.with_suffix(".git")


def mirror_checkout(repository: Repository, git_dir: Path) -> tuple[Path, ...]:
    """Write a mirror of the user's own checkout, with its HEAD and index. Returns the object folders that it needs."""
    branch = git(repository.root, "symbolic-ref", "--quiet", "HEAD", codes=(0, 1))
    indexes = (*repository.git_dir.glob("index"), *repository.git_dir.glob("sharedindex.*"))
    mirror = Mirror(repository)
    head = f"ref: {branch}" if branch else repository.resolve("HEAD")
    mirror.write(git_dir, head, {file.name: file.read_bytes() for file in indexes})
    return mirror.object_folders


def _config_entry(key: str, value: str) -> str:
    section, _, name = key.partition(".")
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'[{section}]\n\t{name} = "{escaped}"\n'


def _holds(file: Path, content: bytes) -> bool:
    is_plain = file.is_file() and not file.is_symlink()
    return is_plain and file.stat().st_size == len(content) and file.read_bytes() == content
