"""The branch that a run builds on and adds its commit to, here or on a remote."""

import json
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.vcs.branches import Refs, has_change, was_pushed
from mini_ork.vcs.git import git
from mini_ork.vcs.remote import Remote
from mini_ork.vcs.repository import Repository
from mini_ork.vcs.trees import current_branch


class Branch(NamedTuple):
    name: str
    remote: str | None = None  # None for a local branch.

    def __str__(self) -> str:
        return f"{self.remote}/{self.name}" if self.remote else self.name

    @classmethod
    def of(cls, options: str) -> "Branch | None":
        """The branch in a run's stored options, if it started from one."""
        stored = json.loads(options)
        return cls(stored["branch"], stored.get("remote")) if "branch" in stored else None


def find_branch(repository: Repository, name: str, remote: str | None = None) -> tuple[Branch, str]:
    """The branch with its newest commit. Without `remote`, it is a local one, REMOTE/NAME, or the usual remote's."""
    if not remote and (tip := local_tip(repository, name)):
        return Branch(name), tip
    remotes = git(repository.root, "remote").split()
    if not remote and (named := [each for each in remotes if name.startswith(f"{each}/")]):
        remote, name = named[-1], name.removeprefix(f"{named[-1]}/")
    places = "here"
    if remote or remotes:
        source = Remote(repository, remote)
        if tip := source.fetch(name):
            return Branch(name, source.name), tip
        places = f"on {remote}" if remote else f"here or on {source.name}"
    raise MiniOrkError(f'there is no branch "{name}" {places}', "name a branch as NAME or REMOTE/NAME")


def local_tip(repository: Repository, name: str) -> str:
    """The commit of the local branch with exactly this name, or "". A revision such as main~1 is no name."""
    listing = git(repository.root, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads/")
    return dict(line.split(" ") for line in listing.split("\n") if line).get(f"refs/heads/{name}", "")


def advance(repository: Repository, name: str, old: str, new: str) -> None:
    """Move a local branch that no checkout has from `old` to `new`. It fails if the branch has moved meanwhile."""
    ref = f"refs/heads/{name}"
    if folder := git(repository.root, "for-each-ref", "--format=%(worktreepath)", ref):
        raise MiniOrkError(f"the branch {name} is checked out in {folder}", "switch branches there, then publish again")
    if local_tip(repository, name) != old:
        raise MiniOrkError(f"the branch {name} moved while the change was being checked", "publish again")
    git(repository.root, "update-ref", "-m", "mini-ork publish", ref, new, old)


def branch_with_change(repository: Repository, run_id: str, base: str, work: str, origin: Branch | None) -> Branch:
    """Where a run's change is now: the branch that it was pushed to, else the current one, else a local one.

    `origin` is the branch that the run started from.
    """

    def has_it(tip: str) -> bool:
        return bool(tip) and has_change(repository, tip, base, work, run_id)

    own, current = Refs(repository, run_id, base).branch, current_branch(repository)
    names = [origin.name, own] if origin else [own]
    gone = ""
    for remote in _pushed_to(repository, run_id, names, origin):
        if has_it(remote.fetch(remote.default)):
            gone = f"is merged into {remote.name}/{remote.default}"
        elif name := next((each for each in names if has_it(remote.fetch(each))), None):
            return Branch(name, remote.name)
        elif was_pushed(repository, run_id):
            gone = f"is no longer on {remote.name}/{names[0]}"
    for name in (current, names[0]):
        if has_it(local_tip(repository, name)) and not (gone and name == own):
            return Branch(name)
    if gone:
        fix = f"if it was merged, pull it into your branch; otherwise `mini-ork publish {run_id} --push`"
        raise MiniOrkError(f"the change of run {run_id} {gone}, and your branch lacks it", fix)
    fix = f"deliver it first with `mini-ork publish {run_id}`, or name the branch that has it with --branch"
    raise MiniOrkError(f"the change of run {run_id} is not on {names[0]} or on the current branch", fix)


def _pushed_to(repository: Repository, run_id: str, names: list[str], origin: Branch | None) -> list[Remote]:
    """The remotes that may have the run's commit. No remote is asked about a run that never left this clone."""
    remotes = git(repository.root, "remote").split()
    known = [each for each in remotes if any(repository.resolve(f"refs/remotes/{each}/{name}") for name in names)]
    if origin and origin.remote in remotes:
        known.insert(0, origin.remote)
    if not known and remotes and was_pushed(repository, run_id):
        return [Remote(repository, None)]
    return [Remote(repository, each) for each in dict.fromkeys(known)]
