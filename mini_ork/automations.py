"""Start the runs of automations when their scheduled times come.

A tick claims a slot by writing its row, with the id of its run, and only then starts the run. A later tick that finds
the row still `starting` starts the same id again. One id never makes two runs, so no slot is lost or doubled.
"""

import json
import time
from collections.abc import Callable
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.schedule import Schedule
from mini_ork.context import RunContext, scoped_environ
from mini_ork.errors import MiniOrkError
from mini_ork.locks import is_leased
from mini_ork.operations import background
from mini_ork.operations.automations import automations_lock
from mini_ork.process.command import Process
from mini_ork.state import automations as table
from mini_ork.state.automations import Automation, AutomationRow, SlotState, TakenSlot
from mini_ork.state.db import Store
from mini_ork.state.runs import run_by_id

START_SECONDS = 20  # How long a tick waits to hear whether its runs were refused.


class TickAction(StrEnum):
    STARTED = "started"
    STARTING = "starting"
    REFUSED = "refused"
    HELD = "held"


class TickReport(NamedTuple):
    name: str
    action: TickAction
    slot: float
    run_id: str | None = None
    detail: str | None = None


class AutomationListing(NamedTuple):
    automation: Automation
    next: str  # The next slot in its own zone.
    held: str | None


def tick(context: RunContext, clock: Callable[[], float]) -> list[TickReport]:
    """Start the runs that are due.

    The clock is read under the lock, since an earlier reading would look like a clock that was set back.
    """
    with Store(context.db) as store:
        ticker = _Ticker(store, context)
        with automations_lock(context.home):
            reports = [ticker.process_row(row, clock()) for row in table.automation_rows(store)]
        give_up = time.monotonic() + START_SECONDS
        return [ticker.wait_for_start(report, give_up) for report in reports if report]


def claim(store: Store, row: AutomationRow, now: float, new_id: Callable[[], str]) -> TakenSlot | None:
    """Claim the latest free slot that is due. One run covers all the slots that were missed before it."""
    passed = Schedule(row.cron, row.zone).back_from(now, row.due_at)
    come = chain(passed, [row.due_at]) if row.due_at <= now else ()
    free = (each for each in come if not (each < row.created_at <= now or table.is_taken(store, row, each)))
    slot, due_at = next(free, None), _next_free(store, row, now)
    if slot is None:
        table.set_due(store, row, due_at)  # Earlier than before, if the clock was set back.
        return None
    with store.transaction():
        table.set_due(store, row, due_at)
        return table.take_slot(store, row, slot, new_id())


def _next_free(store: Store, row: AutomationRow, now: float) -> float:
    return next(slot for slot in Schedule(row.cron, row.zone).after(now) if not table.is_taken(store, row, slot))


def hold_reasons(store: Store, home: Path, rows: list[AutomationRow]) -> dict[str, str]:
    """Why automations may not start another run, by name: an earlier one is still running, or waits for a person."""
    names = {row.id: row.name for row in rows}
    latest = [(row.id, last.run_id) for row in rows if (last := table.last_slot(store, row))]
    reasons: dict[str, str] = {}
    for owner, run_id in [*latest, *table.unended_runs(store)]:
        if owner in names and names[owner] not in reasons and background.is_live(home, run_id):
            reasons[names[owner]] = f"run {run_id} is still running"
    for owner, run_id in table.waiting_runs(store):  # Checked second, in case a run starts to wait meanwhile.
        if owner in names:
            waits = f"run {run_id} waits for a person; answer it in `mini-ork inbox` and resume it, or discard it"
            reasons.setdefault(names[owner], waits)
    return reasons


def overview(store: Store, home: Path, now: float) -> list[AutomationListing]:
    rows = {row.name: row for row in table.automation_rows(store)}
    listed = (each for each in table.list_automations(store) if each.name in rows)
    held = hold_reasons(store, home, list(rows.values()))
    return [_listed(_observed(store, home, each), rows[each.name], held.get(each.name), now) for each in listed]


def _listed(each: Automation, row: AutomationRow, held: str | None, now: float) -> AutomationListing:
    try:
        upcoming = Schedule(row.cron, row.zone).local(row.due_at) + (" (due)" if row.due_at <= now else "")
    except MiniOrkError as error:
        return AutomationListing(each._replace(refusal=_error_text(error)), "-", None)
    return AutomationListing(each, upcoming, held)


def _observed(store: Store, home: Path, each: Automation) -> Automation:
    """Correct the recorded status of the last run, whose process may have died or been refused."""
    if not each.last_run_id:
        return each
    if each.last_status == "running" and not is_leased(home, each.last_run_id):
        run = run_by_id(store, each.last_run_id)  # It may just have ended.
        return each._replace(last_status=run.status if run and run.status != "running" else "interrupted")
    if each.last_status == SlotState.STARTING and (why := background.refusal(home, each.last_run_id)):
        return each._replace(last_status=SlotState.REFUSED, refusal=why)
    return each


class _Ticker:
    def __init__(self, store: Store, context: RunContext) -> None:
        self._store, self._context, self._home = store, context, context.home
        self._processes: dict[str, Process] = {}

    def process_row(self, row: AutomationRow, now: float) -> TickReport | None:
        try:
            return self._process_row(row, now)
        except (MiniOrkError, OSError, ValueError) as error:
            return TickReport(row.name, TickAction.REFUSED, row.due_at, detail=_error_text(error))

    def _process_row(self, row: AutomationRow, now: float) -> TickReport | None:
        last = table.last_slot(self._store, row)
        if (
            last
            and last.state == SlotState.STARTING
            and not background.is_live(self._home, last.run_id)
            and self._settled(last.run_id).state == SlotState.STARTING
        ):
            return self._start(row, last)
        if row.due_at <= now and (why := hold_reasons(self._store, self._home, [row]).get(row.name)):
            return TickReport(row.name, TickAction.HELD, row.due_at, detail=why)
        slot = claim(self._store, row, now, background.new_run_id)
        return slot and self._start(row, slot)

    def _start(self, row: AutomationRow, slot: TakenSlot) -> TickReport:
        project = (self._home / row.project_dir).resolve()
        try:
            with scoped_environ({"PATH": row.search_path, "MINI_ORK_DB": str(self._context.db)}):
                process = background.spawn_run(
                    self._home, project, row.recipe, row.kickoff, slot.run_id, **json.loads(row.choices)
                )
            self._processes[slot.run_id] = process
        except (MiniOrkError, OSError, ValueError) as error:
            table.refuse_slot(self._store, slot.run_id, _error_text(error))
        return TickReport(row.name, TickAction.STARTING, slot.slot, slot.run_id)

    def _settled(self, run_id: str) -> TakenSlot:
        """The run's slot, marked as refused if its process reported a refusal or crashed."""
        if (slot := table.slot_of(self._store, run_id)) is None:  # Its automation was removed meanwhile.
            return TakenSlot(0, run_id, SlotState.STARTED, None)
        if slot.state != SlotState.STARTING:
            return slot
        if why := background.refusal(self._home, run_id) or self._crash(run_id):
            table.refuse_slot(self._store, run_id, why)
        return table.slot_of(self._store, run_id) or slot

    def _crash(self, run_id: str) -> str | None:
        """Describe a process that failed by itself, and would only fail again. A killed one is restarted."""
        if (process := self._processes.get(run_id)) and (code := process.returncode or 0) > 0:
            return f"its process exited {code}; see {background.log_file(self._home, run_id)}"
        return None

    def wait_for_start(self, report: TickReport, give_up: float) -> TickReport:
        """Wait until the report's run has started or been refused, or until `give_up`."""
        if not report.run_id:
            return report
        process = self._processes.get(report.run_id)
        while True:
            over = process is None or process.poll() is not None or time.monotonic() > give_up
            if (slot := self._settled(report.run_id)).state != SlotState.STARTING or over:
                return report._replace(action=TickAction(slot.state), detail=slot.refusal)
            time.sleep(0.05)


def _error_text(error: Exception) -> str:
    return error.describe() if isinstance(error, MiniOrkError) else str(error)
