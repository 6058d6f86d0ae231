"""The `inbox` table: questions that a run has for a person, and their answers."""

import json
import time
from enum import StrEnum
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store, marks
from mini_ork.state.evidence import digest_of
from mini_ork.state.runs import VERIFICATION, RunRow

AT_TERMINAL = "confirmed at a terminal"  # The note of an answer for which none was typed.
DAILY_CAP = "USD for the day"  # The name of that cap in a budget question.


class InboxKind(StrEnum):
    ESCALATION = "escalation"
    HUMAN = "human"
    BUDGET = "budget"
    GATE = "gate"
    CHECK = "check"
    EXPECTATION = "expectation"
    DISPUTE = "dispute"


class InboxStatus(StrEnum):
    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    SUPERSEDED = "superseded"


class OnRejection(StrEnum):
    """Where a rejection leads, as the run knew it when it asked."""

    ROUND = "round"
    ASK = "ask"
    ESCALATE = "escalate"
    END = "end"


class Question(NamedTuple):
    run_id: str
    step: str
    kind: str
    subject: str
    digest: str
    summary: str
    evidence: str
    on_rejection: str = ""


class InboxItem(NamedTuple):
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
    on_rejection: str = ""  # Empty if it is not known.

    @property
    def cap(self) -> tuple[str, float] | None:
        """The name and size of the limit that a budget item is about, where it has a size."""
        name, colon, size = self.subject.rpartition(": ")
        return (name, float(size)) if self.kind == InboxKind.BUDGET and colon else None


COLUMNS = ", ".join(InboxItem._fields)


def judged_path(question: Question | InboxItem) -> str:
    """The file of the run that lists the work as it was when the question was asked."""
    name = digest_of(json.dumps([question.step, question.subject, question.digest]).encode())
    return f"evidence/asked.{name[:16]}.json"


def ask(store: Store, question: Question) -> InboxItem:
    """The item for this question about this artifact: the one already there, with any answer, or a new one."""
    key = (question.run_id, question.step, question.subject, question.digest)
    where = "run_id = ? AND step = ? AND subject = ? AND digest = ?"
    with store.transaction():
        row = {**question._asdict(), "status": InboxStatus.OPEN, "created_at": time.time()}
        store.insert("inbox", row, verb="INSERT OR IGNORE")
        store.execute(f"UPDATE inbox SET status = 'open' WHERE {where} AND status = 'superseded'", key)
        return InboxItem(*store.execute(f"SELECT {COLUMNS} FROM inbox WHERE {where}", key)[0])


def latest_item(store: Store, run_id: str, step: str, subject: str) -> InboxItem | None:
    where = "run_id = ? AND step = ? AND subject = ? AND status != 'superseded'"
    row = store.one(f"SELECT {COLUMNS} FROM inbox WHERE {where} ORDER BY id DESC LIMIT 1", [run_id, step, subject])
    return InboxItem(*row) if row else None


def approved_at(store: Store, run_id: str, digest: str) -> float | None:
    """When a person approved that very artifact at a human gate, if that is their last word on it."""
    where = "run_id = ? AND kind = ? AND digest = ? AND status IN ('approved', 'rejected')"
    query = f"SELECT status, answered_at FROM inbox WHERE {where} ORDER BY answered_at DESC LIMIT 1"
    last = store.one(query, [run_id, InboxKind.HUMAN, digest])
    return float(last[1]) if last and last[0] == InboxStatus.APPROVED and last[1] else None


def open_items(store: Store, run_id: str) -> list[InboxItem]:
    rows = store.execute(f"SELECT {COLUMNS} FROM inbox WHERE run_id = ? AND status = 'open' ORDER BY id", [run_id])
    return [InboxItem(*row) for row in rows]


def open_in_children(store: Store, root_id: str) -> list[int]:
    rows = store.execute(
        "SELECT inbox.id FROM inbox JOIN task_runs ON task_runs.id = run_id"
        " WHERE inbox.status = 'open' AND root_id = ?1 AND run_id != ?1",
        [root_id],
    )
    return [number for (number,) in rows]


def supersede_all_but(store: Store, run_id: str, kept: list[int]) -> None:
    store.execute(
        f"UPDATE inbox SET status = 'superseded' WHERE run_id = ? AND status = 'open' AND id NOT IN ({marks(kept)})",
        [run_id, *kept],
    )


def approved_subjects(store: Store, root_id: str, kind: InboxKind) -> list[str]:
    """In a run and its children."""
    rows = store.execute(
        "SELECT DISTINCT subject FROM inbox JOIN task_runs ON task_runs.id = run_id"
        " WHERE inbox.status = 'approved' AND kind = ? AND root_id = ?",
        [kind, root_id],
    )
    return [subject for (subject,) in rows]


def answers_about(store: Store, subject: str) -> list[tuple[InboxItem, str]]:
    """The answered items of any run, newest first, each with the id of its root run."""
    rows = store.execute(
        f"SELECT {COLUMNS}, (SELECT root_id FROM task_runs WHERE task_runs.id = run_id) FROM inbox"
        " WHERE status IN ('approved', 'rejected') AND subject = ? ORDER BY answered_at DESC",
        [subject],
    )
    return [(InboxItem(*row[:-1]), row[-1]) for row in rows]


def supersede_in_verifications(store: Store, row: RunRow) -> None:
    """Withdraw what earlier runs of `verify` asked about the same branch, since the new one will ask for itself."""
    store.execute(
        "UPDATE inbox SET status = 'superseded' WHERE status = 'open' AND instr(run_id, ?) = 1"
        " AND (SELECT title = ? AND recipe = ? FROM task_runs WHERE task_runs.id = run_id)",
        [VERIFICATION, row.title, row.recipe],
    )


def find_item(store: Store, number: int) -> InboxItem:
    if row := store.one(f"SELECT {COLUMNS} FROM inbox WHERE id = ?", [str(number)]):
        return InboxItem(*row)
    raise MiniOrkError(f"there is no inbox item {number}", "`mini-ork inbox` lists the open ones")


def item_of_run(store: Store, run_id: str, number: int) -> InboxItem:
    item = find_item(store, number)
    if item.run_id != run_id:
        raise MiniOrkError(f"inbox item {number} is not of run {run_id}", f"its run is {item.run_id}")
    return item


def page_of_items(store: Store, limit: int, *, only_open: bool = True, before: int | None = None) -> list[InboxItem]:
    """Newest first. `before` is the last item of the page before."""
    where = " AND ".join(("status = 'open'" if only_open else "1", "id < ?" if before else "1"))
    query = f"SELECT {COLUMNS} FROM inbox WHERE {where} ORDER BY id DESC LIMIT ?"
    return [InboxItem(*row) for row in store.execute(query, [str(before), limit] if before else [limit])]


def open_under(store: Store, run_id: str | None) -> list[InboxItem]:
    """The open items of a run, and of its children if it is a root. None stands for every run."""
    rows = store.execute(
        f"SELECT {COLUMNS} FROM inbox WHERE status = 'open'"
        " AND (?1 IS NULL OR ?1 IN (run_id, (SELECT root_id FROM task_runs WHERE task_runs.id = run_id))) ORDER BY id",
        [run_id],
    )
    return [InboxItem(*row) for row in rows]


def answered_since(store: Store, root_id: str, moment: float) -> bool:
    """In a run and its children."""
    query = "SELECT 1 FROM inbox CROSS JOIN task_runs ON task_runs.id = run_id WHERE answered_at > ? AND root_id = ?"
    return bool(store.one(query, [moment, root_id]))


def count_answers(store: Store, root_id: str) -> int:
    """In a run and its children."""
    query = "SELECT count(answered_at) FROM inbox CROSS JOIN task_runs ON task_runs.id = run_id WHERE root_id = ?"
    return int(store.execute(query, [root_id])[0][0])


def answer(store: Store, number: int, status: InboxStatus, note: str) -> InboxItem:
    """Record a person's answer. Of two at once, the second is refused."""
    with store.transaction():
        item = find_item(store, number)
        if item.status == InboxStatus.SUPERSEDED:
            message = f"inbox item {number} is superseded: its run has moved on"
            raise MiniOrkError(message, "`mini-ork inbox` lists the open ones")
        if item.status != InboxStatus.OPEN:
            message = f"inbox item {number} is already {item.status}, and an answer is final"
            raise MiniOrkError(message, f"`mini-ork recover {item.run_id}` gives the run's next step")
        store.execute(
            "UPDATE inbox SET status = ?, note = ?, answered_at = ? WHERE id = ?", [status, note, time.time(), number]
        )
        return find_item(store, number)


def last_budget_item(store: Store, root_id: str) -> InboxItem | None:
    """In a run and its children."""
    row = store.one(
        f"SELECT {COLUMNS} FROM inbox WHERE kind = ? AND status != 'superseded'"
        " AND (SELECT root_id FROM task_runs WHERE task_runs.id = run_id) = ? ORDER BY id DESC LIMIT 1",
        [InboxKind.BUDGET, root_id],
    )
    return InboxItem(*row) if row else None
