"""One worker's turn at a run: claim it, resume it as any run is resumed, and push all that it records.

As a script it is the run's own process. A line on its input interrupts the run, and the end of its input, which is
the end of its worker, kills it.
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
from mini_ork.fleet import rows
from mini_ork.fleet.run_ref import Fenced, Line, Standing, Unreachable
from mini_ork.fleet.sync import Carrier, Orders
from mini_ork.operations.discard import remove_branch, remove_run
from mini_ork.runtime.options import Options, Visit
from mini_ork.runtime.recipe_snapshot import pinned_folder
from mini_ork.runtime.resume.reopen import resume
from mini_ork.secrets.vault import Redactor
from mini_ork.state.db import Store
from mini_ork.state.home import private_folder
from mini_ork.state.locks import is_away, lease
from mini_ork.state.runs import find_run

PATIENCE_SECONDS = 300.0  # With a remote that is down. Giving up loses what has not been pushed.
_PAUSE_SECONDS = 2.0


class Exit(IntEnum):
    RESTED = 0
    TROUBLE = 1
    NOT_OURS = 3  # The run is another's, or is not on this remote.


class Turn(NamedTuple):
    run_id: str
    remote: str
    sandbox: str
    standing: Standing


class Visitor:
    def __init__(self, context: RunContext, store: Store, turn: Turn, stop: threading.Event) -> None:
        self._context, self._store, self._turn, self._stop = context, store, turn, stop
        self._line = Line(Path.cwd(), turn.remote, turn.run_id)
        self._carrier = Carrier(store, context.home, self._line)
        self._pushing = threading.Lock()
        self._standing = turn.standing

    def visit(self) -> None:
        self._claim()
        if is_away(self._context.home, self._turn.run_id):
            return self._refuse(MiniOrkError("it shares its home with the submitter", "start it in a clone of its own"))
        try:
            self._drive()
        except (Taken, Unreachable):
            raise
        except MiniOrkError as error:
            self._refuse(error)
        return self._clear()

    def _claim(self) -> None:
        """The owner before may be pushing still. A claim that was held up never displaces a later one."""
        ours = self._standing
        while True:
            found = self._line.fetch()
            if not found or found.handover != ours.handover or found.resting or found.attempt >= ours.attempt:
                raise Fenced(self._turn.run_id)
            with suppress(Fenced):
                return self._line.push(self._line.commit(ours))

    def _drive(self) -> None:
        context, orders = self._context, Orders.read(self._line)
        self._clear()
        orders.install(self._line, context.home)
        self._carrier.unpack(orders.pins.keys())
        settings = pinned_folder(context.home, orders.settings)
        visit = Visit(settings, orders.caps, orders.spent_today, orders.sent_back, self._keep)
        where = Options(home=context.home, db=context.db, owns_process=True)
        resume(self._turn.run_id, where._replace(sandbox=self._turn.sandbox, stop=self._stop, visit=visit))
        with self._pushing:
            self._standing = self._standing._replace(resting=True)
            self._push(self._line.commit(self._standing, self._carrier.pack()), publishes=True)

    def _keep(self) -> None:
        """A run that cannot be pushed must not take one more step, whatever its handlers catch."""
        with self._pushing:
            try:
                if not self._standing.resting:  # A handler that outlived its time may still come here.
                    self._push(self._line.commit(self._standing, self._carrier.pack()))
            except MiniOrkError as error:
                _give_up(error)

    def _push(self, commit: str, *, publishes: bool = False) -> None:
        give_up = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return self._line.push(commit, self._branch() if publishes else None)
            except Unreachable:
                if time.monotonic() > give_up or self._stop.wait(_PAUSE_SECONDS):
                    raise

    def _branch(self) -> tuple[str, str, str] | None:
        """It replaces an earlier commit of this run, but nothing of anyone else's."""
        row = find_run(self._store, self._turn.run_id)
        if not (row.branch and row.commit_id and self._carrier.has_sent(row.commit_id)):
            return None
        old = self._line.there(ref := f"refs/heads/{row.branch}")
        return (ref, old, row.commit_id) if not old or self._carrier.has_sent(old) else None

    def _refuse(self, error: MiniOrkError) -> None:
        refusal = Redactor(self._context.home).clean(error.render().removeprefix("error: "))
        self._push(self._line.commit(self._standing._replace(resting=True, refusal=refusal)))

    def _clear(self) -> None:
        """A worker keeps a run's costs and lessons, and nothing else of it."""
        for row in reversed(rows.family(self._store, self._turn.run_id)):
            remove_branch(row)
            remove_run(self._store, self._context.home, row)


def _give_up(error: MiniOrkError) -> NoReturn:
    print(error.render(), file=sys.stderr, flush=True)
    os._exit(Exit.NOT_OURS if isinstance(error, Fenced) else Exit.TROUBLE)


def _obey(stop: threading.Event) -> None:
    while os.read(0, 1):
        stop.set()
    os._exit(Exit.TROUBLE)


def command(turn: Turn) -> list[str]:
    """-P: no file of the project may stand in for a module of the engine."""
    words = (turn.run_id, turn.remote, turn.sandbox, *map(str, turn.standing[:3]))
    return [sys.executable, "-P", "-m", "mini_ork.fleet.claim", *words]


def main(run_id: str, remote: str, sandbox: str, handover: str, attempt: str, worker: str) -> None:
    context, stop = RunContext.from_env(), threading.Event()
    threading.Thread(target=_obey, args=[stop], daemon=True).start()
    private_folder(context.home, "locks")
    try:
        with Store(context.db) as store, lease(context.home, name := f"{run_id}.visit"):
            Visitor(
                context, store, Turn(run_id, remote, sandbox, Standing(handover, int(attempt), worker)), stop
            ).visit()
            (context.home / "locks" / f"{name}.lock").unlink()
    except MiniOrkError as error:
        _give_up(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
