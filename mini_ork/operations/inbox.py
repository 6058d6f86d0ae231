"""List and answer the inbox's questions, each with what an approval or a rejection would do."""

import shlex
from typing import Any, NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state import inbox
from mini_ork.state.checks import checks_of
from mini_ork.state.db import Store
from mini_ork.state.inbox import InboxItem, InboxKind, InboxStatus
from mini_ork.state.runs import RunRow, find_run
from mini_ork.workflow.outcome import Result, RunStatus

_NO_APPROVAL = "Not possible: this cap cannot be given again. Resume with --budget."
_REJECTED_GATE = (
    "{step} fails with your note. The work gets another round if the recipe has one for {step};"
    " otherwise the run takes its failure route, and `mini-ork recover` can offer one."
)
_DELIVERY = ("Publishing again goes on from here, for the work as it is now.", "The work is not delivered as it is.")
_EFFECTS: dict[str, tuple[str, str]] = {
    InboxKind.ESCALATION: (
        "The work gets one more round, with the findings and your note. Failed work is never accepted.",
        "{step} stays failed, and the run takes its escalates_to edge (often a rollback) or ends.",
    ),
    InboxKind.HUMAN: ("The run goes on at {step}. The approval lapses if the work changes.", _REJECTED_GATE),
    InboxKind.GATE: ("The gate counts as passed at {step}, for the work as it is now.", _REJECTED_GATE),
    InboxKind.CHECK: ("The check no longer counts in this run, which goes on. The verifiers still do.", _REJECTED_GATE),
    InboxKind.EXPECTATION: (
        "The old expectations count as outdated, for the work as it is now. The run goes on, and no test runs again.",
        "The change fails at {step} with your note. It gets another round if the recipe has one.",
    ),
    InboxKind.DISPUTE: (
        "The counter-example is dismissed for the rest of the run, which goes on.",
        "The counter-example must pass. The work gets another round with your note, if the recipe has one.",
    ),
    InboxKind.BUDGET: (
        "The cap grows by its first amount again, and the run goes on.",
        "The run spends no more. It stays stopped, with its work kept.",
    ),
}


class InboxQuestion(NamedTuple):
    id: int
    status: str
    kind: str
    run_id: str
    root_id: str
    delivers: bool  # `publish` asked, so the answer takes effect there and not in a resume.
    title: str
    step: str
    subject: str
    summary: str
    digest: str
    evidence: str
    if_approved: str
    if_rejected: str
    see: list[str]  # Commands that show the work.
    expectations: list[dict[str, Any]]  # Each changed test, before and after.
    note: str
    created_at: float
    answered_at: float | None


def list_questions(
    store: Store, limit: int = 50, *, only_open: bool = True, before: int | None = None
) -> list[InboxQuestion]:
    return [_explained(store, item) for item in inbox.page_of_items(store, limit, only_open=only_open, before=before)]


def find_question(store: Store, number: int) -> InboxQuestion:
    return _explained(store, inbox.find_item(store, number))


def answer_question(store: Store, number: int, *, approve: bool, note: str = "") -> InboxQuestion:
    """Record a final answer. It takes effect when the question's root run is resumed, or published again."""
    item, note = inbox.find_item(store, number), note.encode(errors="replace").decode().strip()
    if not approve and not note:
        raise MiniOrkError("a rejection needs a note", "say what is wrong: the next round reads it")
    if approve and not _approvable(item):
        root = find_run(store, item.run_id).root_id
        raise MiniOrkError(f"approving item {number} would not lift its cap", f"see `mini-ork recover {root}`")
    return _explained(
        store, inbox.answer(store, number, InboxStatus.APPROVED if approve else InboxStatus.REJECTED, note)
    )


def _approvable(item: InboxItem) -> bool:
    """An approval grants a cap's amount again, which does not help if it is zero or the spend is unknown."""
    return item.kind != InboxKind.BUDGET or bool(item.cap and item.cap[1])


def _explained(store: Store, item: InboxItem) -> InboxQuestion:
    row = find_run(store, item.run_id)
    delivers = find_run(store, row.root_id).status in (RunStatus.ACCEPTED, RunStatus.PUBLISHED)
    effects = _DELIVERY if delivers else _EFFECTS.get(item.kind, _EFFECTS[InboxKind.GATE])
    approved, rejected = (text.format(step=item.step) for text in effects)
    return InboxQuestion(
        **item._asdict(),
        root_id=row.root_id,
        delivers=delivers,
        title=row.title,
        if_approved=approved if _approvable(item) else _NO_APPROVAL,
        if_rejected=rejected,
        see=[shlex.join(["mini-ork", *words]) for words in _views(item, row)],
        expectations=_expectations(store, item) if item.kind == InboxKind.EXPECTATION else [],
    )


def _expectations(store: Store, item: InboxItem) -> list[dict[str, Any]]:
    checks = (each for each in checks_of(store, item.run_id) if each.outcome.digest == item.digest)
    return next((each.report["expectations"] for each in checks if each.outcome.result is Result.BLOCKED), [])


def _views(item: InboxItem, row: RunRow) -> list[tuple[str, ...]]:
    views = {
        ("cost", row.root_id): item.kind == InboxKind.BUDGET,
        ("diff", row.id): bool(row.base_commit),
        ("logs", row.id, item.step): item.kind == InboxKind.ESCALATION,
        ("show", row.id): True,
    }
    return [words for words, helps in views.items() if helps]
