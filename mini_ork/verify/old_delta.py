"""The `test` verifier: each suite on the base and on the head, and on each with the other's test files."""

from collections.abc import Callable, Iterator, Sequence

from mini_ork.config.project import Task
from mini_ork.verify import baselines, findings
from mini_ork.verify.cases import Case
from mini_ork.verify.comparison import (
    bent,
    harm,
    is_green,
    is_named,
    is_red,
    lacks_new_names,
    reached,
    silenced,
    turned_green,
)
from mini_ork.verify.discovery import JAVASCRIPT, PYTHON, find_tests, is_test_path, same_languages
from mini_ork.verify.job import Job
from mini_ork.verify.lending import new_names_lent
from mini_ork.verify.levels import Level, Status, merged
from mini_ork.verify.moving import rewritten_tests, unaccounted
from mini_ork.verify.obstacles import Clue
from mini_ork.verify.recorded import recorded_results
from mini_ork.verify.report import EMPTY_PATCH, Report, clip, combine
from mini_ork.verify.selection import concerned, files_of, likely_tests, runnable_tests
from mini_ork.verify.suite import Side, Suite
from mini_ork.verify.swapping import swapped
from mini_ork.verify.trials import Stopped, Trial
from mini_ork.workflow.outcome import Result

_NO_COMMAND = (
    "No tests were found. Add one that fails without the fix (unittest, pytest or node:test need no set-up), "
    "or set `test` in .mini-ork/config/project.yaml or `test_command` in the kickoff."
)
_MEASURED = ("executes", "target", "preserve")


def check(job: Job, remember: Callable[[str], None] = lambda packed: None) -> Report:
    """`remember` is given the base's results, for `Job.baselines`, before any of the patch's code runs."""
    try:
        report = _check(job, remember)
    except Stopped as stop:
        report = _objecting(stop.report)
    unmeasured = dict.fromkeys(_MEASURED, Level(Status.UNVERIFIED, _gist(report)))
    return report._replace(levels={**unmeasured, **report.levels})


def _check(job: Job, remember: Callable[[str], None]) -> Report:
    if not job.changed:
        return EMPTY_PATCH
    if not (suites := [Suite(task, job.repo) for task in tasks_for(job)]):
        return Report(Result.VACUOUS, _NO_COMMAND, any(path.endswith(PYTHON + JAVASCRIPT) for path in job.changed))
    known = baselines.unpack(job.baselines)
    trials = [Trial(job, suite, baselines.take(job, suite, known)) for suite in (*suites, *_others(job, suites))]
    remember(baselines.pack(known))
    own, others = trials[: len(suites)], trials[len(suites) :]
    report = _judge(own, others)
    idle = tuple(name for trial in own for name in sorted(set(trial.base.idle) & set(trial.head.idle)))
    return report._replace(suspects=tuple(found for trial in own for found in _suspects(trial)), idle=idle)


def tasks_for(job: Job) -> list[Task]:
    """Chosen on the base. A project's very first tests can only be found on the head, and get a standard runner."""
    if tasks := list(job.test) or find_tests(job.base, job.changed):
        return tasks
    return [task for task in find_tests(job.head, job.changed) if task.command.startswith(("python3 -m", "node --"))]


def _others(job: Job, suites: list[Suite]) -> list[Suite]:
    """Any other package may depend on the one that changed."""
    tasks = [] if job.test else find_tests(job.base, same_languages(job.base, job.changed))
    return [suite for task in tasks if (suite := Suite(task, job.repo)) not in suites]


def _suspects(trial: Trial) -> Iterator[tuple[str, Clue]]:
    """From both sides: a patch can make a stopped test fail sooner, for another reason."""
    red = set(_still_red(trial))
    yield from (found for found in trial.suite.suspects(trial.base) if found[0] in red)
    yield from trial.suite.suspects(trial.head.without(trial.flaky))


def _judge(own: list[Trial], others: list[Trial]) -> Report:
    objections = [_told(trial, _objecting(report)) for trial in own if (report := _objection(trial))]
    for trial in [] if objections else others:  # They were only found, so one that cannot run is passed over.
        report = _objection(trial) or _shared_rewrites(trial)
        if report and (report.verdict is Result.FAIL or trial.doubtful):
            objections.append(_told(trial, _objecting(report)))
    if objections:
        return combine(objections)
    # The patch's tests run in the base's checkout last, when nothing that the base says can excuse the patch.
    rewrites = [_rewrites(trial) for trial in own]
    report = combine([_told(trial, _signal(trial, rewrite)) for trial, rewrite in zip(own, rewrites, strict=True)])
    if report.verdict is Result.PASS and (against := [each for each in rewrites if each]):
        report = combine([report, *against])
    kept = [findings.preserved(*_steady(trial), trial.moved) for trial in own]
    levels = {
        "target": findings.target(report),
        "preserve": next((k for k in kept if k.status is Status.PROVEN), kept[0]),
    }
    if report.verdict is Result.PASS and (blind := [text for t in own if (text := findings.blind(*_steady(t)))]):
        report = report._replace(verdict=Result.UNVERIFIED, detail="\n\n".join([*blind, report.detail]))
    return report._replace(levels=merged([levels, report.levels]))


def _objection(trial: Trial) -> Report | None:
    if trial.base.ran.timed_out:
        detail = f"`{trial.suite.name}` did not end within {trial.job.base_limit:.0f} s, even without the patch."
        return Report(Result.UNVERIFIED, f"{detail} If it needs longer, set `timeout_minutes` on this node.")
    if broken := _fails_fast(trial):
        return findings.harmed(broken, (), trial.head)
    base, head = trial.base, trial.on_head()
    trial.head = head
    if not (base.per_test or head.per_test) and base.ran.lacks() & head.ran.lacks():
        lack = "runs no test, with the patch or without: something that it needs is not installed."
        return Report(Result.UNVERIFIED, f"`{trial.suite.name}` {lack}\n\n{clip(head.ran.output, 3000)}")
    found = harm(*_steady(trial))
    if stopped := findings.obstructed(found, base, head):
        return stopped
    missing = (*found.lost, *silenced(*_steady(trial)))
    lost = unaccounted(trial, [case for case in missing if not is_named(case, trial.job.outdated_tests)])
    if (broken := found.broken if lost else trial.regressions(found.broken)) or lost:
        return findings.harmed(broken, lost, head)
    return findings.obstructed(harm(*_steady(trial)), trial.base, head) or _doubt(trial)


def _fails_fast(trial: Trial) -> list[Case]:
    """The base's green tests that the likely files show to be broken."""
    job = trial.job
    only = likely_tests(job.head, job.changed) if trial.base.selects else []
    if not only or only == runnable_tests(job.head):
        return []
    trial.head = trial.early = early = trial.on_head(only)
    return trial.regressions([c for c in harm(trial.base, early).broken if is_green(trial.base, c)], whole=False)


def _doubt(trial: Trial) -> Report | None:
    cases = [case for name, case in trial.doubtful.items() if name not in trial.flaky]
    return findings.intermittent(cases, trial.head) if cases else None


def _rewritten(job: Job) -> list[str]:
    return [*rewritten_tests(job), *recorded_results(job)]


def _shared_rewrites(trial: Trial) -> Report | None:
    """A package whose code did not change may still read a fixture or a recorded result that did."""
    return None if concerned(trial.job.head, _rewritten(trial.job)) else _rewrites(trial)


def _rewrites(trial: Trial) -> Report | None:
    """The head with the base's test files."""
    job = trial.job
    if not (rewritten := _rewritten(job)):
        return None
    with swapped(rewritten, job.base, job.head):
        original = trial.on_head(concerned(job.head, rewritten) if trial.head.selects else [])
        original = original if original.cases else trial.on_head()  # A selection that missed must not pass.
        forced = trial.regressions([c for c in bent(original, trial.head) if not is_named(c, job.outdated_tests)])
    title = f"These pass only as the patch rewrote them. {findings.OUTDATED} As they were written, they fail:"
    return _objecting(Report(Result.FAIL, findings.failures(title, forced, original))) if forced else _doubt(trial)


def _signal(trial: Trial, rewrite: Report | None) -> Report:
    job, suite = trial.job, trial.suite
    if suite.script(job.base) != suite.script(job.head) and not trial.head.per_test:
        detail = f"The patch changes what `{suite.name}` runs, so its exit code shows nothing. Leave that as it was."
        return Report(Result.VACUOUS, detail, revisable=True, levels={"preserve": Level(Status.UNVERIFIED, detail)})
    probe, mended = _mended(trial)
    if not mended and lacks_new_names(trial.base, probe):
        mended = _mended_given_names(trial)
    if mended:
        detail = f"Red without the fix, green with it:\n{findings.names(mended)}"
        return rewrite or Report(Result.PASS, detail, turned_green=tuple(case.name for case in mended))
    base, head = _steady(trial)
    report = findings.no_signal(suite.name, harm(base, head).still_red, lacks_new_names(base, probe), head)
    return report._replace(levels=_objecting(rewrite).levels) if rewrite else report


def _mended(trial: Trial) -> tuple[Side, list[Case]]:
    """The base with the patch's test files, and the tests that are always red there and green with the patch."""
    job, (base, head) = trial.job, _steady(trial)
    tests = list(filter(is_test_path, job.changed))
    with swapped(tests, job.head, job.base):
        probe = base if not tests else head if len(tests) == len(job.changed) else trial.on_base(_probed(trial, tests))
        cases = turned_green(base, probe.without(trial.flaky), head)
        red = trial.steadily_red([case for case in cases if case.name in probe.cases])
    red += trial.steadily_red([case for case in cases if case.name not in probe.cases])
    return probe, trial.steadily_mended(red, probe)


def _mended_given_names(trial: Trial) -> list[Case]:
    """The patch's tests that the base still fails once it has the new names that they use."""
    job, tests = trial.job, list(filter(is_test_path, trial.job.changed))
    with swapped(tests, job.head, job.base), new_names_lent(job):
        probe = trial.on_base(_probed(trial, tests)).without(trial.flaky)
        red = trial.steadily_red([case for case in reached(probe) if is_green(trial.head, case)])
    return trial.steadily_mended(red, probe)


def _probed(trial: Trial, tests: Sequence[str]) -> list[str]:
    """The files that the swap concerns, and those of the base's red tests that are red no more."""
    cured = [case for case in trial.base.cases.values() if is_red(trial.base, case) and not is_red(trial.head, case)]
    changed, holders = concerned(trial.job.base, tests), files_of(trial.job.base, cured)
    return sorted({*changed, *holders}) if trial.head.selects and changed and (holders or not cured) else []


def _steady(trial: Trial) -> tuple[Side, Side]:
    return trial.base.without(trial.flaky), trial.head.without(trial.flaky)


def _still_red(trial: Trial) -> tuple[str, ...]:
    return tuple(case.name for case in harm(*_steady(trial)).still_red)


def _told(trial: Trial, report: Report) -> Report:
    if report.verdict is Result.UNVERIFIED:
        return report
    base, head = _steady(trial)
    return report._replace(
        notes=tuple(findings.notes(trial.suite.name, base, head, trial.flaky)),
        already_failing=_still_red(trial),
        levels={"executes": findings.executes(base, head), **report.levels},
    )


def _objecting(report: Report) -> Report:
    status = Status.REFUTED if report.verdict is Result.FAIL else Status.UNVERIFIED
    return report._replace(levels={"preserve": Level(status, _gist(report))})


def _gist(report: Report) -> str:
    return " ".join(report.detail.partition("\n\n")[0].split())[:300]
