"""Programs near a recorded one. Every value keeps its type. Seeded, so that a certificate can be made again."""

from __future__ import annotations

import random
import re
import string
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import permutations
from typing import Any

from mini_ork.certify.programs import Program, ProgramCall, ProgramStep, mapped, put, walk

_LARGEST = 10**7


class Distance(IntEnum):
    """From what a test passed."""

    RENAMED = 0  # Other letters, one for one.
    ALIKE = 1  # The same lengths, signs and kinds of character.
    FAR = 2


class Varier:
    def __init__(self, hints: Sequence[Any], seeds: Sequence[Program]) -> None:
        self.random = random.Random(0)
        self.numbers = [each for each in hints if type(each) in (int, float) and abs(each) < _LARGEST][:30]
        self.words = [each for each in hints if isinstance(each, str) and 0 < len(each) < 24][:40]
        self.seen: dict[tuple[str, int, type], list[Any]] = {}
        for key, value in (pair for seed in seeds for pair in _arguments(seed)):
            self.seen.setdefault(key, []).append(value)
        self.calls = [step.value for seed in seeds for step in seed if isinstance(step.value, ProgramCall)]

    def variants(self, seed: Program, count: int) -> Iterator[tuple[Program, Distance]]:
        """Some keep the shape, most change one thing, and the rest go further. There may be repeats."""
        for _ in range(4 + count // 40):
            yield self._renamed(seed), Distance.RENAMED
        for _ in range(count // 4):
            yield self._reshaped(seed), Distance.ALIKE
        singles = [(place, new) for place, old in list(walk(seed))[:60] for new in self.others(old)]
        self.random.shuffle(singles)
        singles.sort(key=lambda each: not isinstance(each[1], list) and each[1] not in (0, 1, 2))
        first = min(len(singles), count // 6)  # Small numbers and other lists, then a fair sample of the rest.
        rest = self.random.sample(singles[first:], min(len(singles) - first, count // 3))
        yield from ((put(seed, *each), Distance.FAR) for each in (*singles[:first], *rest))
        for _ in range(count // 3):
            yield self._wandered(seed), Distance.FAR
        for _ in range(count // 10):
            yield self._echoed(self._reshaped(seed)), Distance.FAR
        for _ in range(count // 10 if len(seed) > 1 else 0):
            yield self._prolonged(seed), Distance.FAR

    def _echoed(self, program: Program) -> Program:
        """One of its values turns up a second time: in another's place, or as one more item of a list."""
        places = [(place, each) for place, each in walk(program) if type(each) in (int, float, str, list)][:30]
        options = [
            (place, [*old, new] if joins else new)
            for (place, old), (_, new) in permutations(places, 2)
            if (joins := isinstance(old, list) and type(new) in map(type, old)) or type(old) is type(new)
        ]
        return put(program, *self.random.choice(options)) if options else program

    def _prolonged(self, program: Program) -> Program:
        for _ in range(self.random.randint(2, 8)):
            program = self._resequenced(program)
        return program

    def _renamed(self, seed: Program) -> Program:
        letters = {old: new for old, new in self._cipher().items() if chr(old).isalpha()}
        return tuple(mapped(seed, lambda each: each.translate(letters) if isinstance(each, str) else each))

    def _reshaped(self, seed: Program) -> Program:
        """Equal values stay equal, and so do equal letters."""
        how = self.random.choice(["some", "some", "shift", "scale", "all"])
        chosen: dict[Any, Any] = {}
        letters, amount = self._cipher(), self.random.randint(1, 9)

        def change(value: Any) -> Any:
            if type(value) not in (int, float, str) or not value or not (isinstance(value, str) or abs(value) < 1e100):
                return value
            if how in ("shift", "scale") and not isinstance(value, str):
                return value * (amount + 1) if how == "scale" else value + (amount if value > 0 else -amount)
            varied = how == "all" or (how == "some" and self.random.random() < 0.4)
            return type(value)(chosen.setdefault(value, self._alike(value, letters) if varied else value))

        return tuple(mapped(seed, change))

    def _cipher(self) -> dict[int, int]:
        lower, digits = "".join(self.random.sample(string.ascii_lowercase, 26)), self.random.sample("123456789", 9)
        return str.maketrans(string.ascii_letters + "123456789", lower + lower.upper() + "".join(digits))

    def _alike(self, value: Any, letters: dict[int, int]) -> Any:
        if isinstance(value, str):
            runs = re.compile(self.random.choice([r"\d+", r"[^\W\d]+", r"\w", r"\w+"]))
            share = self.random.choice([0.3, 1])
            return runs.sub(lambda run: run[0].translate(letters) if self.random.random() < share else run[0], value)
        size = abs(value) * self.random.uniform(0.5, 1.5) + self.random.randint(0, 3)
        return (max(1, round(size)) if isinstance(value, int) else round(size, 2) or size) * (1 if value > 0 else -1)

    def _wandered(self, program: Program) -> Program:
        for _ in range(self.random.randint(1, 4)):
            places = list(walk(program))
            if len(program) > 1 and (not places or self.random.random() < 0.5):
                program = self._resequenced(program)
            elif places:
                place, old = self.random.choice(places)
                call = program[place[0]].value
                known = self.seen.get((call.name, place[2], type(old))) if len(place) == 3 and _is_call(call) else None
                options = known if known and self.random.random() < 0.4 else self.others(old)
                program = put(program, place, new := self.random.choice(options or [old]))
                if type(old) in (int, float, str) and self.random.random() < 0.3:
                    program = mapped(
                        program, lambda v, old=old, new=new: new if type(v) is type(old) and v == old else v
                    )
        return program

    def _resequenced(self, program: Program) -> Program:
        """Drop or repeat a method call, or add one that a test made on such an object."""
        steps = list(program)
        if not (methods := [i for i, step in enumerate(steps) if _is_call(step.value) and step.value.owner]):
            return program
        call = steps[at := self.random.choice(methods)].value
        if not steps[at].target and self.random.random() < 0.25:
            return (*steps[:at], *steps[at + 1 :])
        other = self.random.choice([call, *(each for each in self.calls if each.owner == call.owner)])
        added = (
            (ProgramStep("", other),)
            if self.random.random() < 0.6
            else self._renamed(self._reshaped((ProgramStep("", other),)))
        )
        steps.insert(self.random.randint(methods[0], len(steps)), *added)
        return tuple(steps)

    def others(self, value: Any) -> list[Any]:
        if isinstance(value, bool):
            return [not value]
        if isinstance(value, int | float):
            return self._other_numbers(value)
        if isinstance(value, bytes):
            return [each.encode("latin-1", "replace") for each in self._other_texts(value.decode("latin-1"))]
        if isinstance(value, dict):
            return [dict(pairs) for pairs in self._other_lists(list(value.items()))]
        if isinstance(value, tuple):  # More likely a record than a sequence.
            return [value[::-1]] if len(set(map(type, value))) == 1 else []
        return self._other_texts(value) if isinstance(value, str) else self._other_lists(value)

    def _other_numbers(self, value: float) -> list[Any]:
        if not abs(value) < 1e100:
            return []
        near = [value + step for step in (1, -1, 2, -2, 3, 7, 10, -10, 100)] + [value * 2, value * 10, value // 2]
        turns = [each for n in self.numbers for each in (n, n + 1, n - 1, value + n, value - n, n * 2)]
        parts = [value + 0.5, value / 3, value + 0.001, 0.5, 2.675] if isinstance(value, float) else []
        found = dict.fromkeys(map(type(value), [*near, *parts, 0, 1, 2, -1, -value, 1000, *turns]))
        return [each for each in found if each != value and abs(each) <= max(_LARGEST, abs(value) * 10)]

    def _other_texts(self, value: str) -> list[str]:
        cuts = sorted({0, len(value), *(self.random.randint(0, len(value)) for _ in range(3))})
        found = [value.upper(), value.lower(), value.title(), value * 2, f"{value} {value}", value[::-1], "", value[:1]]
        found += [f" {value}", f"{value} ", f"{value}\n", value.replace(" ", "  "), value.replace(" ", "\t")]
        for cut in cuts:
            marks = self.random.sample([*"aZ07 -_.,é", *value[:20], *self.words], 4)
            found += [value[:cut] + value[cut + 1 :], value[:cut], value[cut:]]
            found += [value[:cut] + mark + value[cut:] for mark in marks]
        for run in list(re.finditer(r"\d{1,9}|[^\W\d]+|\W", value))[:12]:
            numbers = map(str, self._other_numbers(int(run[0]))) if run[0].isdecimal() else ()
            options = [each for each in numbers if each[0] != "-"] or [*self.words, run[0].upper(), run[0] * 2, "", "x"]
            found += [value[: run.start()] + new + value[run.end() :] for new in self.random.sample(options, 4)]
        return [each for each in dict.fromkeys([*found, *self.words]) if each != value]

    def _other_lists(self, value: Any) -> list[Any]:
        if not isinstance(value, list) or not value:
            return []
        fresh = [self._reshaped((ProgramStep("", self.random.choice(value)),))[0].value for _ in range(6)]
        at, mixed = self.random.randrange(len(value)), self.random.sample(value, len(value))
        grown = [value + fresh[:1], value + fresh[:2], fresh[:2] + value, value + fresh, value * 2, [*value, value[at]]]
        grown.append([item for each in value for item in (each[::-1] if isinstance(each, list) else [each])])
        return [*grown, mixed, value[::-1], value[1:], value[:-1], value[:-2], value[:1], [], [value[at]] * len(value)]


def _is_call(value: Any) -> bool:
    return isinstance(value, ProgramCall)


def _arguments(program: Program) -> Iterator[tuple[tuple[str, int, type], Any]]:
    for call in (step.value for step in program if _is_call(step.value)):
        yield from (((call.name, position, type(value)), value) for position, value in enumerate(call.values))
