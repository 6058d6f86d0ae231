"""Everything that `explain` says of a recipe, as values that become its JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.compiler.lower import Body, Lowered
from mini_ork.compiler.pipeline import analyse
from mini_ork.config.findings import FindingsError, Severity
from mini_ork.config.verifiers import find_shared_verifier
from mini_ork.operations.explain.shape import Arrow, Kind, Shape
from mini_ork.wording import counted
from mini_ork.workflow.plan import (
    ACCEPT,
    CORE_TYPES,
    MODEL_TYPES,
    Condition,
    Gate,
    Loop,
    Node,
    Role,
    Route,
    Step,
    Verifier,
)

# Gates, conditions and failure routes in plain words.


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


# The most times that each step can start, however steps end and in whatever order.
#
# A step starts once, and once more each time that a loop or an escalation reopens it. Both reopen their target and all
# that follows it. Sets of steps are integers, a bit a step, so that a plan of thousands stays quick.


def most_starts(shape: Shape) -> dict[str, int]:
    return _Count(shape).starts()


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


class _Count:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.bit = {name: 1 << index for index, name in enumerate(shape.order)}
        self.below = self._closure(reversed(shape.order), shape.children)
        self.above = self._closure(shape.order, shape.parents)
        self.loops: dict[str, list[Arrow]] = defaultdict(list)  # By target, the most rounds first.
        self.escalations: dict[str, list[str]] = defaultdict(list)  # Target to sources.
        for arrow in sorted(shape.arrows, key=lambda arrow: -(arrow.rounds or 0)):
            if arrow.kind is Kind.ESCALATE:
                self.escalations[arrow.target].append(arrow.source)
            elif arrow.kind is not Kind.FORWARD:
                self.loops[arrow.target].append(arrow)
        # An escalation can start these ahead of their parents, so the order of the graph says nothing of them.
        self.early = _union(self.below[target] for target in self.escalations)

    def starts(self) -> dict[str, int]:
        counts = {name: int(not step.standby) for name, step in self.shape.steps.items()}
        for steps, times in self._reopenings():
            while steps:
                index = steps.bit_length() - 1
                counts[self.shape.order[index]] += times
                steps ^= 1 << index
        return counts

    def _closure(self, order: Iterable[str], beside: Mapping[str, list[str]]) -> dict[str, int]:
        """Each step with all that it leads to."""
        sets: dict[str, int] = {}
        for name in order:
            sets[name] = self.bit[name] | _union(sets[other] for other in beside[name])
        return sets

    def _reopenings(self) -> Iterator[tuple[int, int]]:
        """Sets of steps, each with how often it can be reopened."""
        for loops in self.loops.values():
            counted = 0  # The loops of one target share its rounds, so the largest bound that reaches a step counts.
            for loop in loops:
                yield (steps := self._redone_by(loop)) & ~counted, loop.rounds or 0
                counted |= steps
        for target, sources in self.escalations.items():
            yield self.below[target], 1 + self._loops_fired_by(_union(map(self._free_after, sources)))

    def _redone_by(self, loop: Arrow) -> int:
        """What waits for the loop's source has not run yet, so the loop does not make it run again."""
        source = self.bit[loop.source]
        waiting = self.below[loop.source] & ~source & ~self.early
        return self.below[loop.target] & ~waiting | (0 if self.shape.steps[loop.source].standby else source)

    def _free_after(self, failed: str) -> int:
        """The steps that can still end once `failed` has escalated. Only their loops let it escalate again."""
        in_line = 0 if self.bit[failed] & self.early else self.above[failed] | self.below[failed]
        return ~in_line | self.early

    def _loops_fired_by(self, steps: int) -> int:
        return sum(
            next((loop.rounds or 0 for loop in loops if self.bit[loop.source] & steps), 0)
            for loops in self.loops.values()
        )


# Everything that `explain` says of a recipe, as values that become its JSON.


class NodeFacts(NamedTuple):
    name: str
    type: str
    layer: int
    standby: bool
    mode: str
    lane: str | None
    copies: int
    gates_before: list[str]
    gates_after: list[str]
    on_failure: str
    loops: list[str]
    max_starts: int
    max_dispatches: int
    uncounted: str | None  # The dispatches that the graph alone does not bound.


class EdgeFacts(NamedTuple):
    source: str
    target: str
    type: Kind
    max_rounds: int | None
    condition: str | None


class CheckFacts(NamedTuple):
    verifier: str
    on_failure: str


class Explanation(NamedTuple):
    recipe: str
    task_class: str
    failure_policy: str
    nodes: list[NodeFacts]  # By layer, then as in the file.
    edges: list[EdgeFacts]
    required_outputs: list[str]
    acceptance: list[CheckFacts]
    max_dispatches: int

    def to_json(self) -> dict[str, Any]:
        nested = ("nodes", "edges", "acceptance")
        return self._asdict() | {key: [each._asdict() for each in getattr(self, key)] for key in nested}


def explain_recipe(folder: Path, home: Path | None) -> Explanation:
    analysis = analyse(folder, home)
    if analysis.lowered is None:
        raise FindingsError(finding for finding in analysis.findings if finding.severity is Severity.ERROR)
    return _Reader(analysis.lowered, home).explanation(folder.name)


class _Reader:
    def __init__(self, lowered: Lowered, home: Path | None) -> None:
        self.plan, self.bodies, self.home = lowered.plan, lowered.bodies, home
        self.shape = Shape(self.plan)
        self.layers, self.starts = self.shape.layers(), most_starts(self.shape)
        tests = (condition for body in self.bodies.values() for condition in body.conditions)
        self.conditions = {condition.name: condition_words(condition) for condition in tests}

    def explanation(self, recipe: str) -> Explanation:
        contract = self.plan.contract
        nodes = [self._node(name, self.bodies[name]) for name in sorted(self.shape.steps, key=self.layers.__getitem__)]
        required = [contract.source_artifact, *(output.path for output in contract.outputs if output.required)]
        return Explanation(
            recipe=recipe,
            task_class=self.plan.task_class,
            failure_policy=contract.failure_policy,
            nodes=nodes,
            edges=self._edges(),
            required_outputs=list(dict.fromkeys(filter(None, required))),
            acceptance=[self._check(verifier.name) for verifier in contract.verifiers],
            max_dispatches=sum(node.max_dispatches for node in nodes),
        )

    def _node(self, name: str, body: Body) -> NodeFacts:
        step, starts = self.shape.steps[name], self.starts[name]
        node = step.node or Node(ACCEPT, ACCEPT)
        calls_model = node.type in MODEL_TYPES
        verifiers = (*body.race, node.verifier) if step.node else self.plan.contract.verifiers
        asks = calls_model + sum(self._is_judge(verifier) for verifier in verifiers if verifier)
        uncounted = _uncounted(step.node, starts * node.copies, asks) if step.node and starts else None
        return NodeFacts(
            name=name,
            type=node.type,
            layer=self.layers[name],
            standby=step.standby,
            mode=body.mode,
            lane=node.lane or (node.type if calls_model else None),
            copies=node.copies,
            gates_before=gate_names((*body.approvals.before, *body.gates.before)),
            gates_after=gate_names((*body.gates.after, *body.approvals.after)),
            on_failure=route_words(step.on_failure, self.shape.steps),
            loops=list(loop_words(step, self.conditions)),
            max_starts=starts,
            max_dispatches=0 if uncounted else starts * node.copies * asks,
            uncounted=uncounted,
        )

    def _is_judge(self, verifier: Verifier) -> bool:
        shared = None if verifier.script or verifier.local else find_shared_verifier(verifier.name, self.home)
        return (shared[0] if shared else verifier).kind == "llm_judge"

    def _edges(self) -> list[EdgeFacts]:
        return [
            EdgeFacts(source, target, kind, rounds, " or ".join(self.conditions[name] for name in when) or None)
            for source, target, kind, rounds, when in self.shape.arrows
        ]

    def _check(self, verifier: str) -> CheckFacts:
        accept = self.shape.steps[ACCEPT]
        route = accept.by_verifier.get(verifier, accept.on_failure)
        return CheckFacts(verifier, route_words(route, self.shape.steps))


def _uncounted(node: Node, times: int, asks: int) -> str | None:
    each = f" for each item of {node.partition_key}" if node.partition_key else ""
    if node.type == "subgraph":
        return f"{counted(times, 'run')} of the recipe {node.recipe}{each}"
    if node.type not in CORE_TYPES:
        return f"whatever the {node.type} handler asks, in {counted(times, 'call')}{each}"
    return f"{counted(times * asks, 'dispatch', 'es')}{each}" if each and asks else None
