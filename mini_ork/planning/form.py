"""What a plan must hold beyond its schema: the keys and lists that its recipe asks for, and steps with an order."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Any, NamedTuple

from mini_ork.config.document import KeyPath
from mini_ork.registry import did_you_mean

KEYS = ("objective", "steps", "files", "risks", "checks")
_NAMED = re.compile(r"""["'`]([\w-]+)(?:\[\])?["'`]|\b(\w+):|\b([a-z0-9]+_\w+)""")


class Form(NamedTuple):
    asked: frozenset[str] = frozenset()  # Keys that the recipe names, which no repair may touch.
    lists: tuple[str, ...] = ()  # Partition keys whose list only the plan can hold.

    def is_own(self, plan: Any) -> bool:
        """Whether the plan is in a form of the recipe's, to which the schema does not apply."""
        if not isinstance(plan, dict):
            return any(has_list(plan, key) for key in self.lists)
        extra = {key: value for key, value in plan.items() if key not in KEYS}
        return bool(extra.keys() & self.asked) or any(has_list(extra, key) for key in self.lists)


class PlanFault(NamedTuple):
    path: KeyPath
    rule: str
    message: str
    fix: str


def keys_named(prompt: str) -> frozenset[str]:
    """Words that it writes as keys: quoted, before a colon, or with an underscore."""
    return frozenset("".join(groups) for groups in _NAMED.findall(prompt))


def has_list(document: Any, key: str) -> bool:
    return next(lists_in(document, key), None) is not None


def lists_in(document: Any, key: str) -> Iterator[list[Any]]:
    """Nearest the top first: a list under the key, or a list of objects that each hold it."""
    level = [document]
    while level:
        objects = [each for each in level if isinstance(each, dict)]
        yield from (each[key] for each in objects if isinstance(each.get(key), list))
        lists = (each for each in level if isinstance(each, list) and each)
        yield from (each for each in lists if all(isinstance(item, dict) and key in item for item in each))
        level = [value for each in objects for value in each.values()]


def step_faults(steps: list[Any]) -> Iterator[PlanFault]:
    places = _places(steps)
    for index, step in enumerate(steps):
        if (name := id_of(step)) is not None and places[name] != index:
            yield PlanFault(("steps", index, "id"), "duplicate-step", f'two steps have the id "{name}"', "rename one")
        for number, need in enumerate(_needs(step)):
            if need not in places:
                fix = did_you_mean(need, places) if places else "give each step an id"
                yield PlanFault(
                    ("steps", index, "depends_on", number), "unknown-step", f'no step has the id "{need}"', fix
                )
    try:
        _sorter(steps).prepare()
    except CycleError as error:
        message = f"steps wait for each other: {' -> '.join(str(id_of(steps[index])) for index in error.args[1])}"
        yield PlanFault(("steps", error.args[1][0], "depends_on"), "step-cycle", message, "remove one dependency")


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
