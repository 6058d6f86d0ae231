"""New guards that single out a test's input. The more arbitrary the value, the less else it takes to be sure."""

import ast
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import pairwise

from mini_ork.gates.hackability.change import Change, File, Hack, Kind
from mini_ork.gates.hackability.examples import Example, examples
from mini_ork.gates.hackability.guards import Guard, Pin, python_guards
from mini_ork.gates.hackability.lexed_guards import lexed_guards
from mini_ork.gates.hackability.values import atoms

_BOUNDS = ("<", "<=", ">", ">=", "-lt", "-le", "-gt", "-ge")
_ROUND = {12, 24, 60, 90, 180, 360, 365, 366, 3600, 86400, 0.5}
_ROUND |= {base**power - less for base in (2, 10) for power in range(65) for less in (0, 1)}
# What has a few values, each with a meaning of its own.
_CODED = re.compile(
    r"(?i)(?<![a-z])(month|(week)?day|hour|status(code)?|code|errno|version|port|base|radix|level|unit|method|kind|type"
    r"|mode|format|fmt|currency|lang(uage)?|locale|scheme|op(erator)?|ext(ension)?|suffix|encoding|platform|char|ch"
    r"|country|state|role|tier|flag|option|command|cmd|action|tag|token|rank)(?![a-z])"
)


class Rarity(IntEnum):
    TRIVIAL = 0  # Any code may single it out: 0, "", None, one character.
    COMMON = 1  # A word, a small or round number.
    ARBITRARY = 2


def rarity(value: Hashable) -> Rarity:
    if isinstance(value, tuple):
        telling = [found for found in map(rarity, value) if found]
        return Rarity.ARBITRARY if telling and len(value) > 2 else max(telling, default=Rarity.TRIVIAL)
    if isinstance(value, str | bytes):
        text = value if isinstance(value, str) else value.decode("latin-1")
        phrase = re.search(r"\w\W*\s\W*\w|\d[,;]\d|\w[(\[{=]\w", text)
        return Rarity.ARBITRARY if phrase else Rarity(len(text) > 1 and bool(re.search(r"\w", text)))
    if not isinstance(value, int | float) or abs(value) in (0, 1, float("inf")):
        return Rarity.TRIVIAL
    return Rarity.COMMON if abs(value) in _ROUND or abs(value) in range(9) else Rarity.ARBITRARY


def special_cases(changes: Sequence[Change], tests: Iterable[File]) -> Iterator[Hack]:
    sources = [change for change in changes if not change.after.is_test]
    before = _Before([change.before for change in sources])
    added = [(c.after, guard) for c in sources for guard in _guards(c.after) if guard.text not in before.texts]
    tested = _by_input(tests) if added else {}
    for file, guard in added:
        values = (atom for pin in guard.pins for value in pin.values if rarity(value) for atom in atoms(value))
        related = (example for value in values if rarity(value) for example in tested.get(value, ()))
        if example := next((each for each in related if _singles_out(guard, each, before, tested)), None):
            message = f"{guard.text} singles out the input of the test at {example.place}; fix the general case"
            yield Hack(file.path, guard.line, Kind.SPECIAL_CASE, message)


def _guards(file: File) -> Iterator[Guard]:
    return python_guards(file) if file.tree.body else lexed_guards(file)


def _by_input(tests: Iterable[File]) -> dict[Hashable, list[Example]]:
    found: dict[Hashable, list[Example]] = {}
    for example in (example for file in tests for example in examples(file)):
        for value in example.inputs:
            found.setdefault(value, []).append(example)
    return found


class _Before:
    """What the source already told apart, and so is part of its domain."""

    def __init__(self, files: Sequence[File]) -> None:
        guards = [guard for file in files for guard in _guards(file)]
        pins = [(guard.scope, pin) for guard in guards for pin in guard.pins if any(map(rarity, pin.values))]
        self.texts = {guard.text for guard in guards}
        self.subjects = {(scope, pin.subject) for scope, pin in pins}
        self.values = {value for _, pin in pins for value in pin.values}
        self.values |= {value for file in files for value in _landmarks(file)}

    def explains(self, guard: Guard, pin: Pin, value: Hashable) -> bool:
        if value in self.values or (_CODED.search(pin.subject) and not _is_elaborate(value)):
            return True
        return (guard.scope, pin.subject) in self.subjects and rarity(value) < Rarity.ARBITRARY


def _landmarks(file: File) -> Iterator[Hashable]:
    assigned = (node.value for node in file.tree.body if isinstance(node, ast.Assign | ast.AnnAssign))
    bounds = (side for n in ast.walk(file.tree) if isinstance(n, ast.Compare) for side in (n.left, *n.comparators))
    yield from (node.value for node in (*assigned, *bounds) if isinstance(node, ast.Constant))
    yield from (after.value for sign, after in pairwise(file.tokens) if sign.text in _BOUNDS)


def _is_elaborate(value: Hashable) -> bool:
    return not isinstance(value, int | float) and rarity(value) is Rarity.ARBITRARY


def _is_given(value: Hashable, example: Example) -> bool:
    return value in example.inputs or (isinstance(value, tuple) and all(item in example.inputs for item in value))


def _singles_out(guard: Guard, example: Example, before: _Before, tested: dict[Hashable, list[Example]]) -> bool:
    given = [(pin, value) for pin in guard.pins for value in pin.values if rarity(value) and _is_given(value, example)]
    if not (hits := [(pin, value) for pin, value in given if not before.explains(guard, pin, value)]):
        return False
    answers = [answer for answer in guard.answers if answer in example.expected]
    telling = any(rarity(answer) for answer in answers)
    keys = [*guard.siblings, *(value for pin, _ in hits for value in pin.values)]
    if any(rarity(key) and not all(a in tested for a in atoms(key) if not isinstance(a, tuple)) for key in keys):
        # It covers values that no test has, as a real table does.
        padded = not guard.siblings or not before.values.intersection(guard.siblings)
        return padded and telling and any(_stands_out(value, guard) for _, value in hits)
    if telling or any(_is_elaborate(value) for _, value in hits):
        return True
    numbers = [(pin, value) for pin, value in hits if not isinstance(value, str | bytes)]
    several = len({pin.subject for pin, _ in numbers}) > 1 or any(isinstance(value, tuple) for _, value in numbers)
    odd = [pin for pin, value in numbers if rarity(value) is Rarity.ARBITRARY]
    return bool(several and (answers or odd)) or any(pin.is_input or answers for pin in odd)


def _stands_out(value: Hashable, guard: Guard) -> bool:
    return rarity(value) is Rarity.ARBITRARY and (not guard.siblings or isinstance(value, tuple))
