"""A run's level vector, from the results that it recorded on the artifact that was judged."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mini_ork.state.checks import Check
from mini_ork.verify.levels import LEVELS, Level, Status, from_json, merged
from mini_ork.workflow.ending import Ending
from mini_ork.workflow.machine import Machine, State
from mini_ork.workflow.outcome import Result, Verdict
from mini_ork.workflow.plan import ACCEPT

# What a verifier of this name would have measured, had it got so far.
_OWED = {
    **dict.fromkeys(("test", "tests_green"), ("executes", "target", "preserve")),
    "preserve": ("executes", "preserve"),
}
_UNMEASURED = Level(Status.NOT_APPLICABLE, "No verifier of this recipe measures it.")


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
    nothing = Level(Status.UNVERIFIED, f"{check.verifier} could not give a verdict.", check.outcome.evidence)
    return {name: level if level.status is Status.NOT_APPLICABLE else nothing for name, level in claims.items()}


def _owed(machine: Machine, valid: Mapping[str, Check]) -> Iterator[dict[str, Level]]:
    for name in (verifier.name for verifier in machine.plan.contract.verifiers):
        check = valid.get(name)
        if check is None or check.outcome.result is Result.UNVERIFIED:
            detail = f"{name} could not give a verdict." if check else f"{name} did not run on this work."
            level = Level(Status.UNVERIFIED, detail, check.outcome.evidence if check else None)
            yield dict.fromkeys(_OWED.get(name, ()), level)


def _applies(patch: str | None) -> Level:
    if patch is None:
        return Level(Status.NOT_APPLICABLE, "This recipe makes no patch.")
    if not patch:
        return Level(Status.UNVERIFIED, "No file was changed.")
    return Level(Status.PROVEN, "The patch is the difference between the base and the judged tree.", patch)


def _contract(machine: Machine, end: Ending) -> Level:
    accept = machine.slots[ACCEPT]
    if accept.state is State.SUCCEEDED and accept.outcome:
        return Level(Status.PROVEN, "The contract's outputs, verifiers and gates passed.", accept.outcome.evidence)
    if not end.cause:
        return Level(Status.UNVERIFIED, "The run did not reach acceptance.")
    status = Status.REFUTED if end.verdict is Verdict.REFUTED else Status.UNVERIFIED
    return Level(status, f"Stopped by {end.cause.source or end.step or 'setup'}.", end.cause.evidence or None)
