"""What a resume replays: the `traces` of a run's state machine, its `attempts`, and the `journal` of its calls.

The traces also hold each tool call and model call as it happened, for onlookers.
"""

import json
import time
from typing import Any, NamedTuple

from mini_ork.events import ACTIVITY, Event
from mini_ork.state.db import Store
from mini_ork.workflow.outcome import Outcome

JournalPlace = tuple[str, int, str]  # Step, round, item.


class TraceRow(NamedTuple):
    id: int
    at: float
    run_id: str
    kind: str
    step: str  # Empty for an input that concerns the whole run.
    round: int  # 0 for anything that does not happen in a round of a step.
    data: Any

    def event(self) -> Event | None:
        """What the run's listener was told, if this row is a step's start, its finish or its activity."""
        event = Event(self.kind, self.step, self.round, run_id=self.run_id)
        if self.kind in ACTIVITY:
            return event.with_activity(self.data)
        if self.kind == "finish":
            return event._replace(outcome=Outcome.from_json(self.data))
        return event if self.kind == "start" else None


_COLUMNS = "traces.id, at, run_id, kind, coalesce(step, ''), coalesce(round, 0), data"
_OF_FAMILY = (
    "WITH RECURSIVE family(id) AS"
    " (SELECT ?1 UNION SELECT task_runs.id FROM task_runs JOIN family ON parent_id = family.id)"
    f" SELECT {_COLUMNS} FROM traces WHERE run_id IN family"
)


def add_trace(store: Store, run_id: str, kind: str, step: str | None, round: int | None, data: Any) -> None:
    store.execute(
        "INSERT INTO traces (run_id, kind, step, round, data, at) VALUES (?, ?, ?, ?, ?, ?)",
        (run_id, kind, step, round, None if data is None else json.dumps(data), time.time()),
    )


def traces_of(store: Store, run_id: str, *, kind: str | None = None, after: int = 0) -> list[TraceRow]:
    """Oldest first. `after` is the id of the last row that the caller has."""
    where = "run_id = ?1 AND id > ?2 AND (?3 IS NULL OR kind = ?3)"
    rows = store.execute(f"SELECT {_COLUMNS} FROM traces WHERE {where} ORDER BY id", [run_id, after, kind])
    return [_trace(*row) for row in rows]


def traces_under(store: Store, run_id: str, after: int = 0) -> list[TraceRow]:
    """Like `traces_of`, for a run and its child runs at any depth."""
    return [_trace(*row) for row in store.execute(f"{_OF_FAMILY} AND id > ?2 ORDER BY id", [run_id, after])]


def latest_traces_under(store: Store, run_id: str, kinds: tuple[str, ...], limit: int) -> list[TraceRow]:
    """The last rows of these kinds, for a run and its child runs. Oldest first."""
    query = f"{_OF_FAMILY} AND kind IN (SELECT value FROM json_each(?2)) ORDER BY id DESC LIMIT ?3"
    return [_trace(*row) for row in store.execute(query, [run_id, json.dumps(kinds), limit])][::-1]


def newest_trace(store: Store) -> TraceRow | None:
    row = store.one(f"SELECT {_COLUMNS} FROM traces ORDER BY id DESC LIMIT 1")
    return _trace(*row) if row else None


def traces_since(store: Store, id: int, at: float, limit: int, run_id: str | None) -> list[tuple[TraceRow, bool]]:
    """The rows of all runs after the one with that id and time. Only those of ACTIVITY have their data.

    Each comes with whether it belongs to `run_id` or its children. None stands for any run.
    """
    rows = store.execute(
        "SELECT traces.id, at, run_id, kind, coalesce(step, ''), coalesce(round, 0),"
        " CASE WHEN kind IN (SELECT value FROM json_each(?5)) THEN data END,"
        " ?3 IS NULL OR ?3 IN (run_id, parent_id, root_id)"
        " FROM traces LEFT JOIN task_runs ON task_runs.id = run_id WHERE traces.id >"
        " coalesce((SELECT id FROM traces WHERE id <= ?1 AND at <= ?2 ORDER BY id DESC LIMIT 1), 0)"
        " ORDER BY traces.id LIMIT ?4",
        [id, at, run_id, limit, json.dumps(ACTIVITY)],
    )
    return [(_trace(*row[:-1]), bool(row[-1])) for row in rows]


def _trace(id: int, at: float, run_id: str, kind: str, step: str, round: int, data: str | None) -> TraceRow:
    return TraceRow(id, at, run_id, kind, step, round, None if data is None else json.loads(data))


def start_attempt(store: Store, run_id: str, step: str, round: int) -> None:
    store.execute(
        "INSERT OR REPLACE INTO attempts (run_id, step, round, started_at) VALUES (?, ?, ?, ?)",
        (run_id, step, round, time.time()),
    )


def end_attempt(store: Store, run_id: str, step: str, round: int, result: str, reason: str) -> None:
    store.execute(
        "UPDATE attempts SET result = ?, finish_reason = ?, ended_at = ? WHERE run_id = ? AND step = ? AND round = ?",
        (result, reason, time.time(), run_id, step, round),
    )


def stop_attempts(store: Store, run_id: str) -> None:
    """Record when the attempts that are under way were cut short. They keep no result, so a resume runs them again."""
    store.execute("UPDATE attempts SET ended_at = ? WHERE run_id = ? AND ended_at IS NULL", (time.time(), run_id))


def count_failed_attempts(store: Store, run_id: str) -> int:
    return int(store.execute("SELECT count(*) FROM attempts WHERE run_id = ? AND result = 'fail'", [run_id])[0][0])


def journal_of(store: Store, run_id: str) -> dict[JournalPlace, dict[str, str]]:
    """The JSON that each call returned, by place and position."""
    found: dict[JournalPlace, dict[str, str]] = {}
    query = "SELECT step, round, item, position, value FROM journal WHERE run_id = ?"
    for step, round, item, position, value in store.execute(query, [run_id]):
        found.setdefault((step, round, item), {})[position] = value
    return found


def calls_of_earlier_rounds(store: Store, run_id: str, place: JournalPlace, position: str) -> dict[int, Any]:
    """By round, what the same step and item recorded at that position before the round of `place`."""
    query = "SELECT round, value FROM journal WHERE run_id = ? AND step = ? AND round < ? AND item = ? AND position = ?"
    return {round: json.loads(value) for round, value in store.execute(query, [run_id, *place, position])}


def last_rounds_of_items(store: Store, run_id: str, step: str) -> dict[str, int]:
    query = "SELECT item, max(round) FROM journal WHERE run_id = ? AND step = ? AND item != '' GROUP BY item"
    return {row[0]: row[1] for row in store.execute(query, [run_id, step])}


def record_call(store: Store, run_id: str, place: JournalPlace, position: str, value: Any, tree: str | None) -> None:
    """`tree` becomes the run's checkpoint in the same transaction, so the two can never disagree."""
    query = "INSERT OR REPLACE INTO journal VALUES (?, ?, ?, ?, ?, ?, ?)"
    row = (run_id, *place, position, json.dumps(value), tree)
    if not tree:
        store.execute(query, row)
        return
    with store.transaction():
        store.execute(query, row)
        store.execute("UPDATE task_runs SET tree = ? WHERE id = ?", (tree, run_id))


def forget_calls_inside(store: Store, run_id: str, place: JournalPlace, position: str) -> None:
    store.execute(
        "DELETE FROM journal WHERE run_id = ? AND step = ? AND round = ? AND item = ? AND position LIKE ?",
        (run_id, *place, f"{position}.%"),
    )


def trees_by_round(store: Store, run_id: str) -> dict[tuple[str, int], str]:
    """The tree that each round of a step left: that of its last call."""
    query = "SELECT step, round, tree FROM journal WHERE run_id = ? AND item = '' AND tree IS NOT NULL"
    rows = store.execute(f"{query} ORDER BY CAST(position AS INTEGER), length(position) DESC", [run_id])
    return {(step, round): tree for step, round, tree in rows}
