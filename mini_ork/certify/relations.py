"""The relations stage: laws that the base obeys on every input tried must hold on the head too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from mini_ork.certify import invariants
from mini_ork.certify.findings import Example, OracleFinding, Stage, conclude
from mini_ork.certify.lab import ProgramRun
from mini_ork.certify.programs import FixedCode, Program, ProgramCall, ProgramStep, put, text
from mini_ork.certify.study import ProgramTrial, Study
from mini_ork.certify.variation import Distance

_SAMPLE = 40  # Inputs for each function: as many that the patch changes, and that it does not.
_FEWEST = 12
_PARTNERS = 3
_V0, _V1 = FixedCode("v0"), FixedCode("v1")


def check(study: Study) -> Stage:
    held: list[str] = []
    found = [*_laws(study, held), *_monotony(study, held), *_conventions(study, held), *invariants.check(study, held)]
    return conclude(found, f"These hold on both sides: {', '.join(held) or 'none was found on the base'}.", held=held)


def _single_calls(trials: list[ProgramTrial]) -> dict[str, list[ProgramTrial]]:
    by_function = defaultdict(list)
    for each in trials:
        if len(each.program) == 1 and isinstance(call := each.program[0].value, ProgramCall) and each.ran:
            by_function[call.function].append(each)
    return by_function


def _short(function: str) -> str:
    return function.rpartition(").")[2]


def _laws(study: Study, held: list[str]) -> Iterator[OracleFinding]:
    """Each law is a program that ends in a comparison."""
    cases: list[tuple[str, ProgramTrial, Program]] = []
    partners = [
        each.program[0].value for found in _single_calls(study.recorded + study.guessed).values() for each in found[:1]
    ]
    for function, trials in _single_calls([*study.reported, *filter(study.is_typical, study.trials)]).items():
        changed, same = ([each for each in trials if bool(each.changes) is which] for which in (True, False))
        others = [call.function for call in partners if len(call.values) == 1 and call.function != function]
        others.sort(key=lambda other: other.partition(").")[0] != function.partition(").")[0])
        for trial in [*_spread(changed), *_spread([each for each in same if each.works_on_base])] if changed else []:
            laws = _programs(trial.program[0].value, others[:_PARTNERS])
            cases += [(f"{law} of {_short(function)}", trial, program) for law, program in laws]
    by_law = defaultdict(list)
    for (law, trial, _), result in zip(cases, study.compare([(c[2], c[2], Distance.FAR) for c in cases]), strict=True):
        by_law[law].append((trial, result))
    for law, results in by_law.items():
        on_base = [_holds(result.base) for _, result in results]
        broken = [(t, result) for t, result in results if _holds(result.base) and _holds(result.head) is False]
        # The bug itself may be what makes a law hold: an escape that does nothing is idempotent.
        meant = "idempotence" in law or "order" in law
        if on_base.count(True) >= _FEWEST and False not in on_base:
            if not broken:
                held.append(law)
            elif not (meant and any(t in study.reported and not _holds(r.head) for t, r in results)):
                example = Example(text(broken[0][1].program), "gives True", "gives False")
                yield OracleFinding(f"The {law} holds on the base, and not on the head.", example)


def _spread(trials: list[ProgramTrial]) -> list[ProgramTrial]:
    return [*trials[:4], *trials[4 :: len(trials) // _SAMPLE + 1]]


def _holds(played: ProgramRun) -> bool | None:
    answered = len(played.steps) > 1 and all(step.kind == "value" for step in played.steps)
    return {"True": True, "False": False}.get(played.steps[-2].text) if answered else None


def _programs(call: ProgramCall, partners: list[str]) -> Iterator[tuple[str, Program]]:
    def equal(other: ProgramCall, left: str = "v0") -> Program:
        return ProgramStep("v0", call), ProgramStep("v1", other), ProgramStep("", FixedCode(f"{left} == v1"))

    def given(first: Any) -> ProgramCall:
        return replace(call, values=(first, *call.values[1:]))

    yield "determinism", equal(call)
    if len(call.values) > len(call.keywords):
        yield "idempotence", equal(given(_V0))
        if isinstance(first := call.values[0], list) and first != first[::-1]:
            yield "order invariance", equal(given(first[::-1]))
        for partner in partners:
            start = ProgramStep("v2", first)
            yield f"round trip through {_short(partner)}", (start, *equal(ProgramCall(partner, (_V0,)), "v2"))


def _monotony(study: Study, held: list[str]) -> Iterator[OracleFinding]:
    """A number that never falls as one argument grows."""
    for function, trials in _single_calls(study.reported + study.trials).items():
        curves = defaultdict(list)
        for trial in trials:
            if all(side.steps[0].type in ("int", "float") for side in (trial.base, trial.head)):
                for at, value in enumerate(trial.program[0].value.values):
                    if type(value) in (int, float) and value > 0:
                        curves[at, text(put(trial.program, (0, 0, at), None))].append((value, trial))
        for (at, _), curve in curves.items():
            if len(curve) < 2 * _FEWEST or len({each.base.steps[0].text for _, each in curve}) < _FEWEST:
                continue
            pairs = list(pairwise(each for _, each in sorted(curve, key=lambda point: point[0])))
            law = f"growth of {_short(function)} with argument {at + 1}"
            if any(_falls(low.base, high.base) for low, high in pairs):
                continue
            for low, high in (pair for pair in pairs if _falls(pair[0].head, pair[1].head)):
                sides = (
                    f"{a.steps[0]}, then {b.steps[0].text}" for a, b in ((low.base, high.base), (low.head, high.head))
                )
                example = Example(text(low.program + high.program), *sides)
                yield OracleFinding(f"The {law} holds on the base, and not on the head.", example)
                break
            else:
                held += [law] * (law not in held)


def _falls(low: ProgramRun, high: ProgramRun) -> bool:
    return float(high.steps[0].text) < float(low.steps[0].text) - 1e-9


def _conventions(study: Study, held: list[str]) -> Iterator[OracleFinding]:
    """A function that leaves its arguments alone, or keeps to some types of result, goes on doing so."""
    calls = defaultdict(list)
    for trial in (*study.reported, *study.trials):
        for step, base, head in zip(trial.program, trial.base.steps, trial.head.steps, strict=False):
            if isinstance(step.value, ProgramCall) and base.kind == "value" == head.kind and trial.changes:
                calls[step.value.name].append((trial, base, head))
    for name, seen in calls.items():
        asked = [(base, head) for trial, base, head in seen if trial in study.reported]
        types = {base.type for _, base, _ in seen} | {head.type for _, head in asked} | _types_elsewhere(study, name)
        found = [
            OracleFinding(f"{name} now gives a {head.type}, which it never does on the base.", trial.example())
            for trial, _, head in seen
            if head.type not in types and trial in study.differing and not {head.type, *types} <= {"int", "float"}
        ]
        meant = any(head.mutated and head.text == base.text for base, head in asked)
        if not meant and not any(base.mutated for _, base, _ in seen):
            message = f"{name} now changes its caller's arguments."
            found += [
                OracleFinding(message, t.example(), head.type != "NoneType") for t, _, head in seen if head.mutated
            ]
        held += [] if found else [f"result types and arguments of {name}"]
        yield from found[:2]


def _types_elsewhere(study: Study, name: str) -> set[str]:
    steps = (pair for each in study.trials for pair in zip(each.program, each.base.steps, strict=False))
    return {seen.type for step, seen in steps if isinstance(step.value, ProgramCall) and step.value.name == name}
