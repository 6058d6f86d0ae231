"""What is worth offering for a run as it stands. Each operation still checks for itself."""

from enum import StrEnum

from mini_ork.state.runs import RunRow
from mini_ork.vcs.branches import is_delivered
from mini_ork.workflow.ending import FINAL
from mini_ork.workflow.outcome import RunStatus, Verdict


class Action(StrEnum):
    STOP = "stop"
    RESUME = "resume"
    MERGE = "merge"
    DISCARD = "discard"


def actions_for(row: RunRow, *, changed: bool) -> list[Action]:
    """A child is steered through its root."""
    if row.parent_id:
        return []
    if row.status == RunStatus.RUNNING:
        return [Action.STOP]
    proven = row.status in FINAL and row.verdict == Verdict.PROVEN
    possible = {
        Action.RESUME: not (proven or row.delivered_at or (row.is_verification and row.status in FINAL)),
        Action.MERGE: proven and changed and not (row.is_verification or is_delivered(row)),
    }
    return [*(action for action, can in possible.items() if can), Action.DISCARD]


def needs_note(row: RunRow) -> bool:
    """A run that has ended goes on only if it is sent back."""
    return row.status in FINAL
