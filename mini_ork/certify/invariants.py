"""Likely invariants: what is true of all the base's results, and of the reported fix, should be true on the head."""

from __future__ import annotations

import ast
import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from mini_ork.certify.findings import ASK, OracleFinding
from mini_ork.certify.lab import StepOutcome
from mini_ork.certify.programs import Program, ProgramCall, leaves, text
from mini_ork.certify.study import ProgramTrial, StepChange, Study

_SUPPORT = 12  # Different inputs.
_FIELD = re.compile(r"(\w+)=(-?\d+(?:\.\d+)?)[,)]")
_SIZED = (list, tuple, dict, set)
_ALONE: dict[str, Callable[[Any], bool | None]] = {
    "is not negative": lambda result: result >= 0 if _is_number(result) else None,
    "is not empty": lambda result: bool(result) if isinstance(result, (*_SIZED, str)) else None,
    "is sorted": lambda result: result == sorted(result) if isinstance(result, list) else None,
    "has no repeats": lambda result: len(set(map(repr, result))) == len(result) if isinstance(result, list) else None,
}
_WITH_A_COLLECTION: dict[str, Callable[[Any, Any], bool]] = {
    "is as long as": lambda result, given: len(result) == len(given),
    "holds only items of": lambda result, given: all(each in given for each in result),
    "holds every item of": lambda result, given: all(each in result for each in given),
    "lies within the range of": lambda result, given: min(given) <= result <= max(given),
}
_WITH_A_NUMBER: dict[str, Callable[[Any, Any], bool]] = {
    "is at most": lambda result, given: result <= given,
    "has a length of at most": lambda result, given: len(result) <= given,
    "has the length": lambda result, given: len(result) == given,
    "adds up to": lambda result, given: sum(result) == given,
}


class Violation(NamedTuple):
    trial: ProgramTrial
    change: StepChange
    on_base: bool
    on_head: bool | None


def check(study: Study, held: list[str]) -> Iterator[OracleFinding]:
    steady = {*study.reported, *study.differing}
    for claim, seen in _sightings(study).items():
        support = {text(each.trial.program[: each.change.step + 1]) for each in seen}
        if len(support) < _SUPPORT or not all(each.on_base for each in seen):
            continue
        broken = [each for each in seen if each.on_head is False and each.trial in steady]
        if not broken:
            held.append(claim)
        elif not any(each.trial in study.reported for each in broken):
            trial, change, *_ = min(broken, key=lambda each: len(text(each.trial.program)))
            yield OracleFinding(f"On the base, {claim}. On the head it is not so. {ASK}", trial.example(change))


def _sightings(study: Study) -> dict[str, list[Violation]]:
    """Zero, empty and negative inputs are often outside a function's domain, so they count only when reported."""
    found = defaultdict(list)
    for trial in (
        *study.reported,
        *(each for each in study.trials if _is_ordinary(each.program) and study.is_typical(each)),
    ):
        for step, (base, head) in enumerate(zip(trial.base.steps, trial.head.steps, strict=False)):
            before = dict(_claims(trial.program, step, base))
            after = before if head == base else dict(_claims(trial.program, step, head))
            for claim, true in before.items():
                found[claim].append(Violation(trial, StepChange(step, base, head), true, after.get(claim)))
    return found


def _is_ordinary(program: Program) -> bool:
    return all(each > 0 if _is_number(each) else each not in ("", [], {}) for each in leaves(program))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _claims(program: Program, step: int, seen: StepOutcome) -> Iterator[tuple[str, bool]]:
    if seen.type == "state":
        yield from ((f"the field {name} is not negative", n[0] != "-") for name, n in _FIELD.findall(seen.text))
    elif seen.kind == "value" and isinstance(call := program[step].value, ProgramCall):
        result = _value(seen.text)
        if isinstance(result, bool):
            for source in _echoes(program[:step], call):
                yield from ((f"{call.name} gives {each} when {source}", result is each) for each in (True, False))
        elif result is not None:
            yield from ((f"the result of {call.name} {claim}", true) for claim, true in _shape(result, call))


@lru_cache(maxsize=4096)
def _value(shown: str) -> Any:
    try:
        return ast.literal_eval(shown)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return None


def _shape(result: Any, call: ProgramCall) -> Iterator[tuple[str, bool]]:
    for claim, alone in _ALONE.items():
        with contextlib.suppress(TypeError):
            if (true := alone(result)) is not None:
                yield claim, true
    for position, given in enumerate(() if isinstance(result, str | bytes) else call.values, 1):
        tests = _WITH_A_NUMBER if _is_number(given) else _WITH_A_COLLECTION if isinstance(given, list | dict) else {}
        for claim, test in tests.items():
            with contextlib.suppress(TypeError, ValueError):
                yield f"{claim} argument {position}", test(result, given)


def _echoes(earlier: Program, call: ProgramCall) -> set[str]:
    """Where its arguments have been seen before: a thing is like itself, and what was added is a member."""
    found = set()
    for position, given in enumerate(call.values):
        if given in call.values[:position]:
            found.add(f"argument {position + 1} equals argument {call.values.index(given) + 1}")
        others = (step.value for step in earlier if isinstance(step.value, ProgramCall) and isinstance(given, str))
        names = {other.name for other in others if given in leaves(other)} - {call.name}
        found |= {f"argument {position + 1} was given to {name}" for name in names}
    return found
