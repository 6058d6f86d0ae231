"""A run's result: what verdict.json holds, `run --json` prints and `execute` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mini_ork.runtime.vector import Judged, level_vector
from mini_ork.verify.levels import to_json
from mini_ork.workflow.ending import Ending, node_status
from mini_ork.workflow.machine import Machine, State
from mini_ork.workflow.outcome import Result, RunStatus, Verdict
from mini_ork.workflow.plan import ACCEPT

if TYPE_CHECKING:
    from mini_ork.state.checks import Check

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
