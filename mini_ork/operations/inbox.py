"""List and answer the inbox's questions, each with what an approval or a rejection would do."""

import shlex
import time
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.locks import SPAWNED, is_away, is_leased, is_shared
from mini_ork.state import inbox
from mini_ork.state.checks import checks_of
from mini_ork.state.db import Store
from mini_ork.state.inbox import InboxItem, InboxKind, InboxStatus, OnRejection
from mini_ork.state.notes import NOTE_CHARACTERS, add_note
from mini_ork.state.runs import RunRow, find_run, observe
from mini_ork.workflow.outcome import FINAL, WAITING, Result, RunStatus

_NO_APPROVAL = "Not possible: this cap cannot be given again. Resume with --budget."
_REJECTED_GATE = (
    "{step} fails with your note. The work gets another round if the recipe has one for {step};"
    " otherwise the run takes its failure route, and `mini-ork recover` can offer one."
)
_REJECTED: dict[str, str] = {
    OnRejection.ROUND: "{step} fails, and the work gets another round with your note.",
    OnRejection.ASK: "{step} fails with no round left. The inbox then asks whether to give it one more.",
    OnRejection.ESCALATE: "{step} fails with no round left. The run takes its escalates_to edge, often a rollback.",
    OnRejection.END: "{step} fails with no round left, and the run ends REFUTED. Its work is kept.",
}
_CLOSING_SECONDS = 5.0
_DELIVERY = ("Publishing again goes on from here, for the work as it is now.", "The work is not delivered as it is.")
_EFFECTS: dict[str, tuple[str, str]] = {
    InboxKind.ESCALATION: (
        "The work gets one more round, with the findings and your note. Failed work is never accepted.",
        "{step} stays failed, and the run takes its escalates_to edge (often a rollback) or ends.",
    ),
    InboxKind.HUMAN: (
        "The run goes on. Later nodes read your note. The approval lapses if this work changes.",
        _REJECTED_GATE,
    ),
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
    on_rejection: str


def list_questions(
    store: Store, limit: int = 50, *, only_open: bool = True, before: int | None = None
) -> list[InboxQuestion]:
    return [_explained(store, item) for item in inbox.page_of_items(store, limit, only_open=only_open, before=before)]


def find_question(store: Store, number: int) -> InboxQuestion:
    return _explained(store, inbox.find_item(store, number))


def answer_question(store: Store, number: int, *, approve: bool, note: str = "") -> InboxQuestion:
    """Record a final answer. The process that drives its run picks it up, or else the next resume or publish."""
    item, note = inbox.find_item(store, number), note.encode(errors="replace").decode().strip()
    if not approve and not note:
        raise MiniOrkError("a rejection needs a note", "say what is wrong: the next round reads it")
    if len(note) > NOTE_CHARACTERS:
        raise MiniOrkError(f"the note has {len(note):,} characters", f"keep it to {NOTE_CHARACTERS:,}")
    if approve and not _approvable(item):
        root = find_run(store, item.run_id).root_id
        raise MiniOrkError(f"approving item {number} would not lift its cap", f"see `mini-ork recover {root}`")
    with store.transaction():
        item = inbox.answer(store, number, InboxStatus.APPROVED if approve else InboxStatus.REJECTED, note)
        question = _explained(store, item)
        # The note of a rejection or an escalation goes with the findings of the next round.
        if (
            approve
            and note not in ("", inbox.AT_TERMINAL)
            and item.kind != InboxKind.ESCALATION
            and not question.delivers
        ):
            add_note(store, item.run_id, note)
    return question


def is_picked_up(store: Store, home: Path, question: InboxQuestion) -> bool:
    """Whether a process here will act on the answer that was just recorded, so that the run needs no resume."""
    root, give_up = question.root_id, time.monotonic() + _CLOSING_SECONDS
    while (is_leased(home, root) or is_shared(home, root, SPAWNED)) and not is_away(home, root):
        # Under any other status, its process is about to end or to begin, or waits for its turn to run.
        if find_run(store, root).status == RunStatus.RUNNING or time.monotonic() > give_up:
            return True
        time.sleep(0.05)
    return False


def what_followed(store: Store, home: Path, question: InboxQuestion) -> str:
    """A sentence on where the question's run stands now."""
    if question.delivers:
        return "Merge again for it to take effect." if question.status == InboxStatus.APPROVED else question.if_rejected
    row = observe(store, home, question.root_id)
    if row.status == RunStatus.RUNNING:
        return "The run is going on." if question.status == InboxStatus.APPROVED else question.if_rejected
    if row.status in FINAL:
        return f"The run has ended: {', '.join(filter(None, (row.verdict, row.status.replace('_', ' '))))}."
    if row.status in WAITING and (items := inbox.open_under(store, row.id)):
        return f"The run now waits for inbox item {', '.join(str(item.id) for item in items)}."
    return f"The run is stopped ({row.status}), with its work kept."


def _approvable(item: InboxItem) -> bool:
    """An approval grants a cap's amount again, which does not help if it is zero or the spend is unknown."""
    return item.kind != InboxKind.BUDGET or bool(item.cap and item.cap[1])


def _explained(store: Store, item: InboxItem) -> InboxQuestion:
    row = find_run(store, item.run_id)
    delivers = find_run(store, row.root_id).status in (RunStatus.ACCEPTED, RunStatus.PUBLISHED)
    effects = _DELIVERY if delivers else _EFFECTS.get(item.kind, _EFFECTS[InboxKind.GATE])
    if item.on_rejection in _REJECTED:
        effects = (effects[0], _REJECTED[item.on_rejection])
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
