"""`mini-ork explain`: what a recipe will do, read from its plan, as JSON, text or a Mermaid flowchart."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from functools import reduce
from graphlib import TopologicalSorter
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork import resources
from mini_ork.wording import counted
from mini_ork.workflow.plan import (
    ACCEPT,
    CORE_TYPES,
    Condition,
    Edge,
    Gate,
    Loop,
    Node,
    Plan,
    Role,
    Route,
    Step,
    Verifier,
)

if TYPE_CHECKING:
    from mini_ork.compiler.lower import Lowered, StepBody
    from mini_ork.compiler.pipeline import Analysis

_TROUBLE_NOTE = "Trouble that is not the work's fault spends no round: the run stops UNVERIFIED, and can be resumed."
_NOT_COUNTED_NOTE = (
    "Not counted: retries after a transient fault, one re-ask for a malformed reply, and rounds that a person grants."
)
_MAX_COLUMN = 32  # One long name does not push every row aside.
_MARKUP = re.compile(r"[^A-Za-z0-9 ,()/-]")


class EdgeKind(StrEnum):
    FORWARD = "forward"
    RETRY = "retry"
    REPEAT = "repeat"
    ESCALATE = "escalate"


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
    max_items: int | None  # Of a partitioned node, where a schema bounds its list.
    uncounted: str | None  # The dispatches that the graph alone does not bound.
    sandbox: list[str]  # What it is granted beyond the rest of the run.
    each_item: str | None  # The checks, rounds and fate of items that stand alone.


class EdgeFacts(NamedTuple):
    source: str
    target: str
    type: EdgeKind
    max_rounds: int | None
    condition: str | None


class CheckFacts(NamedTuple):
    verifier: str
    on_failure: str


class Explanation(NamedTuple):
    """All that `explain` says of a recipe. Its fields are the keys of the JSON output."""

    recipe: str
    task_class: str
    failure_policy: str
    nodes: list[NodeFacts]  # By layer, then as in the file.
    edges: list[EdgeFacts]
    required_outputs: list[str]
    acceptance: list[CheckFacts]
    max_dispatches: int
    parameters: dict[str, Mapping[str, Any]]  # Each one's JSON Schema.

    def to_json(self) -> dict[str, Any]:
        nested = ("nodes", "edges", "acceptance")
        return self._asdict() | {key: [each._asdict() for each in getattr(self, key)] for key in nested}


class Arrow(NamedTuple):
    source: str
    target: str
    kind: EdgeKind
    rounds: int | None = None
    when: tuple[str, ...] = ()  # Names of conditions, of which one must hold.


class Section(NamedTuple):
    """A part of the explanation in words, as the terminal and the recipe's page both show it."""

    title: str
    rows: list[tuple[str, str]]
    before: str | None = None
    after: str | None = None


def explain_recipe(folder: Path, home: Path | None) -> Explanation:
    from mini_ork.compiler.pipeline import analyse  # Not at the top: the board needs only StepGraph.

    return explain_analysis(analyse(folder, home), home)


def explain_analysis(analysis: Analysis, home: Path | None) -> Explanation:
    from mini_ork.config.findings import FindingsError, Severity

    if analysis.lowered is None:
        raise FindingsError(finding for finding in analysis.findings if finding.severity is Severity.ERROR)
    return _Explainer(analysis.lowered, home, analysis.most_items()).explanation(analysis.folder.name)


def sections_of(explanation: Explanation) -> list[Section]:
    from mini_ork.config.parameters import summaries

    nodes = explanation.nodes
    gates = list(_gates(nodes))
    sections = [
        Section("Parameters", list(summaries(explanation.parameters))),
        Section("Order", list(_order(explanation))),
        Section("Gates", gates, after=None if gates else "none"),
        Section("Sandbox grants", [(node.name, ", ".join(node.sandbox)) for node in nodes if node.sandbox]),
        Section("Each item", [(node.name, node.each_item) for node in nodes if node.each_item]),
        _acceptance(explanation),
        Section("When a node fails", [(node.name, node.on_failure) for node in nodes], after=_TROUBLE_NOTE),
        Section("Other loops", [(node.name, loop) for node in nodes for loop in node.loops]),
        Section(_headline(explanation), list(_dispatches(nodes)), after=_NOT_COUNTED_NOTE),
    ]
    return [section for section in sections if section.rows or section.after]


def render_text(explanation: Explanation) -> str:
    blocks = (
        "\n  ".join(filter(None, [title, before, *_table(rows), after]))
        for title, rows, before, after in sections_of(explanation)
    )
    return "\n\n".join(
        [
            f"{explanation.recipe} (task class {explanation.task_class}, failure policy {explanation.failure_policy})",
            *blocks,
        ]
    )


def render_mermaid(explanation: Explanation) -> str:
    """A Mermaid flowchart. Nodes get generated ids, so the recipe's own text appears only in labels."""
    ids = {node.name: f"n{number}" for number, node in enumerate(explanation.nodes)}
    nodes = (ids[node.name] + _box(node) for node in explanation.nodes)
    edges = (f"{ids[edge.source]} {_arrow(edge)} {ids[edge.target]}" for edge in explanation.edges)
    return "\n    ".join(["flowchart TD", *nodes, *edges])


class StepGraph:
    """A plan as a graph, with typed edges and a topological order."""

    def __init__(self, plan: Plan) -> None:
        self.steps = {step.name: step for step in plan.steps}
        self.arrows = list(dict.fromkeys(arrow for step in plan.steps for arrow in _arrows(step)))
        self.parents: dict[str, list[str]] = {name: [] for name in self.steps}
        self.children: dict[str, list[str]] = {name: [] for name in self.steps}
        self.callers: dict[str, list[str]] = {name: [] for name in self.steps}
        for source, target, kind, *_ in self.arrows:
            if kind is EdgeKind.FORWARD:
                self.parents[target].append(source)
                self.children[source].append(target)
            else:
                self.callers[target].append(source)
        self.order = list(TopologicalSorter(self.parents).static_order())

    def layers(self) -> dict[str, int]:
        """Each step's distance from the start. A standby step goes below its callers, and moves no other step."""
        layers: dict[str, int] = {}
        for name in sorted(self.order, key=lambda name: self.steps[name].standby):
            above = self.parents[name] + (self.callers[name] if self.steps[name].standby else [])
            layers[name] = max((layers[each] + 1 for each in above if each in layers), default=0)
        return layers


def _arrows(step: Step) -> Iterator[Arrow]:
    if step.role is Role.FINISH:  # `accept` waits for it only to be skipped.
        return
    for edge in (Edge(each) if isinstance(each, str) else each for each in step.then):
        yield Arrow(step.name, edge.to, EdgeKind.FORWARD, when=edge.when)
    routes: list[Route] = [step.on_failure, *step.by_verifier.values()]
    retries = [(EdgeKind.RETRY, loop) for route in routes for loop in route.retries]
    for kind, loop in (*retries, *((EdgeKind.REPEAT, loop) for loop in step.repeats)):
        yield Arrow(step.name, loop.target, kind, loop.rounds, (loop.when,) if loop.when else ())
    yield from (Arrow(step.name, target, EdgeKind.ESCALATE) for route in routes for target in route.escalates_to)


def _gate_names(gates: Iterable[Gate]) -> list[str]:
    return [f"{gate.type} ({gate.condition})" if gate.condition else gate.type for gate in gates]


def describe_condition(condition: Condition) -> str:
    whole = f"the parameter {condition.parameter}" if condition.parameter else condition.path
    subject = f"{condition.pointer} in {whole}" if condition.pointer else whole
    return f"{subject} {'does not match' if condition.negate else 'matches'} {json.dumps(condition.match)}"


def _describe_route(route: Route, steps: Mapping[str, Step]) -> str:
    """A failure route in words, with its stages in the order that they are tried."""
    loops = [_describe_loop(loop) for loop in route.retries if loop.rounds and not loop.when]
    last = _escalation(route, steps)
    if route.ask:
        last = f"ask a person, whose approval buys one more round; on a rejection, {last}"
    return f"{' and '.join(loops)}; then {last}" if loops else last


def _describe_loops(step: Step, conditions: Mapping[str, str]) -> Iterator[str]:
    """The loops that can fire although the step passed."""
    for loop in (*(loop for loop in step.on_failure.retries if loop.when), *step.repeats):
        yield f"when {conditions[loop.when] if loop.when else 'it passes'}, {_describe_loop(loop)}"


def _describe_loop(loop: Loop) -> str:
    return f"go back to {loop.target} (at most {counted(loop.rounds, 'round')})"


def _escalation(route: Route, steps: Mapping[str, Step]) -> str:
    if not route.escalates_to:
        return "the run fails"
    undoing = [name for name in route.escalates_to if steps[name].role is Role.ROLLBACK]
    starts = [f"start {name}" for name in route.escalates_to if name not in undoing]
    return " and ".join([*starts, *(f"roll back with {name}" for name in undoing)])


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


class _StartCounter:
    """Finds the most times that each step can start, whatever the outcomes and their order.

    A step starts once, and again each time that a loop or an escalation reopens it or a step before it. Sets of steps
    are integer bit masks, so that a plan of thousands of steps stays quick.
    """

    def __init__(self, graph: StepGraph) -> None:
        self.graph = graph
        self.bit = {name: 1 << index for index, name in enumerate(graph.order)}
        self.below = self._closure(reversed(graph.order), graph.children)
        self.above = self._closure(graph.order, graph.parents)
        self.loops: dict[str, list[Arrow]] = defaultdict(list)  # By target, the most rounds first.
        self.escalations: dict[str, list[str]] = defaultdict(list)  # Target to sources.
        for arrow in sorted(graph.arrows, key=lambda arrow: -(arrow.rounds or 0)):
            if arrow.kind is EdgeKind.ESCALATE:
                self.escalations[arrow.target].append(arrow.source)
            elif arrow.kind is not EdgeKind.FORWARD:
                self.loops[arrow.target].append(arrow)
        # An escalation can start these ahead of their parents, so the order of the graph says nothing of them.
        self.early = _union(self.below[target] for target in self.escalations)

    def starts(self) -> dict[str, int]:
        counts = {name: int(not step.standby) for name, step in self.graph.steps.items()}
        for steps, times in self._reopenings():
            while steps:
                index = steps.bit_length() - 1
                counts[self.graph.order[index]] += times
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
                steps = self._redone_by(loop)
                yield steps & ~counted, loop.rounds or 0
                counted |= steps
        for target, sources in self.escalations.items():
            yield self.below[target], 1 + self._loops_fired_by(_union(map(self._free_after, sources)))

    def _redone_by(self, loop: Arrow) -> int:
        """The steps that a loop runs again. Those that wait for its source have not run yet, so are left out."""
        source = self.bit[loop.source]
        waiting = self.below[loop.source] & ~source & ~self.early
        return self.below[loop.target] & ~waiting | (0 if self.graph.steps[loop.source].standby else source)

    def _free_after(self, failed: str) -> int:
        """The steps that can still end once `failed` has escalated. Only their loops let it escalate again."""
        in_line = 0 if self.bit[failed] & self.early else self.above[failed] | self.below[failed]
        return ~in_line | self.early

    def _loops_fired_by(self, steps: int) -> int:
        return sum(
            next((loop.rounds or 0 for loop in loops if self.bit[loop.source] & steps), 0)
            for loops in self.loops.values()
        )


class _Explainer:
    def __init__(self, lowered: Lowered, home: Path | None, most_items: Mapping[str, int]) -> None:
        self.most_items = most_items
        self.plan, self.bodies, self.home = lowered.plan, lowered.bodies, home
        self.graph = StepGraph(self.plan)
        self.layers, self.starts = self.graph.layers(), _StartCounter(self.graph).starts()
        self.conditions = {condition.name: describe_condition(condition) for condition in lowered.conditions()}

    def explanation(self, recipe: str) -> Explanation:
        contract = self.plan.contract
        nodes = [self._node(name, self.bodies[name]) for name in sorted(self.graph.steps, key=self.layers.__getitem__)]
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
            parameters=dict(self.plan.parameters),
        )

    def _node(self, name: str, body: StepBody) -> NodeFacts:
        step, starts = self.graph.steps[name], self.starts[name]
        node = step.node or Node(ACCEPT, ACCEPT)
        calls_model = node.calls_model
        verifiers = (*body.race, node.verifier) if step.node else self.plan.contract.verifiers
        asks = int(calls_model) + sum(self._asks_model(verifier) for verifier in verifiers if verifier)
        judges = sum(map(self._asks_model, node.item_verifiers))
        # An item that edits may use all its rounds twice, and is checked when it is merged and when a loop returns.
        tries = (1 + node.item_rounds) * (2 if node.items_stand_alone and node.edits else 1)
        asks = tries * (asks + judges) + (2 * judges if node.edits else 0)
        items = self.most_items.get(name)
        times = starts * node.copies * (1 if items is None else items)
        uncounted = _uncounted(step.node, times, asks, items is not None) if step.node and times else None
        return NodeFacts(
            name=name,
            type=node.type,
            layer=self.layers[name],
            standby=step.standby,
            mode=body.mode,
            lane=node.lane or (node.type if calls_model else None),
            copies=node.copies,
            gates_before=_gate_names((*body.approvals.before, *body.gates.before)),
            gates_after=_gate_names((*body.gates.after, *body.approvals.after)),
            on_failure=_describe_route(step.on_failure, self.graph.steps),
            loops=list(_describe_loops(step, self.conditions)),
            max_starts=starts,
            max_dispatches=0 if uncounted else times * asks,
            max_items=items,
            uncounted=uncounted,
            sandbox=node.sandbox.in_words(),
            each_item=_describe_items(node) if node.items_stand_alone else None,
        )

    def _asks_model(self, verifier: Verifier) -> bool:
        from mini_ork.config.verifiers import find_shared_verifier

        shared = None if verifier.script or verifier.local else find_shared_verifier(verifier.name, self.home)
        if shared and shared[1] == resources.VERIFIERS:
            return verifier.name == "challenge"
        return (shared[0] if shared else verifier).kind == "llm_judge"

    def _edges(self) -> list[EdgeFacts]:
        return [
            EdgeFacts(source, target, kind, rounds, " or ".join(self.conditions[name] for name in when) or None)
            for source, target, kind, rounds, when in self.graph.arrows
        ]

    def _check(self, verifier: str) -> CheckFacts:
        accept = self.graph.steps[ACCEPT]
        route = accept.by_verifier.get(verifier, accept.on_failure)
        return CheckFacts(verifier, _describe_route(route, self.graph.steps))


def _uncounted(node: Node, times: int, asks: int, bounded: bool) -> str | None:
    each = f" for each item of {node.partition_key}" if node.partition_key and not bounded else ""
    if node.runs_child:
        return f"{counted(times, 'run')} of the recipe {node.recipe}{each}"
    if node.type not in CORE_TYPES:
        return f"whatever the {node.type} handler asks, in {counted(times, 'call')}{each}"
    return f"{counted(times * asks, 'dispatch', 'es')}{each}" if each and asks else None


def _describe_items(node: Node) -> str:
    checks = ", ".join(verifier.name for verifier in node.item_verifiers)
    rounds = f"try again (at most {counted(node.item_rounds, 'round')}); then " if node.item_rounds else ""
    end = "leave it out and keep the others" if node.keeps_others else "the node fails"
    return f"{f'checked by {checks}; ' if checks else ''}if it fails, {rounds}{end}"


def _table(rows: Iterable[tuple[str, str]]) -> list[str]:
    listed = list(rows)
    width = min(_MAX_COLUMN, max((len(name) for name, _ in listed), default=0))
    return [f"{name:<{width}}  {' '.join(text.split())}" for name, text in listed]


def _order(explanation: Explanation) -> Iterator[tuple[str, str]]:
    parents: dict[str, list[str]] = defaultdict(list)
    for edge in explanation.edges:
        if edge.type is EdgeKind.FORWARD:
            parents[edge.target].append(edge.source + (f" (if {edge.condition})" if edge.condition else ""))
    for node in sorted(explanation.nodes, key=lambda node: node.standby):
        when = ["only when called"] if node.standby else []
        if parents[node.name]:
            when.append(f"after {', '.join(parents[node.name])}")
        if node.type == "finish":
            when.append("ends the run with nothing to do")
        mode = "" if node.mode == "parallel" else f"{node.mode} "
        yield (
            node.name,
            f"{mode}{node.type}{f' on lane {node.lane}' if node.lane else ''}, {', '.join(when) or 'at the start'}",
        )


def _gates(nodes: list[NodeFacts]) -> Iterator[tuple[str, str]]:
    for node in nodes:
        sides = {"before": node.gates_before, "after": node.gates_after}
        if text := "; ".join(f"{side}: {', '.join(gates)}" for side, gates in sides.items() if gates):
            yield node.name, text


def _acceptance(explanation: Explanation) -> Section:
    required, checks = ", ".join(explanation.required_outputs), enumerate(explanation.acceptance, 1)
    return Section(
        "Acceptance",
        [(f"{number}. {check.verifier}", f"if it fails, {check.on_failure}") for number, check in checks],
        before=f"First these must exist: {required}" if required else None,
        after=None if explanation.acceptance else "The contract has no verifier, so no run can be PROVEN.",
    )


def _headline(explanation: Explanation) -> str:
    more = ", plus those marked +" if any(node.uncounted for node in explanation.nodes) else ""
    return f"Model dispatches: at most {explanation.max_dispatches:,}{more}"


def _dispatches(nodes: list[NodeFacts]) -> Iterator[tuple[str, str]]:
    for node in nodes:
        if node.uncounted:
            yield node.name, f"+ {node.uncounted}"
        elif node.max_dispatches:
            copies = f" ({node.copies} copies a round)" if node.copies > 1 else ""
            items = f" (at most {counted(node.max_items, 'item')} a round)" if node.max_items else ""
            yield node.name, f"{node.max_dispatches:,}{copies}{items}"


def _quoted(text: str) -> str:
    """Quote a label. Mermaid reads Markdown, HTML and directives inside quotes, so markup becomes entity codes."""
    return '"' + _MARKUP.sub(lambda found: f"#{ord(found[0])};", text) + '"'


def _box(node: NodeFacts) -> str:
    label = _quoted(node.name if node.name == node.type else f"{node.name} ({node.type})")
    return f"{{{{{label}}}}}" if node.name == ACCEPT else f"([{label}])" if node.standby else f"[{label}]"


def _arrow(edge: EdgeFacts) -> str:
    line, words = ("-->", []) if edge.type is EdgeKind.FORWARD else ("-.->", [edge.type.value])
    words += [] if edge.max_rounds is None else [f"at most {edge.max_rounds}"]
    words += [f"if {edge.condition}"] if edge.condition else []
    return f"{line}|{_quoted(', '.join(words))}|" if words else line
