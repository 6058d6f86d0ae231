"""Ask a person about the work, and keep that work as it was when they were asked."""

import json
from typing import Any

from mini_ork.runtime.session import Session
from mini_ork.runtime.step_context import StepContext
from mini_ork.state import inbox
from mini_ork.state.inbox import InboxItem, OnRejection, Question
from mini_ork.state.notes import round_began
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.work import PATCH


def ask(session: Session, question: Question) -> InboxItem:
    """The question's item. A new one gets a record of the work, whose files the run keeps by their digests."""
    if not session.evidence.record_of(path := inbox.judged_path(question)):
        session.evidence.write(path, json.dumps(_work(session, question.step), indent=2))
    return inbox.ask(session.store, question)


def _work(session: Session, step: str) -> dict[str, Any]:
    """The artifact's manifest, with the step's own outputs or else its parents', which `foremost` names."""
    work, records = json.loads(session.artifact.manifest(session.workspace)), session.evidence.records()
    parents = next((each.after for each in session.plan.steps if each.name == step), ())
    own = [path for path, record in records.items() if record.author == step]
    foremost = own or [path for path, record in records.items() if record.author in parents]
    work["files"] |= {path: records[path].digest for path in foremost}
    return {**work, "foremost": foremost}


def on_rejection(step: StepContext, failure: Outcome) -> OnRejection:
    """Where the run goes if the step ends with this failure."""
    route = step.start.step.by_verifier.get(failure.source, step.start.step.on_failure)
    if step.start.would_retry(failure):
        return OnRejection.ROUND
    if route.ask:
        return OnRejection.ASK
    return OnRejection.ESCALATE if route.escalates_to else OnRejection.END


def standing_review(step: StepContext, subject: str) -> InboxItem | None:
    """This round's review of the step, if all that has changed since is the work of steps that run beside it."""
    session = step.session
    item = inbox.latest_item(session.store, session.row.id, step.name, subject)
    if not item or item.created_at < round_began(session.store, session.row.id, step.name, step.round):
        return None
    if not (kept := session.evidence.read(inbox.judged_path(item))):
        return None
    then, now = json.loads(kept), _work(session, step.name)
    upstream, node = session.plan.upstream([step.name]), step.start.step.node
    about_tree = not (node and node.calls_model) or any(
        each.edits for each in session.plan.nodes if each.name in upstream
    )
    if about_tree and then["tree"] != now["tree"]:
        return None
    beside = {each.name for each in session.plan.nodes} - upstream
    theirs = {path for path, record in session.evidence.records().items() if record.author in beside}
    changed = {path for path, _ in then["files"].items() ^ now["files"].items()}
    return item if changed <= theirs | {PATCH} else None
