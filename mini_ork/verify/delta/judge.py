"""The judge: the verifiers that decide by running a project's tests with and without a change.

A pass states facts that anyone can repeat in a fresh clone. Only an executed or exact fact counts against a change,
and whatever could not be accounted for is unverified. The verifiers differ in what they claim beyond "nothing broke".
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from itertools import zip_longest

from mini_ork.analysis.change import Change
from mini_ork.analysis.syntax import is_code
from mini_ork.folders import Folder
from mini_ork.verify.checks.typecheck import check_syntax
from mini_ork.verify.delta import findings, hindered_tests
from mini_ork.verify.delta.comparison import SuiteComparison
from mini_ork.verify.delta.edited_tests import find_changed_expectations
from mini_ork.verify.delta.regressions import find_regressions, find_written_red
from mini_ork.verify.delta.runs import Checkouts, Stopped, SuiteRuns
from mini_ork.verify.delta.turned_green import find_silenced, find_turned_green, lacks_name, red_on_old_code
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.report import EMPTY_PATCH, Expectation, Place, Report, clip, combine
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Kind, Status, Test
from mini_ork.verify.subject import Subject
from mini_ork.wording import counted, first_few
from mini_ork.workflow.outcome import Result

Claim = Callable[[Sequence[SuiteComparison]], Report]
_NO_COMMAND = (
    "No tests were found. Add one that fails without the fix (unittest, pytest or node:test need no set-up), "
    "or set `test` in .mini-ork/config/project.yaml or `test_command` in the kickoff."
)
_FOLLOW_UP = "This round answers a note, so it is compared with the work that was already PROVEN."
LOCK = "locked-tests.json"
_NONE_RED = "No new test fails. Write tests of the missing behaviour, in files that the project's test command runs."


def check_fix(subject: Subject) -> Report:
    """`test`: a test went from red to green. A new one that only lacks a new name on the base shows no bug."""
    return judge(subject, lambda suites: _some_turned_green(suites, new_names_count=False))


def check_change(subject: Subject) -> Report:
    """`mini-ork verify`: a test went from red to green, if only because the base lacks a name that it uses."""
    return judge(subject, lambda suites: _some_turned_green(suites, new_names_count=True))


def check_preserved(subject: Subject) -> Report:
    """`preserve`: every test ends as it did before."""
    report = judge(subject._replace(proven_tree=""), lambda suites: _unchanged(suites, subject.kickoff.outdated_tests))
    no_target = {
        "target": Level(LevelStatus.NOT_APPLICABLE, "Behaviour must not change, so no test should turn green.")
    }
    approved = report.if_approved and report.if_approved._replace(levels={**report.if_approved.levels, **no_target})
    return report._replace(levels={**report.levels, **no_target}, if_approved=approved)


def check_red(subject: Subject) -> Report:
    """`tests_red`: the change only writes tests, and some of them fail. It locks them.

    The lock is its node's output, so the engine holds its digest and no later node can rewrite it.
    """
    change = subject.change
    if others := [path for path in change.paths if not change.is_test(path)]:
        return Report(Result.FAIL, f"Only test files may change for now. Undo the changes to {', '.join(others)}.")
    if (syntax := check_syntax(subject)).verdict is Result.FAIL:
        return syntax
    suites = find_suites(change, subject.project, subject.kickoff.test_command)[0] if change.paths else []
    shown = []
    with Checkouts(subject.sites, change.head) as checkouts:
        for suite in suites:
            try:
                comparison = SuiteComparison(SuiteRuns(suite, checkouts, subject), change)
                red = find_written_red(comparison)
            except Stopped as stop:
                return stop.report
            objection = _missing_tool(comparison) or findings.objection(comparison, subject.kickoff.outdated_tests)
            report = hindered_tests.explain(subject, comparison, objection or Report(Result.PASS, ""))
            if report.verdict is not Result.PASS:
                return report
            shown += [findings.failures("Red, and now locked:", red, comparison.head)] if red else []
    if not shown:
        return Report(Result.FAIL, _NONE_RED)
    outputs(subject).write(LOCK, json.dumps({"files": _fingerprints(change)}, indent=2).encode())
    return Report(Result.PASS, "\n\n".join(shown))


def check_green(subject: Subject) -> Report:
    """`tests_green`: the tests that `tests_red` locked are unchanged, and pass."""
    if (lock := outputs(subject).read(LOCK)) is None:
        return Report(Result.UNVERIFIED, f"There is no {LOCK}. An earlier tests_red node must declare it as an output.")
    locked, now = json.loads(lock)["files"], _fingerprints(subject.change)
    if touched := sorted({path for path, _ in locked.items() ^ now.items()} - (subject.joined - set(locked))):
        return Report(Result.FAIL, f"The tests are locked. Undo your changes to {', '.join(touched)}.")
    return judge(subject, _locked_tests_pass)


def judge(subject: Subject, claim: Claim) -> Report:
    """Checks that the change breaks no test, and then whether it meets the `claim`."""
    change = subject.change
    if not change.paths:
        return _completed(EMPTY_PATCH, ())
    own, others = find_suites(change, subject.project, subject.kickoff.test_command)
    if not own:
        return _completed(Report(Result.VACUOUS, _NO_COMMAND, revisable=any(map(is_code, change.paths))), ())
    with Checkouts(subject.sites, change.head) as checkouts:
        runs = [SuiteRuns(suite, checkouts, subject) for suite in (*own, *others)]
        report = _compare(subject, change, runs, len(own), claim)
        if not subject.proven_tree or report.approved().verdict is not Result.PASS:
            return report
        since = Change(change.repository, subject.proven_tree, change.head, subject.project.test_paths)
        return _with_follow_up(report, _compare(subject, since, runs, len(own), claim) if since.paths else EMPTY_PATCH)


def _with_follow_up(whole: Report, since: Report) -> Report:
    """The tests that proved the earlier work say nothing of what the note asked for."""
    if since.approved().verdict is not Result.PASS:
        since = _completed(since.approved(), ()) if not since.summary else since.approved()
        return since._replace(detail=f"{_FOLLOW_UP}\n{since.detail}")
    asked = {each.test: each for each in (*since.expectations, *whole.expectations)}
    turned = tuple(dict.fromkeys([*since.approved().turned_green, *whole.approved().turned_green]))
    return blocked_on(whole.approved()._replace(turned_green=turned), list(asked.values()))


def _compare(subject: Subject, change: Change, runs: Sequence[SuiteRuns], own: int, claim: Claim) -> Report:
    """The first `own` suites are those of the changed packages. Any other package may depend on them."""
    outdated = subject.kickoff.outdated_tests
    suites: list[SuiteComparison] = []
    try:
        for index, each in enumerate(runs):
            comparison = SuiteComparison(each, change)
            comparison.facts.flaky |= subject.flaky & comparison.head.tests.keys()
            find_regressions(comparison)
            if missing := _missing_tool(comparison):
                if index >= own:
                    continue  # It was only found, and none of its tests was green.
                return _completed(hindered_tests.explain(subject, comparison, missing), ())
            suites.append(comparison)
            if not findings.objection(comparison, outdated):
                find_changed_expectations(comparison)
            if objection := findings.objection(comparison, outdated):
                return _completed(_with_preserve_level(hindered_tests.explain(subject, comparison, objection)), suites)
        report = claim(suites)
    except Stopped as stop:
        return _completed(_with_preserve_level(stop.report), ())
    for comparison in suites[:own]:
        report = hindered_tests.explain(subject, comparison, report)
        if report.verdict is Result.PASS and (doubt := findings.could_hide_harm(comparison)):
            report = report._replace(verdict=doubt.verdict, detail=f"{doubt.detail}\n\n{report.detail}")
    report = _completed(report._replace(levels={"preserve": findings.preserved(suites), **report.levels}), suites)
    if report.verdict in (Result.FAIL, Result.UNVERIFIED):
        return report
    return blocked_on(report, [each for comparison in suites for each in findings.expectations(comparison, outdated)])


def _missing_tool(comparison: SuiteComparison) -> Report | None:
    if not (comparison.head.missing_tool and comparison.base.missing_tool):
        return None
    lack = "runs no test, with the patch or without: something that it needs is not installed."
    return Report(Result.UNVERIFIED, f"`{comparison.suite.name}` {lack}\n\n{clip(comparison.head.output, 3000)}")


def _some_turned_green(suites: Sequence[SuiteComparison], new_names_count: bool) -> Report:
    for _ in zip_longest(*(find_turned_green(comparison, new_names_count) for comparison in suites)):
        if tests := [test for comparison in suites for test in comparison.facts.turned_green]:
            ids = tuple(test.id for test in tests)
            detail = f"Red without the fix, green with it:\n{findings.names(tests)}"
            return Report(Result.PASS, detail, turned_green=ids, levels={"target": findings.target(ids)})
    return findings.nothing_turned_green(suites)


def _unchanged(suites: Sequence[SuiteComparison], outdated: Sequence[str]) -> Report:
    """A test that the change brings describes the old behaviour only if it passes on the old code."""
    reports = []
    for comparison in suites:
        before, red = red_on_old_code(comparison)
        red = [test for test in red if not findings.is_named(test, outdated)]
        if changed := [test for test in red if not lacks_name(comparison, test, before)]:
            title = "Behaviour changed. These fail without the patch and pass with it:"
            detail = findings.failures(title, changed, before)
            reports.append(Report(Result.FAIL, detail, turned_green=tuple(test.id for test in changed)))
        elif red:
            title = "These fail on the code as it was, so they do not show that its behaviour is kept:"
            reports.append(Report(Result.FAIL, findings.failures(title, red, before)))
        elif findings.kept_green(comparison) or (findings.green(comparison) and comparison.split.code_files):
            passed = counted(len(findings.green(comparison)), "test")
            reports.append(Report(Result.PASS, f"No test changed colour. Green with the patch and without: {passed}."))
    ask = "Too few tests pass both before and after. Add tests of what this code does today, in a new test file."
    report = combine([*reports, Report(Result.VACUOUS, ask, revisable=True)])
    status = {Result.PASS: LevelStatus.PROVEN, Result.FAIL: LevelStatus.REFUTED}.get(
        report.verdict, LevelStatus.UNVERIFIED
    )
    return report._replace(levels={"preserve": Level(status, _first_paragraph(report))})


def blocked_on(report: Report, asked: Sequence[Expectation]) -> Report:
    """`report` as it stands until a person accepts these changed expectations."""
    if not asked:
        return report
    tests = first_few([each.test for each in asked], 4)
    approved = report._replace(notes=(*report.notes, f"A person accepted the changed expectations of {tests}."))
    waiting = Level(LevelStatus.UNVERIFIED, f"Changed expectations wait for a person: {tests}")
    return report._replace(
        verdict=Result.BLOCKED,
        detail=findings.question(asked),
        revisable=False,
        levels={**report.levels, "preserve": waiting},
        places=tuple(Place(each.file, each.line, f"The expectation of {each.test} changed.") for each in asked),
        summary=f"The expectations of {counted(len(asked), 'existing test')} changed, which a person must accept.",
        expectations=tuple(asked),
        if_approved=approved._replace(expectations=tuple(asked)),
    )


def _with_preserve_level(report: Report) -> Report:
    status = LevelStatus.REFUTED if report.verdict is Result.FAIL else LevelStatus.UNVERIFIED
    return report._replace(levels={"preserve": Level(status, _first_paragraph(report))})


def _completed(report: Report, suites: Sequence[SuiteComparison]) -> Report:
    """With the notes, counts and summary of what was run, and a status for every level that the judge measures."""
    levels = dict.fromkeys(("executes", "target", "preserve"), Level(LevelStatus.UNVERIFIED, _first_paragraph(report)))
    if suites:
        levels |= {"executes": findings.executes(suites), "target": findings.target(())}
    still_red = [_located(comparison, test.id) for comparison in suites for test in comparison.facts.still_red]
    counts = {
        "passed": sum(len(findings.green(comparison)) for comparison in suites),
        "turned_green": len(report.turned_green),
        "already_failing": len(still_red),
        "flaky": sum(len(comparison.facts.flaky) for comparison in suites),
    }
    return report._replace(
        notes=(*report.notes, *(note for comparison in suites for note in findings.notes(comparison))),
        already_failing=tuple(still_red),
        levels={**levels, **report.levels},
        counts=counts,
        summary=_summary(report, counts),
    )


def _located(comparison: SuiteComparison, test: str) -> str:
    """Two packages may each have a test of one name."""
    folder = comparison.suite.task.path
    return test if folder == "." or test.startswith(f"{folder}/") else f"{test} (in {folder})"


def _summary(report: Report, counts: dict[str, int]) -> str:
    if report.verdict is Result.PASS:
        turned = counted(counts["turned_green"], "test")
        shown = f"{turned} went from red to green" if report.turned_green else "no test changed colour"
        red = f", {counts['already_failing']} were red already" if counts["already_failing"] else ""
        return (
            f"Shown: {shown}, {counts['passed']} pass{red} and none broke. Not shown: that untested behaviour is right."
        )
    if report.verdict is Result.VACUOUS and counts["passed"]:
        return (
            f"Shown: {counted(counts['passed'], 'test')} pass and none broke. Not shown: that the change does anything."
        )
    return _first_paragraph(report)


def _first_paragraph(report: Report) -> str:
    return " ".join(report.detail.partition("\n\n")[0].split())[:300]


def _locked_tests_pass(suites: Sequence[SuiteComparison]) -> Report:
    """Every test that was written first must run and pass, and one of them must have been red."""
    unmet = {"target": Level(LevelStatus.REFUTED, "A locked test is unmet.")}
    for comparison in suites:
        if tests := [test for test in comparison.head.tests.values() if _is_unmet(comparison, test)]:
            detail = findings.failures("These locked tests fail, are skipped or do not run:", tests, comparison.head)
            return Report(Result.FAIL, detail, levels=unmet)
    report = _some_turned_green(suites, new_names_count=True)
    if report.verdict is not Result.PASS:
        return Report(Result.FAIL, "None of the locked tests runs and passes steadily.", levels=unmet)
    if silent := [test for comparison in suites for test in find_silenced(comparison)]:
        return Report(Result.FAIL, f"These locked tests do not run:\n{findings.names(silent)}", levels=unmet)
    turned = [test for comparison in suites for test in comparison.facts.turned_green]
    return report._replace(detail=f"Written first, red then, and green now:\n{findings.names(turned)}")


def _is_unmet(comparison: SuiteComparison, test: Test) -> bool:
    return test.kind is Kind.TEST and test.status is not Status.PASSED and comparison.is_new(test)


def outputs(subject: Subject) -> Folder:
    assert subject.run_dir
    return Folder(subject.run_dir)


def _fingerprints(change: Change) -> dict[str, str]:
    contents = {path: change.read(change.head, path) for path in change.paths if change.is_test(path)}
    return {path: "absent" if data is None else hashlib.sha256(data).hexdigest() for path, data in contents.items()}
