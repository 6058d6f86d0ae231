"""A run's refs: its branch, and those that keep its base and checkpoints from git's garbage collection."""

from collections.abc import Iterable
from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.vcs.git import git, join_lines
from mini_ork.vcs.repository import Repository

_PREFIX = "mini-ork"


class Refs:
    def __init__(self, repository: Repository, run_id: str, base: str) -> None:
        self.branch = f"{_PREFIX}/{run_id}"
        self._repository, self._base = repository, base
        self._head = f"refs/heads/{self.branch}"
        self._namespace = f"refs/{_PREFIX}/{run_id}"
        self._pinned: set[str] = set()

    def open(self) -> None:
        """Clear the locks that this run left when it was killed, and keep the base."""
        if self._repository.resolve(f"refs/heads/{_PREFIX}"):
            message = f'the branch "{_PREFIX}" leaves git no room for the branch "{self.branch}"'
            raise MiniOrkError(message, f"rename it: `git branch -m {_PREFIX} NEW_NAME`")
        self._unlock()
        self.pin(self._base)

    def pin(self, object_id: str) -> None:
        if object_id not in self._pinned:
            self._git("update-ref", f"{self._namespace}/{object_id}", object_id)
            self._pinned.add(object_id)

    def commit(self, tree: str, message: str) -> str:
        """One commit of `tree` on the base. It replaces an earlier one of this run, but nothing of the user's."""
        found = self._git("for-each-ref", "--format=%(objectname) %(tree) %(parent)", self._head)
        old, *content = found.split() or [""]
        if content == [tree, self._base]:
            return old
        return self._move(old, self._repository.commit(tree, self._base, message))

    def adopt(self, commit: str) -> None:
        """The same, for a commit that the run made on another machine."""
        if (old := self._repository.resolve(self._head)) != commit:
            self._move(old, commit)

    def _move(self, old: str, new: str) -> str:
        if old and not self._replaceable(old):
            fix = f"rename it: `git branch -m {self.branch} NEW_NAME`, then resume the run"
            raise MiniOrkError(f"the branch {self.branch} is checked out or holds a commit from elsewhere", fix)
        self.pin(new)
        self._git("update-ref", "--no-deref", self._head, new, old)
        return new

    def forget(self) -> None:
        self._unlock()
        if orders := self._git("for-each-ref", "--format=delete %(refname)", f"{self._namespace}/"):
            git(self._repository.root, "update-ref", "--no-deref", "--stdin", stdin=f"{orders}\n")
        self._pinned.clear()

    def _replaceable(self, commit: str) -> bool:
        ours = commit != self._base and self._repository.resolve(f"{self._namespace}/{commit}")
        return bool(ours) and not self._git("for-each-ref", "--format=%(worktreepath)", self._head)

    def _unlock(self) -> None:
        common = self._repository.common_dir
        for lock in (common / f"{self._head}.lock", *(common / self._namespace).glob("*.lock")):
            if lock.is_file():  # With reftable refs, there are no such folders.
                lock.unlink(missing_ok=True)

    def _git(self, *args: str) -> str:
        return git(self._repository.root, *args)


def run_refs(root: Path, run_id: str) -> dict[str, str]:
    """The last part of the name of each of the run's refs, with the object that it points at."""
    lines = git(root, "for-each-ref", "--format=%(refname:lstrip=-1) %(objectname)", f"refs/{_PREFIX}/{run_id}/")
    return dict(line.split() for line in lines.splitlines())


def pin_all(root: Path, pins: Iterable[tuple[str, str]]) -> None:
    """Keep objects from garbage collection. Each pin is a run's id and an object."""
    orders = (f"update refs/{_PREFIX}/{run_id}/{name} {name}" for run_id, name in pins)
    git(root, "update-ref", "--stdin", stdin=join_lines(orders))


def delete_ref(root: Path, ref: str) -> None:
    git(root, "update-ref", "-d", ref)
