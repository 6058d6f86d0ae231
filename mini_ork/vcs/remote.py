"""Remotes of the user's repository: fetching and pushing refs."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from mini_ork.errors import GitError, MiniOrkError
from mini_ork.vcs.base import USUAL_NAMES
from mini_ork.vcs.git import git
from mini_ork.vcs.github import GitHub
from mini_ork.vcs.repository import Repository
from mini_ork.vcs.trees import current_branch

_HEADS = "refs/heads/"
_UNATTENDED = ("maintenance.auto=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=60")


class Remote:
    """The remote to publish to: the one named, else the current branch's, else origin, else the only one."""

    def __init__(self, repository: Repository, name: str | None) -> None:
        self._repository, self._root = repository, repository.root
        self._local = current_branch(repository)
        self._names = git(self._root, "remote").split()
        self._tracked = self._repository.setting(f"branch.{self._local}.remote")
        usual = [each for each in (self._tracked, "origin") if each in self._names]
        if not usual and len(self._names) == 1:
            usual = self._names
        self.name = name or (usual[0] if usual else "origin")
        if self.name not in self._names:
            fix = f"give --remote one of: {', '.join(self._names)}" if self._names else "add one with `git remote add`"
            raise MiniOrkError(f'the repository has no remote "{self.name}"', fix)

    @cached_property
    def target(self) -> str:
        """The branch that the current one goes to: its upstream, its namesake, or else the remote's default."""
        upstream = self._repository.setting(f"branch.{self._local}.merge") if self._tracked == self.name else ""
        for ref in (upstream, _HEADS + self._local, self._refs.get("default", "")):
            if ref in self._refs:
                return ref.removeprefix(_HEADS)
        raise MiniOrkError(f"{self.name} has no branch to build on", f"push yours first: `git push {self.name} HEAD`")

    @property
    def default(self) -> str:
        """The remote's default branch, or "" if it names none."""
        return self._refs.get("default", "").removeprefix(_HEADS)

    def is_default(self, branch: str) -> bool:
        return branch == self.default if self.default else branch in USUAL_NAMES

    def fetch(self, branch: str) -> str:
        """The branch's commit there, or "" if there is no such branch. No local ref moves."""
        tip = self._refs.get(_HEADS + branch, "")
        if tip and not self._repository.resolve(f"{tip}^{{commit}}"):
            self._remote_git(
                "fetch", "--no-tags", "--no-write-fetch-head", "--refmap=", "--", self.name, _HEADS + branch
            )
        return tip

    @property
    def has_push_hook(self) -> bool:
        return os.access(self._hooks / "pre-push", os.X_OK)

    @cached_property
    def _hooks(self) -> Path:
        *theirs, _ours = self._repository.setting("--type=path", "--get-all", "core.hooksPath").splitlines()
        return self._root / theirs[-1] if theirs else self._repository.common_dir / "hooks"

    def push(self, commit: str, branch: str, replacing: str = "") -> None:
        """With the user's pre-push hook, which may upload large files or look for secrets."""
        hooks = f"core.hooksPath={self._hooks}"
        only = ("--no-follow-tags", "--recurse-submodules=no")
        over = [f"--force-with-lease={_HEADS}{branch}:{replacing}"] if replacing else []
        seen = self._refs.get(_HEADS + branch, "")
        try:
            self._remote_git("push", *only, *over, "--", self.name, f"{commit}:{_HEADS}{branch}", settings=(hooks,))
        except MiniOrkError as error:
            del self._refs
            if self._refs.get(_HEADS + branch, "") in (seen, commit):
                raise
            fix = "nothing was pushed; publish again, to check the change on top of the new commits"
            raise MiniOrkError(f"{self.name}/{branch} moved while the change was being checked", fix) from error

    @cached_property
    def github(self) -> GitHub:
        """Among several remotes, gh would choose by itself, so it is told which."""
        url = git(self._root, "remote", "get-url", "--", self.name) if len(self._names) > 1 else ""
        return GitHub(self._root, url)

    def fetch_pull_request(self, number: int) -> str:
        """Fetch its head into a ref of the engine's, which is returned."""
        local = f"refs/mini-ork/pull/{number}"
        try:
            fetch_ref(self._root, self.name, f"refs/pull/{number}/head", local)
        except GitError as error:
            raise MiniOrkError(error.message, f"check the number, and your access to {self.name}") from error
        return local

    def pull_request_base(self, number: int) -> str:
        """The commit at the tip of the branch that it is to be merged into."""
        fix = "name the branch that it goes to with --base"
        try:
            branch = self.github.base_branch(number)
        except MiniOrkError as error:
            raise MiniOrkError(error.message, fix) from error
        if not (tip := self.fetch(branch)):
            raise MiniOrkError(f"pull request {number} goes to {branch}, which is no branch of {self.name}", fix)
        return tip

    @cached_property
    def _refs(self) -> dict[str, str]:
        """Each branch's ref to its commit, and "default" to the ref that HEAD names."""
        refs = {}
        for line in self._remote_git("ls-remote", "--symref", "--", self.name, "HEAD", f"{_HEADS}*").splitlines():
            value, _, ref = line.partition("\t")
            if not value.startswith("ref: "):
                refs[ref] = value
            elif ref == "HEAD":
                refs["default"] = value.removeprefix("ref: ")
        return refs

    def _remote_git(self, *args: str, settings: tuple[str, ...] = ()) -> str:
        try:
            return git(self._root, *args, settings=settings)
        except GitError as error:
            fix = f"check your access to {self.name} and what it allows, then try again"
            raise MiniOrkError(error.message, fix) from error


def remote_tip(root: Path, remote: str, ref: str) -> str:
    """What the remote has under that name, or ""."""
    lines = git(root, "ls-remote", "--", remote, ref, settings=_UNATTENDED).splitlines()
    return next((commit for commit, name in map(str.split, lines) if name == ref), "")


def fetch_ref(root: Path, remote: str, ref: str, local_ref: str, depth: int = 0) -> None:
    only = ["--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="]
    if depth:
        only.append(f"--depth={depth}")
    git(root, "fetch", *only, "--", remote, f"+{ref}:{local_ref}", settings=_UNATTENDED)


def push_atomically(root: Path, remote: str, moves: Sequence[tuple[str, str, str]]) -> None:
    """Each move is a ref, what it must hold there now, and what it is to hold. All move, or none does."""
    leases = (f"--force-with-lease={ref}:{old}" for ref, old, _ in moves)
    only = ("--atomic", "--no-follow-tags", "--recurse-submodules=no", "--no-signed")
    git(root, "push", *only, *leases, "--", remote, *(f"{new}:{ref}" for ref, _, new in moves), settings=_UNATTENDED)
