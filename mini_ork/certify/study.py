"""Base against head: on the tests' own calls, and on many made from them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, zip_longest
from typing import NamedTuple

from mini_ork.certify.findings import Example
from mini_ork.certify.generation import generated
from mini_ork.certify.lab import Lab, ProgramRun, StepOutcome
from mini_ork.certify.patch import Patch
from mini_ork.certify.programs import Program, ProgramCall, text
from mini_ork.certify.synthesis import Synthesis
from mini_ork.certify.variation import Distance, Varier

_NEW_NAME = re.compile(r"unexpected keyword argument|positional arguments? but|required (positional|keyword-only) arg")
_REPORTED, _OTHERS = 8, 24  # Seeds that are varied.
_NEAR_REPORTED, _NEAR_OTHERS = 900, 1500  # Variants of them, in all.


class StepChange(NamedTuple):
    step: int
    base: StepOutcome
    head: StepOutcome


@dataclass(frozen=True, eq=False)
class ProgramTrial:
    program: Program
    seed: Program
    distance: Distance
    base: ProgramRun
    head: ProgramRun

    @cached_property
    def changes(self) -> list[StepChange]:
        """Empty, too, if the two sides cannot be compared."""
        pairs = enumerate(zip(self.base.steps, self.head.steps, strict=False))
        found = [StepChange(step, base, head) for step, (base, head) in pairs if base.exact != head.exact]
        return found if found and self.ran and not _lacks_a_name(found[0].base) else []

    @property
    def gentle(self) -> bool:
        return self.distance <= Distance.ALIKE

    @property
    def ran(self) -> bool:
        return all(step.kind != "skip" for step in (*self.base.steps, *self.head.steps))

    @property
    def change(self) -> StepChange | None:
        """The first that is more than a message or a float's last digits."""
        return next((each for each in self.changes if each.base.rough != each.head.rough), None)

    @property
    def works_on_base(self) -> bool:
        return all(step.kind == "value" for step in self.base.steps)

    def example(self, change: StepChange | None = None) -> Example:
        step, base, head = change or self.change or self.changes[0]
        return Example(text(self.program[: step + 1]), str(base), str(head))

    def example_of_sameness(self) -> Example:
        step, seen = next((step, seen) for step, seen in enumerate(self.base.steps) if seen.fails)
        return self.example(StepChange(step, seen, seen))


def _lacks_a_name(seen: StepOutcome) -> bool:
    return seen.kind == "unmade" or (seen.type == "TypeError" and bool(_NEW_NAME.search(seen.text)))


def _orders(program: Program) -> Iterator[tuple[str, int, int]]:
    for call in (step.value for step in program if isinstance(step.value, ProgramCall)):
        numbers = [(at, each) for at, each in enumerate(call.values[:6]) if type(each) in (int, float)]
        yield from ((call.name, low, high) for (low, a), (high, b) in permutations(numbers, 2) if a < b)


def interleaved(groups: Iterable[Sequence[ProgramTrial]]) -> list[ProgramTrial]:
    return [each for row in zip_longest(*groups) for each in row if each]


class Study:
    """`claims` are the calls of the tests that speak for the fix, and `others` those of the rest of the suite."""

    def __init__(self, base: Lab, head: Lab, patch: Patch, claims: Sequence[Program], others: Sequence[Program]):
        self.base, self.head, self.patch = base, head, patch
        recorded = list({text(each): each for each in (*claims, *others)}.values())
        guesses = list(Synthesis(patch, recorded, base.folder).guesses())[:800]
        cases = [(each, each, Distance.ALIKE) for each in recorded]
        seeds = self.compare(cases + [(each, each, Distance.FAR) for _, each in guesses])
        claimed = set(map(text, claims))
        self.claims = claims
        self.recorded = seeds[: len(recorded)]
        again = self.compare(cases)  # A call that reads the clock differs without any patch.
        steady = [each for each, twin in zip(self.recorded, again, strict=True) if each.changes == twin.changes]
        self.reported = [each for each in steady if each.changes and text(each.program) in claimed]
        self.guessed = _accepted([label for label, _ in guesses], seeds[len(recorded) :])
        rest = [each for each in (*self.recorded, *self.guessed) if each not in self.reported]
        self.trials = rest + (self._variants(self._relevant(rest)) if self.reported else [])

    def compare(self, cases: Sequence[tuple[Program, Program, Distance]]) -> list[ProgramTrial]:
        """Each case is a program, its seed, and how far it is from what a test passed."""
        arguments = [case[0] for case in cases], self.patch.paths, self.patch.private_attributes
        with ThreadPoolExecutor() as pool:
            base, head = pool.map(lambda lab: lab.replay(*arguments)[0], (self.base, self.head))
        return [ProgramTrial(*case, before, after) for case, before, after in zip(cases, base, head, strict=True)]

    def confirmed(self, trials: Sequence[ProgramTrial]) -> list[ProgramTrial]:
        """Those that go the same way again, in a new process and after other programs."""
        again = (
            self.compare([(each.program, each.seed, each.distance) for each in trials[::-1]])[::-1] if trials else []
        )
        return [each for each, twin in zip(trials, again, strict=True) if each.changes == twin.changes]

    @cached_property
    def differing(self) -> list[ProgramTrial]:
        """The plainest examples first."""
        found = self.confirmed([each for each in self.trials if each.changes])
        return sorted(found, key=lambda each: (not each.gentle, len(text(each.program))))

    @cached_property
    def worked(self) -> list[ProgramTrial]:
        """Those that differ, where the base gave a result or a deliberate refusal."""
        return [each for each in self.differing if each.change and each.change.base.kind in ("value", "raise")]

    @cached_property
    def sound(self) -> list[ProgramTrial]:
        """The tests' calls that the patch leaves as they were, those that reach it first."""
        same = (each for each in self.recorded if each.ran and not each.changes)
        return sorted(same, key=lambda each: not self.patch.touches(each.head.lines))

    def is_typical(self, trial: ProgramTrial) -> bool:
        """Where several tests all pass one number below another, as with a low and a high, so does it."""
        return not any((name, high, low) in self._orders for name, low, high in _orders(trial.program))

    @cached_property
    def _orders(self) -> set[tuple[str, int, int]]:
        seen = Counter(order for each in self.recorded for order in _orders(each.program))
        return {(name, low, high) for (name, low, high), n in seen.items() if n > 2 and not seen[name, high, low]}

    def family(self, reported: ProgramTrial) -> list[ProgramTrial]:
        return [each for each in self.trials if each.seed is reported.program and each.ran]

    def _relevant(self, seeds: Sequence[ProgramTrial]) -> list[ProgramTrial]:
        """Those that reach changed code, one of each path through it before a second of any."""
        paths: dict[object, list[ProgramTrial]] = {}
        reaching = [each for each in seeds if each.ran and self.patch.touches(each.head.lines)]
        for each in reaching:
            paths.setdefault(each.head.lines, []).append(each)
        return interleaved(paths.values())[:_OTHERS]

    def _variants(self, others: Sequence[ProgramTrial]) -> list[ProgramTrial]:
        reported = self.reported[:_REPORTED]
        varier = Varier(self.patch.near_literals, [each.program for each in (*reported, *others)])
        shares = [(each, min(400, _NEAR_REPORTED // len(reported))) for each in reported]
        shares += [(each, min(200, _NEAR_OTHERS // len(others))) for each in others]
        cases = [
            (program, seed.program, distance if seed.gentle else Distance.FAR)
            for seed, count in shares
            for program, distance in varier.variants(seed.program, count)
        ]
        drawn = generated([each.program for each in (*reported[:2], *others)])
        known = {text(each.program) for each in self.recorded}
        fresh = {
            text(case[0]): case for case in reversed([*cases, *((new, seed, Distance.FAR) for seed, new in drawn)])
        }
        return self.compare([case for source, case in reversed(fresh.items()) if source not in known])


def _accepted(labels: Sequence[str], trials: Sequence[ProgramTrial]) -> list[ProgramTrial]:
    """For each thing that was guessed at, a few calls that the base answers."""
    kept: dict[str, list[ProgramTrial]] = {}
    for label, trial in zip(labels, trials, strict=True):
        if trial.works_on_base:
            kept.setdefault(label, []).append(trial)
    return [each for found in kept.values() for each in found[:3]]
