"""Where a change left the default branch."""

from typing import NamedTuple

from mini_ork.context import getenv
from mini_ork.errors import MiniOrkError
from mini_ork.vcs.git import git
from mini_ork.vcs.repository import Repository

_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_DEFAULT_BRANCH")
_USUAL_NAMES = ("main", "master", "trunk")
_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/"
_FETCH = "fetch its history (`git fetch --unshallow`; in GitHub Actions, `fetch-depth: 0`), or give --base"


class ForkPoint(NamedTuple):
    commit: str
    name: str  # Of the branch or revision that it was found from.
    note: str = ""


def commit_named(repository: Repository, name: str, option: str) -> str:
    commit = "" if name.startswith(("-", "^")) else repository.resolve(f"{name}^{{commit}}")
    if not commit:
        message = f'the {option} "{name}" is no commit of {repository.root}'
        raise MiniOrkError(message, f"give --{option} a branch, tag or commit")
    return commit


def full_name(repository: Repository, revision: str) -> str:
    """The ref that a revision names, as refs/heads/main. Empty for a plain commit, and HEAD if that is detached."""
    return git(repository.root, "rev-parse", "--symbolic-full-name", revision)


def fork_point(repository: Repository, head: str, branch: str, base: str | None = None) -> ForkPoint:
    """The merge base of the commit `head`, which is the tip of the ref `branch`, with `base` or the default branch."""
    if base is not None:
        commit = commit_named(repository, base, "base")
        if found := _merge_base(repository, head, [commit]):
            return ForkPoint(found, base)
        return ForkPoint(commit, base, f"this clone has no history that {base} shares, so the base is {base} itself")
    refs = _default_branch(repository)
    others = [ref for ref in refs if ref != branch] or refs  # On the default branch, unpushed commits are the change.
    name = others[0].removeprefix(_LOCAL).removeprefix(_REMOTE)
    if found := _merge_base(repository, head, others):
        return ForkPoint(found, name)
    raise MiniOrkError(f"this clone does not show where the change left {name}", _FETCH)


def _merge_base(repository: Repository, head: str, others: list[str]) -> str:
    """With several others, git gives the nearest point that `head` shares with any of them."""
    return git(repository.root, "merge-base", head, *others, codes=(0, 1))


def _default_branch(repository: Repository) -> list[str]:
    """Its refs: the main remote's copy, then the local one."""
    listing = git(repository.root, "for-each-ref", "--format=%(refname) %(symref)", _LOCAL, _REMOTE)
    refs = dict(line.split(" ", 1) for line in listing.splitlines())
    remotes = sorted({ref.split("/")[2] for ref in refs if ref.startswith(_REMOTE)}, key=lambda name: name != "origin")
    prefixes = [f"{_REMOTE}{remote}/" for remote in remotes[:1]]
    names = [
        *map(getenv, _TARGET_VARIABLES),
        *(refs.get(f"{prefix}HEAD", "").removeprefix(prefix) for prefix in prefixes),
        *_USUAL_NAMES,
    ]
    for name in filter(None, names):
        if found := [prefix + name for prefix in (*prefixes, _LOCAL) if prefix + name in refs]:
            return found
    configured = _LOCAL + git(repository.root, "config", "init.defaultBranch", codes=(0, 1))
    if configured in refs:
        return [configured]
    branches = [ref for ref in refs if not ref.startswith(f"{_LOCAL}mini-ork/")]
    if len(branches) == 1 and not remotes:
        return branches
    raise MiniOrkError("this clone does not show which branch is the default one", _FETCH)
