"""Following the user's checkout through an index of our own, which commits, resets and index flags do not touch."""

import shutil
from pathlib import Path

from mini_ork.vcs.files import is_always_ignored, own_files
from mini_ork.vcs.git import git, join_z, split_z


def copy_index(source: Path, target: Path) -> None:
    """Keeps the index's time, by which git knows the files whose recorded size and time prove nothing."""
    if source.exists():  # A new repository has none.
        shutil.copy2(source, target)


def watch_every_file(root: Path, index: Path) -> None:
    """Clear the flags that make git overlook edits. Files outside a sparse checkout keep theirs."""
    env = {"GIT_INDEX_FILE": str(index)}
    listed = split_z(git(root, "ls-files", "-z", "-v", env=env))
    assumed = [line[2:] for line in listed if line[0].islower()]
    skipped = [line[2:] for line in listed if line[0] in "Ss" and (root / line[2:]).exists()]
    for option, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
        if paths:
            git(root, "update-index", option, "-z", "--stdin", stdin=join_z(paths), env=env)


def tree_of_checkout(root: Path, index: Path, home: Path) -> str:
    """Bring `index` up to date with the checkout, and return its tree. New files count, except those in `home`."""
    env = {"GIT_INDEX_FILE": str(index)}
    listed = split_z(git(root, "ls-files", "-z", "-t", "--modified", "--others", "--exclude-standard", env=env))
    prefix = f"{home.relative_to(root)}/" if home.is_relative_to(root) else "/"
    edited = [line[2:] for line in listed if not line.startswith("?")]
    untracked = own_files(tuple(line[2:] for line in listed if line.startswith("?")))
    new = [path for path in untracked if not path.startswith(prefix) and not is_always_ignored(path)]
    if paths := edited + new:
        git(root, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=join_z(paths), env=env)
    return git(root, "write-tree", env=env)
