"""The ref on the git remote that holds a run's state. Each push names the tip it replaces, so one writer wins."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import GitError, MiniOrkError, Taken
from mini_ork.vcs.branches import delete_ref
from mini_ork.vcs.objects import commit_files, read_blobs
from mini_ork.vcs.remote import fetch_ref, push_atomically, remote_tip
from mini_ork.vcs.repository import find_repository


class Ownership(NamedTuple):
    """Who owns the run. It is stored as each commit's message, so it can change while the files stay the same."""

    handover: str  # New each time that the submitter sends the run away.
    attempt: int = 0  # Temporal's count. 0 until a worker claims it.
    worker: str = ""
    resting: bool = False  # The run has been handed back to the submitter.
    refusal: str = ""


class Payload(NamedTuple):
    """What a commit adds to the one before."""

    files: Mapping[str, bytes] = {}
    commits: Iterable[str] = ()  # They become its parents.


class Fenced(Taken):
    """A push lost to another owner of the run."""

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
    """Reads and writes one run's ref. Only one process of a repository may use it at a time."""

    def __init__(self, project: Path, remote: str, run_id: str) -> None:
        self.repository = find_repository(project)
        self.run_id = run_id
        self.ref = f"refs/mini-ork/fleet/{run_id}"
        self.tip = ""
        self._remote = remote
        self._local = f"refs/mini-ork/{run_id}/fleet"  # Among the run's own, so that it goes with them.
        (self.repository.common_dir / f"{self._local}.lock").unlink(missing_ok=True)

    def remote_tip(self, ref: str) -> str:
        """The commit that `ref` names on the remote, or "" if it has no such ref."""
        try:
            return remote_tip(self.repository.root, self._remote, ref)
        except GitError as error:
            raise RemoteUnreachable(error) from error

    def fetch(self) -> Ownership | None:
        """Fetch the tip and return its owner, or None if the remote does not have the run."""
        try:
            fetch_ref(self.repository.root, self._remote, self.ref, self._local)
        except GitError as error:
            if self.remote_tip(self.ref):
                raise RemoteUnreachable(error) from error
            self.tip = ""
            return None
        self.tip = self.repository.resolve(self._local)
        message = self.repository.subject(self.tip)
        try:
            return Ownership(**json.loads(message))
        except (ValueError, TypeError) as error:
            raise DamagedRun("its last commit is not a run's") from error

    def commit(self, ownership: Ownership, payload: Payload | None = None, *, afresh: bool = False) -> str:
        payload = payload or Payload()
        message, parent = json.dumps(ownership._asdict()), "" if afresh else self.tip
        return commit_files(self.repository.root, self._local, message, payload.files, parent, payload.commits)

    def push(self, commit: str, branch: tuple[str, str, str] | None = None) -> None:
        """Move the ref to `commit`, atomically with `branch`, which is (ref, old commit, new commit)."""
        moves = [(self.ref, self.tip, commit), *([branch] if branch else [])]
        try:
            push_atomically(self.repository.root, self._remote, moves)
        except GitError as error:
            if (found := self.remote_tip(self.ref)) == self.tip:
                raise RemoteUnreachable(error) from error
            if found != commit:  # Otherwise it arrived, and only the answer was lost.
                raise Fenced(self.run_id) from None
        self.tip = commit

    def delete(self) -> None:
        """Delete the ref. If the remote forbids that, it stays until the next handover replaces it."""
        with suppress(RemoteUnreachable, Fenced):
            self.push("")
        delete_ref(self.repository.root, self._local)

    def read(self, names: Iterable[str]) -> dict[str, bytes]:
        """The contents of the named files at the tip. Missing files are left out."""
        blobs = read_blobs(self.repository.root, [f"{self.tip}:{name}" for name in names])
        found = {name.partition(":")[2]: content for name, content in blobs.items()}
        for name, content in found.items():
            if name.startswith("blobs/") and name != blob_name(content):
                raise DamagedRun(f"{name} does not match its digest")
        return found
