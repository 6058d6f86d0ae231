"""The `inbox` table: questions that a run has for a person, and their answers."""

import time
from enum import StrEnum
from typing import NamedTuple

from mini_ork.state.db import Store, marks


class Kind(StrEnum):
    ESCALATION = "escalation"
    HUMAN = "human"
    BUDGET = "budget"
    GATE = "gate"


class Status(StrEnum):
    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    SUPERSEDED = "superseded"


class Question(NamedTuple):
    run_id: str
    step: str
    kind: str
    subject: str
    digest: str
    summary: str
    evidence: str


class Item(NamedTuple):
    id: int
    run_id: str
    step: str
    kind: str
    subject: str
    digest: str
    summary: str
    evidence: str
    status: str
    note: str
    created_at: float
    answered_at: float | None


COLUMNS = ", ".join(Item._fields)


def ask(store: Store, question: Question) -> Item:
    """The item for this question about this artifact: the one already there, with any answer, or a new one."""
    key = (question.run_id, question.step, question.subject, question.digest)
    where = "run_id = ? AND step = ? AND subject = ? AND digest = ?"
    with store.transaction():
        row = {**question._asdict(), "status": Status.OPEN, "created_at": time.time()}
        store.insert("inbox", row, verb="INSERT OR IGNORE")
        store.execute(f"UPDATE inbox SET status = 'open' WHERE {where} AND status = 'superseded'", key)
        return Item(*store.execute(f"SELECT {COLUMNS} FROM inbox WHERE {where}", key)[0])


def open_items(store: Store, run_id: str) -> list[Item]:
    rows = store.execute(f"SELECT {COLUMNS} FROM inbox WHERE run_id = ? AND status = 'open' ORDER BY id", [run_id])
    return [Item(*row) for row in rows]


def supersede_all_but(store: Store, run_id: str, kept: list[int]) -> None:
    store.execute(
        f"UPDATE inbox SET status = 'superseded' WHERE run_id = ? AND status = 'open' AND id NOT IN ({marks(kept)})",
        [run_id, *kept],
    )


def approved_subjects(store: Store, root_id: str, kind: Kind) -> list[str]:
    """In a run and its children."""
    rows = store.execute(
        "SELECT DISTINCT subject FROM inbox JOIN task_runs ON task_runs.id = run_id"
        " WHERE inbox.status = 'approved' AND kind = ? AND root_id = ?",
        [kind, root_id],
    )
    return [subject for (subject,) in rows]
