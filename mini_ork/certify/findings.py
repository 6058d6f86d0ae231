"""What the stages find, and what they conclude from it. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from mini_ork.verify.levels import LevelStatus

ASK = "If that is meant, add a test for it."


class Example(NamedTuple):
    program: str
    base: str
    head: str

    def __str__(self) -> str:
        return "\n".join(
            [*(f"    {line}" for line in self.program.split("\n")), f"  base {self.base}", f"  head {self.head}"]
        )


class OracleFinding(NamedTuple):
    message: str
    example: Example | None = None
    sure: bool = False  # It refutes the fix. Otherwise it is a gap in the evidence.


class Stage(NamedTuple):
    status: LevelStatus
    detail: str
    counter_examples: tuple[Example, ...] = ()
    facts: Mapping[str, Any] = MappingProxyType({})

    def to_json(self) -> dict[str, Any]:
        examples = [each._asdict() for each in self.counter_examples]
        return {"status": self.status.value, "detail": self.detail, "counter_examples": examples, **self.facts}

    def __str__(self) -> str:
        return "\n".join([self.detail, *map(str, self.counter_examples)])


def conclude(found: Iterable[OracleFinding], otherwise: str, **facts: Any) -> Stage:
    distinct = list({each.message: each for each in reversed(list(found))}.values())[::-1]
    deciding = [each for each in distinct if each.sure] or distinct
    if not deciding:
        return Stage(LevelStatus.PROVEN, otherwise, facts=facts)
    status = LevelStatus.REFUTED if deciding[0].sure else LevelStatus.UNVERIFIED
    examples = tuple(dict.fromkeys(each.example for each in deciding[:4] if each.example))
    return Stage(status, "\n".join(each.message for each in deciding[:4]), examples, facts)


def worst(stages: Sequence[Stage]) -> LevelStatus:
    return min((stage.status for stage in stages), key=list(LevelStatus).index)
