"""Bring each epic's status into line with its run. Nothing is started here."""

import json
from typing import NamedTuple

from mini_ork.operations.epics_placement import Placement
from mini_ork.state import epics, inbox
from mini_ork.state.db import Store
from mini_ork.state.epics import Record, Status
from mini_ork.state.runs import RunRow, run_by_id
from mini_ork.workflow.outcome import RunStatus

MOST_DEATHS = 10
REASON_CHARACTERS = 400
_DAILY_CAP = "USD for the day"
_PROVEN = (RunStatus.ACCEPTED, RunStatus.PUBLISHED)
_DIED = "its process died"


class Standing(NamedTuple):
    status: Status
    reason: str = ""


def take_stock(store: Store, placement: Placement) -> list[int]:
    """The epics whose status changed. The caller has the queue's turn."""
    return [epic.id for epic in epics.in_motion(store) if _update(store, placement, epic)]


def _update(store: Store, placement: Placement, epic: Record) -> bool:
    run_id = epic.run_id or ""
    if epic.status == Status.RUNNING and placement.is_live(run_id):
        return False
    with store.transaction():  # No run moves meanwhile, so no change is lost with the mark.
        epic = epics.record_of(store, epic.id)
        epics.update_epic(store, epic.id, stale=0)
        if epic.status == Status.CANCELLED or not epic.run_id:
            return False
        if (now := _standing(store, placement, epic, run_id)) == (epic.status, epic.reason):
            return False
        resumed = now.status is Status.RUNNING and epic.status == Status.STOPPED
        stopped = epic.stopped and now.status in (Status.RUNNING, Status.STOPPED) and not resumed
        epics.move(store, epic, *now, deaths=epic.deaths + (now.reason == _DIED), stopped=stopped)
    return True


def _standing(store: Store, placement: Placement, epic: Record, run_id: str) -> Standing:
    if epic.removed_as:
        return Standing(Status.DONE) if epic.removed_as in _PROVEN else Standing(Status.FAILED, "its run was discarded")
    if placement.is_live(run_id):
        return Standing(Status.RUNNING)
    row = run_by_id(store, run_id)
    if row and row.status in _PROVEN:
        return Standing(Status.DONE)
    unfinished = not row or row.status in (RunStatus.RUNNING, RunStatus.INTERRUPTED)
    if unfinished and epic.stopped:
        return Standing(Status.STOPPED, f"`mini-ork epics retry {epic.id}` goes on with it")
    if refused := placement.refusal(run_id):
        return Standing(Status.FAILED, refused[:REASON_CHARACTERS])
    if row and not unfinished:
        return _at_rest(store, epic, row)
    if epic.deaths + 1 >= MOST_DEATHS:
        return Standing(Status.FAILED, f"{_DIED} {MOST_DEATHS} times; see spawned/{run_id}.log in the home")
    return Standing(Status.QUEUED, _DIED)


def _at_rest(store: Store, epic: Record, row: RunRow) -> Standing:
    if row.status not in (RunStatus.BLOCKED, RunStatus.ESCALATED):
        cause = json.loads(row.result or "{}").get("cause") or {}
        words = (f"its run is {row.verdict}", cause.get("source"), cause.get("detail") or cause.get("reason"))
        return Standing(Status.FAILED, ": ".join(filter(None, words))[:REASON_CHARACTERS])
    if inbox.answered_since(store, row.id, epic.started_at or 0):
        return Standing(Status.QUEUED, "its question is answered")
    items = inbox.open_under(store, row.id)
    if any(item.cap and item.cap[0] == _DAILY_CAP for item in items):
        return Standing(Status.HELD, "the daily budget is spent")
    advice = f"mini-ork inbox show {items[0].id}" if items else f"mini-ork recover {row.id}"
    return Standing(Status.WAITING, f"see `{advice}`")
