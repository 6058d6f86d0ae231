"""The `preserve` verifier: the delta gate, for a patch after which every test must end as it did before."""

from collections.abc import Callable, Iterator

from mini_ork.verify import delta, findings
from mini_ork.verify.cases import Colour
from mini_ork.verify.comparison import is_green, is_named, is_red
from mini_ork.verify.discovery import is_test_path
from mini_ork.verify.job import Job
from mini_ork.verify.levels import Level, Status
from mini_ork.verify.report import Report, combine
from mini_ork.verify.selection import concerned
from mini_ork.verify.suite import Suite
from mini_ork.verify.swapping import swapped
from mini_ork.workflow.outcome import Result

_NO_TARGET = Level(Status.NOT_APPLICABLE, "Behaviour must not change, so no test should turn green.")
_STATUS = {Result.PASS: Status.PROVEN, Result.FAIL: Status.REFUTED}
_NEW_TESTS = "These fail on the code as it was, so they do not show that its behaviour is kept:"


def check(job: Job, remember: Callable[[str], None] = lambda packed: None) -> Report:
    gate = delta.check(job, remember)
    answer = _answer(job, gate)
    kept = Level(_STATUS.get(answer.verdict, Status.UNVERIFIED), " ".join(answer.detail.split())[:300])
    levels = {**gate.levels, "target": _NO_TARGET, "preserve": kept}
    return gate._replace(verdict=answer.verdict, detail=answer.detail, revisable=answer.revisable, levels=levels)


def _answer(job: Job, gate: Report) -> Report:
    if gate.verdict in (Result.FAIL, Result.UNVERIFIED) or not job.changed:
        return gate
    if (kept := gate.levels["preserve"]).status is Status.REFUTED:
        return Report(Result.FAIL, kept.detail)
    if gate.turned_green:
        names = ", ".join(gate.turned_green)
        return Report(Result.FAIL, f"Behaviour changed. These fail without the patch and pass with it: {names}")
    if all(map(is_test_path, job.changed)) and kept.status is not Status.PROVEN:
        return Report(Result.VACUOUS, "The patch changes only tests.", revisable=True)
    held = [Report(Result.PASS, f"No test changed colour. {kept.detail}")] * (kept.status is Status.PROVEN)
    ask = "Too few tests pass both before and after. Add tests of what this code does today, in a new test file."
    return combine([*held, *_new_tests(job, gate), Report(Result.VACUOUS, ask, revisable=True)])


def _new_tests(job: Job, gate: Report) -> Iterator[Report]:
    """A test that the patch brings describes the old behaviour only if it passes on the old code."""
    tests = list(filter(is_test_path, job.changed))
    for suite in (Suite(task, job.repo) for task in delta.tasks_for(job) if tests):
        with swapped(tests, job.head, job.base):
            side = suite.run(job.base, only := concerned(job.base, tests), job.base_limit)
        red = [case for case in side.cases.values() if is_red(side, case) and case.name not in gate.already_failing]
        if red := [case for case in red if not is_named(case, job.outdated_tests)]:
            yield Report(Result.FAIL, findings.failures(_NEW_TESTS, red, side))
        elif suite.script(job.base) == suite.script(job.head) and gate.levels["preserve"].status is not Status.PROVEN:
            after = suite.run(job.head, only, job.base_limit)
            if green := [c for c in side.coloured(Colour.GREEN) if is_green(after, c)]:
                yield Report(Result.PASS, f"Green without the patch and with it:\n{findings.names(green)}")
