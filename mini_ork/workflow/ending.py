"""The status and verdict of a run, and the status of each node, once the state machine has nothing left to start."""

from typing import NamedTuple

from mini_ork.workflow.machine import Machine, Slot, State
from mini_ork.workflow.outcome import FINAL, Outcome, Result, RunStatus, Verdict
from mini_ork.workflow.plan import ACCEPT, Role


class Ending(NamedTuple):
    status: RunStatus
    verdict: Verdict | None
    step: str | None = None  # The step that stopped the run.
    cause: Outcome | None = None


def ending(machine: Machine) -> Ending:
    """Status follows from every step: one that is held or has failed outweighs any that passed."""
    accepted = Verdict.PROVEN if machine.slots[ACCEPT].state is State.SUCCEEDED else None
    if slot := _first(machine, State.HELD, Result.UNVERIFIED):
        return _because(slot, RunStatus.UNVERIFIED, Verdict.UNVERIFIED)
    if not machine.doomed and (slot := _first(machine, State.ASKING, Result.FAIL)):
        return _because(slot, RunStatus.ESCALATED, Verdict.REFUTED)
    if (slot := _first(machine, State.HELD, Result.BLOCKED)) and (not machine.doomed or slot.step.standby):
        return _because(slot, RunStatus.BLOCKED, accepted)
    if slot := _first(machine, State.FAILED, Result.FAIL):
        undone = _succeeded(machine, Role.ROLLBACK) and not _succeeded(machine, Role.PUBLISH)  # A branch stays.
        status = RunStatus.ROLLED_BACK if undone else RunStatus.FAILED
        return _because(slot, status, Verdict.REFUTED)
    if slot := _first(machine, State.FAILED, Result.VACUOUS):
        return _because(slot, RunStatus.VACUOUS, Verdict.VACUOUS)
    if _succeeded(machine, Role.FINISH):
        return Ending(RunStatus.NOTHING_TO_DO, None)
    if not accepted:
        return Ending(RunStatus.FAILED, Verdict.REFUTED)
    return Ending(RunStatus.PUBLISHED if _succeeded(machine, Role.PUBLISH) else RunStatus.ACCEPTED, accepted)


def node_status(slot: Slot, run: RunStatus) -> str:
    if slot.state is State.SUCCEEDED:
        return "succeeded"
    if slot.outcome and slot.outcome.result in (Result.FAIL, Result.UNVERIFIED):
        return "failed"
    return "skipped" if slot.state is State.SKIPPED or run in FINAL else "pending"


def _first(machine: Machine, state: State, result: Result) -> Slot | None:
    slots = machine.stopped.values()
    return next(
        (slot for slot in slots if slot.state is state and slot.outcome and slot.outcome.result is result), None
    )


def _because(slot: Slot, status: RunStatus, verdict: Verdict | None) -> Ending:
    return Ending(status, verdict, slot.name, slot.outcome)


def _succeeded(machine: Machine, role: Role) -> bool:
    return any(slot.step.role is role and slot.state is State.SUCCEEDED for slot in machine.slots.values())
