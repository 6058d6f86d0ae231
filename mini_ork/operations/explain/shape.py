"""A plan as a graph: typed edges, an order and a layer for each step."""

from collections.abc import Iterator
from enum import StrEnum
from graphlib import TopologicalSorter
from typing import NamedTuple

from mini_ork.workflow.plan import Edge, Plan, Route, Step


class Kind(StrEnum):
    FORWARD = "forward"
    RETRY = "retry"
    REPEAT = "repeat"
    ESCALATE = "escalate"


class Arrow(NamedTuple):
    source: str
    target: str
    kind: Kind
    rounds: int | None = None
    when: tuple[str, ...] = ()  # Names of conditions, of which one must hold.


class Shape:
    def __init__(self, plan: Plan) -> None:
        self.steps = {step.name: step for step in plan.steps}
        self.arrows = list(dict.fromkeys(arrow for step in plan.steps for arrow in _arrows(step)))
        self.parents: dict[str, list[str]] = {name: [] for name in self.steps}
        self.children: dict[str, list[str]] = {name: [] for name in self.steps}
        self.callers: dict[str, list[str]] = {name: [] for name in self.steps}
        for source, target, kind, *_ in self.arrows:
            if kind is Kind.FORWARD:
                self.parents[target].append(source)
                self.children[source].append(target)
            else:
                self.callers[target].append(source)
        self.order = list(TopologicalSorter(self.parents).static_order())

    def layers(self) -> dict[str, int]:
        """Distance from the start. A standby step goes below what wakes it, and moves no other step."""
        layers: dict[str, int] = {}
        for name in sorted(self.order, key=lambda name: self.steps[name].standby):
            above = self.parents[name] + (self.callers[name] if self.steps[name].standby else [])
            layers[name] = max((layers[each] + 1 for each in above if each in layers), default=0)
        return layers


def _arrows(step: Step) -> Iterator[Arrow]:
    for edge in (Edge(each) if isinstance(each, str) else each for each in step.then):
        yield Arrow(step.name, edge.to, Kind.FORWARD, when=edge.when)
    routes: list[Route] = [step.on_failure, *step.by_verifier.values()]
    retries = [(Kind.RETRY, loop) for route in routes for loop in route.retries]
    for kind, loop in (*retries, *((Kind.REPEAT, loop) for loop in step.repeats)):
        yield Arrow(step.name, loop.target, kind, loop.rounds, (loop.when,) if loop.when else ())
    yield from (Arrow(step.name, target, Kind.ESCALATE) for route in routes for target in route.escalates_to)
