"""The most times that each step can start, however steps end and in whatever order.

A step starts once, and once more each time that a loop or an escalation reopens it. Both reopen their target and all
that follows it. Sets of steps are integers, a bit a step, so that a plan of thousands stays quick.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import or_

from mini_ork.operations.explain.shape import Arrow, Kind, Shape


def most_starts(shape: Shape) -> dict[str, int]:
    return _Count(shape).starts()


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


class _Count:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.bit = {name: 1 << index for index, name in enumerate(shape.order)}
        self.below = self._closure(reversed(shape.order), shape.children)
        self.above = self._closure(shape.order, shape.parents)
        self.loops: dict[str, list[Arrow]] = defaultdict(list)  # By target, the most rounds first.
        self.escalations: dict[str, list[str]] = defaultdict(list)  # Target to sources.
        for arrow in sorted(shape.arrows, key=lambda arrow: -(arrow.rounds or 0)):
            if arrow.kind is Kind.ESCALATE:
                self.escalations[arrow.target].append(arrow.source)
            elif arrow.kind is not Kind.FORWARD:
                self.loops[arrow.target].append(arrow)
        # An escalation can start these ahead of their parents, so the order of the graph says nothing of them.
        self.early = _union(self.below[target] for target in self.escalations)

    def starts(self) -> dict[str, int]:
        counts = {name: int(not step.standby) for name, step in self.shape.steps.items()}
        for steps, times in self._reopenings():
            while steps:
                index = steps.bit_length() - 1
                counts[self.shape.order[index]] += times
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
                yield (steps := self._redone_by(loop)) & ~counted, loop.rounds or 0
                counted |= steps
        for target, sources in self.escalations.items():
            yield self.below[target], 1 + self._loops_fired_by(_union(map(self._free_after, sources)))

    def _redone_by(self, loop: Arrow) -> int:
        """What waits for the loop's source has not run yet, so the loop does not make it run again."""
        source = self.bit[loop.source]
        waiting = self.below[loop.source] & ~source & ~self.early
        return self.below[loop.target] & ~waiting | (0 if self.shape.steps[loop.source].standby else source)

    def _free_after(self, failed: str) -> int:
        """The steps that can still end once `failed` has escalated. Only their loops let it escalate again."""
        in_line = 0 if self.bit[failed] & self.early else self.above[failed] | self.below[failed]
        return ~in_line | self.early

    def _loops_fired_by(self, steps: int) -> int:
        return sum(
            next((loop.rounds or 0 for loop in loops if self.bit[loop.source] & steps), 0)
            for loops in self.loops.values()
        )
