"""Keep the keys that this machine knows out of the source that goes to the remote."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from mini_ork.dispatch.key_scan import changes_between, commits_add_keys, files_adding_keys, with_contents
from mini_ork.dispatch.vault import Redactor
from mini_ork.vcs.git import git, join_z


def adds_a_key(project: Path, redactor: Redactor, old: str, new: str) -> bool:
    return bool(files_adding_keys(project, redactor, old, new))


def is_unpushed_with_a_key(project: Path, redactor: Redactor, head: str, pushed: str) -> bool:
    """`pushed` is a commit that the remote has, or ""."""
    return commits_add_keys(project, redactor, "--ignore-missing", head, "--not", "--remotes", *filter(None, [pushed]))


def struck(project: Path, redactor: Redactor, base: str, tree: str) -> str:
    """The tree with keys struck from the files that it changes, as they are from a model's reply."""
    entries = []
    for change, content in with_contents(project, changes_between(project, base, tree)):
        if (clean := redactor.clean(content)) != content:
            blob = git(project, "hash-object", "-w", "--stdin", stdin=os.fsdecode(clean))
            entries.append(f"{change.mode} {blob}\t{change.path}")
    with TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        git(project, "read-tree", tree, env=index)
        git(project, "update-index", "-z", "--index-info", stdin=join_z(entries), env=index)
        return git(project, "write-tree", env=index)
