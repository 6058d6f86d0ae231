"""A run's line of commits on the remote. Every push names the tip that it replaces, so one writer wins."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError, Taken
from mini_ork.vcs.git import GitError, git, git_bytes
from mini_ork.vcs.repository import find_repository

_QUIET = ("maintenance.auto=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=60")


class Ownership(NamedTuple):
    """Whose the run is. It is the message of each commit, so it can change while the contents stay."""

    handover: str  # New each time that the submitter sends the run away.
    attempt: int = 0  # Temporal's count. 0 until a worker claims it.
    worker: str = ""
    resting: bool = False  # It is the submitter's again.
    refusal: str = ""


class Payload(NamedTuple):
    """What a commit adds to the one before."""

    files: Mapping[str, bytes] = {}
    commits: Iterable[str] = ()  # They become its parents.


class Fenced(Taken):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"run {run_id} has been taken over")


class RemoteUnreachable(MiniOrkError):
    def __init__(self, error: GitError) -> None:
        fix = "check `remote` in config/fleet.yaml, and that you may push refs/mini-ork/ and mini-ork/ branches to it"
        super().__init__(f"the fleet's git remote did not take part: {error.message}", fix)


class DamagedRun(MiniOrkError):
    def __init__(self, why: str) -> None:
        fix = "give every machine the same mini-ork; deleting the run's ref there falls back on the submitter's copy"
        super().__init__(f"the remote's copy of the run cannot be used: {why}", fix)


def blob_name(content: bytes) -> str:
    return f"blobs/{hashlib.sha256(content).hexdigest()}"


class RunRef:
    """For one process of a repository at a time."""

    def __init__(self, project: Path, remote: str, run_id: str) -> None:
        self.repository = find_repository(project)
        self.run_id = run_id
        self.ref = f"refs/mini-ork/fleet/{run_id}"
        self.tip = ""
        self._remote = remote
        self._local = f"refs/mini-ork/{run_id}/fleet"  # Among the run's own, so that it goes with them.
        (self.repository.common_dir / f"{self._local}.lock").unlink(missing_ok=True)

    def remote_tip(self, ref: str) -> str:
        """What the remote has under that name, or ""."""
        found = (line.split("\t") for line in self._remote_git("ls-remote", "--", self._remote, ref).splitlines())
        return next((commit for commit, name in found if name == ref), "")

    def fetch(self) -> Ownership | None:
        """None if the remote does not have the run."""
        try:
            only = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
            self._remote_git("fetch", *only, "--", self._remote, f"+{self.ref}:{self._local}")
        except RemoteUnreachable:
            if self.remote_tip(self.ref):
                raise
            self.tip = ""
            return None
        self.tip, _, message = self._git("log", "-1", "--no-show-signature", "--format=%H %s", self._local).partition(
            " "
        )
        try:
            return Ownership(**json.loads(message))
        except (ValueError, TypeError) as error:
            raise DamagedRun("its last commit is not a run's") from error

    def commit(self, ownership: Ownership, load: Payload | None = None, *, afresh: bool = False) -> str:
        load = load or Payload()
        head = f"commit {self._local}\nmark :1\ncommitter mini-ork <mini-ork@localhost> now\n"
        script = [head, _data(json.dumps(ownership._asdict()).encode()), *([] if afresh else [f"from {self.tip}\n"])]
        script += [f"merge {commit}\n" for commit in load.commits]
        script += [f"M 100644 inline {name}\n{_data(content)}" for name, content in load.files.items()]
        options = ("--quiet", "--force", "--done", "--date-format=now")
        return git(self.repository.root, "fast-import", *options, stdin="".join(script) + "\nget-mark :1\ndone\n")

    def push(self, commit: str, branch: tuple[str, str, str] | None = None) -> None:
        """`branch` is a ref, what it holds and what it is to hold. Both move or neither does."""
        moves = [(self.ref, self.tip, commit), *([branch] if branch else [])]
        leases = (f"--force-with-lease={ref}:{old}" for ref, old, _ in moves)
        only = ("--atomic", "--no-follow-tags", "--recurse-submodules=no", "--no-signed")
        try:
            self._remote_git("push", *only, *leases, "--", self._remote, *(f"{new}:{ref}" for ref, _, new in moves))
        except RemoteUnreachable:
            if (found := self.remote_tip(self.ref)) == self.tip:
                raise
            if found != commit:  # Otherwise it arrived, and only the answer was lost.
                raise Fenced(self.run_id) from None
        self.tip = commit

    def delete(self) -> None:
        """Where the remote forbids it the line stays, at rest, and the next handover replaces it."""
        with suppress(RemoteUnreachable, Fenced):
            self.push("")
        self._git("update-ref", "-d", self._local)

    def read(self, names: Iterable[str]) -> dict[str, bytes]:
        """Those of the files that the tip has."""
        wanted, found = list(names), {}
        asked = "".join(f"{self.tip}:{name}\n" for name in wanted)
        answers = BytesIO(git_bytes(self.repository.root, "cat-file", "--batch", stdin=asked) if wanted else b"")
        for name in wanted:
            if (size := answers.readline().split()[-1]).isdigit():
                found[name] = answers.read(int(size) + 1)[:-1]
                if name.startswith("blobs/") and name != blob_name(found[name]):
                    raise DamagedRun(f"{name} does not match its digest")
        return found

    def _git(self, *args: str) -> str:
        return git(self.repository.root, *args)

    def _remote_git(self, *args: str) -> str:
        try:
            return git(self.repository.root, *args, settings=_QUIET)
        except GitError as error:
            raise RemoteUnreachable(error) from error


def _data(content: bytes) -> str:
    return f"data {len(content)}\n{os.fsdecode(content)}\n"
