"""A run's result: what verdict.json holds, `run --json` prints and `execute` returns."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, Unpack, cast

from mini_ork.state.checks import Check
from mini_ork.verify.levels import LEVELS, Level, LevelStatus, from_json, merged, to_json
from mini_ork.workflow.ending import Ending, node_status
from mini_ork.workflow.machine import Machine, State
from mini_ork.workflow.outcome import Outcome, Result, RunStatus, Verdict
from mini_ork.workflow.plan import ACCEPT, EMPTY

# What a verifier of this name would have measured, had it got so far.
_OWED = {
    **dict.fromkeys(("test", "tests_green", "steady"), ("executes", "target", "preserve")),
    **dict.fromkeys(("preserve", "upgraded"), ("executes", "preserve")),
}
_UNMEASURED = Level(LevelStatus.NOT_APPLICABLE, "No verifier of this recipe measures it.")
_FROM_REPORT = ("notes", "already_failing", "summary", "counts", "places", "expectations")
_EXIT_CODES: dict[str | None, int] = {Verdict.PROVEN: 0, Verdict.REFUTED: 1}
_LOCATED = re.compile(r"(?m)^(?:- )?([^\s:()]+\.\w+)(?::(\d+)(?::\d+)?|\((\d+),\d+\)):? +(.+)$")


class StopCause(TypedDict):
    """Why a run was not accepted."""

    step: str | None
    source: str  # The node, gate or verifier.
    reason: str
    detail: str
    blame: str
    no_progress: str | None  # Why a loop was cut short, if it was.
    evidence: str | None


class NodeResult(TypedDict):
    status: str
    finish_reason: str | None
    attempts: int


class FindingPlace(TypedDict):
    file: str
    line: int | None
    message: str


class VerifierResult(TypedDict):
    name: str
    result: str
    evidence: str | None
    detail: NotRequired[str]
    notes: NotRequired[list[str]]
    already_failing: NotRequired[list[str]]
    summary: NotRequired[str]
    counts: NotRequired[dict[str, int]]
    places: NotRequired[list[FindingPlace]]
    expectations: NotRequired[list[dict[str, Any]]]


class ChallengeResult(TypedDict):
    """What the last challenge tried on the work. The files' contents are in its evidence."""

    result: str
    summary: str
    lane: str | None  # None if no model was asked.
    files: list[dict[str, str]]  # Each with its path, kind, rests_on and source.
    findings: list[dict[str, str]]  # Each with its file, test, finding and detail.
    evidence: str | None


class FailedItem(TypedDict):
    """An item that `on_item_failure: keep_others` left out."""

    node: str
    item: str
    source: str  # The node, gate or verifier that failed it.
    reason: str
    detail: str
    evidence: str | None


class ResultFacts(TypedDict, total=False):
    """The keys of a result that the state machine does not know."""

    run_id: str
    run_dir: str
    cost_usd: float | None
    recipe: str
    branch: str | None
    commit: str | None
    onto: str
    worktree: str | None
    artifact: str | None
    inbox: list[int]
    notes: list[str]
    failed_items: list[FailedItem]
    dry_run: bool
    parameters: Mapping[str, Any]
    base: str | None
    tree: str | None
    summary: str
    places: list[FindingPlace]


class RunResult(dict[str, Any]):
    """A result as plain JSON values. Each key is also a typed attribute, which has a default if the key is absent."""

    run_id: str | None  # None, like run_dir, when no run was recorded: a dry run, or `verify` with no change.
    run_dir: str | None
    status: str
    verdict: str | None
    cost_usd: float | None  # None when a call's price is unknown.
    cause: StopCause | None
    nodes: Mapping[str, NodeResult]
    verifiers: Sequence[VerifierResult]
    levels: dict[str, dict[str, Any]]
    branch: str | None
    recipe: str = ""
    commit: str | None = None
    onto: str = ""  # The branch that the run started from, as NAME or REMOTE/NAME.
    worktree: str | None = None
    artifact: str | None = None
    inbox: Sequence[int] = ()
    notes: Sequence[str] = ()
    failed_items: Sequence[FailedItem] = ()
    dry_run: bool = False
    parameters: Mapping[str, Any] = EMPTY  # With their defaults filled in.
    challenge: ChallengeResult | None = None  # None if the run came to no challenge.
    # Only `mini-ork verify` gives these.
    base: str = ""
    tree: str = ""
    summary: str = ""
    places: Sequence[FindingPlace] = ()

    def __init__(self, *args: Any, **values: Any) -> None:
        super().__init__(*args, **values)
        self.__dict__ = self  # The keys are the attributes, so the two cannot disagree.

    def __reduce__(self) -> tuple[type[RunResult], tuple[dict[str, Any]]]:
        """A copy goes through `__init__` too."""
        return RunResult, (dict(self),)

    @classmethod
    def parse(cls, text: str) -> RunResult:
        return cls(json.loads(text))

    def add(self, **facts: Unpack[ResultFacts]) -> None:
        self.update(facts)

    @property
    def id(self) -> str:
        """`run_id`, for a caller that knows that a run was recorded."""
        assert self.run_id
        return self.run_id

    @property
    def folder(self) -> Path:
        """`run_dir`, for a caller that knows that a run was recorded."""
        assert self.run_dir
        return Path(self.run_dir)

    @property
    def exit_code(self) -> int:
        if self.dry_run or self.status in (RunStatus.PLANNED, RunStatus.NOTHING_TO_DO):
            return 0
        if self.status in (RunStatus.BLOCKED, RunStatus.ESCALATED):
            return 4
        return 130 if self.status == RunStatus.INTERRUPTED else _EXIT_CODES.get(self.verdict, 3)


class JudgedWork(NamedTuple):
    """The artifact that a run's verdict is about."""

    digest: str
    patch: str | None  # Its file in the run directory: "" when it is empty, None when the recipe makes none.


def describe(
    machine: Machine, end: Ending, checks: list[Check], judged: JudgedWork | None = None, **facts: Unpack[ResultFacts]
) -> RunResult:
    """The result of a run that ended this way. Without `judged` it has no levels."""
    standing = _latest_checks(machine, checks)
    verdict = end.verdict.value if end.verdict else None
    result = RunResult(run_id=None, run_dir=None, status=end.status.value, verdict=verdict, cost_usd=0.0, branch=None)
    result.add(**facts)
    result.cause = _cause(end, machine.breaker.tripped)
    result.nodes = _nodes(machine, end.status)
    result.verifiers = [_verifier(each.name, standing.get(each.name)) for each in machine.plan.contract.verifiers]
    result.levels = to_json(_levels(machine, end, standing, judged)) if judged else {}
    challenges = [check for check in checks if check.verifier == "challenge" and "counter_examples" in check.report]
    if judged and challenges:
        result.challenge = _challenge(challenges[-1], judged)
    return result


def summary_of(result: RunResult) -> str:
    """In one line, what `mini-ork verify` showed and what it did not."""
    verifiers, cause = result.verifiers, result.cause
    deciding = [each for each in verifiers if not cause or each["name"] == cause["source"]]
    summaries = [each["summary"] for each in deciding if each.get("summary")]
    if summaries:
        return " ".join(summaries[-1].split())
    if cause:
        words = " ".join((cause["detail"] or cause["reason"]).split())
        return words if len(words) <= 300 else f"{words[:297]}..."
    if result.verdict != Verdict.PROVEN:
        return "Nothing was shown: the run was interrupted."
    passed = ", ".join(each["name"] for each in verifiers if each["result"] == Result.PASS)
    others = ", ".join(each["name"] for each in verifiers if each["result"] != Result.PASS)
    return f"Shown: the change passes {passed}. Not shown: {others or 'anything that those do not check'}."


def places_of(result: RunResult) -> list[FindingPlace]:
    """The findings that have a file. A gate's or a script's are read from its lines of `file:line: message`."""
    cause = result.cause
    if not cause:
        return []
    deciding = (each for each in result.verifiers if each["name"] == cause["source"])
    given = [place for each in deciding for place in each.get("places", ())]
    return given or [
        FindingPlace(file=file, line=int(line or line_in_brackets), message=message)
        for file, line, line_in_brackets, message in _LOCATED.findall(cause["detail"])
        if not file.startswith(("/", "../"))
    ]


def _cause(end: Ending, no_progress: str | None) -> StopCause | None:
    if end.cause is None:
        return None
    return StopCause(
        step=end.step,
        source=end.cause.source,
        reason=end.cause.reason,
        detail=end.cause.detail,
        blame=end.cause.blame.value,
        no_progress=no_progress,
        evidence=end.cause.evidence or None,
    )


def _nodes(machine: Machine, status: RunStatus) -> dict[str, NodeResult]:
    return {
        name: {
            "status": node_status(slot, status),
            "finish_reason": slot.outcome.reason if slot.outcome else None,
            "attempts": slot.round,
        }
        for name, slot in machine.slots.items()
        if slot.step.node
    }


def _latest_checks(machine: Machine, checks: list[Check]) -> dict[str, Check]:
    """Results on the last artifact: the chain's if `accept` got that far, else those of the verifiers' own nodes."""
    current = {name: slot.round for name, slot in machine.slots.items() if slot.state is not State.PENDING}
    steps = {ACCEPT: current[ACCEPT]} if ACCEPT in current else current
    standing: dict[str, Check] = {}
    for check in checks:
        node = machine.slots[check.step].step.node if check.step in steps else None
        if steps.get(check.step) == check.round and not (node and node.item_verifiers and check.item):
            standing[check.verifier] = check
    return standing


def _verifier(name: str, check: Check | None) -> VerifierResult:
    if check is None:
        return {"name": name, "result": Result.SKIPPED.value, "evidence": None}
    outcome = check.outcome
    summary = {"name": name, "result": outcome.result.value, "evidence": outcome.evidence, "detail": outcome.detail}
    reported = {key: check.report[key] for key in _FROM_REPORT if check.report.get(key)}
    return cast(VerifierResult, summary | reported)


def _challenge(check: Check, judged: JudgedWork) -> ChallengeResult:
    outcome, tried = check.outcome, check.report["challenge"] or {}
    if outcome.digest not in (judged.digest, ""):
        outcome = Outcome(Result.SKIPPED, detail="The work was not challenged: it changed after the last challenge.")
        tried = {}
    return ChallengeResult(
        result=outcome.result.value,
        summary=" ".join(outcome.detail.partition("\n\n")[0].split()),
        lane=tried.get("lane") or None,
        files=[{key: file[key] for key in file if key != "content"} for file in tried.get("files", ())],
        findings=tried.get("results", []),
        evidence=outcome.evidence or None,
    )


def _levels(machine: Machine, end: Ending, standing: Mapping[str, Check], judged: JudgedWork) -> dict[str, Level]:
    """The run's level vector, from the results that it recorded on the artifact that was judged."""
    valid = {name: check for name, check in standing.items() if check.outcome.digest == judged.digest}
    unmeasured = _unmeasured_levels(machine, valid) if judged.patch is not None else ()
    own = {"applies": _applies(judged.patch), "contract": _contract(machine, end)}
    found = merged([own, *map(_claims, valid.values()), *unmeasured])
    return {name: found.get(name, _UNMEASURED) for name in LEVELS}


def _claims(check: Check) -> dict[str, Level]:
    """A verifier that could not give a verdict has shown nothing, whatever else it says."""
    claims = from_json(check.report.get("levels"), check.outcome.evidence)
    if check.outcome.result is not Result.UNVERIFIED:
        return claims
    nothing = Level(LevelStatus.UNVERIFIED, f"{check.verifier} could not give a verdict.", check.outcome.evidence)
    return {name: level if level.status is LevelStatus.NOT_APPLICABLE else nothing for name, level in claims.items()}


def _unmeasured_levels(machine: Machine, valid: Mapping[str, Check]) -> Iterator[dict[str, Level]]:
    """UNVERIFIED for each level that a verifier of the contract should have measured, and did not."""
    for name in (verifier.name for verifier in machine.plan.contract.verifiers):
        check = valid.get(name)
        if check is None or check.outcome.result is Result.UNVERIFIED:
            detail = f"{name} could not give a verdict." if check else f"{name} did not run on this work."
            level = Level(LevelStatus.UNVERIFIED, detail, check.outcome.evidence if check else None)
            yield dict.fromkeys(_OWED.get(name, ()), level)


def _applies(patch: str | None) -> Level:
    if patch is None:
        return Level(LevelStatus.NOT_APPLICABLE, "This recipe makes no patch.")
    if not patch:
        return Level(LevelStatus.UNVERIFIED, "No file was changed.")
    return Level(LevelStatus.PROVEN, "The patch is the difference between the base and the judged tree.", patch)


def _contract(machine: Machine, end: Ending) -> Level:
    accept = machine.slots[ACCEPT]
    if accept.state is State.SUCCEEDED and accept.outcome:
        return Level(LevelStatus.PROVEN, "The contract's outputs, verifiers and gates passed.", accept.outcome.evidence)
    if not end.cause:
        return Level(LevelStatus.UNVERIFIED, "The run did not reach acceptance.")
    status = LevelStatus.REFUTED if end.verdict is Verdict.REFUTED else LevelStatus.UNVERIFIED
    return Level(status, f"Stopped by {end.cause.source or end.step or 'setup'}.", end.cause.evidence or None)
