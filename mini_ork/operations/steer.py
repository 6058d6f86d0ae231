"""Give a note to the models of a run that has not ended."""

from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.locks import is_away
from mini_ork.secrets.redaction import Redactor
from mini_ork.state.db import Store
from mini_ork.state.notes import NOTE_CHARACTERS, add_note
from mini_ork.state.runs import RunRow, observe
from mini_ork.workflow.outcome import FINAL, RunStatus


class Steered(NamedTuple):
    run_id: str
    running: bool  # If not, the note waits for a resume.


def steer(store: Store, home: Path, name: str, text: str) -> Steered:
    """Store the note. Agents at work read it at their next turn, and every later prompt of the run holds it."""
    if not text.strip():
        raise MiniOrkError("the note is empty", "say what the agent should do differently")
    if len(text) > NOTE_CHARACTERS:
        raise MiniOrkError(f"the note has {len(text):,} characters", f"keep it to {NOTE_CHARACTERS:,}")
    text = Redactor(home).clean(text.strip())
    row = observe(store, home, name)
    with store.transaction():  # The run cannot end between the check and the note.
        row, root = observe(store, home, row.id), observe(store, home, row.root_id)
        _require_open(home, row, root)
        add_note(store, row.id, text)
    return Steered(row.id, row.status == RunStatus.RUNNING)


def _require_open(home: Path, row: RunRow, root: RunRow) -> None:
    if row.is_verification:
        raise MiniOrkError(f"run {row.id} only judges a change, and takes no notes", "name another run")
    if root.status in FINAL:
        again = f"`mini-ork run --resume {root.id} --note TEXT` sends it back for more work"
        raise MiniOrkError(
            f"run {root.id} has ended ({root.status})", "start a new run for more work" if root.delivered_at else again
        )
    if row.status in FINAL:
        raise MiniOrkError(f"the child run {row.id} has ended ({row.status})", f"steer its root, {root.id}")
    if is_away(home, root.id):
        raise MiniOrkError(
            f"run {root.id} is with a worker, where a note cannot reach it",
            f"`mini-ork stop {root.id}`, steer it, then resume it",
        )
