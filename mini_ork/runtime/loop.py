"""The execute loop: start what the machine allows, and tell it how each step ended. Nothing else moves a run.

The thread that ends a step takes the loop's turn itself and goes on to the next step, so a chain needs no hand-over.
Where steps run side by side, threads are called one at a time, so quick steps share a thread and a commit.
A handler that is its step's first call runs in that thread too, and the thread that started the loop is its watchdog.
If it overstays, a new thread runs the step's function again, in which that call ends as timed out.
"""

import threading
import time
from collections import deque
from contextlib import suppress
from contextvars import copy_context
from functools import partial

from mini_ork.checkpoints.trace import TracedMachine
from mini_ork.errors import Cancelled
from mini_ork.events import Event
from mini_ork.runtime.node_call import LeftBehind
from mini_ork.runtime.options import DEFAULT_JOBS
from mini_ork.runtime.planned import steps_to_the_plan
from mini_ork.runtime.session import Session, WatchedCall
from mini_ork.runtime.step import perform
from mini_ork.runtime.threads import in_background
from mini_ork.workflow.machine import Start, State
from mini_ork.workflow.outcome import Outcome, RunStatus

STOP_SECONDS = 10.0
_POLL_SECONDS = 0.1
_BRIEF_WAIT_SECONDS = 0.01

Ended = tuple[Start, Outcome]


class StepLoop:
    def __init__(self, session: Session, traced: TracedMachine) -> None:
        self._session = session
        self._traced = traced
        self._jobs = session.options.jobs or DEFAULT_JOBS
        self._turn = threading.Lock()
        self._next_in_line = threading.Lock()  # Held by the one thread that waits for the turn.
        self._begun = False
        self._ready: deque[Start] = deque()  # Recorded as started, and not yet taken by a thread.
        self._ended: deque[Ended] = deque()  # Not yet recorded.
        self._counting = threading.Lock()
        self._workers = 0
        self._spare_called = False
        self._idle = threading.Event()
        self._fault: BaseException | None = None

    def run(self) -> RunStatus | None:
        """Run steps until no more can start. Returns INTERRUPTED or PLANNED if it stopped before that, else None."""
        session, stop = self._session, self._session.options.stop
        machine = self._traced.machine
        machine.only = self._steps_wanted()
        with suppress(KeyboardInterrupt):
            self._call_spare()
            while not (self._idle.wait(_POLL_SECONDS) or session.stopping.is_set() or (stop and stop.is_set())):
                self._replace_overdue()
        if not self._idle.is_set():
            self._wind_down()
        if self._fault:
            raise self._fault
        if session.stopping.is_set():
            return RunStatus.INTERRUPTED
        return RunStatus.PLANNED if machine.only and not machine.stopped else None

    def _steps_wanted(self) -> frozenset[str] | None:
        session = self._session
        planner = session.plan.planner_node if session.options.plan_only else None
        if planner is None or self._traced.machine.slots[planner.name].state is State.SUCCEEDED:
            return None
        return steps_to_the_plan(session.plan, planner)

    def _replace_overdue(self) -> None:
        watched = self._session.watched
        for call in list(watched):
            if call.is_overdue() and (start := watched.pop(call, None)):
                in_background(partial(self._work, start, call))

    def _call_spare(self) -> None:
        """Have one more thread look for work, unless one is on its way."""
        with self._counting:
            if self._spare_called:
                return
            self._spare_called = True
            self._workers += 1
        in_background(self._work_as_spare)

    def _work_as_spare(self) -> None:
        self._spare_called = False  # Before it looks, so that whatever it misses calls another.
        self._work(None)

    def _work(self, start: Start | None, overdue: WatchedCall | None = None) -> None:
        try:
            start = start or self._next()
            while start:  # Each step has a context of its own, so that its variables end with it.
                outcome = copy_context().run(perform, self._session, start, overdue)
                self._ended.append((start, outcome))
                start, overdue = self._next(), None
        except LeftBehind:
            return  # The thread that replaced this one counts in its place.
        except BaseException as error:
            if not isinstance(error, Cancelled | KeyboardInterrupt):
                self._fault = self._fault or error
            self._session.cancel()
        with self._counting:
            self._workers -= 1
            if not self._workers:
                self._idle.set()

    def _next(self) -> Start | None:
        """This thread's next step. It may block, so any other work is left to a spare thread."""
        if not (start := self._take()):
            self._advance()
            start = self._take()
        if start and (self._ready or self._ended):
            self._call_spare()
        return start

    def _take(self) -> Start | None:
        try:
            return self._ready.popleft()
        except IndexError:
            return None

    def _advance(self) -> None:
        """Take the loop's turn: record the steps that have ended, and make ready those that may start."""
        if not self._next_in_line.acquire(blocking=False):
            return  # The thread that waits there will record this one's steps too.
        try:
            while not self._turn.acquire(timeout=_BRIEF_WAIT_SECONDS):
                self._flush()  # A slow listener or push must not keep finished work out of the journal.
        finally:
            self._next_in_line.release()
        try:
            if self._session.stopping.is_set():
                self._flush()  # For the resume to find.
                raise Cancelled
            if self._ended or not self._begun:
                self._begun = True
                ended, starts = self._record()
                self._tell(ended, starts)
                self._session.placement.push()
                self._ready.extend(starts)
        finally:
            self._turn.release()

    def _flush(self) -> None:
        if self._ended:
            with self._session.store.transaction():
                for start, _ in self._ended.copy():
                    self._session.journal.flush(start.step.name)

    def _record(self) -> tuple[list[Ended], list[Start]]:
        """One transaction holds each ended step's last call and its end, and the starts that they allow."""
        machine = self._traced.machine
        starts: list[Start] = []
        with self._session.store.transaction():
            ended = [self._ended.popleft() for _ in range(len(self._ended))]
            for start, outcome in ended:
                self._session.journal.flush(start.step.name)
                self._traced.finish(start, outcome)
            while len(machine.running) < self._jobs and (name := machine.next()):
                starts.append(self._traced.start(name, self._session.workspace.tree))
        return ended, starts

    def _tell(self, ended: list[Ended], starts: list[Start]) -> None:
        if listener := self._session.options.listener:
            for start, outcome in ended:
                listener(Event("finish", start.step.name, start.round, outcome, run_id=self._session.row.id))
            for start in starts:
                listener(Event("start", start.step.name, start.round, run_id=self._session.row.id))

    def _wind_down(self) -> None:
        """Give steps in flight the time to end their processes."""
        with self._turn:
            self._session.cancel()
        give_up = time.monotonic() + STOP_SECONDS
        with suppress(KeyboardInterrupt):
            while not self._idle.wait(_POLL_SECONDS) and time.monotonic() < give_up:
                self._replace_overdue()
