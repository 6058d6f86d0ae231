"""The submitter's side: hand a run over, copy its progress into the home, and take it back."""

import json
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from mini_ork.errors import MiniOrkError
from mini_ork.fleet.orders import pins_of, write_orders
from mini_ork.fleet.run_ref import Damaged, Fenced, Line, Standing, Unreachable
from mini_ork.fleet.settings import Settings
from mini_ork.fleet.sync import Carrier
from mini_ork.operations.background import ticket_file
from mini_ork.runtime.options import Event
from mini_ork.runtime.session import Session
from mini_ork.state.folder import Folder
from mini_ork.state.home import private_folder
from mini_ork.state.locks import STOP, is_shared
from mini_ork.workflow.outcome import Outcome

POLL_SECONDS = 1.0
SLOWEST_COPY_SECONDS = (
    10.0  # A long run's progress is fetched less often, to spare the remote. Its end is seen at once.
)
RECALL_SECONDS = 20.0  # For a worker to stop by itself. Less than `mini-ork stop` waits.


class Ticket(NamedTuple):
    """Where a run was last sent, whatever the settings have become."""

    run_id: str
    handover: str
    settings: Settings

    @classmethod
    def read(cls, home: Path, run_id: str) -> Self:
        _, handover, settings = json.loads(ticket_file(home, run_id).read_bytes())
        return cls(run_id, handover, Settings(**settings))

    def write(self, home: Path) -> None:
        text = json.dumps([self.run_id, self.handover, self.settings._asdict()])
        Folder(private_folder(home, "spawned")).write(ticket_file(home, self.run_id).name, text.encode())


class Phase(Enum):
    UNKNOWN = auto()
    QUEUED = auto()
    TAKEN = auto()
    CLOSED = auto()


class NoAnswer(MiniOrkError):
    """From the dispatcher's server."""


class Dispatcher(Protocol):
    """Finds a worker for a handover, and another if that one dies."""

    def has_workers(self) -> bool: ...
    def start(self, ticket: Ticket) -> None: ...
    def phase(self, ticket: Ticket) -> Phase: ...
    def cancel(self, ticket: Ticket) -> None: ...


class Follower:
    def __init__(self, session: Session, ticket: Ticket, dispatcher: Dispatcher) -> None:
        self._session, self._ticket, self._dispatcher = session, ticket, dispatcher
        self.line = Line(session.project_dir, ticket.settings.remote, ticket.run_id)
        self._carrier = Carrier(session.store, session.context.home, self.line)
        self._pins = pins_of(session)
        self._standing = Standing(ticket.handover)
        self._copied = ""
        self._began = self._copied_at = time.monotonic()
        self._told = max((trace[0] for trace in self._traces(0)), default=0)
        self._said: set[str] = set()
        self._stop = session.options.stop or threading.Event()
        self._recall_at: float | None = None
        self.gave_up = False  # The workers did, unasked.

    @property
    def _stopping(self) -> bool:
        return self._recall_at is not None

    def hand_over(self) -> None:
        """Unless the remote has this handover already."""
        if (found := self.line.fetch()) and found.handover == self._ticket.handover:
            return
        orders, load = write_orders(self._session), self._carrier.pack()
        self.line.push(self.line.commit(self._standing, load._replace(files={**orders, **load.files}), afresh=True))

    def follow(self) -> Standing:
        """Until no worker can add to the run. An outage of the server or the remote is waited out."""
        with _interruptible(self._stop):
            self._copy()
            while not self._standing.resting:
                try:
                    self._turn()
                except Unreachable as error:
                    if self._recall_at and time.monotonic() > self._recall_at:
                        raise
                    self._say_once(f"{error.message}; trying again")
                time.sleep(0 if self._standing.resting else POLL_SECONDS)
        return self._standing

    def _turn(self) -> None:
        asked = self._stop.is_set() or is_shared(self._session.context.home, self._ticket.run_id, STOP)
        if asked and not self._recall_at:
            self._recall_at = time.monotonic() + RECALL_SECONDS
            self._session.say("stopping the run")
        phase = self._dispatch()
        pause = min((self._copied_at - self._began) / 10, SLOWEST_COPY_SECONDS)
        if asked or phase is Phase.CLOSED or (phase is Phase.TAKEN and time.monotonic() > self._copied_at + pause):
            self._copy()
        if phase is Phase.CLOSED or (self._recall_at and (phase is Phase.QUEUED or time.monotonic() > self._recall_at)):
            self._recall()

    def _dispatch(self) -> Phase:
        try:
            phase = self._dispatcher.phase(self._ticket)
            if self._stopping and phase in (Phase.QUEUED, Phase.TAKEN):
                self._dispatcher.cancel(self._ticket)
            elif phase is Phase.UNKNOWN and not self._stopping:
                self._start()
        except NoAnswer as error:
            self._say_once(f"{error.message}; trying again")
            return Phase.CLOSED if self._stopping else Phase.TAKEN
        return Phase.QUEUED if phase is Phase.UNKNOWN else phase

    def _start(self) -> None:
        if self._standing.attempt:  # The server has lost it, and would count its attempts from 1 again.
            self._recall()
            return
        self._dispatcher.start(self._ticket)
        if not self._dispatcher.has_workers():
            queue = self._ticket.settings.task_queue
            self._say_once(f'no worker serves the task queue "{queue}"; the run waits for a `mini-ork worker`')

    def _recall(self) -> None:
        """The same push as a worker's claim, so it fences whoever still has the run."""
        while not self._standing.resting:
            with suppress(Fenced):
                self.line.push(self.line.commit(self._standing._replace(resting=True)))
                self.gave_up = not self._stopping
            self._copy()

    def _copy(self) -> None:
        found, self._copied_at = self.line.fetch(), time.monotonic()
        if not found or found.handover != self._ticket.handover:
            raise Damaged("it is gone")
        if self.line.tip != self._copied:
            if found.attempt != self._standing.attempt:
                self._session.say(f"worker {found.worker} has {'taken over ' if found.attempt > 1 else ''}the run")
            self._carrier.unpack(self._pins)
            self._copied, self._standing = self.line.tip, found
            self._tell()

    def _tell(self) -> None:
        for number, kind, step, round, data in self._traces(self._told):
            self._told = number
            if kind in ("start", "finish"):
                outcome = Outcome.from_json(json.loads(data)) if kind == "finish" else None
                self._session.options.tell(Event(kind, step, round, outcome))

    def _traces(self, after: int) -> list[tuple[int, str, str, int, str]]:
        query = "SELECT id, kind, step, round, data FROM traces WHERE run_id = ? AND id > ? ORDER BY id"
        return [tuple(row) for row in self._session.store.execute(query, [self._ticket.run_id, after])]

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._session.say(text)


@contextmanager
def _interruptible(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C stops the run. A second leaves it where it is, and so does a terminal that closes."""

    def first(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.default_int_handler)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, first) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
