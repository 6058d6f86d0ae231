"""Whether the patch does more than its tests ask for: a narrower one would pass them, and keep what the base did."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from mini_ork.certify.findings import ASK, OracleFinding
from mini_ork.certify.lab import ProgramRun
from mini_ork.certify.narrowing import SourceEdit, narrower
from mini_ork.certify.patch import parse
from mini_ork.certify.programs import text
from mini_ork.certify.study import ProgramTrial, StepChange, Study, interleaved

_SUSPECTS, _TESTS = 300, 60
_BY_CHANCE = 3  # Among other new results, fewer than these may match the base's by chance.


def doubts(study: Study) -> Iterator[OracleFinding]:
    yield from _needless_edits(study)
    yield from _on_a_sound_path(study)
    yield from _other_fields(study)


def _needless_edits(study: Study) -> Iterator[OracleFinding]:
    groups: dict[object, list[ProgramTrial]] = {}
    for each in study.differing:
        groups.setdefault((text(each.seed), each.head.lines), []).append(each)
    suspects = interleaved(groups.values())[:_SUSPECTS]
    if not suspects or not (needless := _unnoticed(study, narrower(study.patch))):
        return
    for edit, played in zip(needless, _replayed(study, suspects, needless)[1:], strict=True):
        pairs = list(zip(suspects, played, strict=True))
        restored = [(trial, change) for trial, without in pairs for change in _restored(edit, trial, without)]
        moved = sum(_exact([without]) != _exact([trial.head]) for trial, without in pairs)
        if restored and len(restored) >= min(_BY_CHANCE, moved):
            trial, change = min(restored, key=lambda each: len(text(each[0].program)))
            message = f"The tests do not need all of the change at {edit.path}:{edit.line}, and it alters results."
            yield OracleFinding(f"{message} {ASK}", trial.example(change))


def _replayed(study: Study, trials: Sequence[ProgramTrial], edits: Sequence[SourceEdit]) -> list[list[ProgramRun]]:
    """By the head, then by each narrower patch."""
    versions = ({edit.path: edit.source} for edit in edits)
    return study.head.replay([each.program for each in trials], (), study.patch.private_attributes, *versions)


def _unnoticed(study: Study, edits: Sequence[SourceEdit]) -> list[SourceEdit]:
    """Those with which the tests' own calls give what they give on the head."""
    whole, *narrowed = _replayed(study, [*study.reported, *study.sound[:_TESTS]], edits)
    return [edit for edit, played in zip(edits, narrowed, strict=True) if _exact(played) == _exact(whole)]


def _exact(played: list[ProgramRun]) -> list[Any]:
    return [step.exact for each in played for step in each.steps]


def _restored(edit: SourceEdit, trial: ProgramTrial, without: ProgramRun) -> list[StepChange]:
    """Ending a crash does no harm, unless it ends because an effect is gone."""
    change = trial.change
    if not change or not (change.base.kind in ("value", "raise") or edit.puts_back):
        return []
    before, now = ([seen.rough for seen in side.steps[: change.step + 1]] for side in (trial.base, without))
    return [change] if before == now else []


def _on_a_sound_path(study: Study) -> Iterator[OracleFinding]:
    """The bug shows in a branch of its own. An input that goes the very way of a passing test has not met it."""
    own = frozenset.intersection(*(each.base.lines for each in study.reported))
    own = own.difference(*(each.base.lines for each in study.sound))
    branches = {(file.path, line) for file in study.patch.files for line in file.base.conditional_effects}
    paths = {(each.base.lines, each.head.lines) for each in study.sound if each.works_on_base}
    for trial in study.worked if own & branches else ():
        if (trial.base.lines, trial.head.lines) in paths and trial.works_on_base:
            message = "The head changes a result on an input that goes the way of a passing test, not of the bug."
            yield OracleFinding(f"{message} {ASK}", trial.example())


def _other_fields(study: Study) -> Iterator[OracleFinding]:
    """The reported fix shows in some fields of an object. With every result as it was, no other field should move."""
    shown = {name for each in study.reported for change in each.changes for name in _changed_fields(change)}
    for trial in study.worked if shown else ():
        for name in sorted(_changed_fields(trial.changes[0]) - shown):
            yield OracleFinding(
                f"The head changes the field {name}, which the reported fix does not. {ASK}", trial.example()
            )


def _changed_fields(change: StepChange) -> set[str]:
    trees = [parse(seen.text) for seen in (change.base, change.head) if seen.type == "state"]
    sides = [
        {(str(node.arg), ast.dump(node.value)) for node in ast.walk(tree) if isinstance(node, ast.keyword)}
        for tree in trees
        if tree
    ]
    return {name for name, _ in sides[0] ^ sides[1]} if len(sides) == 2 else set()
