"""Carry a change from one tree to another, and bring a commit into a checkout around its uncommitted work."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.vcs import files
from mini_ork.vcs.git import GitError, git, join_z, split_z
from mini_ork.vcs.repository import Repository, list_tree

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_PLAIN = ("core.sparseCheckout=false", "index.sparse=false", "merge.directoryRenames=conflict")
_TRY_AGAIN = "nothing was changed; publish again"


class Conflict(MiniOrkError):
    def __init__(self, paths: list[str], other: str, fix: str) -> None:
        super().__init__(f"the run's change conflicts with {other} in {', '.join(paths[:8])}", fix)
        self.paths = paths


def changed_paths(repository: Repository, old: str, new: str) -> list[str]:
    return split_z(git(repository.root, "diff-tree", "-r", "--name-only", "-z", old, new, "--"))


def carry(repository: Repository, old: str, new: str, onto: str, other: str, fix: str) -> str:
    """The tree `onto` with the change from `old` to `new`. `other` and `fix` are words for a conflict."""
    return new if onto in (old, new) else merge_trees(repository, [old], onto, new, other, fix)


def merge_trees(repository: Repository, bases: list[str], onto: str, new: str, other: str = "", fix: str = "") -> str:
    """`git merge-tree` takes a base only from 2.40 on, so this merges in an empty folder with an index of its own."""
    with tempfile.TemporaryDirectory(prefix="mini-ork-") as folder:
        (empty := Path(folder, "tree")).mkdir()
        env = repository.variables_for(empty, Path(folder, "index"))
        git(empty, "read-tree", onto, env=env, settings=_PLAIN)
        try:
            git(empty, "merge-recursive", *bases, "--", onto, new, env=env, settings=_PLAIN)
        except GitError as error:
            entries = split_z(git(empty, "ls-files", "--unmerged", "-z", env=env))
            if not entries:
                raise
            raise Conflict(sorted({entry.partition("\t")[2] for entry in entries}), other, fix) from error
        return git(empty, "write-tree", env=env)


def current_branch(repository: Repository) -> str:
    """Empty when HEAD is detached."""
    return git(repository.root, "symbolic-ref", "--quiet", "HEAD", codes=(0, 1)).removeprefix("refs/heads/")


def branch_at_rest(repository: Repository) -> str:
    unfinished = any((repository.git_dir / name).exists() for name in _UNFINISHED)
    if unfinished or git(repository.root, "ls-files", "--unmerged"):
        raise MiniOrkError("the checkout is in the middle of a merge or rebase", "finish or abort it, then publish")
    if not (branch := current_branch(repository)):
        raise MiniOrkError("the checkout is on no branch", "switch to the branch that should get the change")
    return branch


def require_room(repository: Repository, head: str, tree: str) -> None:
    """Raise now what `advance` would raise about the user's files."""
    with _moves(repository, head, tree):
        pass


def advance(repository: Repository, branch: str, head: str, commit: str) -> None:
    """Move the branch from `head` to `commit`. What was staged stays staged, and what was not stays unstaged.

    The branch moves last. After a kill before that, the same change meets itself in the files and merges cleanly.
    """
    root, ref = repository.root, f"refs/heads/{branch}"
    if (branch_at_rest(repository), repository.resolve(ref)) != (branch, head):
        raise MiniOrkError(f"the branch {branch} moved, or was left, while the change was checked", _TRY_AGAIN)
    with _moves(repository, head, f"{commit}^{{tree}}") as (staged, working, env), ExitStack() as undo:
        try:
            git(root, "read-tree", "-i", "-m", *staged)
            undo.callback(git, root, "read-tree", "-i", "-m", *reversed(staged))
            git(root, "read-tree", "-u", "-m", *working, env=env)
            undo.callback(git, root, "read-tree", "-u", "-m", *reversed(working), env=env)
            git(root, "update-ref", "-m", "mini-ork publish", ref, commit, head)
        except GitError as error:
            raise MiniOrkError(error.message, "put that right, then publish again") from error
        undo.pop_all()
    git(root, "update-index", "-q", "--refresh", codes=(0, 1, 128))  # Only a cache: another git may hold the index.


@contextmanager
def _moves(repository: Repository, head: str, tree: str) -> Iterator[tuple[list[str], list[str], dict[str, str]]]:
    """The index's tree before and after, the files' likewise, and an index that describes the files."""
    root, old, new = repository.root, repository.resolve(f"{head}^{{tree}}"), repository.resolve(tree)
    words = ("your uncommitted work", "commit or stash that work, or move it aside, then publish again")
    with files.explained(root), tempfile.TemporaryDirectory(prefix="mini-ork-") as folder:
        env = {"GIT_INDEX_FILE": str(shutil.copy2(repository.git_dir / "index", Path(folder, "index")))}
        staged = git(root, "write-tree", env=env)
        git(root, "add", "--update", env=env)
        # Untracked and ignored files in the change's way count as work too, which git would not do for the ignored.
        present = [path for path in changed_paths(repository, old, new) if _is_file(root, path)]
        git(root, "update-index", "--add", "--replace", "-z", "--stdin", stdin=join_z(present), env=env)
        working = git(root, "write-tree", env=env)
        after = carry(repository, old, new, working, *words)
        if blocked := _blocked(repository, working, after):
            raise Conflict(blocked, *words)
        yield [staged, carry(repository, old, new, staged, *words)], [working, after], env


def _is_file(root: Path, path: str) -> bool:
    reachable = all(files.is_folder(root / parent) for parent in files.parents(path))
    return reachable and os.path.lexists(root / path) and not files.is_folder(root / path)


def _blocked(repository: Repository, before: str, after: str) -> list[str]:
    """Untracked things that lie where a new file, or the folder for one, must go."""
    root, old, new = repository.root, list_tree(repository, before), list_tree(repository, after)
    taken = [path for path in new.files if not old.holds(path) and os.path.lexists(root / path)]
    return sorted(taken + [path for path in new.folders if not old.holds(path) and _is_file(root, path)])
