"""The `tests_red` and `tests_green` verifiers: new tests fail before any code is written, and pass unchanged after."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.project import Task
from mini_ork.verify import baselines, delta, findings
from mini_ork.verify.cases import Case, Colour
from mini_ork.verify.comparison import harm, is_green, is_mended, is_named, is_red
from mini_ork.verify.discovery import is_test_path
from mini_ork.verify.job import Job
from mini_ork.verify.levels import Level, Status
from mini_ork.verify.report import Report, clip, combine
from mini_ork.verify.selection import concerned
from mini_ork.verify.suite import Side, Suite
from mini_ork.verify.syntax import check_syntax
from mini_ork.verify.trials import RERUNS, Stopped, Trial
from mini_ork.workflow.outcome import Result

LOCK = "locked-tests.json"
Remember = Callable[[str], None]
_NONE_RED = "No new test fails. Write tests of the missing behaviour, in files that the project's test command runs."


class Awaited(NamedTuple):
    """What one suite must turn green."""

    folder: str
    command: str
    red: list[tuple[str, str | None]]  # Each case's name, and what it covers.
    skipped: list[str]  # On the base already.
    seen: list[str]


def check_red(job: Job, remember: Remember = lambda packed: None) -> Report:
    """The lock is its node's output, so the engine holds its digest and no later node can rewrite it."""
    if others := [path for path in job.changed if not is_test_path(path)]:
        return Report(Result.FAIL, f"Only test files may change for now. Undo the changes to {', '.join(others)}.")
    if (syntax := check_syntax(job)).verdict is Result.FAIL:
        return syntax
    files, known = _fingerprints(job), baselines.unpack(job.baselines)
    suites = [Suite(task, job.repo) for task in delta.tasks_for(job) if files]
    bases = [baselines.take(job, suite, known) for suite in suites]
    remember(baselines.pack(known))
    trials = [Trial(job, suite, base) for suite, base in zip(suites, bases, strict=True)]
    try:
        sides = [(trial.suite, trial.base, trial.on_head()) for trial in trials]
    except Stopped as stop:
        return stop.report
    if objections := [report for each in sides if (report := _objection(job, *each))]:
        return combine(objections)
    if not (awaited := [each for side in sides if (each := _awaited(job, *side)).red]):
        return Report(Result.FAIL, _NONE_RED)
    _lock_file().write_text(json.dumps({"files": files, "suites": [each._asdict() for each in awaited]}, indent=2))
    shown = (findings.failures("Red, and now locked:", harm(base, head).broken, head) for _, base, head in sides)
    return Report(Result.PASS, "\n\n".join(shown))


def _objection(job: Job, suite: Suite, base: Side, head: Side) -> Report | None:
    if not (base.per_test or head.per_test) and base.ran.lacks() & head.ran.lacks():
        return Report(
            Result.UNVERIFIED, f"`{suite.name}` lacks something that it needs:\n{clip(head.ran.output, 3000)}"
        )
    found = harm(base, head)
    unloaded = [case.covers for case in found.broken if case.covers is not None]
    lost = [case for case in found.lost if not any(part in case.name for part in unloaded)]
    spoilt = [case for case in found.broken if case.covers is None and is_green(base, case)]
    spoilt, lost = ([c for c in cases if not is_named(c, job.outdated_tests)] for cases in (spoilt, lost))
    if spoilt or lost:
        return findings.harmed(spoilt, lost, head)
    return findings.obstructed(found, base, head)


def _awaited(job: Job, suite: Suite, base: Side, head: Side) -> Awaited:
    """A test counts as red if it is red every time."""
    red = harm(base, head).broken
    for again in _repeated(job, suite, RERUNS - 1 if red else 0):
        red = [case for case in red if is_red(again, case)]
    skipped = [case.name for case in base.coloured(Colour.SKIPPED)]
    return Awaited(*suite.task, [(case.name, case.covers) for case in red], skipped, sorted({*base.cases, *head.cases}))


def check_green(job: Job, remember: Remember = lambda packed: None) -> Report:
    if not _lock_file().is_file():
        return Report(Result.UNVERIFIED, f"There is no {LOCK}. An earlier tests_red node must declare it as an output.")
    lock, now = json.loads(_lock_file().read_bytes()), _fingerprints(job)
    if touched := sorted({path for path, _ in lock["files"].items() ^ now.items()}):
        return Report(Result.FAIL, f"The tests are locked. Undo your changes to {', '.join(touched)}.")
    if not delta.tasks_for(job):
        return Report(Result.FAIL, "With the patch, the project's test command can no longer be found.")
    gate = delta.check(job, remember)
    if gate.verdict in (Result.FAIL, Result.UNVERIFIED):
        return gate
    if (kept := gate.levels["preserve"]).status is Status.REFUTED:
        return gate._replace(verdict=Result.FAIL, detail=kept.detail, revisable=False)
    answer = combine([_turned_green(job, Awaited(**each)) for each in lock["suites"]])
    target = (
        findings.target(answer) if answer.verdict is Result.PASS else Level(Status.REFUTED, "A locked test is unmet.")
    )
    levels = {**gate.levels, "target": target}
    return answer._replace(notes=gate.notes, already_failing=gate.already_failing, levels=levels, idle=gate.idle)


def _turned_green(job: Job, awaited: Awaited) -> Report:
    suite = Suite(Task(awaited.folder, awaited.command), job.repo)
    red = [Case(name, Colour.RED, covers=covers) for name, covers in awaited.red]
    for side in _repeated(job, suite, RERUNS):
        if suite.script(job.base) != suite.script(job.head) and not side.per_test:
            return Report(Result.FAIL, f"The patch changes what `{suite.name}` runs. Leave that as it was.")
        before = side._replace(cases={name: Case(name, Colour.RED) for name in awaited.seen})
        unmet = [case for case in red if not is_mended(case, before, side)]
        unmet += [c for c in side.coloured(Colour.SKIPPED) if c.name not in awaited.skipped]
        if unmet:
            return Report(
                Result.FAIL, findings.failures("These locked tests fail, are skipped or do not run:", unmet, side)
            )
    names = tuple(case.name for case in red)
    return Report(Result.PASS, f"Written first, red then, and green now:\n{findings.names(red)}", turned_green=names)


def _repeated(job: Job, suite: Suite, times: int) -> Iterator[Side]:
    """The changed tests. A runner that cannot select runs the whole suite, so only once."""
    only = concerned(job.head, list(filter(is_test_path, job.changed)))
    for _ in range(times):
        yield (side := suite.run(job.head, only, job.base_limit))
        if not side.selects:
            return


def _fingerprints(job: Job) -> dict[str, str]:
    return {path: _fingerprint(job.head / path) for path in job.changed if is_test_path(path)}


def _fingerprint(file: Path) -> str:
    link = f" through {file.readlink()}" if file.is_symlink() else ""
    return (hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "absent") + link


def _lock_file() -> Path:
    return Path(os.environ["MINI_ORK_RUN_DIR"], LOCK)
