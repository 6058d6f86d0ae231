"""Where each failure goes, from the drawn edges and the contract's failure policy."""

from collections.abc import Iterable

from mini_ork.compiler.recipe import EdgeSpec, Flow, NodeSpec, Policy
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rollback import rollback_nodes
from mini_ork.workflow.plan import Condition, Loop, Route
from mini_ork.workflow.reach import reachable


class Routes:
    def __init__(self, resolved: Resolved) -> None:
        self._resolved = resolved
        recipe, graph, producer = resolved.recipe, resolved.graph, resolved.outputs.producer
        loops = [producer] if producer and recipe.self_corrections and graph.before_accept(producer) else []
        # The nodes that another round of the producer would run again.
        self._redone = reachable(loops, graph.dag.children) - graph.published
        self._undoing = reachable(rollback_nodes(recipe), graph.dag.children) & graph.standby
        self.policy = {
            Policy.REQUEST_CHANGES: Route(retries=tuple(Loop(name, recipe.self_corrections) for name in loops)),
            Policy.ESCALATE: Route(ask=True),
            Policy.ROLLBACK: Route(escalates_to=(resolved.rollback.name,) if resolved.rollback else ()),
        }[recipe.policy or Policy.REQUEST_CHANGES]

    def condition(self, edge: EdgeSpec) -> Condition | None:
        output = self._resolved.outputs.tested_by(edge) if edge.tested and not edge.implied else None
        if output is None:
            return None
        test = edge.at["condition"].data
        name = f"edges[{edge.at.path[-1]}]"
        return Condition(name, output.path, test.get("pointer", ""), test["match"], test.get("negate", False))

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
        turned_back = asks and spec.type == "publisher"  # A person's no comes before the commit.
        added = self.policy.retries if spec.name in self._redone or turned_back else ()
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
            case Policy.ESCALATE:
                return Route(ask=True, escalates_to=drawn.escalates_to)
            case Policy.ROLLBACK:
                return self.policy
        return drawn._replace(retries=tuple(loop for loop in drawn.retries if not loop.when) or tuple(added))
