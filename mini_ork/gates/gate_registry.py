"""Gate types: how one is registered and evaluated, and how the built-in ones' conditions are read."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork.context import RunContext
from mini_ork.registry import Registry
from mini_ork.workflow.plan import Gate

if TYPE_CHECKING:
    from mini_ork.verify.subject import Subject

Evaluator = Callable[[str, str, str, str | None], str]
PASS, FAIL, DEFER = "pass", "fail", "defer"
_FORMS = {
    "budget": (r"[1-9]\d{0,4}", "whole seconds"),
    "mutants": (r"[1-9]\d{0,3}", "a count"),
    "min_score": (r"0(\.\d+)?|1(\.0+)?", "0 to 1"),
    "unmeasured": ("defer|note", "defer or note"),
}


class Answer(str):
    """`pass`, `fail` or `defer`, with the reason. An evaluator may return this or the bare word."""

    why: str

    def __new__(cls, word: str, why: str = "") -> Answer:
        answer = super().__new__(cls, word)
        answer.why = why
        return answer


class ChangeGate(NamedTuple):
    """A built-in gate on the patch. `evaluate` takes the condition, and None in a run that makes no patch."""

    evaluate: Callable[[str, Subject | None], str]


class AdequacyTerms(NamedTuple):
    """The condition of `adequacy_gate`, such as `budget=15 mutants=6 min_score=0 unmeasured=note`."""

    budget: int = 60
    mutants: int = 12
    min_score: float = 0.5
    unmeasured: str = "defer"


GATES: Registry[Evaluator | ChangeGate] = Registry(
    "gate type",
    {
        **dict.fromkeys(("budget_gate", "scope_gate", "human_gate"), "mini_ork.gates.basic"),
        "hackability_gate": "mini_ork.gates.hackability",
        "adequacy_gate": "mini_ork.gates.adequacy",
    },
)


def register_gate_evaluator(type: str, fn: Evaluator) -> None:
    GATES.register(type, fn)


def evaluate_gate(
    gate: Gate, context: Mapping[str, Any], run: RunContext, subject: Callable[[], Subject | None]
) -> Answer:
    """Whatever is not a plain pass or fail defers: a gate that cannot decide lets nothing through."""
    if (evaluator := GATES.get(gate.type)) is None:
        return Answer(DEFER, f'nothing registers the gate type "{gate.type}"')
    try:
        if isinstance(evaluator, ChangeGate):
            word = evaluator.evaluate(gate.condition, subject())
        else:
            word = evaluator(gate.condition, json.dumps(context), str(run.db), str(run.root))
    except (Exception, SystemExit) as error:
        if GATES.is_built_in(gate.type):  # No person should be asked to approve past a fault of the engine.
            raise
        return Answer(DEFER, f"{gate.type} raised {error!r}")
    if word not in (PASS, FAIL, DEFER):
        return Answer(DEFER, f"{gate.type} answered {word!r}, which is not pass, fail or defer")
    return Answer(word, getattr(word, "why", "") or ("" if word == PASS else f"{gate.type} answered {word}"))


def parse_terms(condition: str) -> AdequacyTerms:
    given = {}
    for word in condition.replace(",", " ").split():
        key, _, value = word.partition("=")
        if key not in _FORMS or not re.fullmatch(_FORMS[key][0], value):
            choices = ", ".join(f"{name}= ({form})" for name, (_, form) in _FORMS.items())
            raise ValueError(f'cannot read "{word}" in the condition of adequacy_gate, which takes {choices}')
        given[key] = type(AdequacyTerms._field_defaults[key])(value)
    return AdequacyTerms(**given)


def parse_cap(condition: str) -> float:
    """The condition of `budget_gate`, in USD."""
    with suppress(ValueError):
        if (cap := float(condition)) >= 0:  # False for NaN, which no spend would ever reach.
            return cap
    raise ValueError(f'cannot read "{condition}" as the condition of budget_gate, which takes a number of USD')
