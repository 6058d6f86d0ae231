"""A run's result: what verdict.json holds, `run --json` prints and `execute` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork.state.checks import Check
from mini_ork.verify.levels import LEVELS, Level, LevelStatus, from_json, merged, to_json
from mini_ork.workflow.ending import Ending, node_status
from mini_ork.workflow.machine import Machine, State
from mini_ork.workflow.outcome import Result, RunStatus, Verdict
from mini_ork.workflow.plan import ACCEPT

if TYPE_CHECKING:
    from mini_ork.state.checks import Check


# A run's level vector, from the results that it recorded on the artifact that was judged.

# What a verifier of this name would have measured, had it got so far.
_OWED = {
    **dict.fromkeys(("test", "tests_green"), ("executes", "target", "preserve")),
    "preserve": ("executes", "preserve"),
}
_UNMEASURED = Level(LevelStatus.NOT_APPLICABLE, "No verifier of this recipe measures it.")


class Judged(NamedTuple):
    digest: str
    patch: str | None  # Its file in the run directory: "" when it is empty, None when the recipe makes none.


def level_vector(machine: Machine, end: Ending, standing: Mapping[str, Check], judged: Judged) -> dict[str, Level]:
    valid = {name: check for name, check in standing.items() if check.outcome.digest == judged.digest}
    owed = _owed(machine, valid) if judged.patch is not None else ()
    own = {"applies": _applies(judged.patch), "contract": _contract(machine, end)}
    found = merged([own, *map(_claims, valid.values()), *owed])
    return {name: found.get(name, _UNMEASURED) for name in LEVELS}


def _claims(check: Check) -> dict[str, Level]:
    """A verifier that could not give a verdict has shown nothing, whatever else it says."""
    claims = from_json(check.report.get("levels"), check.outcome.evidence)
    if check.outcome.result is not Result.UNVERIFIED:
        return claims
    nothing = Level(LevelStatus.UNVERIFIED, f"{check.verifier} could not give a verdict.", check.outcome.evidence)
    return {name: level if level.status is LevelStatus.NOT_APPLICABLE else nothing for name, level in claims.items()}


def _owed(machine: Machine, valid: Mapping[str, Check]) -> Iterator[dict[str, Level]]:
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


# A run's result: what verdict.json holds, `run --json` prints and `execute` returns.

_TOLD = ("notes", "already_failing", "summary", "counts", "places", "expectations")
_EXIT_CODES = {Verdict.PROVEN: 0, Verdict.REFUTED: 1}


class RunResult(dict[str, Any]):
    """Plain JSON values. Each key is also an attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    @property
    def exit_code(self) -> int:
        if self.get("dry_run") or self["status"] == RunStatus.PLANNED:
            return 0
        if self["status"] in (RunStatus.BLOCKED, RunStatus.ESCALATED):
            return 4
        return 130 if self["status"] == RunStatus.INTERRUPTED else _EXIT_CODES.get(self["verdict"], 3)


def describe(
    machine: Machine, end: Ending, checks: list[Check], judged: Judged | None = None, **facts: Any
) -> RunResult:
    standing = _standing(machine, checks)
    return RunResult(
        {"run_id": None, "run_dir": None, "status": end.status.value, "verdict": end.verdict and end.verdict.value},
        **{"cost_usd": 0.0, "branch": None, **facts},
        cause=_cause(end, machine.breaker.tripped),
        nodes=_nodes(machine, end.status),
        verifiers=[_verifier(each.name, standing.get(each.name)) for each in machine.plan.contract.verifiers],
        levels=to_json(level_vector(machine, end, standing, judged)) if judged else {},
    )


def _cause(end: Ending, no_progress: str | None) -> dict[str, Any] | None:
    if not (cause := end.cause):
        return None
    words = {"reason": cause.reason, "detail": cause.detail, "blame": cause.blame.value, "no_progress": no_progress}
    return {"step": end.step, "source": cause.source, **words, "evidence": cause.evidence or None}


def _nodes(machine: Machine, status: RunStatus) -> dict[str, Any]:
    return {
        name: {
            "status": node_status(slot, status),
            "finish_reason": slot.outcome and slot.outcome.reason,
            "attempts": slot.round,
        }
        for name, slot in machine.slots.items()
        if slot.step.node
    }


def _standing(machine: Machine, checks: list[Check]) -> dict[str, Check]:
    """Results on the last artifact: the chain's if `accept` got that far, else those of the verifiers' own nodes."""
    current = {name: slot.round for name, slot in machine.slots.items() if slot.state is not State.PENDING}
    steps = {ACCEPT: current[ACCEPT]} if ACCEPT in current else current
    standing: dict[str, Check] = {}
    for check in checks:
        if steps.get(check.step) == check.round:
            standing[check.verifier] = check
    return standing


def _verifier(name: str, check: Check | None) -> dict[str, Any]:
    if check is None:
        return {"name": name, "result": Result.SKIPPED.value, "evidence": None}
    told = {key: check.report[key] for key in _TOLD if check.report.get(key)}
    outcome = check.outcome
    return {
        "name": name,
        "result": outcome.result.value,
        "evidence": outcome.evidence,
        "detail": outcome.detail,
        **told,
    }
