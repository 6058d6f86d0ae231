"""Order and reachability over forward edges, from one depth-first walk that uses no recursion."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mini_ork.compiler.recipe import EdgeSpec

SHOWN = 20  # Edges kept of one cycle, so that many long cycles stay cheap.


class Cycle(NamedTuple):
    edges: list[EdgeSpec]  # The last one closes it.
    length: int


class Dag:
    """An edge that closes a cycle is set aside in `cycles`, so that the rest can still be checked."""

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
                before = trail[max(depth[child], len(trail) - SHOWN) :]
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
        """Whether `end` is `start` or downstream of it. The walk's clock answers most cases with no search."""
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
