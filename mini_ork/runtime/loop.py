"""The execute loop: start what the machine allows, and tell it how each step ended. Nothing else moves a run.

The thread that ends a step takes the loop's turn itself and goes on to the next step, so a chain needs no hand-over.
A handler that is its step's first call runs in that thread too, and the thread that started the loop is its watchdog.
If it overstays, a new thread runs the step's function again, in which that call ends as timed out.
"""

import threading
import time
from contextlib import suppress
from contextvars import copy_context
from functools import partial

from mini_ork.checkpoints.trace import TracedMachine
from mini_ork.errors import Cancelled
from mini_ork.runtime.node_call import LeftBehind
from mini_ork.runtime.options import DEFAULT_JOBS, Event
from mini_ork.runtime.planned import steps_to_the_plan
from mini_ork.runtime.session import Session, WatchedCall
from mini_ork.runtime.step import perform
from mini_ork.runtime.threads import in_background
from mini_ork.workflow.machine import Start, State
from mini_ork.workflow.outcome import Outcome, RunStatus

STOP_SECONDS = 10.0
_POLL_SECONDS = 0.1
_BRIEF_WAIT_SECONDS = 0.01


class StepLoop:
    def __init__(self, session: Session, traced: TracedMachine) -> None:
        self._session = session
        self._traced = traced
        self._jobs = session.options.jobs or DEFAULT_JOBS
        self._turn = threading.Lock()
        self._workers = 1
        self._idle = threading.Event()
        self._fault: BaseException | None = None

    def run(self) -> RunStatus | None:
        """Run steps until no more can start. Returns INTERRUPTED or PLANNED if it stopped before that, else None."""
        session, stop = self._session, self._session.options.stop
        machine = self._traced.machine
        machine.only = self._steps_wanted()
        with suppress(KeyboardInterrupt):
            in_background(partial(self._work, None))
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

    def _work(self, start: Start | None, overdue: WatchedCall | None = None) -> None:
        try:
            start = start or self._advance(None)
            while start:  # Each step has a context of its own, so that its variables end with it.
                outcome = copy_context().run(perform, self._session, start, overdue)
                start, overdue = self._advance((start, outcome)), None
        except LeftBehind:
            pass  # The thread that replaced this one counts in its place.
        except BaseException as error:
            if not isinstance(error, Cancelled | KeyboardInterrupt):
                self._fault = self._fault or error
            self._session.cancel()
            with self._turn:
                self._count(-1)

    def _advance(self, ended: tuple[Start, Outcome] | None) -> Start | None:
        """This thread's next step. Any others that may start get threads of their own."""
        if not self._turn.acquire(timeout=_BRIEF_WAIT_SECONDS):
            self._flush(ended)  # A slow listener or push must not keep finished work out of the journal.
            self._turn.acquire()
        try:
            if self._session.stopping.is_set():
                self._flush(ended)  # For the resume to find.
                raise Cancelled
            starts = self._record(ended)
            self._tell(ended, starts)
            self._session.placement.push()
            self._count(len(starts) - 1)
        finally:
            self._turn.release()
        for start in starts[1:]:
            in_background(partial(self._work, start))
        return starts[0] if starts else None

    def _flush(self, ended: tuple[Start, Outcome] | None) -> None:
        if ended:
            self._session.journal.flush(ended[0].step.name)

    def _record(self, ended: tuple[Start, Outcome] | None) -> list[Start]:
        """One transaction holds a step's last call, its end, and the starts that it allows."""
        starts: list[Start] = []
        with self._session.store.transaction():
            self._flush(ended)
            if ended:
                self._traced.finish(*ended)
            while self._workers - 1 + len(starts) < self._jobs and (name := self._traced.machine.next()):
                starts.append(self._traced.start(name, self._session.workspace.tree))
        return starts

    def _tell(self, ended: tuple[Start, Outcome] | None, starts: list[Start]) -> None:
        if listener := self._session.options.listener:
            if ended:
                listener(Event("finish", ended[0].step.name, ended[0].round, ended[1]))
            for start in starts:
                listener(Event("start", start.step.name, start.round))

    def _count(self, more: int) -> None:
        self._workers += more
        if not self._workers:
            self._idle.set()

    def _wind_down(self) -> None:
        """Give steps in flight the time to end their processes."""
        with self._turn:
            self._session.cancel()
        give_up = time.monotonic() + STOP_SECONDS
        with suppress(KeyboardInterrupt):
            while not self._idle.wait(_POLL_SECONDS) and time.monotonic() < give_up:
                self._replace_overdue()
