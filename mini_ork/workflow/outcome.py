"""The outcome of a step, a gate or a verifier, and the statuses and verdicts of a run."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, NamedTuple


class Result(StrEnum):
    PASS = "pass"
    FAIL = "fail"  # A verdict against the work.
    VACUOUS = "vacuous"  # The check ran and measured nothing.
    UNVERIFIED = "unverified"  # Trouble that is not the work's fault.
    BLOCKED = "blocked"  # Waiting for a person.
    SKIPPED = "skipped"


class Blame(StrEnum):
    WORK = "work"
    ENVIRONMENT = "environment"
    PROVIDER = "provider"
    BUDGET = "budget"


class Verdict(StrEnum):
    PROVEN = "PROVEN"
    REFUTED = "REFUTED"
    UNVERIFIED = "UNVERIFIED"
    VACUOUS = "VACUOUS"


class RunStatus(StrEnum):
    RUNNING = "running"
    ACCEPTED = "accepted"
    PUBLISHED = "published"
    NOTHING_TO_DO = "nothing_to_do"  # A finish node ended it, with no verdict.
    FAILED = "failed"
    ROLLED_BACK = "rolled_back"
    UNVERIFIED = "unverified"
    VACUOUS = "vacuous"
    BLOCKED = "blocked"
    ESCALATED = "escalated"
    INTERRUPTED = "interrupted"
    PLANNED = "planned"  # `mini-ork plan` stopped it.


_STATUS_PHRASES: dict[str, str] = {
    RunStatus.NOTHING_TO_DO: "found nothing to do",
    RunStatus.FAILED: "has failed",
    RunStatus.ROLLED_BACK: "was rolled back",
    RunStatus.ESCALATED: "was escalated",
    RunStatus.INTERRUPTED: "was interrupted",
}


def status_phrase(status: str) -> str:
    """The words that follow "the run" in a sentence about its status."""
    return _STATUS_PHRASES.get(status, f"is {status}")


class Outcome(NamedTuple):
    result: Result
    reason: str = ""  # The finish reason: a word or two, for the board.
    detail: str = ""  # The findings, for the next round and for people.
    source: str = ""  # The verifier or gate that answered.
    blame: Blame = Blame.WORK
    revisable: bool = False  # Vacuous, but another round could give the check something to measure.
    matched: tuple[str, ...] = ()  # The names of the step's conditions that held.
    digest: str = ""  # The artifact that was judged.
    evidence: str = ""  # A path in the run directory.
    free_round: bool = False  # A failure that only questions the work. Its loop spends no round, once in a run.
    disputable: bool = False  # A failure that the next round may answer with a dispute, and the same work.

    @property
    def stops(self) -> bool:
        return self.result not in (Result.PASS, Result.VACUOUS)

    def to_json(self) -> dict[str, Any]:
        defaults = self._field_defaults
        return {name: value for name, value in zip(self._fields, self, strict=True) if value != defaults.get(name)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Outcome:
        raw = cls(**data)
        return raw._replace(result=Result(raw.result), blame=Blame(raw.blame), matched=tuple(raw.matched))


SUCCEEDED = Outcome(Result.PASS, "succeeded")
COUNTER_EXAMPLE = "counter_example"  # The finish reason of a challenge that the work failed.
INTERNAL_ERROR = "internal_error"  # The finish reason of a step that met a bug in the engine.


def failed(reason: str, detail: str = "") -> Outcome:
    return Outcome(Result.FAIL, reason, detail)


def unverified(reason: str, detail: str, blame: Blame = Blame.ENVIRONMENT) -> Outcome:
    return Outcome(Result.UNVERIFIED, reason, detail, blame=blame)


# The statuses of a run that has ended.
WAITING = (RunStatus.BLOCKED, RunStatus.ESCALATED)  # For a person.
FINAL = frozenset(
    {
        RunStatus.ACCEPTED,
        RunStatus.PUBLISHED,
        RunStatus.NOTHING_TO_DO,
        RunStatus.FAILED,
        RunStatus.ROLLED_BACK,
        RunStatus.VACUOUS,
    }
)
# Those whose work is on a branch or in a patch, or that have none.
WITHOUT_WORKTREE = frozenset({RunStatus.PUBLISHED, RunStatus.ROLLED_BACK, RunStatus.NOTHING_TO_DO})
