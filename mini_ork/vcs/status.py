"""Which files of a work tree are tracked, ignored or modified. Nothing here writes to it or to its index."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from mini_ork.vcs.git import git, split_z
from mini_ork.vcs.repository import Repository


def tracked_files(folder: Path) -> list[str]:
    return split_z(git(folder, "ls-files", "-z"))


def unignored_files(folder: Path) -> list[str]:
    """Tracked files, and untracked ones that git does not ignore."""
    return split_z(git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))


def files_holding(folder: Path, words: Sequence[str]) -> list[str]:
    """The text files that hold any of the words whole. Raises GitError if there is none."""
    patterns = [part for word in words for part in ("-e", word)]
    return split_z(git(folder, "grep", "--no-color", "--no-full-name", "-lIFwz", *patterns))


def ignored_entries(folder: Path) -> list[str]:
    """Ignored files. A folder that is ignored whole is one entry, which ends with "/"."""
    return split_z(git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))


def is_ignored(folder: Path, name: str) -> bool:
    """Raises GitError where git cannot tell, as for a path beyond a link."""
    return bool(git(folder, "check-ignore", "--stdin", "-z", stdin=f"./{name}\0", codes=(0, 1)))


def modified_files(repository: Repository, tree: str) -> list[str]:
    """The tracked files of the user's checkout that differ from `tree`."""
    options = ("--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=dirty")
    return split_z(git(repository.root, "diff", *options, tree, "--"))


def edited_files(repository: Repository, worktree: Path, tree: str) -> list[str]:
    """The files of a run's worktree that differ from `tree`, or are new and not ignored."""
    with tempfile.TemporaryDirectory() as scratch:
        env = repository.variables_for(worktree, Path(scratch, "index"))
        git(worktree, "read-tree", "--no-sparse-checkout", tree, env=env)
        return split_z(git(worktree, "ls-files", "-z", "--modified", "--others", "--exclude-standard", env=env))
