"""A workflow's graph: which nodes wait for which, and which run only after a failure."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mini_ork.compiler.recipe import EdgeSpec, NodeSpec, Recipe
from mini_ork.workflow.plan import Flow, reachable

_CYCLE_EDGES = 20  # Edges kept of one cycle, so that many long cycles stay cheap.


class Cycle(NamedTuple):
    edges: list[EdgeSpec]  # The last one closes it.
    length: int


class Dag:
    """Order and reachability over forward edges, from one depth-first walk without recursion.

    An edge that closes a cycle is set aside in `cycles`, so that the rest can still be checked.
    """

    def __init__(self, names: Sequence[str], edges: Sequence[EdgeSpec]) -> None:
        self.children: dict[str, dict[str, list[EdgeSpec]]] = {name: {} for name in names}
        self.parents: dict[str, list[str]] = {name: [] for name in names}
        self.cycles: list[Cycle] = []
        self._entered: dict[str, int] = {}
        self._left: dict[str, int] = {}
        for edge in edges:
            self.children[edge.source].setdefault(edge.target, []).append(edge)
        targets = {edge.target for edge in edges}
        for name in sorted(names, key=targets.__contains__):
            if name not in self._entered:
                self._walk(name)

    def _walk(self, root: str) -> None:
        trail: list[EdgeSpec] = []
        depth = {root: 0}
        stack = [self._enter(root)]
        while stack:
            name, children = stack[-1]
            child = next(children, None)
            if child is None:
                self._left[name] = len(self._left)
                del depth[name], stack[-1], trail[-1:]
            elif child in depth:
                before = trail[max(depth[child], len(trail) - _CYCLE_EDGES) :]
                self.cycles.append(Cycle([*before, self.children[name].pop(child)[0]], len(stack) - depth[child]))
            else:
                self.parents[child].append(name)
                if child not in self._entered:
                    depth[child] = len(stack)
                    trail.append(self.children[name][child][0])
                    stack.append(self._enter(child))

    def _enter(self, name: str) -> tuple[str, Iterator[str]]:
        self._entered[name] = len(self._left)
        return name, iter(list(self.children[name]))

    def leads(self, start: str, end: str) -> bool:
        """Whether `end` is `start` or downstream of it. The walk's entry and exit order settles most cases at once."""
        goal, seen, pending = self._left[end], {start}, [start]
        while pending:
            name = pending.pop()
            if goal > self._left[name]:  # Everything downstream of a node is left before it.
                continue
            if goal >= self._entered[name] or end in self.children[name]:
                return True
            fresh = set(self.children[name]) - seen
            seen |= fresh
            pending.extend(fresh)
        return False

    def order(self) -> list[str]:
        """By distance from the start, then as in the file."""
        depth: dict[str, int] = {}
        for name in reversed(self._left):
            depth[name] = max((depth[parent] + 1 for parent in self.parents[name]), default=0)
        return sorted(self.children, key=depth.__getitem__)


class RecipeGraph(NamedTuple):
    nodes: dict[str, NodeSpec]  # In file order. Of two with one name, the first.
    edges: list[EdgeSpec]  # Those drawn between known nodes.
    leaving: dict[str, list[EdgeSpec]]
    entering: dict[str, list[EdgeSpec]]
    dag: Dag
    standby: set[str]
    unreachable: set[str]
    publisher: str | None
    published: set[str]  # The publisher and what is downstream of it.

    def before_accept(self, name: str) -> bool:
        return name not in self.standby and name not in self.published


def build_graph(recipe: Recipe) -> RecipeGraph:
    nodes: dict[str, NodeSpec] = {}
    for spec in recipe.nodes:
        nodes.setdefault(spec.name, spec)
    edges = [edge for edge in recipe.edges if edge.source in nodes and edge.target in nodes]
    leaving: dict[str, list[EdgeSpec]] = {name: [] for name in nodes}
    entering: dict[str, list[EdgeSpec]] = {name: [] for name in nodes}
    for edge in edges:
        leaving[edge.source].append(edge)
        entering[edge.target].append(edge)
    forward = [edge for edge in edges if edge.flow is Flow.FORWARD and nodes[edge.target].type != "rollback"]
    publisher = next((name for name, spec in nodes.items() if spec.type == "publisher"), None)
    drawn = RecipeGraph(nodes, edges, leaving, entering, Dag(list(nodes), forward), set(), set(), publisher, set())
    return _with_implied_edges(_with_standby(drawn), forward)


def _with_standby(graph: RecipeGraph) -> RecipeGraph:
    dag = graph.dag
    targets = {name: [edge.target for edge in edges] for name, edges in graph.leaving.items()}
    parentless = [name for name, spec in graph.nodes.items() if not dag.parents[name] and spec.type != "rollback"]
    roots = [name for name in parentless if _starts_the_run(graph, name)]
    # A loop that nothing else leads into starts at its target: first those drawn ahead of their check, then any.
    for drawn_ahead in (True, False):
        live = reachable(roots, targets)
        roots += [
            name
            for name in parentless
            if name not in live
            and any(
                edge.flow is Flow.RETRY and (not drawn_ahead or dag.leads(name, edge.source))
                for edge in graph.entering[name]
            )
        ]
    roots += [graph.publisher] if graph.publisher else []  # `accept` starts it, whatever is drawn.
    return graph._replace(
        standby=graph.nodes.keys() - reachable(roots, dag.children),
        unreachable=graph.nodes.keys() - reachable(roots, targets),
    )


def _starts_the_run(graph: RecipeGraph, name: str) -> bool:
    """Whether a node without parents starts at once. A failure's target does not, unless it also supplies context."""
    flows = {edge.flow for edge in graph.entering[name]}
    supplies = any(edge.type == "supplies_context_to" for edge in graph.leaving[name])
    return Flow.ESCALATE not in flows and (Flow.RETRY not in flows or supplies)


def _with_implied_edges(graph: RecipeGraph, forward: list[EdgeSpec]) -> RecipeGraph:
    implied = [
        EdgeSpec(edge.at, edge.target, edge.source, "depends_on", Flow.FORWARD, implied=True)
        for edge in graph.edges
        if edge.flow is Flow.RETRY and _must_follow_its_fix(graph, edge)
    ]
    dag = Dag(list(graph.nodes), forward + implied) if implied and not graph.dag.cycles else graph.dag
    return graph._replace(dag=dag, published=reachable([graph.publisher] if graph.publisher else [], dag.children))


def _must_follow_its_fix(graph: RecipeGraph, edge: EdgeSpec) -> bool:
    """Whether the source of a `retries` edge needs an added edge, so that it runs again after its target."""
    if edge.source in graph.standby and edge.target not in graph.standby:
        return False  # The failure that woke it comes round again; an edge would wake it without one.
    return graph.nodes[edge.target].type not in ("publisher", "rollback") and not graph.dag.leads(
        edge.target, edge.source
    )
