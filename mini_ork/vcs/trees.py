"""Trees made from other trees, in the object store alone."""

import os
import tempfile
from collections.abc import Iterable, Mapping

from mini_ork.vcs.git import git, join_z
from mini_ork.vcs.repository import Repository, list_tree

_PLAIN_FILE = "100644"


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
        blob = git(repository.root, "hash-object", "-w", "--no-filters", "--stdin", stdin=os.fsdecode(content))
        entries[path] = f"{before.get(path, _PLAIN_FILE).split()[0]} blob {blob}"
    removal = f"0 {'0' * len(tree)}"
    orders = [f"{entry or removal}\t{path}" for path, entry in entries.items() if entry != before.get(path, "")]
    if not orders:
        return tree
    with tempfile.TemporaryDirectory(prefix="mini-ork-") as folder:
        env, whole = {"GIT_INDEX_FILE": f"{folder}/index"}, ("core.sparseCheckout=false", "index.sparse=false")
        git(repository.root, "read-tree", tree, env=env, settings=whole)
        git(repository.root, "update-index", "-z", "--index-info", stdin=join_z(orders), env=env, settings=whole)
        return git(repository.root, "write-tree", env=env, settings=whole)
