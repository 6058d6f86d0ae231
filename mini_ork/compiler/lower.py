"""Lower a recipe without errors to a plan, deciding every join, failure route, gate and file name."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mini_ork.compiler.load import YamlValue
from mini_ork.compiler.recipe import EdgeSpec, FailurePolicy, Mode, NodeSpec, Recipe
from mini_ork.compiler.resolve import Gates, Resolved, accept_gates, approval, node_gates, rollback_nodes
from mini_ork.compiler.scripts import REGISTER_FILE
from mini_ork.config.verifiers import verifier_name
from mini_ork.workflow.derive import complete, with_traits
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import (
    ACCEPT,
    FORMAT,
    Condition,
    Contract,
    Deliverable,
    Edge,
    Flow,
    Loop,
    Node,
    Plan,
    Recursion,
    Role,
    Route,
    Run,
    Step,
    Verifier,
    reachable,
    source_digest,
)

_ROLES = {"publisher": Role.PUBLISH, "rollback": Role.ROLLBACK, "finish": Role.FINISH}


class Routes:
    """Where each failure goes, from the drawn edges and the contract's failure policy."""

    def __init__(self, resolved: Resolved) -> None:
        self._resolved = resolved
        recipe, graph, producer = resolved.recipe, resolved.graph, resolved.outputs.producer
        loops = [producer] if producer and recipe.self_corrections and graph.before_accept(producer) else []
        # The nodes that another round of the producer would run again.
        self._redone = reachable(loops, graph.dag.children) - graph.published
        self._undoing = reachable(rollback_nodes(recipe), graph.dag.children) & graph.standby
        self.policy = {
            FailurePolicy.REQUEST_CHANGES: Route(retries=tuple(Loop(name, recipe.self_corrections) for name in loops)),
            FailurePolicy.ESCALATE: Route(ask=True),
            FailurePolicy.ROLLBACK: Route(escalates_to=(resolved.rollback.name,) if resolved.rollback else ()),
        }[recipe.policy or FailurePolicy.REQUEST_CHANGES]

    def condition(self, edge: EdgeSpec) -> Condition | None:
        output = self._resolved.outputs.tested_by(edge)
        if not edge.tested or edge.implied or not (output or edge.parameter):
            return None
        test = edge.at["condition"].data
        name, path = f"edges[{edge.at.path[-1]}]", output.path if output else ""
        negate = test.get("negate", False)
        return Condition(name, path, test.get("pointer", ""), test["match"], negate, parameter=edge.parameter)

    def loops(self, name: str, flow: Flow) -> tuple[Loop, ...]:
        edges = (edge for edge in self._resolved.graph.leaving[name] if edge.flow is flow)
        return tuple(dict.fromkeys(map(self._loop, edges)))

    def _loop(self, edge: EdgeSpec) -> Loop:
        rounds = self._resolved.recipe.max_iterations if edge.recursive else edge.max_rounds
        condition = self.condition(edge)
        return Loop(edge.target, rounds or 0, condition.name if condition else None, edge.recursive)

    def _drawn(self, name: str) -> Route:
        targets = (edge.target for edge in self._resolved.graph.leaving[name] if edge.flow is Flow.ESCALATE)
        return Route(self.loops(name, Flow.RETRY), escalates_to=tuple(dict.fromkeys(targets)))

    def of_node(self, spec: NodeSpec) -> Route:
        drawn = self._drawn(spec.name)
        asks = any(edge.type == "human_decision_gate" for edge in self._resolved.graph.entering[spec.name])
        turned_back = asks and spec.type == "publisher"  # A person refuses before anything is committed.
        added = self.policy.retries if spec.name in self._redone or turned_back else ()
        if spec.type == "finish":  # It fails only for an earlier failure, which has had its rounds.
            return self.policy._replace(retries=(), ask=False)
        if spec.name in self._undoing:
            return drawn
        if spec.name in self._resolved.contract_nodes:
            route = self._under_policy(drawn, added)
            return route._replace(retries=(*(loop for loop in drawn.retries if loop.when), *route.retries))
        return drawn if drawn.escalates_to else self.policy._replace(retries=drawn.retries or added)

    def of_accept(self) -> dict[str, Route]:
        """A verifier that fails in `accept` goes where its node would have gone. Others take the policy's route."""
        routes: dict[str, Route] = {}
        for node, verifier in self._resolved.contract_nodes.items():
            route = self._under_policy(self._drawn(node), self.policy.retries)
            if route != self.policy and self._resolved.graph.before_accept(node):
                routes.setdefault(verifier, route)
        return routes

    def _under_policy(self, drawn: Route, added: Iterable[Loop]) -> Route:
        match self._resolved.recipe.policy:
            case FailurePolicy.ESCALATE:
                return Route(ask=True, escalates_to=drawn.escalates_to)
            case FailurePolicy.ROLLBACK:
                return self.policy
        return drawn._replace(retries=tuple(loop for loop in drawn.retries if not loop.when) or tuple(added))


class StepBody(NamedTuple):
    """What a step's function does."""

    at: YamlValue
    gates: Gates = Gates()
    approvals: Gates = Gates()  # Outermost, so that a node that fans out asks a person once.
    conditions: tuple[Condition, ...] = ()
    mode: Mode = Mode.PARALLEL
    race: tuple[Verifier, ...] = ()

    def calls(self, subject: Node | Contract) -> list[object]:
        """The values that the function hands to the run, in order. `subject` is the contract for `accept`."""
        before: list[object] = [*self.gates.before, *self.approvals.before]
        if self.mode in (Mode.PARTITIONED, Mode.SPECULATIVE):
            before = [*self.approvals.before, self.mode, *self.race, *self.gates.before]
        return [*before, subject, *self.gates.after, *self.approvals.after, *self.conditions]


class Lowered(NamedTuple):
    plan: Plan  # Complete, but for the functions of its steps.
    bodies: dict[str, StepBody]

    def conditions(self) -> list[Condition]:
        return [condition for body in self.bodies.values() for condition in body.conditions]


def lower(resolved: Resolved) -> Lowered:
    task_class, workflow, _ = resolved.recipe.files
    lowering, contract = _Lowering(resolved), _contract(resolved)
    parts = list(lowering.steps())
    runs = task_class.read("max_parallel_runs", None)
    plan = Plan(
        format=FORMAT,
        module="",
        task_class=task_class.data["name"],
        sources=_sources(resolved),
        contract=contract,
        steps=tuple(step for step, _ in parts),
        producer=resolved.outputs.producer,
        edits=any(spec.node.edits for spec in resolved.recipe.nodes)
        or any(output.in_repository for output in contract.outputs),
        risk_class=task_class.read("risk_class", "low"),
        budget_cap_usd=task_class.read("budget_cap_usd", None),
        max_parallel_runs=None if runs is None else int(runs),
        recursion=Recursion(*(workflow["recursion"].read(key, None) for key in Recursion._fields)),
        parameters=resolved.recipe.parameters,
    )
    calls = {step.name: body.calls(step.node or contract) for step, body in parts}
    return Lowered(complete(plan, calls), {step.name: body for step, body in parts})


def _unemitted(run: Run) -> Outcome:
    raise TypeError("a lowered plan runs only once it is emitted")


def _sources(resolved: Resolved) -> dict[str, str]:
    names = [root.source.name for root in resolved.recipe.files]
    of_verifiers = sorted({name for reference in resolved.verifiers.references for name in reference.sources})
    return {name: source_digest(resolved.recipe.folder / name) for name in (*names, REGISTER_FILE, *of_verifiers)}


def _contract(resolved: Resolved) -> Contract:
    written, defaults = resolved.recipe.files.contract, Contract._field_defaults
    return Contract(
        expected_artifact=written.data["expected_artifact"],
        failure_policy=written.data["failure_policy"],
        verifiers=tuple(reference.verifier for reference in resolved.verifiers.chain),
        source_artifact=resolved.recipe.source_artifact,
        artifact=resolved.outputs.artifact,
        outputs=_deliverables(resolved.recipe),
        path_template=written.read("artifact_path_template", defaults["path_template"]),
        max_size_bytes=int(written.read("max_size_bytes", defaults["max_size_bytes"])),
        retention_days=int(written.read("retention_days", defaults["retention_days"])),
    )


def _deliverables(recipe: Recipe) -> tuple[Deliverable, ...]:
    """One entry for each file, required if any mention requires it."""
    entries = [spec.deliverable for spec in recipe.deliverables]
    listed = set(entries)
    return tuple(
        dict.fromkeys(entry for entry in entries if entry.required or entry._replace(required=True) not in listed)
    )


class _Lowering:
    def __init__(self, resolved: Resolved) -> None:
        self.resolved = resolved
        self.graph = resolved.graph
        self.routes = Routes(resolved)
        self.reviewed = set(resolved.recipe.files.workflow.read("review_after_nodes", ()))
        self.led_to = {
            edge.target
            for edge in self.graph.edges
            if edge.flow is Flow.FORWARD and edge.source not in self.graph.standby
        }
        self.feeds_accept = set(filter(self._feeds_accept, self.graph.nodes))

    def _feeds_accept(self, name: str) -> bool:
        """`accept` waits for the last node of each branch, and for any standby node that edits."""
        if name in self.graph.standby:
            return self.graph.nodes[name].node.edits
        return self.graph.before_accept(name) and not any(map(self.graph.before_accept, self.graph.dag.children[name]))

    def steps(self) -> Iterator[tuple[Step, StepBody]]:
        for spec in self.graph.nodes.values():
            if spec.name == self.graph.publisher:
                yield self._accept()
            yield self._step(spec), self._body(spec)
        if self.graph.publisher is None:
            yield self._accept()
        if (rollback := self.resolved.rollback) and rollback.script:
            node = Node(rollback.name, "rollback", verifier=Verifier(verifier_name(rollback.script), rollback.script))
            step = Step(_unemitted, with_traits(node), standby=True, exclusive=True, role=Role.ROLLBACK)
            yield step, StepBody(self.resolved.recipe.files.contract["rollback_policy"])

    def _accept(self) -> tuple[Step, StepBody]:
        recipe, publisher = self.resolved.recipe, self.graph.publisher
        then: tuple[str | Edge, ...] = ()
        if publisher:  # Where drawn edges lead to the publisher, they alone decide whether it is skipped.
            drawn = any(parent not in self.graph.standby for parent in self.graph.dag.parents[publisher])
            then = (Edge(publisher, order_only=True) if drawn else publisher,)
        step = Step(
            _unemitted,
            then=then,
            on_failure=self.routes.policy,
            by_verifier=self.routes.of_accept(),
            role=Role.ACCEPT,
        )
        return step, StepBody(recipe.files.contract["success_verifiers"], accept_gates(recipe))

    def _step(self, spec: NodeSpec) -> Step:
        role = _ROLES.get(spec.type, Role.NODE)
        return Step(
            _unemitted,
            self._node(spec),
            then=tuple(self._then(spec.name)),
            on_failure=self.routes.of_node(spec),
            repeats=self.routes.loops(spec.name, Flow.REPEAT),
            standby=spec.name in self.graph.standby,
            serial=spec.mode is Mode.SERIAL,
            exclusive=spec.node.edits or role is not Role.NODE,
            role=role,
        )

    def _then(self, name: str) -> Iterator[str | Edge]:
        for target, edges in self.graph.dag.children[name].items():
            names = [condition.name for condition in map(self.routes.condition, edges) if condition]
            if edges[0].implied and target in self.led_to:  # An added edge must not undo a drawn condition.
                yield Edge(target, order_only=True)
            else:
                yield Edge(target, tuple(names)) if len(names) == len(edges) else target
        if name in self.feeds_accept:
            yield ACCEPT

    def _node(self, spec: NodeSpec) -> Node:
        outputs, reference = self.resolved.outputs, self.resolved.verifiers.of_node.get(spec.name)
        lane = spec.node.lane if reference and reference.verifier.name == "challenge" else None
        node = spec.node if self.resolved.reads_prompt(spec) else spec.node._replace(lane=lane, prompt=None)
        node = node._replace(
            verifier=reference.verifier if reference else None,
            item_verifiers=tuple(ref.verifier for ref in self.resolved.verifiers.of_items.get(spec.name, ())),
            judges=outputs.judges(spec),
            inputs=outputs.inputs(spec, self.graph.entering[spec.name]),
            outputs=outputs.of_node[spec.name],
        )
        return with_traits(node)

    def _body(self, spec: NodeSpec) -> StepBody:
        entering, leaving = self.graph.entering[spec.name], self.graph.leaving[spec.name]
        before = dict.fromkeys(approval(edge.source) for edge in entering if edge.type == "human_decision_gate")
        return StepBody(
            spec.at,
            node_gates(self.resolved.recipe, spec),
            Gates(tuple(before), (approval(spec.name),) if spec.name in self.reviewed else ()),
            tuple(filter(None, map(self.routes.condition, leaving))),
            spec.mode,
            self._race(spec) if spec.mode is Mode.SPECULATIVE else (),
        )

    def _race(self, spec: NodeSpec) -> tuple[Verifier, ...]:
        verifiers = self.resolved.verifiers
        following = [
            verifiers.of_node[name] for name in self.graph.dag.children[spec.name] if name in verifiers.of_node
        ]
        return tuple({ref.verifier.name: ref.verifier for ref in following or verifiers.chain}.values())
