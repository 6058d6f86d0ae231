"""The worker's side of a run: claim it, resume it, and push all that it records.

Run as a script, this is the run's own process. A line on stdin interrupts the run. The end of stdin means that the
worker has died, and kills the process.
"""

import os
import sys
import threading
import time
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, NoReturn

from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError, Taken
from mini_ork.fleet.run_ref import Fenced, Ownership, RemoteUnreachable, RunRef
from mini_ork.fleet.sync import RunInputs, RunSync
from mini_ork.folders import private_folder
from mini_ork.locks import is_away, lease
from mini_ork.operations.discard import remove_branch, remove_run
from mini_ork.runtime.options import Options
from mini_ork.runtime.placement import RunPlacement, Submission
from mini_ork.runtime.recipe_snapshot import pinned_folder
from mini_ork.runtime.reopen import resume
from mini_ork.secrets.redaction import Redactor
from mini_ork.state.db import Store
from mini_ork.state.runs import find_run
from mini_ork.state.transfer import family

PUSH_RETRY_SECONDS = 300.0  # How long to retry a remote that is down. Giving up loses unpushed work.
_PAUSE_SECONDS = 2.0


class ClaimExit(IntEnum):
    HANDED_BACK = 0
    FAILED = 1
    NOT_OURS = 3  # The run is another's, or is not on this remote.


class Claim(NamedTuple):
    """One attempt by a worker to take a run."""

    run_id: str
    remote: str
    sandbox: str
    ownership: Ownership


class ClaimedRun:
    """Drives one claimed run until it can be handed back to its submitter."""

    def __init__(self, context: RunContext, store: Store, claim: Claim, stop: threading.Event) -> None:
        self._context, self._store, self._claim, self._stop = context, store, claim, stop
        self._ref = RunRef(Path.cwd(), claim.remote, claim.run_id)
        self._sync = RunSync(store, context.home, self._ref)
        self._pushing = threading.Lock()
        self._ownership = claim.ownership

    def run(self) -> None:
        self._take_ownership()
        if is_away(self._context.home, self._claim.run_id):
            return self._refuse(MiniOrkError("it shares its home with the submitter", "start it in a clone of its own"))
        try:
            self._drive()
        except (Taken, RemoteUnreachable):
            raise
        except MiniOrkError as error:
            self._refuse(error)
        return self._clear()

    def _take_ownership(self) -> None:
        """Push the claim, retrying while the previous owner still pushes. It never displaces a later claim."""
        ours = self._ownership
        while True:
            found = self._ref.fetch()
            if not found or found.handover != ours.handover or found.resting or found.attempt >= ours.attempt:
                raise Fenced(self._claim.run_id)
            with suppress(Fenced):
                return self._ref.push(self._ref.commit(ours))

    def _drive(self) -> None:
        context, inputs = self._context, RunInputs.read(self._ref)
        self._clear()
        inputs.install(self._ref, context.home)
        self._sync.unpack(inputs.pins.keys())
        settings = pinned_folder(context.home, inputs.settings)
        submission = Submission(settings, inputs.caps, inputs.spent_today, inputs.sent_back, self._push_progress)
        where = Options(home=context.home, db=context.db, owns_process=True)
        options = where._replace(sandbox=self._claim.sandbox, stop=self._stop)
        resume(self._claim.run_id, options, placement=RunPlacement(submission=submission))
        with self._pushing:
            self._ownership = self._ownership._replace(resting=True)
            self._push(self._ref.commit(self._ownership, self._sync.pack()), publishes=True)

    def _push_progress(self) -> None:
        """Push a checkpoint. A failure ends the process, so that no handler can catch it and go on."""
        with self._pushing:
            try:
                if not self._ownership.resting:  # A handler that outlived its time may still come here.
                    self._push(self._ref.commit(self._ownership, self._sync.pack()))
            except MiniOrkError as error:
                _give_up(error)

    def _push(self, commit: str, *, publishes: bool = False) -> None:
        give_up = time.monotonic() + PUSH_RETRY_SECONDS
        while True:
            try:
                return self._ref.push(commit, self._branch() if publishes else None)
            except RemoteUnreachable:
                if time.monotonic() > give_up or self._stop.wait(_PAUSE_SECONDS):
                    raise

    def _branch(self) -> tuple[str, str, str] | None:
        """The update of the run's branch. It may replace an earlier commit of this run, and no other."""
        row = find_run(self._store, self._claim.run_id)
        if not (row.branch and row.commit_id and self._sync.has_sent(row.commit_id)):
            return None
        old = self._ref.remote_tip(ref := f"refs/heads/{row.branch}")
        return (ref, old, row.commit_id) if not old or self._sync.has_sent(old) else None

    def _refuse(self, error: MiniOrkError) -> None:
        refusal = Redactor(self._context.home).clean(error.describe())
        self._push(self._ref.commit(self._ownership._replace(resting=True, refusal=refusal)))

    def _clear(self) -> None:
        """Remove the run from this worker, which keeps only its costs and lessons."""
        for row in reversed(family(self._store, self._claim.run_id)):
            remove_branch(row)
            remove_run(self._store, self._context.home, row)


def _give_up(error: MiniOrkError) -> NoReturn:
    print(error.render(), file=sys.stderr, flush=True)
    os._exit(ClaimExit.NOT_OURS if isinstance(error, Fenced) else ClaimExit.FAILED)


def _watch_stdin(stop: threading.Event) -> None:
    while os.read(0, 1):
        stop.set()
    os._exit(ClaimExit.FAILED)


def command(claim: Claim) -> list[str]:
    """The command line of the run's process. With -P, no file of the project can shadow a module of the engine."""
    owner = claim.ownership
    words = (claim.run_id, claim.remote, claim.sandbox, owner.handover, str(owner.attempt), owner.worker)
    return [sys.executable, "-P", "-m", "mini_ork.fleet.claim", *words]


def main(run_id: str, remote: str, sandbox: str, handover: str, attempt: str, worker: str) -> None:
    context, stop = RunContext.from_env(), threading.Event()
    threading.Thread(target=_watch_stdin, args=[stop], daemon=True).start()
    private_folder(context.home, "locks")
    claim = Claim(run_id, remote, sandbox, Ownership(handover, int(attempt), worker))
    name = f"{run_id}.claim"
    try:
        with Store(context.db) as store, lease(context.home, name):
            ClaimedRun(context, store, claim, stop).run()
            (context.home / "locks" / f"{name}.lock").unlink()
    except MiniOrkError as error:
        _give_up(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
