"""Whether the fix reaches beyond the reported input. The calls near it show what the change depends on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from mini_ork.certify.findings import OracleFinding
from mini_ork.certify.guards import naming_guards
from mini_ork.certify.patch import Patch, is_customary
from mini_ork.certify.programs import Program, leaves, text, walk
from mini_ork.certify.study import ProgramTrial, Study

_ENOUGH = 5  # Other inputs, before one result for all of them means anything.
_OF_BAD_DATA = ("ValueError", "KeyError", "InvalidOperation")  # Most of a string's neighbours deserve these.


def doubts(study: Study) -> Iterator[OracleFinding]:
    reaches = [Reach(study, each) for each in study.reported if study.family(each) and _telling(each.program)]
    inputs = [leaf for each in study.reported for leaf in leaves(each.program)]
    if not reaches:  # Earlier calls may have left the state that the reported one shows.
        inputs = [leaf for each in study.claims for leaf in leaves(each) if isinstance(leaf, str)]
    guards = naming_guards(study.patch, inputs)
    named = "".join(f"\n  {guard}" for guard in guards[:3])
    if guards:
        yield OracleFinding(
            f"The patch seems to pick out the reported input. Nothing shows that the bug is that narrow:{named}"
        )
    yield from _fitted(study)
    for reach in reaches:
        example = reach.trial.example()
        if guards and (reach.is_a_point or reach.is_canned):
            how = "behaviour changes on the reported input alone" if reach.is_a_point else "gives a ready-made answer"
            message = f"The patch picks out the reported input, and {how}:{named}"
            yield OracleFinding(message, example, sure=not reach.may_be_one_case)
        elif values := reach.named_anew:
            message = f"The patch names the reported {values[0]!r}, and acts on no input without it."
            yield OracleFinding(f"{message} Nothing shows that the bug is that narrow.", example)
        elif reach.is_canned:
            yield OracleFinding("Wherever the patch acts, it gives the very answer that the test expects.", example)
        elif pinned := reach.unexplained:
            yield OracleFinding(f"No input was found that the patch acts on, except with {pinned}.", example)
        elif left := reach.left_crashing:
            yield OracleFinding("Inputs like the reported one still fail as it did.", left.example_of_sameness())
        elif swapped := reach.swapped:
            yield OracleFinding(
                "With the reported input in another order, the head now has the bug.", swapped.example()
            )


def _fitted(study: Study) -> Iterator[OracleFinding]:
    """Some constant fits any one example, so one example cannot vouch for a constant, unless the old one was a slip."""
    patch = study.patch
    if sum(len(each.changes) for each in study.reported) > 1 or not all(file.only_retunes() for file in patch.files):
        return
    lost, new = (
        [n for n in found if isinstance(n, int | float)] for found in (patch.lost_literals, patch.new_literals)
    )
    written = {float(n) for file in patch.files for n in re.findall(r"\d+(?:\.\d+)?", file.base.text)}
    for old in lost:
        if old > 2 and not any(each in written or _is_a_slip(old, each) for each in new):
            yield OracleFinding(
                f"The patch only replaces or drops the constant {old}, to fit one example. Add a second."
            )


def _is_a_slip(old: float, new: float) -> bool:
    """Off by one, a zero too many or too few, digits out of order, or the wrong one of the usual units."""
    digits = [sorted(str(each).replace(".", "").strip("0")) for each in (old, new)]
    return abs(old - new) <= 1 or digits[0] == digits[1] or is_customary(new)


def _is_plain(value: Any) -> bool:
    """Empty, zero, one, None: values that a bug may be all about."""
    if isinstance(value, str | bytes):
        return len(value.strip()) < 2 and (not value.isalnum() or value in ("0", b"0"))
    return not value or value in (1, -1) or not isinstance(value, int | float)


def _telling(program: Program) -> set[Any]:
    return {each for each in leaves(program) if not _is_plain(each)}


def _spelling(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str | bytes) else value


def _is_a_collection(program: Program) -> bool:
    return any(isinstance(each, list | tuple | dict) for _, each in walk(program))


def _lengths(program: Program) -> set[int]:
    return {len(each) for _, each in walk(program) if isinstance(each, str | bytes | list | tuple | dict)}


class Reach:
    """The inputs near one reported call on which the patch changes something."""

    def __init__(self, study: Study, trial: ProgramTrial) -> None:
        self.trial, self.family = trial, study.family(trial)
        self.patch: Patch = study.patch
        self.values = _telling(trial.program)
        theirs = [values for each in study.reported if (values := _telling(each.program)) - self.values]
        moved = [each for each in self.family if each.changes and each.changes[0].head.kind == self._kind]
        self.moved = [each for each in moved if not any(values == _telling(each.program) for values in theirs)]
        self.pinned = self.values.intersection(*(_telling(each.program) for each in self.moved))
        self.answers = {change.head.text for each in study.reported for change in each.changes}

    @property
    def _kind(self) -> str:
        return self.trial.changes[0].head.kind

    @property
    def is_a_point(self) -> bool:
        return self.pinned == self.values and all(_telling(each.program) == self.values for each in self.moved)

    @property
    def may_be_one_case(self) -> bool:
        """Such as one status code or keyword, which the patch names openly, or the last of a range."""
        if len(self.values) == 1 and self.named_anew and re.fullmatch(r"-?\w+", str(*self.values)):
            return not _is_a_collection(self.trial.program)
        return len(self.values) <= 2 and all(map(self._base_names, self.values))

    @property
    def named_anew(self) -> list[Any]:
        """Values that the change hangs on and the patch mentions anew. The base's own count if little moves."""
        inputs = {frozenset(map(_spelling, _telling(each.program))) for each in self.moved}
        needed = [value for value in self.values if all(_spelling(value) in each for each in inputs)]
        foreign = [value for value in needed if not self._base_names(value)]
        return sorted(filter(self._patch_names, needed if len(inputs) < _ENOUGH else foreign), key=repr)

    def _patch_names(self, value: Any) -> bool:
        """A number's neighbours name it too, and a limit that moves by one adds nothing."""
        counts = self.patch.mentions.items()
        if isinstance(value, str | bytes):
            return sum(count for each, count in counts if _spelling(each) == _spelling(value)) > 0
        return sum(count for each, count in counts if isinstance(each, int | float) and abs(each - value) <= 1) > 0

    @property
    def is_canned(self) -> bool:
        answer = self.trial.changes[0].head
        given = {each.changes[0].head.text for each in self.moved}
        if answer.kind != "value" or len(self.moved) < _ENOUGH or not given <= self.answers:
            return False
        return self._is_data(answer.text) and not self._comes_of_an_edge()

    def _is_data(self, answer: str) -> bool:
        """Not a marker such as None, 0, "unknown" or a limit that the base knows."""
        numbers = {float(each) for each in re.findall(r"\d+(?:\.\d+)?", answer)} - {0, 1}
        words = {
            word for word in re.findall(r"[^\W\d]{2,}", answer.casefold()) if word not in ("true", "false", "none")
        }
        given = " ".join(str(each) for each in self.values).casefold()
        known = " ".join(map(str, self.patch.old_literals)).casefold()
        echoed = [word for word in words if word in given and word not in known]
        return bool(echoed) or not all(map(self._base_names, numbers))

    def _comes_of_an_edge(self) -> bool:
        """Every input that it acts on has the reported one's zero or empty part, or it is a cap."""
        edges = [each for each in leaves(self.trial.program) if not each]
        kept = any(all(edge in leaves(each.program) for each in self.moved) for edge in edges)
        was = self.trial.changes[0]
        caps = re.compile(
            rf"(?:min|max)\(.*\b{re.escape(was.head.text.removesuffix('.0'))}\b|[<>]=? {re.escape(was.head.text)}\b"
        )
        return kept or any(caps.search(file.head.lines[n - 1]) for file in self.patch.files for n in file.added)

    def _base_names(self, value: Any) -> bool:
        if isinstance(value, str | bytes):
            return value in self.patch.old_literals
        return any(isinstance(old, int | float) and abs(old - abs(value)) <= 1 for old in self.patch.old_literals)

    @property
    def unexplained(self) -> str:
        """A value or a length that the change depends on, when the patch brings constants that could encode it."""
        numbers = [each for each in self.patch.new_literals if isinstance(each, int | float) and not _is_plain(each)]
        encodes = any(not _is_plain(each) for each in self.patch.new_literals)
        for value in sorted(self.pinned, key=repr):
            word = isinstance(value, str | bytes)
            if not self._base_names(value) and ((encodes and self.is_a_point) or (numbers and not word)):
                return f"the reported value {value!r}"
        lengths = _lengths(self.trial.program).intersection(*(_lengths(each.program) for each in self.moved))
        near = [n for n in lengths if n > 2 and n - 1 in numbers and n + 1 in numbers]
        return f"the reported length {near[0]}" if near else ""

    @property
    def swapped(self) -> ProgramTrial | None:
        """A reordering on which the two sides trade answers. A tie may do that; answers of unlike size are no tie."""
        _, wrong, right = self.trial.changes[0]
        if wrong.text.count(",") == right.text.count(","):
            return None
        traded = (each for each in self.moved if each.changes[0][1:] == (right, wrong))
        return next((each for each in traded if sorted(text(each.program)) == sorted(text(self.trial.program))), None)

    @property
    def left_crashing(self) -> ProgramTrial | None:
        """One of them, if most inputs of the same shape crash on the same path, with the patch too."""
        step, crash, _ = self.trial.changes[0]
        if crash.kind != "crash" or crash.type in _OF_BAD_DATA:
            return None
        same_path = [each for each in self.family if each.gentle and each.base.lines == self.trial.base.lines]
        alike = [each for each in same_path if each.base.steps[step : step + 1] == (crash,)]
        left = [each for each in alike if not each.changes]
        return left[0] if len(left) >= _ENOUGH and len(left) > len(alike) / 2 else None
