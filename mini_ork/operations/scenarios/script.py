"""What a scenario says will happen, handed out one cue at a time."""

import json
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from mini_ork.compiler.part import Part
from mini_ork.config.findings import Finding
from mini_ork.config.suggest import quote
from mini_ork.workflow.outcome import Outcome, Result


class Cue(NamedTuple):
    """One outcome as written: a word, or a mapping with `result` and `output`."""

    at: Part

    @property
    def word(self) -> str:
        return self.at.text or str(self.at.read("result", "pass"))

    def outcome(self, source: str = "") -> Outcome:
        revisable = self.word == "revisable"
        return Outcome(Result.VACUOUS if revisable else Result(self.word), self.word, "", source, revisable=revisable)

    def text(self, path: str) -> str | None:
        """The node's output, whichever of its files a condition reads. Nulls in it are the user's own JSON."""
        output, document = self.at["output"], self.at.source.document
        if not (output.present and document):
            return None
        value: Any = reduce(getitem, output.path, document.raw)
        return value if isinstance(value, str) else json.dumps(value)


class Script:
    """A single value holds every time. A list is used up in order, and says nothing of the times after it."""

    def __init__(self, scenario: Part) -> None:
        self.scenario = scenario
        self._asked: dict[tuple[str | int, ...], int] = {}

    def next(self, entry: Part, *, repeat: bool = True) -> Cue | None:
        times = self._asked.get(entry.path, 0)
        self._asked[entry.path] = times + 1
        if isinstance(entry.data, list):
            unspent = times < len(entry.data)
            return Cue(Part(entry.source, (*entry.path, times), entry.data[times])) if unspent else None
        return Cue(entry) if entry.present and (repeat or not times) else None

    def unused(self) -> Iterator[Finding]:
        steps = self.scenario["gates"].entries().values()
        for section in (self.scenario["nodes"], self.scenario["verifiers"], *steps, self.scenario["answers"]):
            for name, entry in section.entries().items():
                times = self._asked.get(entry.path, 0)
                if left := (entry.items() or [entry])[times:]:
                    asked = {0: "is never asked", 1: "is asked only once"}.get(times, f"is asked only {times} times")
                    message = f"this is never used: in this scenario, {quote(name)} {asked}"
                    yield left[0].error("unused-outcome", message, "remove it, or script the outcomes that lead to it")
