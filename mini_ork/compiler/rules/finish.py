"""Rules for runs with nothing to do: where a finish node may stand, and routes that need one."""

from collections import Counter
from collections.abc import Iterator

from mini_ork.compiler.graph import RecipeGraph
from mini_ork.compiler.recipe import EdgeSpec
from mini_ork.compiler.resolve import Resolved
from mini_ork.config.findings import Finding
from mini_ork.workflow.plan import Flow

_IDLE_KEYS = ("edits", "outputs")


def check_finishes(resolved: Resolved) -> Iterator[Finding]:
    graph = resolved.graph
    for name, spec in graph.nodes.items():
        if spec.type != "finish":
            continue
        for key in _IDLE_KEYS:
            if spec.at[key].data:
                yield spec.at[key].error("bad-finish", f'a finish node does no work, so it has no "{key}"', "remove it")
        for edge in graph.leaving[name]:
            yield edge.at["from"].error(
                "bad-finish", f'"{name}" ends the run, so nothing follows it', "remove the edge"
            )
        back = [edge for edge in graph.entering[name] if edge.flow is not Flow.FORWARD]
        fix = "lead to it by a forward edge, with a condition on a node's JSON output"
        for edge in back:
            yield edge.at["to"].error("bad-finish", "a failure or a loop cannot end as nothing to do", fix)
        if back or not resolved.complete:
            continue
        if name in graph.standby:
            yield spec.at["name"].error("bad-finish", f'"{name}" follows a failure, which it would hide', fix)
        elif name in graph.published:
            yield spec.at["name"].error("bad-finish", f'"{name}" follows the publisher, when the work is done', fix)
        elif not graph.entering[name]:
            yield spec.at["name"].error("bad-finish", f'no edge leads to "{name}", so it would end every run', fix)


def check_empty_routes(resolved: Resolved) -> Iterator[Finding]:
    """A condition that skips every node that could make the artifact, and leads to no finish."""
    graph = resolved.graph
    if not resolved.complete or not any(edge.tested for edge in graph.edges) or not (makers := _makers(resolved)):
        return
    for source in filter(graph.before_accept, graph.nodes):
        for edge, holds, untaken in _branches(graph.leaving[source]):
            skipped = _skipped(graph, untaken)
            if makers <= skipped and not _may_finish(graph, source, skipped):
                names = ", ".join(f'"{name}"' for name in sorted(makers))
                when = "when only this condition holds" if holds else "when this condition does not hold"
                message = f"{when}, the run skips {names} and reaches accept with no artifact, so it ends REFUTED"
                fix = "if there is then nothing to do, lead that case to a node of type finish"
                yield edge.at["condition"].warning("no-artifact-route", message, fix)
                break


def _makers(resolved: Resolved) -> set[str]:
    """The nodes of which one must run for the contract to be met. Empty if the recipe does not say."""
    graph, artifact = resolved.graph, resolved.recipe.source_artifact
    if resolved.recipe.files.contract["expected_artifact"].text == "patch":
        if any(each.deliverable.in_repository for each in resolved.recipe.deliverables):
            return set()
        return {name for name, spec in graph.nodes.items() if spec.node.edits and graph.before_accept(name)}
    return {name for name, outputs in resolved.outputs.of_node.items() if any(o.path == artifact for o in outputs)}


def _branches(leaving: list[EdgeSpec]) -> Iterator[tuple[EdgeSpec, bool, list[EdgeSpec]]]:
    """For each way on from a node: an edge, whether its condition holds, and the edges that are not taken.

    Several different conditions are taken to cover every case between them, one at a time.
    """
    by_condition: dict[str, list[EdgeSpec]] = {}
    for edge in leaving:
        if edge.tested:
            by_condition.setdefault(repr((edge.from_output, edge.at["condition"].data)), []).append(edge)
    forward = [edge for edge in leaving if edge.tested and edge.flow is Flow.FORWARD]
    for edges in by_condition.values():
        if all(edge.flow is Flow.FORWARD for edge in edges):
            holds = len(by_condition) > 1
            yield edges[0], holds, [edge for edge in forward if not holds or edge not in edges]


def _skipped(graph: RecipeGraph, untaken: list[EdgeSpec]) -> set[str]:
    """The nodes whose every entering edge is untaken, or comes from a skipped node."""
    skipped: set[str] = set()
    lost: Counter[str] = Counter()
    pending = list(untaken)
    while pending:
        name = pending.pop().target
        lost[name] += 1
        if lost[name] == sum(edge.flow is Flow.FORWARD for edge in graph.entering[name]):
            skipped.add(name)
            pending += (edge for edge in graph.leaving[name] if edge.flow is Flow.FORWARD)
    return skipped


def _may_finish(graph: RecipeGraph, source: str, skipped: set[str]) -> bool:
    finishes = (name for name, spec in graph.nodes.items() if spec.type == "finish" and name not in skipped)
    return any(graph.dag.leads(source, name) for name in finishes)
