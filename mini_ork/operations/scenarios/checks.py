"""Hold a scenario against its recipe: its names before it plays, its expectations after, then the edges left over."""

from collections.abc import Collection, Iterator
from itertools import zip_longest

from mini_ork.compiler.lower import Lowered
from mini_ork.compiler.part import Part
from mini_ork.compiler.recipe import Flow, Recipe
from mini_ork.config.findings import Finding
from mini_ork.config.suggest import either, quote, suggestion
from mini_ork.workflow.ending import Ending
from mini_ork.workflow.machine import Crossing, Way

_SHOWN = 12  # The most names that a fix lists.


def unknown_names(scenario: Part, lowered: Lowered) -> Iterator[Finding]:
    plan, steps = lowered.plan, lowered.bodies
    of_nodes = (step.node.verifier for step in plan.steps if step.node and step.node.verifier)
    yield from _unknown_keys(scenario["verifiers"], "verifier", {v.name for v in (*plan.contract.verifiers, *of_nodes)})
    for section in ("nodes", "gates", "answers"):
        yield from _unknown_keys(scenario[section], "node", steps)
    for name, gates in scenario["gates"].entries().items():
        if body := steps.get(name):
            known = {gate.type for side in (*body.gates, *body.approvals) for gate in side}
            yield from _unknown_keys(gates, "gate", known, f" of {quote(name)}")
    for step in scenario["expect"]["path"].items():
        if step.data not in steps:
            yield step.error("unknown-node", f"no node is named {quote(step.data)}", _choose(step.data, steps))


def _unknown_keys(section: Part, noun: str, known: Collection[str], owner: str = "") -> Iterator[Finding]:
    for name, entry in section.entries().items():
        if name not in known:
            message = f"no {noun}{owner} is named {quote(name)}"
            yield Finding(entry.key_span, f"unknown-{noun}", message, _choose(name, known))


def _choose(name: str, known: Collection[str]) -> str:
    listed = f"use {either(sorted(known))}" if 0 < len(known) <= _SHOWN else "remove it, or correct the name"
    return suggestion(name, known) or listed


def mismatches(expect: Part, path: list[str], end: Ending) -> Iterator[Finding]:
    if expect["path"].present and expect["path"].data != path:
        yield _wrong_path(expect["path"], path)
    cause = f" ({end.step}: {end.cause.detail or end.cause.reason})" if end.cause else ""
    for key, actual in (("status", end.status), ("verdict", end.verdict or "none")):
        if expect[key].present and expect[key].data != actual:
            message = f"expected the {key} {expect[key].data}, but it is {actual}{' '.join(cause.splitlines())}"
            yield expect[key].error(f"wrong-{key}", message, f"correct the recipe, or expect {actual}")


def _wrong_path(expected: Part, path: list[str]) -> Finding:
    pairs = enumerate(zip_longest(expected.data, path, fillvalue="the end of the run"))
    index, (wanted, found) = next((index, pair) for index, pair in pairs if pair[0] != pair[1])
    at = [*expected.items(), expected][index]
    message = f"step {index + 1} should be {wanted}, but is {found}"
    return at.error("wrong-path", message, "correct the recipe, or expect the path that it takes")


def untaken_edges(recipe: Recipe, lowered: Lowered, crossed: set[Crossing]) -> Iterator[Finding]:
    conditions = {condition.name for body in lowered.bodies.values() for condition in body.conditions}
    for edge in recipe.edges:
        name = f"edges[{edge.at.path[-1]}]"
        when = name if name in conditions and edge.flow is not Flow.ESCALATE else None
        if Crossing(edge.source, edge.target, Way[edge.flow.name], when) not in crossed:
            message = f"no scenario takes the {edge.type} edge from {quote(edge.source)} to {quote(edge.target)}"
            yield edge.at.warning("untaken-edge", message, "add a scenario that does, or remove it if no run can")
