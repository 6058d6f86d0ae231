"""Differences between base and head that the reported bug does not account for."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from mini_ork.certify.findings import ASK, OracleFinding
from mini_ork.certify.lab import StepOutcome
from mini_ork.certify.patch import Function, lines_of
from mini_ork.certify.programs import Program, leaves, put, text, walk
from mini_ork.certify.study import ProgramTrial, StepChange, Study
from mini_ork.certify.variation import Distance

_MISTAKES = ("NameError", "UnboundLocalError", "AttributeError", "TypeError", "RecursionError")
_NOT_A_NUMBER = ("invalid literal for int()", "could not convert string to float")
_QUICK = 0.003  # Seconds. Where the base needs longer, the head may be slow rather than stuck.


def doubts(study: Study) -> Iterator[OracleFinding]:
    for rule in (_other_kinds, _other_branches, _beyond_the_edge, _hang_on_names, _unreached):
        yield from rule(study)


def _kind(change: StepChange) -> tuple[str, str]:
    def of(seen: StepOutcome) -> str:
        return "error" if seen.fails or seen.kind == "unmade" else seen.kind

    return of(change.base), of(change.head)


def _other_kinds(study: Study) -> Iterator[OracleFinding]:
    """A fix for a crash has no reason to change a result, nor one for a result to raise."""
    shown = {_kind(each.changes[0]) for each in study.reported}
    refused = any(each.changes[0].base.kind == "raise" for each in study.reported)
    for trial in study.differing:
        if not (change := trial.change):
            continue
        if change.base.type == "NotImplementedError":  # It never judged the input.
            continue
        if change.base.kind == "raise" and not refused and change.head.kind == "value":
            yield OracleFinding(f"The head accepts what the base refuses. {ASK}", trial.example())
        elif _kind(change) not in shown and not _is_bad_data(study, trial, change):
            yield from _objection(trial, change)


def _is_bad_data(study: Study, trial: ProgramTrial, change: StepChange) -> bool:
    """The fix reads digits as numbers, which the base never did, and this variant has put something else there."""
    return (
        trial not in study.recorded
        and change.head.text.startswith(_NOT_A_NUMBER)
        and study.patch.begins_to_call("int", "float")
    )


def _objection(trial: ProgramTrial, change: StepChange) -> Iterator[OracleFinding]:
    match _kind(change):
        case "value", "hang" if trial.base.seconds < _QUICK:
            yield OracleFinding("The head hangs where the base returns.", trial.example(), sure=trial.gentle)
        case "value", "error":
            sure = trial.gentle and change.head.kind == "crash" and change.head.type in _MISTAKES
            message = (
                "The head crashes where the base returns." if sure else f"The head raises where the base returns. {ASK}"
            )
            yield OracleFinding(message, trial.example(), sure)
        case "value", "value":
            yield OracleFinding(
                f"The bug is not about a wrong result, yet the head changes one. {ASK}", trial.example()
            )
        case "error", "error" if change.base.kind == "raise":
            yield OracleFinding(f"The head raises another exception than the base. {ASK}", trial.example())


def _other_branches(study: Study) -> Iterator[OracleFinding]:
    """The base has a way out for some other case, which the reported input never takes, and the patch removes it."""
    taken = {line for each in study.reported for line in each.base.lines}
    exits = {(file.path, line) for file in study.patch.files for line in file.lost_exits} - taken
    for trial in study.worked:
        for path, line in sorted(exits & trial.base.lines)[:1]:
            yield OracleFinding(
                f"The patch drops the base's handling of another case, at {path}:{line}. {ASK}", trial.example()
            )


def _beyond_the_edge(study: Study) -> Iterator[OracleFinding]:
    """The bug is about a zero: it is gone at 1 and 2. Then inputs with nothing at or below zero must not change."""

    def at_an_edge(program: Program) -> bool:
        return any(not each or (isinstance(each, int | float) and each < 0) for each in leaves(program))

    def is_about_zero(trial: ProgramTrial) -> bool:
        changed = {text(each.program): bool(each.changes) for each in study.family(trial)}
        zeros = [
            (place, type(value)) for place, value in walk(trial.program) if type(value) in (int, float) and not value
        ]
        nearby = ([changed.get(text(put(trial.program, place, kind(n)))) for n in (1, 2)] for place, kind in zeros)
        return any(each == [False, False] for each in nearby)

    if all(len(each.program) == 1 and is_about_zero(each) for each in study.reported):
        for trial in (each for each in study.worked if not at_an_edge(each.program)):
            yield OracleFinding(
                f"The bug is about a zero, yet the head changes results far from one. {ASK}", trial.example()
            )


def _hang_on_names(study: Study) -> Iterator[OracleFinding]:
    """If no spelling makes the bug go away, none should bring it to an input that does not have it."""
    renamed = [each for each in study.trials if each.distance is Distance.RENAMED]
    near = [each for each in renamed if any(each.seed is reported.program for reported in study.reported)]
    sound = [each.program for each in study.recorded if each.works_on_base and not each.changes]
    reorders = any(sorted(c.base.text) == sorted(c.head.text) for each in study.reported for c in each.changes)
    if len(near) >= 3 and all(each.changes for each in near) and not reorders:
        for trial in (each for each in study.worked if each in renamed and each.seed in sound):
            yield OracleFinding(
                f"With other names in it, a passing test's call gives another result. {ASK}", trial.example()
            )


def _unreached(study: Study) -> Iterator[OracleFinding]:
    reached = {line for each in (*study.reported, *study.trials) if each.ran for line in each.head.lines}
    for file in study.patch.files:
        for name, node in file.changed_functions.items():
            if not any((file.path, line) in reached for line in lines_of(node)):
                yield OracleFinding(
                    f"No call reaches {name} in {file.path}, which the patch changes. Add a test that does."
                )
            for unread in sorted((_held(node) - _read(node)) & _read(file.base.functions[name]) - {"self", "cls"}):
                yield OracleFinding(f"{name} in {file.path} now ignores {unread}, which the base reads.")
        for name in sorted(file.base.functions.keys() - file.head.functions.keys()):
            if "._" not in f".{name}" and name.rpartition(".")[2] not in file.head.text:
                yield OracleFinding(
                    f"The patch removes {name} from {file.path}. Nothing shows that no caller needs it."
                )


def _held(node: Function) -> set[str]:
    """Its parameters, and the variables that it sets."""
    targets = (target for each in ast.walk(node) if isinstance(each, ast.Assign) for target in each.targets)
    shared = {name for each in ast.walk(node) if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
    own = {each.id for each in targets if isinstance(each, ast.Name)} - shared
    return own | {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}


def _read(node: Function) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}
