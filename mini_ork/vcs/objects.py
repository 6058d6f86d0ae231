"""Git's object store: reading and writing blobs, and listing those that a change adds."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from mini_ork.vcs.git import git, git_bytes, join_lines, split_z
from mini_ork.vcs.repository import SUBMODULE_MODE

_RAW_DIFF = ("diff-tree", "-r", "-z", "--raw", "--no-renames")
_NO_BLOB = ("000000", SUBMODULE_MODE)  # The modes of an absent file and of a submodule.
_BLOBS_AT_ONCE = 200


class ChangedBlob(NamedTuple):
    path: str
    mode: str
    blob: str
    earlier: tuple[str, ...]  # The blobs that it replaces: none for a new file, and several in a merge.


def read_blob(root: Path, name: str) -> bytes:
    return git_bytes(root, "cat-file", "blob", name)


def read_blobs(root: Path, names: Sequence[str]) -> dict[str, bytes]:
    """Many blobs with one call of git. A name that git does not know is left out."""
    if not names:
        return {}
    found = {}
    answers = BytesIO(git_bytes(root, "cat-file", "--batch", stdin=join_lines(names)))
    for name in names:
        size = answers.readline().split()[-1]
        if size.isdigit():
            found[name] = answers.read(int(size))
            answers.read(1)  # The line break after each blob.
    return found


def write_blob(root: Path, content: bytes) -> str:
    return git(root, "hash-object", "-w", "--no-filters", "--stdin", stdin=os.fsdecode(content))


def empty_tree(root: Path) -> str:
    return git(root, "hash-object", "-t", "tree", "--stdin")


def object_types(root: Path, names: Sequence[str]) -> dict[str, str]:
    """Each name's type: "commit", "tree", "blob", "tag" or "missing"."""
    lines = git(root, "cat-file", "--batch-check", stdin=join_lines(names)).splitlines() if names else []
    return {name: kind for name, kind, *_ in map(str.split, lines)}


def commit_files(
    root: Path, ref: str, message: str, files: Mapping[str, bytes], parent: str = "", merged: Iterable[str] = ()
) -> str:
    """Commit the tree of `parent` plus `files`, as mini-ork, and point `ref` at it. `merged` are further parents."""
    script = [f"commit {ref}\nmark :1\ncommitter mini-ork <mini-ork@localhost> now\n", _data(message.encode())]
    if parent:
        script.append(f"from {parent}\n")
    script += [f"merge {commit}\n" for commit in merged]
    script += [f"M 100644 inline {name}\n{_data(content)}" for name, content in files.items()]
    options = ("--quiet", "--force", "--done", "--date-format=now")
    return git(root, "fast-import", *options, stdin="".join(script) + "\nget-mark :1\ndone\n")


def changed_blobs(root: Path, old: str, new: str) -> list[ChangedBlob]:
    """The files that `new` adds or changes."""
    return list(_parse_raw_diff(git(root, *_RAW_DIFF, old, new, "--")))


def unpushed_blobs(root: Path, head: str, pushed: str = "") -> list[ChangedBlob]:
    """The files that each commit in the history of `head` adds or changes, unless a remote or `pushed` has it."""
    known = ["--remotes", pushed] if pushed else ["--remotes"]
    commits = git(root, "rev-list", "--ignore-missing", head, "--not", *known, "--")
    if not commits:
        return []
    raw = git(root, *_RAW_DIFF, "--stdin", "--root", "-c", "--no-commit-id", stdin=f"{commits}\n")
    return list(_parse_raw_diff(raw))


def with_contents(root: Path, changes: Sequence[ChangedBlob]) -> Iterator[tuple[ChangedBlob, bytes]]:
    """Each change with its new content, read in batches to bound memory."""
    for start in range(0, len(changes), _BLOBS_AT_ONCE):
        batch = changes[start : start + _BLOBS_AT_ONCE]
        contents = read_blobs(root, [change.blob for change in batch])
        for change in batch:
            yield change, contents[change.blob]


def _data(content: bytes) -> str:
    return f"data {len(content)}\n{os.fsdecode(content)}\n"


def _parse_raw_diff(raw: str) -> Iterator[ChangedBlob]:
    """Each record holds the mode of every side, then the blob of every side, then a status. The result is last."""
    fields = split_z(raw)
    for record, path in zip(fields[::2], fields[1::2], strict=True):
        words = record.lstrip(":").split()[:-1]
        *parents, (mode, blob) = zip(words[: len(words) // 2], words[len(words) // 2 :], strict=True)
        if mode not in _NO_BLOB:
            yield ChangedBlob(path, mode, blob, tuple(old for old_mode, old in parents if old_mode not in _NO_BLOB))
