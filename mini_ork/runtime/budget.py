"""A run that has reached a cap waits for a person, who can give it more."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mini_ork.state import inbox
from mini_ork.workflow.outcome import Blame, Outcome, Result

if TYPE_CHECKING:
    from mini_ork.runtime.step import LiveRun


def blocked_by(run: LiveRun, subject: str, why: str) -> Outcome:
    """The question is about the cap, not about any artifact, so it has no digest."""
    session = run.session
    question = inbox.Question(session.row.id, run.name, inbox.InboxKind.BUDGET, subject, "", why, str(session.run_dir))
    inbox.ask(session.store, question)
    return Outcome(Result.BLOCKED, "cap_reached", why, blame=Blame.BUDGET)
