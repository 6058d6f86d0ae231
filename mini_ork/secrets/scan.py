"""Find the keys that a change in git adds: in text, binary files, link targets and file names."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from mini_ork.secrets.vault import Redactor
from mini_ork.vcs.git import git, git_bytes, split_z

_RAW = ("diff-tree", "-r", "-z", "--raw", "--no-renames")
_NO_BLOB = ("000000", "160000")  # The modes of an absent file and of a submodule.
_BLOBS_AT_ONCE = 200


class Change(NamedTuple):
    path: str
    mode: str
    blob: str
    earlier: tuple[str, ...]  # The blobs that it replaces: none for a new file, and several in a merge.


def changes_between(repo: Path, old: str, new: str) -> list[Change]:
    return list(_changes(git(repo, *_RAW, old, new, "--")))


def files_adding_keys(repo: Path, redactor: Redactor, old: str, new: str) -> list[str]:
    """A key that the file held before does not count."""
    return _adding_keys(repo, redactor, changes_between(repo, old, new)) if redactor.knows_a_secret else []


def commits_add_keys(repo: Path, redactor: Redactor, *revisions: str) -> bool:
    """Whether any commit that `git rev-list` selects adds a key, even if a later one takes it out."""
    commits = git(repo, "rev-list", *revisions, "--")
    raw = git(repo, *_RAW, "--stdin", "--root", "-c", "--no-commit-id", stdin=f"{commits}\n") if commits else ""
    return bool(_adding_keys(repo, redactor, list(_changes(raw))))


def with_contents(repo: Path, changes: list[Change]) -> Iterator[tuple[Change, bytes]]:
    for start in range(0, len(changes), _BLOBS_AT_ONCE):
        batch = changes[start : start + _BLOBS_AT_ONCE]
        answers = BytesIO(git_bytes(repo, "cat-file", "--batch", stdin="".join(f"{each.blob}\n" for each in batch)))
        for change in batch:
            size = int(answers.readline().split()[2])
            yield change, answers.read(size)
            answers.read(1)  # The line break after each blob.


def _changes(raw: str) -> Iterator[Change]:
    """Each record holds the mode of every side, then the blob of every side, then a status. The result is last."""
    fields = split_z(raw)
    for record, path in zip(fields[::2], fields[1::2], strict=True):
        words = record.lstrip(":").split()[:-1]
        *parents, (mode, blob) = zip(words[: len(words) // 2], words[len(words) // 2 :], strict=True)
        if mode not in _NO_BLOB:
            yield Change(path, mode, blob, tuple(old for old_mode, old in parents if old_mode not in _NO_BLOB))


def _adding_keys(repo: Path, redactor: Redactor, changes: list[Change]) -> list[str]:
    found = []
    for change, content in with_contents(repo, changes):
        keys = redactor.count(content)
        for blob in change.earlier if keys else ():
            keys -= redactor.count(git_bytes(repo, "cat-file", "blob", blob))
        if keys or (not change.earlier and redactor.clean(change.path) != change.path):
            found.append(change.path)
    return found
