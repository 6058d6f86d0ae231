"""The notes that a person gave a run: with `steer`, with `run --resume --note`, or with an approval in the inbox.

They are rows of the run's `traces`, so they show in its logs and go wherever its record goes.
"""

import json
from typing import Any, NamedTuple

from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow
from mini_ork.state.traces import add_trace, traces_of

NOTE_CHARACTERS = 20_000  # A note is never dropped from a prompt, so it has to leave room for the work.
STEER = "steer"
NOTE = "note"  # The reason of a finding that is a person's note.
_WITH_NOTES = """
SELECT at, kind, data FROM traces INDEXED BY traces_with_notes
WHERE run_id = ? AND kind IN ('steer', 'rewind', 'answer')
"""


class Note(NamedTuple):
    at: float  # Also tells apart two notes with the same text. A row's number would not survive a trip to a worker.
    text: str


def add_note(store: Store, run_id: str, text: str) -> None:
    add_trace(store, run_id, STEER, None, None, text)


def notes_of(store: Store, run: RunRow) -> list[Note]:
    """The run's own notes and those of the runs that it is a child of, oldest first."""
    rows, parent_id = store.execute(_WITH_NOTES, [run.id]), run.parent_id
    while parent_id:
        rows += store.execute(_WITH_NOTES, [parent_id])
        parent = store.one("SELECT parent_id FROM task_runs WHERE id = ?", [parent_id])
        parent_id = parent[0] if parent else None
    return sorted(Note(at, text) for at, kind, data in rows if (text := _text(kind, json.loads(data))))


def unread_notes(store: Store, run: RunRow) -> list[str]:
    """Those given with `steer` after the last answer of any model."""
    steered = traces_of(store, run.id, kind=STEER)
    if not steered:
        return []
    query = "SELECT coalesce(max(at), 0) FROM costs WHERE root_id = ? AND failure IS NULL"
    answered = store.execute(query, [run.root_id])[0][0]
    return [row.data for row in steered if row.at > answered]


def round_began(store: Store, run_id: str, step: str, round: int) -> float:
    """When that round of the step first started, however often it has been resumed since."""
    query = "SELECT coalesce(min(at), 0) FROM traces WHERE run_id = ? AND kind = 'start' AND step = ? AND round = ?"
    return float(store.execute(query, [run_id, step, round])[0][0])


def _text(kind: str, data: Any) -> str:
    if kind == STEER:
        return str(data)
    if kind == "answer":
        return str(data["note"] or "")
    notes = [each["detail"] for each in data["findings"] if each.get("reason") == NOTE]
    return notes[-1] if notes else ""  # Any before the last were given earlier.
