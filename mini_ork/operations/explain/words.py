"""Gates, conditions and failure routes in plain words."""

import json
from collections.abc import Iterable, Iterator, Mapping

from mini_ork.wording import counted
from mini_ork.workflow.plan import Condition, Gate, Loop, Role, Route, Step


def gate_names(gates: Iterable[Gate]) -> list[str]:
    return [f"{gate.type} ({gate.condition})" if gate.condition else gate.type for gate in gates]


def condition_words(condition: Condition) -> str:
    subject = f"{condition.pointer} in {condition.path}" if condition.pointer else condition.path
    return f"{subject} {'does not match' if condition.negate else 'matches'} {json.dumps(condition.match)}"


def route_words(route: Route, steps: Mapping[str, Step]) -> str:
    """The stages in the order that the machine tries them."""
    loops = [_again(loop) for loop in route.retries if loop.rounds and not loop.when]
    last = _escalation(route, steps)
    if route.ask:
        last = f"ask a person, whose approval buys one more round; on a rejection, {last}"
    return f"{' and '.join(loops)}; then {last}" if loops else last


def loop_words(step: Step, conditions: Mapping[str, str]) -> Iterator[str]:
    """The loops that can fire although the step passed."""
    for loop in (*(loop for loop in step.on_failure.retries if loop.when), *step.repeats):
        yield f"when {conditions[loop.when] if loop.when else 'it passes'}, {_again(loop)}"


def _again(loop: Loop) -> str:
    return f"go back to {loop.target} (at most {counted(loop.rounds, 'round')})"


def _escalation(route: Route, steps: Mapping[str, Step]) -> str:
    if not route.escalates_to:
        return "the run fails"
    undoing = [name for name in route.escalates_to if steps[name].role is Role.ROLLBACK]
    starts = [f"start {name}" for name in route.escalates_to if name not in undoing]
    return " and ".join([*starts, *(f"roll back with {name}" for name in undoing)])
