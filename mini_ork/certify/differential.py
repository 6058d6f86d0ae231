"""The differential stage: every difference between base and head must be one that the tests account for."""

from __future__ import annotations

from collections.abc import Iterator

from mini_ork.certify import generality
from mini_ork.certify.findings import Finding, Stage, conclude
from mini_ork.certify.lab import Played, Seen
from mini_ork.certify.patch import lines_of
from mini_ork.certify.programs import text
from mini_ork.certify.study import Change, Study, Trial, interleaved

_MISTAKES = ("NameError", "UnboundLocalError", "AttributeError", "TypeError", "RecursionError")
_QUICK = 0.003  # Seconds. Where the base needs longer, the head may be slow rather than stuck.
_ASK = "If that is meant, add a test for it."


def check(study: Study) -> Stage:
    ran, differing = [each for each in study.trials if each.ran], study.differing
    found = [*generality.doubts(study), *_other_kinds(study), *_needless_edits(study), *_unreached(study)]
    summary = f"Of {len(ran)} other inputs, {len(differing)} differ, all in the way of the reported one."
    changed = [each.example()._asdict() for each in (*study.reported, *differing[:20])]
    return conclude(found, summary, compared=len(ran), differing=len(differing), differences=changed)


def _kind(change: Change) -> tuple[str, str]:
    def of(seen: Seen) -> str:
        return "error" if seen.fails or seen.kind == "unmade" else seen.kind

    return of(change.base), of(change.head)


def _other_kinds(study: Study) -> Iterator[Finding]:
    """A fix for a crash has no reason to change a result, nor one for a result to raise."""
    shown = {_kind(change) for each in study.reported for change in each.changes[:1]}
    refused = any(each.changes[0].base.kind == "raise" for each in study.reported)
    for trial in sorted(study.differing, key=lambda each: (not each.gentle, len(text(each.program)))):
        if not (change := trial.change):
            continue
        if change.base.kind == "raise" and not refused and change.head.kind == "value":
            yield Finding(f"The head accepts what the base refuses. {_ASK}", trial.example())
        elif _kind(change) not in shown:
            yield from _objection(trial, change)


def _objection(trial: Trial, change: Change) -> Iterator[Finding]:
    match _kind(change):
        case "value", "hang" if trial.base.seconds < _QUICK:
            yield Finding("The head hangs where the base returns.", trial.example(), sure=trial.gentle)
        case "value", "error":
            sure = trial.gentle and change.head.kind == "crash" and change.head.type in _MISTAKES
            yield Finding(f"The head raises where the base returns. {'' if sure else _ASK}", trial.example(), sure)
        case "value", "value":
            yield Finding(f"The bug is not about a wrong result, yet the head changes one. {_ASK}", trial.example())
        case "error", "error" if change.base.kind == "raise":
            yield Finding(f"The head raises another exception than the base. {_ASK}", trial.example())


def _needless_edits(study: Study) -> Iterator[Finding]:
    """Undo one part of the patch at a time. A part that the tests do not need must not change what worked."""
    groups: dict[object, list[Trial]] = {}
    for each in study.differing:
        if each.change and each.change.base.kind in ("value", "raise"):
            groups.setdefault((text(each.seed), each.head.lines), []).append(each)
    suspects, reported, patch = interleaved(groups.values())[:120], study.reported, study.patch
    if not suspects or not (edits := patch.edits()):
        return
    programs, versions = [each.program for each in (*reported, *suspects)], [{e.path: e.source} for e in edits]
    whole, *undone = study.head.replay(programs, (), patch.private_attributes, *versions)
    for edit, played in zip(edits, undone, strict=True):
        if all(a.steps == b.steps for a, b in zip(whole[: len(reported)], played, strict=False)):
            restored = [
                t for t, p in zip(suspects, played[len(reported) :], strict=True) if _rough(p) == _rough(t.base)
            ]
            if restored:
                message = f"The tests do not need the change at {edit.path}:{edit.line}, and it alters results. {_ASK}"
                yield Finding(message, min(restored, key=lambda each: len(text(each.program))).example())


def _rough(played: Played) -> list[tuple[str, ...]]:
    return [step.rough for step in played.steps]


def _unreached(study: Study) -> Iterator[Finding]:
    reached = {line for each in (*study.reported, *study.trials) if each.ran for line in each.head.lines}
    for file in study.patch.files:
        for name, node in file.changed_functions.items():
            if not any((file.path, line) in reached for line in lines_of(node)):
                yield Finding(f"No call reaches {name} in {file.path}, which the patch changes. Add a test that does.")
        for name in file.base.functions.keys() - file.head.functions.keys():
            if "._" not in f".{name}" and name.rpartition(".")[2] not in file.head.text:
                yield Finding(f"The patch removes {name} from {file.path}. Nothing shows that no caller needs it.")
