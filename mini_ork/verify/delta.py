"""The `test` verifier: each suite on the head and on the base, and on each with the other's test files."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from mini_ork.config.project import Task
from mini_ork.verify.cases import Case
from mini_ork.verify.comparison import Harm, bent, harm, is_named, lacks_new_names, turned_green
from mini_ork.verify.discovery import JAVASCRIPT, PYTHON, find_tests, is_test_path, same_languages
from mini_ork.verify.job import Job
from mini_ork.verify.obstacles import Clue, remedy
from mini_ork.verify.report import Report, clip, combine
from mini_ork.verify.suite import Side, Suite
from mini_ork.workflow.outcome import Result

_SHOWN = 4
_NAMED = 20
_ASK = "Add a test, in a test file that `{}` runs, that fails without the fix and passes with it."
_OUTDATED = "Only tests that the kickoff lists under `outdated_tests` may be changed so."
_NO_COMMAND = (
    "No tests were found. Add one that fails without the fix (unittest, pytest or node:test need no set-up), "
    "or set `test` in .mini-ork/config/project.yaml or `test_command` in the kickoff."
)


def check(job: Job) -> Report:
    if not job.changed:
        return Report(Result.VACUOUS, "The patch is empty: no file was changed.", revisable=True)
    suites = [Suite(task, job.repo) for task in _tasks(job)]
    if not suites:
        return Report(Result.VACUOUS, _NO_COMMAND, any(path.endswith(PYTHON + JAVASCRIPT) for path in job.changed))
    sides = [(suite, suite.run(job.base), suite.run(job.head)) for suite in suites]
    return _judge(job, sides)._replace(suspects=tuple(found for each in sides for found in _suspects(*each)))


def _suspects(suite: Suite, base: Side, head: Side) -> list[tuple[str, Clue]]:
    """From both sides: a patch can make a stopped test fail sooner, for another reason."""
    red = set(_still_red(harm(base, head)))
    return [*(found for found in suite.suspects(base) if found[0] in red), *suite.suspects(head)]


def _judge(job: Job, sides: list[tuple[Suite, Side, Side]]) -> Report:
    suites = [suite for suite, _, _ in sides]
    objections = [*(_objection(job, *each) for each in sides), *_objections_of_other_packages(job, suites)]
    if any(objections):
        return combine([report for report in objections if report])
    scripts_kept = [suite.script(job.base) == suite.script(job.head) for suite in suites]
    tests = list(filter(is_test_path, job.changed))
    rewritten = [path for path in tests if (job.base / path).is_file()]
    with tempfile.TemporaryDirectory() as folder:
        _lay(rewritten, job.base, originals := Path(folder).resolve())
        _lay(tests, job.head, job.base)
        _lay(rewritten, originals, job.head)
    return combine([_signal(job, *each, kept, bool(rewritten)) for each, kept in zip(sides, scripts_kept, strict=True)])


def _tasks(job: Job) -> list[Task]:
    """Chosen on the base. A project's very first tests can only be found on the head, and get a standard runner."""
    if tasks := list(job.test) or find_tests(job.base, job.changed):
        return tasks
    return [task for task in find_tests(job.head, job.changed) if task.command.startswith(("python3 -m", "node --"))]


def _objections_of_other_packages(job: Job, suites: list[Suite]) -> Iterator[Report]:
    """Any of them may depend on the one that changed. They were only found, so one that cannot run is passed over."""
    for task in [] if job.test else find_tests(job.base, same_languages(job.base, job.changed)):
        if (suite := Suite(task, job.repo)) not in suites:
            report = _objection(job, suite, suite.run(job.base), suite.run(job.head))
            if report and report.verdict is Result.FAIL:
                yield report


def _lay(paths: Sequence[str], origin: Path, checkout: Path) -> None:
    for path in sorted(paths, key=lambda path: (origin / path).is_file()):
        source, target = origin / path, checkout / path
        if not target.parent.resolve().is_relative_to(checkout):
            continue  # A link leads out of the checkout.
        if target.is_symlink() or target.is_file():
            target.unlink()
        if source.is_symlink() or source.is_file():
            shutil.rmtree(target, ignore_errors=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target, follow_symlinks=False)


def _objection(job: Job, suite: Suite, base: Side, head: Side) -> Report | None:
    if not (base.per_test or head.per_test) and base.ran.lacks() & head.ran.lacks():
        detail = f"`{suite.name}` runs no test, with the patch or without: something that it needs is not installed."
        return Report(Result.UNVERIFIED, f"{detail}\n\n{clip(head.ran.output, 3000)}")
    found = harm(base, head)
    if obstructed := _obstructed(found, base, head):
        return obstructed
    parts = []
    if found.broken:
        parts.append(_failures("These fail with the patch, and did not fail before it:", found.broken, head))
    if lost := [case for case in found.lost if not is_named(case, job.outdated_tests)]:
        parts.append(f"These passed before the patch, and are now skipped or gone:\n{_names(lost)}\n{_OUTDATED}")
    broken = () if lost else tuple(case.name for case in found.broken)
    return Report(Result.FAIL, "\n\n".join(parts), already_failing=_still_red(found), broken=broken) if parts else None


def _obstructed(found: Harm, base: Side, head: Side) -> Report | None:
    """Tests that never reached the code say nothing of it. Harm that has another cause is reported first."""
    remedies = {case: fix for case in found.still_red if (fix := remedy(base.output_of(base.cases[case.name])))}
    if not (stopped := list(remedies)) or not all(remedy(head.output_of(case)) for case in found.broken):
        return None
    title = "The sandbox or a missing service stops these, even without the patch:"
    fixes = sorted({remedies[case] for case in stopped})[:_SHOWN]
    detail = "\n".join([f"{len(stopped)} of the tests could not run.", *fixes, "", _failures(title, stopped, head)])
    ordinary = tuple(case.name for case in found.still_red if case not in remedies)
    return Report(Result.UNVERIFIED, detail, already_failing=ordinary)


def _signal(job: Job, suite: Suite, base: Side, head: Side, script_kept: bool, rewritten: bool) -> Report:
    if not script_kept and not head.per_test:
        detail = f"The patch changes what `{suite.name}` runs, so its exit code shows nothing. Leave that as it was."
        return Report(Result.VACUOUS, detail, revisable=True)
    tests = sum(map(is_test_path, job.changed))
    probe = base if tests == 0 else head if tests == len(job.changed) else suite.run(job.base)
    found, mended = harm(base, head), turned_green(base, probe, head)
    original = suite.run(job.head) if rewritten and mended else head
    if forced := [case for case in bent(original, head) if not is_named(case, job.outdated_tests)]:
        title = f"These pass only as the patch rewrote them. {_OUTDATED} As they were written, they fail:"
        return Report(Result.FAIL, _failures(title, forced, original), already_failing=_still_red(found))
    notes = () if head.per_test or not head.cases else (f"`{suite.name}` was judged by its exit code alone.",)
    if mended:
        detail = f"Red without the fix, green with it:\n{_names(mended)}"
        return Report(Result.PASS, detail, False, notes, _still_red(found), tuple(case.name for case in mended))
    detail = _why_no_signal(suite, found, lacks_new_names(base, probe), head)
    return Report(Result.VACUOUS, detail, True, notes, _still_red(found))


def _why_no_signal(suite: Suite, found: Harm, lacking: set[str], head: Side) -> str:
    parts = ["No test went from red to green because of the fix."]
    if found.still_red:
        title = "These fail with and without the patch. If one is about this bug, the bug is not fixed yet:"
        parts.append(_failures(title, found.still_red, head))
    if lacking:
        names = ", ".join(sorted(lacking)[:_NAMED])
        parts.append(f"Without the fix, {names} fails only because a new name is missing. Use names that exist there.")
    return "\n\n".join([*parts, ("Otherwise: " if found.still_red else "") + _ASK.format(suite.name)])


def _still_red(found: Harm) -> tuple[str, ...]:
    return tuple(case.name for case in found.still_red)


def _names(cases: Sequence[Case]) -> str:
    more = [f"  and {len(cases) - _NAMED} more"] if len(cases) > _NAMED else []
    return "\n".join([*(f"  {case.name}" for case in cases[:_NAMED]), *more])


def _failures(title: str, cases: Sequence[Case], side: Side) -> str:
    shown = cases[:_SHOWN]
    outputs = (f"--- {case.name}\n{clip(side.output_of(case), 5000 // len(shown))}" for case in shown)
    return "\n".join([title, _names(cases), "", *outputs])
