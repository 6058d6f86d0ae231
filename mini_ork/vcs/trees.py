"""Comparing, merging and editing trees in git's object store. Nothing here changes a checkout."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from mini_ork.errors import GitError, MiniOrkError
from mini_ork.vcs.git import git, git_bytes, join_z, split_z
from mini_ork.vcs.objects import write_blob
from mini_ork.vcs.repository import FILE_MODE, Repository, list_tree

_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
# Settings under which an index holds every file, and git reads each one.
PLAIN = ("core.sparseCheckout=false", "index.sparse=false", "core.ignoreStat=false")


class Conflict(MiniOrkError):
    """A change cannot be merged. `other` names what it conflicts with."""

    def __init__(self, paths: list[str], other: str, fix: str) -> None:
        super().__init__(f"the run's change conflicts with {other} in {', '.join(paths[:8])}", fix)
        self.paths = paths


def changed_paths(repository: Repository, old: str, new: str) -> list[str]:
    return list(differences(repository, old, new))


def differences(repository: Repository, old: str, new: str) -> dict[str, tuple[str, str]]:
    """Each path that differs, with its "MODE OBJECT" on either side, or "" where it is absent."""
    raw = split_z(git(repository.root, "diff-tree", "-r", "-z", "--ignore-submodules=none", old, new, "--"))
    found = {}
    for record, path in zip(raw[::2], raw[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, status = record.removeprefix(":").split()
        found[path] = ("" if status == "A" else f"{old_mode} {old_id}", "" if status == "D" else f"{new_mode} {new_id}")
    return found


def binary_patch(repository: Repository, old: str, new: str) -> bytes:
    """The diff as `git apply` takes it."""
    return git_bytes(repository.root, *_DIFF, "--patch", "--binary", old, new, "--")


def readable_patch(
    repository: Repository, old: str, new: str, paths: Iterable[str], context: int, whole_functions: bool
) -> bytes:
    """The diff of these paths, for a reader."""
    options = ("--patch", f"-U{context}", *(["--function-context"] if whole_functions else []))
    return git_bytes(repository.root, *_DIFF, *options, old, new, "--", *(f":(literal,top){path}" for path in paths))


def patch_without_context(repository: Repository, old: str, new: str) -> bytes:
    """The diff, in the order of `changed_paths`. With --text, a `-diff` attribute hides nothing."""
    return git_bytes(repository.root, *_DIFF, "-U0", "--text", old, new, "--")


def count_lines(patch: bytes) -> list[tuple[str, int | None, int | None]]:
    """Each path in the patch, with the numbers of lines added and removed. They are None for a binary file."""
    if not patch:
        return []
    # From the top of the file system, because in a repository's subfolder git leaves out the paths beyond it.
    lines = split_z(git(Path("/"), "apply", "--numstat", "-z", stdin=os.fsdecode(patch)))
    return [
        (path, None, None) if added == "-" else (path, int(added), int(removed))
        for added, removed, path in (line.split("\t", 2) for line in lines)
    ]


def without_filters(repository: Repository) -> list[str]:
    """Settings under which git starts no clean or smudge filter."""
    keys = ("clean=", "smudge=", "process=", "required=false")
    return [f"{name}.{key}" for name in _configured(repository, "filter") for key in keys]


def without_merge_drivers(repository: Repository) -> list[str]:
    """Settings under which every file is merged line by line."""
    return [f"{name}.driver=git merge-file %A %O %B" for name in ("merge.union", *_configured(repository, "merge"))]


def carry(repository: Repository, old: str, new: str, onto: str, other: str, fix: str) -> str:
    """The tree `onto` with the change from `old` to `new`. `other` and `fix` are words for a conflict."""
    return new if onto in (old, new) else merge_trees(repository, [old], onto, new, other, fix)


def merge_trees(
    repository: Repository,
    bases: list[str],
    onto: str,
    new: str,
    other: str = "",
    fix: str = "",
    settings: Iterable[str] = (),
) -> str:
    """The tree that merging `new` into `onto` gives. Raises Conflict.

    `git merge-tree` takes a base only from 2.40 on, so this merges in an empty folder with an index of its own.
    """
    settings = (*PLAIN, "merge.directoryRenames=conflict", *without_filters(repository), *settings)
    with tempfile.TemporaryDirectory(prefix="mini-ork-") as folder:
        empty = Path(folder, "tree")
        empty.mkdir()
        env = repository.variables_for(empty, Path(folder, "index"))
        git(empty, "read-tree", onto, env=env, settings=settings)
        try:
            git(empty, "merge-recursive", *bases, "--", onto, new, env=env, settings=settings)
        except GitError as error:
            entries = split_z(git(empty, "ls-files", "--unmerged", "-z", env=env, settings=PLAIN))
            if not entries:
                raise
            raise Conflict(sorted({entry.partition("\t")[2] for entry in entries}), other, fix) from error
        return git(empty, "write-tree", env=env, settings=settings)


def current_branch(repository: Repository) -> str:
    """Empty when HEAD is detached."""
    return git(repository.root, "symbolic-ref", "--quiet", "HEAD", codes=(0, 1)).removeprefix("refs/heads/")


def require_idle_branch(repository: Repository) -> str:
    """The current branch. Raises if there is none, or a merge or rebase is unfinished."""
    unfinished = any((repository.git_dir / name).exists() for name in _UNFINISHED)
    if unfinished or git(repository.root, "ls-files", "--unmerged"):
        raise MiniOrkError("the checkout is in the middle of a merge or rebase", "finish or abort it, then publish")
    if not (branch := current_branch(repository)):
        raise MiniOrkError("the checkout is on no branch", "switch to the branch that should get the change")
    return branch


def edit_tree(
    repository: Repository,
    tree: str,
    copied: tuple[str, Iterable[str]] = ("", ()),
    written: Mapping[str, bytes] | None = None,
) -> str:
    """`tree` with the `copied` paths as another tree has or lacks them, and with new contents for those `written`."""
    other, paths = copied
    before = list_tree(repository, tree).files
    entries = {path: list_tree(repository, other).files.get(path, "") for path in paths}
    for path, content in (written or {}).items():
        blob = write_blob(repository.root, content)
        entries[path] = f"{before.get(path, FILE_MODE).split()[0]} blob {blob}"
    removal = f"0 {'0' * len(tree)}"
    orders = [f"{entry or removal}\t{path}" for path, entry in entries.items() if entry != before.get(path, "")]
    if not orders:
        return tree
    with tempfile.TemporaryDirectory(prefix="mini-ork-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        git(repository.root, "read-tree", tree, env=env, settings=PLAIN)
        git(repository.root, "update-index", "-z", "--index-info", stdin=join_z(orders), env=env, settings=PLAIN)
        return git(repository.root, "write-tree", env=env, settings=PLAIN)


def _configured(repository: Repository, section: str) -> set[str]:
    keys = repository.setting("-z", "--name-only", "--get-regexp", rf"^{section}\..*\.")
    return {key.rpartition(".")[0] for key in split_z(keys)}
