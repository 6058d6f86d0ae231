"""The `epics` table. Each epic keeps count of its unfinished parents, so what is ready is one look in an index."""

import json
from enum import StrEnum
from heapq import heappop, heappush
from typing import Any, NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store


class EpicStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    HELD = "held"  # The daily budget stopped its run.
    WAITING = "waiting"  # For an answer in the inbox.
    STOPPED = "stopped"
    DONE = "done"
    FAILED = "failed"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"


DEAD_ENDS = (EpicStatus.FAILED, EpicStatus.BLOCKED, EpicStatus.CANCELLED)


class Epic(NamedTuple):
    id: int
    title: str
    recipe: str
    priority: int
    status: str
    reason: str
    run_id: str | None
    created_at: float
    parents: list[int]


class EpicRow(NamedTuple):
    """All that a scheduler needs of an epic."""

    id: int
    status: str
    reason: str
    recipe_dir: str
    project_dir: str
    kickoff: str
    choices: str
    run_id: str | None
    started_at: float | None
    deaths: int
    stopped: bool
    removed_as: str | None
    had_base: bool


_PARENTS = "(SELECT json_group_array(parent) FROM epic_parents WHERE child = id)"
_EPICS = f"SELECT {', '.join(Epic._fields[:-1])}, {_PARENTS} FROM epics"
_RECORDS = f"SELECT {', '.join(EpicRow._fields)} FROM epics"
_IN_TURN = "ORDER BY priority DESC, id LIMIT 1"


def _epics(store: Store, clause: str, *values: object) -> list[Epic]:
    return [Epic._make((*row[:-1], json.loads(row[-1]))) for row in store.execute(f"{_EPICS} {clause}", values)]


def _records(store: Store, clause: str, *values: object) -> list[EpicRow]:
    return [EpicRow(*row) for row in store.execute(f"{_RECORDS} {clause}", values)]


def list_epics(store: Store, limit: int = 50, status: str | None = None) -> list[Epic]:
    """Newest first."""
    where, values = ("WHERE status = ?", [status]) if status else ("", [])
    return _epics(store, f"{where} ORDER BY id DESC LIMIT ?", *values, limit)


def active_first(store: Store, limit: int, offset: int) -> list[Epic]:
    """The running epics, then those that need a person, those that wait their turn, and the ended."""
    order = """ORDER BY CASE WHEN status = 'running' THEN 0 WHEN status IN ('waiting', 'stopped') THEN 1
        WHEN status IN ('queued', 'held') THEN 2 WHEN status = 'blocked' THEN 3 ELSE 4 END, id DESC"""
    return _epics(store, f"WHERE id IN (SELECT id FROM epics {order} LIMIT ? OFFSET ?) {order}", limit, offset)


def find_epic(store: Store, number: int) -> Epic:
    if found := _epics(store, "WHERE id = ?", str(number)):
        return found[0]
    raise MiniOrkError(f"there is no epic {number}", "`mini-ork epics list` shows them")


def record_of(store: Store, number: int) -> EpicRow:
    return _records(store, "WHERE id = ?", find_epic(store, number).id)[0]


def parents_of(store: Store, number: int) -> list[EpicRow]:
    return _records(store, "JOIN epic_parents ON id = parent WHERE child = ? ORDER BY id", number)


def has_parents(store: Store, run_id: str) -> bool:
    return bool(store.one("SELECT 1 FROM epics JOIN epic_parents ON id = child WHERE run_id = ?", [run_id]))


def running_or_stale(store: Store) -> list[EpicRow]:
    return _records(store, "WHERE status = 'running'") + _records(store, "WHERE stale AND +status != 'running'")


def running(store: Store) -> int:
    return int(store.execute("SELECT count(*) FROM epics WHERE status = 'running'")[0][0])


def counts(store: Store) -> dict[str, int]:
    return {row[0]: row[1] for row in store.execute("SELECT status, count(*) FROM epics GROUP BY 1")}


def next_begun(store: Store, status: EpicStatus) -> EpicRow | None:
    clause = f"INDEXED BY epics_begun WHERE status = ? AND run_id IS NOT NULL {_IN_TURN}"
    return next(iter(_records(store, clause, status)), None)


def next_ready(store: Store) -> EpicRow | None:
    return next(iter(_records(store, f"WHERE status = 'queued' AND waits = 0 {_IN_TURN}")), None)


def create_epic(store: Store, parents: list[int], **values: Any) -> Epic:
    with store.transaction():
        known = {find_epic(store, parent).id for parent in parents}
        number = store.insert("epics", values)
        for parent in known:
            store.insert("epic_parents", {"child": number, "parent": parent})
        _follow_parents(store, number)
        return find_epic(store, number)


def update_epic(store: Store, number: int, **values: Any) -> None:
    assignments = ", ".join(f"{column} = ?" for column in values)
    store.execute(f"UPDATE epics SET {assignments} WHERE id = ?", [*values.values(), number])


def note_stop(store: Store, run_id: str) -> None:
    store.execute("UPDATE epics SET stopped = 1 WHERE run_id = ?", [run_id])


def move(store: Store, epic: EpicRow, status: EpicStatus, reason: str = "", **values: Any) -> None:
    """Set the status, and block or free the descendants that have not begun."""
    with store.transaction():
        update_epic(store, epic.id, status=status, reason=reason, **values)
        if status is EpicStatus.QUEUED:
            _follow_parents(store, epic.id)
        if {epic.status, status} & {EpicStatus.DONE, *DEAD_ENDS}:
            _tell_descendants(store, epic.id)


def _tell_descendants(store: Store, number: int) -> None:
    """Oldest first, so each is looked at once, after all its parents."""
    heap, seen = [number], {number}
    while heap:
        if (each := heappop(heap)) == number or _follow_parents(store, each):
            for (child,) in store.execute("SELECT child FROM epic_parents WHERE parent = ?", [each]):
                if child not in seen:
                    seen.add(child)
                    heappush(heap, child)


def _follow_parents(store: Store, number: int) -> bool:
    """Block or free an epic that has not begun, by its parents. Returns whether its status or reason changed."""
    query = "SELECT status, reason FROM epics WHERE id = ? AND run_id IS NULL AND status IN ('queued', 'blocked')"
    if not (before := store.one(query, [number])):
        return False
    query = "SELECT id, status, reason FROM epic_parents JOIN epics ON id = parent WHERE child = ? AND status != 'done'"
    unfinished = store.execute(query, [number])
    reason = next((_blame(*parent) for parent in unfinished if parent["status"] in DEAD_ENDS), "")
    status = EpicStatus.BLOCKED if reason else EpicStatus.QUEUED
    update_epic(store, number, status=status, reason=reason, waits=len(unfinished))
    return (status, reason) != tuple(before)


def _blame(parent: int, status: str, reason: str) -> str:
    """Why a child is blocked: the epic at the start of the chain of failures."""
    if status == EpicStatus.BLOCKED and reason.startswith("needs epic "):
        return reason
    return f"needs epic {parent} ({status})" + (f": {reason}" if reason else "")
