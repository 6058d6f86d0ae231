"""Gate types, and how an evaluator's answer is read."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork.context import RunContext
from mini_ork.registry import Registry
from mini_ork.workflow.plan import Gate

if TYPE_CHECKING:
    from mini_ork.verify.subject import Subject

Evaluator = Callable[[str, str, str, str | None], str]
PASS, FAIL, DEFER = "pass", "fail", "defer"

GATES: Registry[Evaluator | ChangeGate] = Registry(
    "gate type",
    {
        **dict.fromkeys(("budget_gate", "scope_gate", "human_gate"), "mini_ork.gates.basic"),
        "hackability_gate": "mini_ork.gates.hackability",
        "adequacy_gate": "mini_ork.gates.adequacy",
    },
)


class Answer(str):
    """`pass`, `fail` or `defer`, with the reason. An evaluator may return this or the bare word."""

    why: str

    def __new__(cls, word: str, why: str = "") -> Answer:
        answer = super().__new__(cls, word)
        answer.why = why
        return answer


class ChangeGate(NamedTuple):
    """A built-in gate that judges the patch. `judge` takes the condition, and None in a run that makes no patch."""

    judge: Callable[[str, Subject | None], str]


def register_gate_evaluator(type: str, fn: Evaluator) -> None:
    GATES.register(type, fn)


def evaluate_gate(
    gate: Gate, context: Mapping[str, Any], run: RunContext, subject: Callable[[], Subject | None]
) -> Answer:
    """Whatever is not a plain pass or fail defers: a gate that cannot judge lets nothing through."""
    if (evaluator := GATES.get(gate.type)) is None:
        return Answer(DEFER, f'nothing registers the gate type "{gate.type}"')
    try:
        if isinstance(evaluator, ChangeGate):
            word = evaluator.judge(gate.condition, subject())
        else:
            word = evaluator(gate.condition, json.dumps(context), str(run.db), str(run.root))
    except (Exception, SystemExit) as error:
        if GATES.is_built_in(gate.type):  # No person should be asked to approve past a fault of the engine.
            raise
        return Answer(DEFER, f"{gate.type} raised {error!r}")
    if word not in (PASS, FAIL, DEFER):
        return Answer(DEFER, f"{gate.type} answered {word!r}, which is not pass, fail or defer")
    return Answer(word, getattr(word, "why", "") or ("" if word == PASS else f"{gate.type} answered {word}"))
