"""Start the epics that are ready. All of its state is in state.db, so it may be killed at any moment."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from mini_ork.dispatch.lanes import load_lanes
from mini_ork.dispatch.ledger import Caps
from mini_ork.errors import MiniOrkError, Taken
from mini_ork.operations.background import new_run_id
from mini_ork.operations.epics import base_of, queue_lock, reconcile, scheduling
from mini_ork.operations.epics_placement import Placement, RunRequest
from mini_ork.state import epics
from mini_ork.state.costs import spent_today, write_off_dead_runs
from mini_ork.state.db import Store
from mini_ork.state.epics import EpicRow, EpicStatus
from mini_ork.state.runs import run_by_id

POLL_SECONDS = 0.1
IDLE_SECONDS = 0.5


class Scheduler:
    def __init__(
        self,
        store: Store,
        home: Path,
        placement: Placement,
        jobs: int,
        daily_budget: float | None = None,
        say: Callable[[str], object] = str,
    ) -> None:
        self._store, self._home, self._placement = store, home, placement
        self._jobs, self._daily_budget, self._say = jobs, daily_budget, say
        self._holding = ""

    def run(self, *, until_idle: bool) -> None:
        with scheduling(self._home):
            while (busy := self.turn()) or not until_idle:
                time.sleep(POLL_SECONDS if busy else IDLE_SECONDS)

    def turn(self) -> bool:
        """Update the queue and start what is ready. Returns whether any epic changed or is running."""
        with queue_lock(self._home):
            moved = reconcile(self._store, self._placement)
            put_off = False
            while epics.running(self._store) < self._jobs and (epic := self._next()):
                if not self._begin(epic):
                    put_off = True
                    break
                moved.append(epic.id)
            busy = bool(moved or put_off or epics.running(self._store))
            news = [epics.find_epic(self._store, number) for number in dict.fromkeys(moved)]
        for each in news:  # Outside the lock, so that a slow terminal blocks nobody.
            self._say(f"epic {each.id} is {each.status}: {each.reason or each.run_id}")
        return busy

    def _next(self) -> EpicRow | None:
        """The next epic to run. Those that died or were answered come first, and enforce the daily cap themselves."""
        if begun := epics.next_begun(self._store, EpicStatus.QUEUED):
            return begun
        epic = epics.next_begun(self._store, EpicStatus.HELD) or epics.next_ready(self._store)
        return epic if epic and self._has_room() else None

    def _has_room(self) -> bool:
        """Whether any of the daily budget is left."""
        try:
            cap = self._cap()
            write_off_dead_runs(self._store, self._home)
            holding = f"the daily budget of ${cap:g} is spent" if spent_today(self._store) >= cap else ""
        except MiniOrkError as error:  # Such as a settings file that is half edited.
            holding = error.render()
        if holding and holding != self._holding:
            self._say(f"holding epics back: {holding}")
        self._holding = holding
        return not holding

    def _cap(self) -> float:
        if self._daily_budget is not None:
            return self._daily_budget
        return load_lanes(self._home).caps.get("day_usd", Caps().day)

    def _begin(self, epic: EpicRow) -> bool:
        """Start or resume the epic's run. Returns False if it must be tried again later."""
        try:
            launch = self._resumption(epic) or self._first_start(epic)
        except Taken:  # A parent is being published.
            return False
        except MiniOrkError as error:
            epics.move(self._store, epic, EpicStatus.BLOCKED, error.describe(), run_id=None)
            return True
        run_id, start = launch
        epics.move(self._store, epic, EpicStatus.RUNNING, run_id=run_id, started_at=time.time())
        try:
            if not self._placement.is_live(run_id):
                start()
        except MiniOrkError as error:
            epics.move(self._store, epic, EpicStatus.FAILED, error.describe())
        return True

    def _resumption(self, epic: EpicRow) -> tuple[str, Callable[[], None]] | None:
        if not (row := run_by_id(self._store, epic.run_id or "")):
            return None

        def resume() -> None:  # The queue's cap replaces one that the run remembers, or the run would stop again.
            cap = self._cap() if "daily_budget" in json.loads(row.options) else self._daily_budget
            self._placement.resume(row.id, Path(row.project_dir), {"daily_budget": cap})

        return row.id, resume

    def _first_start(self, epic: EpicRow) -> tuple[str, Callable[[], None]]:
        choices = {**json.loads(epic.choices), "daily_budget": self._daily_budget}
        base = base_of(self._store, self._home, epic)
        run_id = epic.run_id or new_run_id()
        start = RunRequest(run_id, Path(epic.project_dir), Path(epic.recipe_dir), epic.kickoff, base, choices)
        return run_id, lambda: self._placement.start(start)
