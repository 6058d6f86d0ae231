"""Tests that are red or skipped on both sides only because the sandbox or the checkout withholds something.

Such a test could show no harm, though it would on the user's machine, so it keeps the change from being proven.
"""

from collections.abc import Mapping, Sequence

from mini_ork.verify.delta import findings
from mini_ork.verify.delta.comparison import Comparison
from mini_ork.verify.delta.runs import selecting
from mini_ork.verify.diagnosis import Scene, withheld_from
from mini_ork.verify.ignored_data import revived_by_ignored_data
from mini_ork.verify.report import Report
from mini_ork.verify.runners.results import Kind, Status, Test
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.sites import Site
from mini_ork.verify.subject import Subject
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import Result

_SHOWN = 8


def explain(subject: Subject, found: Comparison, report: Report) -> Report:
    """`report`, or in its place what the tests lack. Harm that has another cause is reported first."""
    if report.verdict is Result.FAIL and not report.broken:
        return report
    fixes = _fixes(subject, found)
    stopped = [test for test in found.facts.still_red if fixes.get(test.id)]
    if stopped and all(fixes.get(name) for name in report.broken):
        advice = list(dict.fromkeys(fix for test in (*stopped, *found.facts.broken) for fix in fixes.get(test.id, ())))
        found.facts.still_red = [test for test in found.facts.still_red if test not in stopped]
        title = "The sandbox or a missing service stops these, even without the patch:"
        lines = [f"{len(stopped)} of the tests could not run.", *advice[:_SHOWN]]
        return Report(Result.UNVERIFIED, "\n".join([*lines, "", findings.failures(title, stopped, found.head)]))
    return report if report.verdict is Result.FAIL else _without_data(subject, found) or report


def stopped_tests(
    subject: Subject, site: Site, suite: Suite, outputs: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Of the red tests with these outputs, those that lack a grant or a service, and what would give them that."""
    scene = Scene(site.command("true"), subject.sites.launch, subject.change.repository.root, subject.project.sandbox)
    return withheld_from(outputs, scene, suite.task.path)


def lacking_data(subject: Subject, suite: Suite, idle: Sequence[Test]) -> tuple[list[str], str]:
    """Of these red or skipped tests, those that pass on the base with git-ignored files, and the setting for that."""
    if not (tests := [test for test in idle if test.kind is not Kind.LINT]):
        return [], ""
    return revived_by_ignored_data(subject.sites, suite, subject.change.base, selecting(tests))


def _fixes(subject: Subject, found: Comparison) -> dict[str, list[str]]:
    """What would let each red test run, by both sides: a patch can make a stopped test fail sooner."""
    facts = found.facts
    if not facts.still_red:
        return {}
    outputs = {test.id: [found.base.output_of(test), found.head.output_of(test)] for test in facts.still_red}
    outputs |= {test.id: [found.head.output_of(test)] for test in facts.broken}
    return stopped_tests(subject, found.runs.site(found.change.head), found.suite, outputs)


def _without_data(subject: Subject, found: Comparison) -> Report | None:
    idle = [*found.facts.still_red, *filter(lambda test: _skipped_before(found, test), found.head.tests.values())]
    revived, fix = lacking_data(subject, found.suite, idle)
    if not revived:
        return None
    found.facts.still_red = [test for test in found.facts.still_red if test.id not in revived]
    detail = f"Tests pass only with git-ignored files of your checkout: {first_few(revived, _SHOWN)}\n{fix}"
    return Report(Result.UNVERIFIED, detail)


def _skipped_before(found: Comparison, test: Test) -> bool:
    return test.status is Status.SKIPPED and found.base.status_of(test) is Status.SKIPPED
