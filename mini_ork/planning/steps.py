"""The dependencies between a plan's steps."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Any, NamedTuple

from mini_ork.config.document import KeyPath
from mini_ork.registry import did_you_mean


class Fault(NamedTuple):
    path: KeyPath
    rule: str
    message: str
    fix: str


def step_faults(steps: list[Any]) -> Iterator[Fault]:
    places = _places(steps)
    for index, step in enumerate(steps):
        if (name := id_of(step)) is not None and places[name] != index:
            yield Fault(("steps", index, "id"), "duplicate-step", f'two steps have the id "{name}"', "rename one")
        for number, need in enumerate(_needs(step)):
            if need not in places:
                fix = did_you_mean(need, places) if places else "give each step an id"
                yield Fault(("steps", index, "depends_on", number), "unknown-step", f'no step has the id "{need}"', fix)
    try:
        _sorter(steps).prepare()
    except CycleError as error:
        message = f"steps wait for each other: {' -> '.join(str(id_of(steps[index])) for index in error.args[1])}"
        yield Fault(("steps", error.args[1][0], "depends_on"), "step-cycle", message, "remove one dependency")


def in_order(plan: Any) -> Any:
    """The plan with each step after those that it depends on, and otherwise as written."""
    if not isinstance(plan, dict) or not isinstance(steps := plan.get("steps"), list) or any(step_faults(steps)):
        return plan
    sorter, ready, ordered = _sorter(steps), list[int](), []
    sorter.prepare()
    while sorter.is_active():
        for index in sorter.get_ready():
            heappush(ready, index)
        sorter.done(first := heappop(ready))
        ordered.append(steps[first])
    return {**plan, "steps": ordered}


def id_of(step: Any) -> str | None:
    return str(step["id"]) if isinstance(step, dict) and step.get("id") is not None else None


def _needs(step: Any) -> list[str]:
    needs = step.get("depends_on") if isinstance(step, dict) else None
    return list(map(str, needs)) if isinstance(needs, list) else []


def _places(steps: list[Any]) -> dict[str, int]:
    return {name: index for index, step in reversed(list(enumerate(steps))) if (name := id_of(step)) is not None}


def _sorter(steps: list[Any]) -> TopologicalSorter[int]:
    places = _places(steps)
    return TopologicalSorter({n: [places[x] for x in _needs(step) if x in places] for n, step in enumerate(steps)})
