"""Git's view of a checkout, through an index that lasts for one operation.

That index records no file times, so git reads every file it is given and no edit can pass for an unchanged file.
"""

import fcntl
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from mini_ork.vcs.git import git, join_z, split_z
from mini_ork.vcs.repository import Repository

_SETTINGS = ("core.sparseCheckout=false", "index.sparse=false", "core.ignoreStat=false", "checkout.workers=0")


class Index:
    def __init__(self, repository: Repository, checkout: Path, lock: int, inside: str = "") -> None:
        self._root, self._checkout, self._lock = checkout, checkout / inside, lock
        self._file = checkout.with_suffix(".index")
        self._env = repository.variables_for(self._checkout, self._file)
        # A file system without modes shows every file as executable. On any other, a chmod is part of the change.
        has_modes = not checkout.with_suffix(".lock").stat().st_mode & stat.S_IXUSR
        self._settings = (*_SETTINGS, f"core.fileMode={has_modes}")

    def of_submodule(self, repository: Repository, path: str) -> "Index":
        return Index(repository, self._root, self._lock, path)

    def ignored(self, paths: Collection[str]) -> set[str]:
        literal = [f"./{path}" for path in paths]  # a leading colon would be read as pathspec magic
        found = self._each(literal, "check-ignore", "--no-index", codes=(0, 1))
        return {path.removeprefix("./") for path in split_z(found)}

    def store(self, tree: str, removed: Collection[str], written: Collection[str]) -> str:
        """The tree that `tree` becomes with those paths removed and those read from the checkout."""
        self._read(tree)
        self._each(removed, "update-index", "--force-remove")
        self._each(written, "update-index", "--add", "--replace")
        return self._git("write-tree")

    def extract(self, tree: str, paths: Collection[str]) -> None:
        if paths:
            self._read(tree)
            self._each(paths, "checkout-index", "--force")

    def image(self, tree: str) -> bytes:
        """The bytes of an index file that holds `tree`."""
        self._read(tree)
        return self._file.read_bytes()

    def _read(self, tree: str) -> None:
        for file in (self._file, self._file.with_suffix(".index.lock")):
            file.unlink(missing_ok=True)
        self._git("read-tree", tree)

    def _each(self, paths: Collection[str], *args: str, codes: tuple[int, ...] = (0,)) -> str:
        return self._git(*args, "-z", "--stdin", stdin=join_z(paths), codes=codes) if paths else ""

    def _git(self, *args: str, stdin: str = "", codes: tuple[int, ...] = (0,)) -> str:
        hold = (self._lock,)
        return git(self._checkout, *args, stdin=stdin, env=self._env, settings=self._settings, codes=codes, hold=hold)


@contextmanager
def private_index(repository: Repository, checkout: Path) -> Iterator[Index]:
    """Git inherits the lock, so a resume waits for a git process that outlived the killed engine."""
    checkout.parent.mkdir(parents=True, exist_ok=True)
    with checkout.with_suffix(".lock").open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Index(repository, checkout, lock.fileno())
