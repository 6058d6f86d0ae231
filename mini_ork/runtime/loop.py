"""The execute loop: start what the machine allows, and tell it how each step ended. Nothing else moves a run."""

import time
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from threading import Thread

from mini_ork.checkpoints.trace import TracedMachine
from mini_ork.errors import Cancelled
from mini_ork.runtime.live import perform
from mini_ork.runtime.options import DEFAULT_JOBS, Event
from mini_ork.runtime.session import Session
from mini_ork.workflow.machine import Start
from mini_ork.workflow.outcome import Outcome

STOP_SECONDS = 10.0
_POLL_SECONDS = 0.1


class Loop:
    def __init__(self, session: Session, traced: TracedMachine) -> None:
        self.session = session
        self.traced = traced
        self.jobs = session.options.jobs or DEFAULT_JOBS
        self.in_flight = 0
        self.ended: SimpleQueue[tuple[Start, Outcome | None]] = SimpleQueue()

    def drive(self) -> bool:
        """Until nothing more can start. False if it was interrupted first."""
        try:
            self._advance(None)
            while self.in_flight and not self.session.stopping.is_set():
                with suppress(Empty):
                    self._advance(self._next_ended(_POLL_SECONDS))
                if (stop := self.session.options.stop) and stop.is_set():
                    self.session.stopping.set()
        except KeyboardInterrupt:
            self.session.stopping.set()
        finally:
            self._wind_down()
        return not self.session.stopping.is_set()

    def _next_ended(self, timeout: float | None = None) -> tuple[Start, Outcome] | None:
        start, outcome = self.ended.get(timeout=timeout)
        self.in_flight -= 1
        return (start, outcome) if outcome else None

    def _advance(self, ended: tuple[Start, Outcome] | None) -> None:
        """One transaction records a step's end and the starts that it allows."""
        starts: list[Start] = []
        with self.session.store.transaction():
            if ended:
                self.traced.finish(*ended)
            while self.in_flight + len(starts) < self.jobs and (name := self.traced.machine.next()):
                starts.append(self.traced.start(name, self.session.desk.tree))
        if ended:
            self.session.options.tell(Event("finish", ended[0].step.name, ended[0].round, ended[1]))
        for start in starts:
            self.session.options.tell(Event("start", start.step.name, start.round))
            Thread(target=copy_context().run, args=(self._work, start), daemon=True).start()
            self.in_flight += 1

    def _work(self, start: Start) -> None:
        outcome = None
        try:
            outcome = perform(self.session, start)
        except (Cancelled, KeyboardInterrupt):
            self.session.cancel()
        finally:
            self.ended.put((start, outcome))

    def _wind_down(self) -> None:
        """Let steps in flight end their processes. What they finished is in the journal, for the resume to find."""
        if not self.in_flight:
            return
        self.session.cancel()
        deadline = time.monotonic() + STOP_SECONDS
        with suppress(Empty, KeyboardInterrupt):
            while self.in_flight:
                self._next_ended(max(0, deadline - time.monotonic()))
