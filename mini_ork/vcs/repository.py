"""The user's repository: finding it, reading its settings and history, listing a tree and making a commit."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mini_ork.context import getenv
from mini_ork.errors import GitError, MiniOrkError
from mini_ork.vcs.git import USERS_CHECKOUT, git, split_z

LINK_MODE, EXECUTABLE_MODE, FILE_MODE, SUBMODULE_MODE = "120000", "100755", "100644", "160000"


class Listing(NamedTuple):
    """What a tree holds. `files` maps a path to its mode and object; a submodule counts as an empty folder."""

    files: Mapping[str, str]
    folders: frozenset[str]
    submodules: frozenset[str]

    def holds(self, path: str) -> bool:
        return path in self.files or path in self.folders


class Repository(NamedTuple):
    root: Path
    git_dir: Path
    common_dir: Path  # differs from git_dir when the user's checkout is a linked worktree

    def resolve(self, revision: str) -> str:
        """The object that `revision` names, or "" if there is none."""
        return git(self.root, "rev-parse", "--quiet", "--verify", revision, codes=(0, 1))

    def setting(self, *args: str) -> str:
        """What `git config` gives for these arguments, or "" if nothing is set."""
        return git(self.root, "config", *args, codes=(0, 1))

    def merge_base(self, head: str, *others: str) -> str:
        """The nearest commit that `head` shares with any of the others, or "" if there is none."""
        return git(self.root, "merge-base", head, *others, codes=(0, 1))

    def commits_since(self, base: str) -> int:
        return int(git(self.root, "rev-list", "--count", f"{base}..HEAD"))

    def messages(self, base: str, head: str) -> str:
        """Those of the commits from `base` to `head`, oldest first, without merges."""
        options = ("--reverse", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "--format=%B")
        return git(self.root, "log", *options, f"{base}..{head}", "--").encode(errors="replace").decode()

    def subject(self, commit: str) -> str:
        """The first line of the commit's message."""
        return git(self.root, "log", "-1", "--no-show-signature", "--format=%s", commit)

    def signs_commits(self) -> bool:
        return self.setting("--type=bool", "commit.gpgSign") == "true"

    def share_config(self, checkout: Path) -> None:
        """Make another repository read this one's settings, remotes included."""
        git(checkout, "config", "include.path", str(self.common_dir / "config"))

    def variables_for(self, work_tree: Path, index: Path) -> dict[str, str]:
        """The environment that makes git use a work tree and an index that are not the user's."""
        places = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": work_tree, "GIT_INDEX_FILE": index}
        return {name: str(path) for name, path in {**places, USERS_CHECKOUT: self.root}.items()}

    def commit(
        self,
        tree: str,
        parent: str,
        message: str,
        merged: str = "",
        *,
        sign: bool = False,
        settings: Iterable[str] = (),
    ) -> str:
        """Make a commit without moving any ref. `merged` is its second parent."""
        text = message.replace("\0", "").rstrip() + "\n"
        parents = ["-p", parent, *(["-p", merged] if merged else [])]
        signing = "--gpg-sign" if sign else "--no-gpg-sign"
        return git(
            self.root, "commit-tree", signing, tree, *parents, stdin=text, settings=(*self._identity(), *settings)
        )

    def _identity(self) -> list[str]:
        """Settings for the parts of an identity that the user has not given."""
        given = self.setting("--get-regexp", r"^user\.(name|email)$")
        known = {key for key, _, value in (line.partition(" ") for line in given.splitlines()) if value}
        defaults = {"user.name": "mini-ork", "user.email": getenv("EMAIL") or "mini-ork@localhost"}
        return [f"{key}={value}" for key, value in defaults.items() if key not in known]


def find_repository(folder: Path) -> Repository:
    try:
        found = git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir")
    except GitError as error:
        if "not a git repository" not in error.message:
            raise
        fix = "a recipe that edits files needs one: run `git init` and commit the project"
        raise MiniOrkError(f"{folder} is not in a git repository", fix) from error
    return Repository(*((folder / line).resolve() for line in found.split("\n")))


def create_repository(folder: Path, message: str) -> None:
    """Make the folder a repository, with all its files in one commit by mini-ork."""
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all", "--force")
    identity = ("user.name=mini-ork", "user.email=mini-ork@localhost")
    git(folder, "commit", "--no-gpg-sign", "--quiet", f"--message={message}", settings=identity)


def git_version(folder: Path) -> str:
    return git(folder, "--version")


@lru_cache(maxsize=4)
def list_tree(repository: Repository, tree: str) -> Listing:
    files, folders, submodules = {}, set(), set()
    for line in split_z(git(repository.root, "ls-tree", "-r", "-t", "-z", tree)):
        entry, _, path = line.partition("\t")
        if " blob " in entry:
            files[path] = entry
        else:
            folders.add(path)
            if entry.startswith(SUBMODULE_MODE):
                submodules.add(path)
    return Listing(files, frozenset(folders), frozenset(submodules))
