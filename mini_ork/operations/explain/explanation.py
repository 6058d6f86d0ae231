"""Everything that `explain` says of a recipe, as values that become its JSON."""

from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.compiler.lower import Body, Lowered
from mini_ork.compiler.pipeline import analyse
from mini_ork.config.findings import FindingsError, Severity
from mini_ork.config.verifiers import find_shared_verifier
from mini_ork.operations.explain import words
from mini_ork.operations.explain.bound import most_starts
from mini_ork.operations.explain.shape import Kind, Shape
from mini_ork.wording import counted
from mini_ork.workflow.plan import ACCEPT, CORE_TYPES, MODEL_TYPES, Node, Verifier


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
        self.conditions = {condition.name: words.condition_words(condition) for condition in tests}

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
            gates_before=words.gate_names((*body.approvals.before, *body.gates.before)),
            gates_after=words.gate_names((*body.gates.after, *body.approvals.after)),
            on_failure=words.route_words(step.on_failure, self.shape.steps),
            loops=list(words.loop_words(step, self.conditions)),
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
        return CheckFacts(verifier, words.route_words(route, self.shape.steps))


def _uncounted(node: Node, times: int, asks: int) -> str | None:
    each = f" for each item of {node.partition_key}" if node.partition_key else ""
    if node.type == "subgraph":
        return f"{counted(times, 'run')} of the recipe {node.recipe}{each}"
    if node.type not in CORE_TYPES:
        return f"whatever the {node.type} handler asks, in {counted(times, 'call')}{each}"
    return f"{counted(times * asks, 'dispatch', 'es')}{each}" if each and asks else None
