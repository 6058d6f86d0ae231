"""Keep the keys that this machine knows out of the source that goes to the remote."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from mini_ork.dispatch.vault import Redactor
from mini_ork.vcs.git import git, git_bytes, join_z, split_z

_PATCH = ("--patch", "--text", "--no-ext-diff", "--no-textconv", "--no-color")
_NO_FILE = ("000000", "160000")  # The modes of what is deleted, and of a submodule.


def adds_a_key(project: Path, redactor: Redactor, old: str, new: str) -> bool:
    return _adds(project, redactor, "diff-tree", "-r", *_PATCH, old, new)


def is_unpushed_with_a_key(project: Path, redactor: Redactor, head: str, pushed: str) -> bool:
    """Even where a later commit takes it out. `pushed` is a commit that the remote has, or ""."""
    unpushed = ("--ignore-missing", head, "--not", "--remotes", *filter(None, [pushed]))
    return _adds(project, redactor, "log", "--format=", "--no-show-signature", "--root", "--cc", *_PATCH, *unpushed)


def _adds(project: Path, redactor: Redactor, *asking: str) -> bool:
    if not redactor.knows_a_secret:
        return False
    added = b"\n".join(line for line in git_bytes(project, *asking, "--").split(b"\n") if line.startswith(b"+"))
    return redactor.clean(added) != added


def struck(project: Path, redactor: Redactor, base: str, tree: str) -> str:
    """The tree with keys struck from the files that it changes, as they are from a model's reply."""
    fields = split_z(git(project, "diff-tree", "-r", "-z", "--no-renames", base, tree, "--"))
    entries = []
    for (_, mode, _, blob, _), path in zip(map(str.split, fields[::2]), fields[1::2], strict=True):
        if (
            mode not in _NO_FILE
            and (clean := redactor.clean(old := git_bytes(project, "cat-file", "blob", blob))) != old
        ):
            entries.append(f"{mode} {git(project, 'hash-object', '-w', '--stdin', stdin=os.fsdecode(clean))}\t{path}")
    with TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        git(project, "read-tree", tree, env=index)
        git(project, "update-index", "-z", "--index-info", stdin=join_z(entries), env=index)
        return git(project, "write-tree", env=index)
