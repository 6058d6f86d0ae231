"""The verifiers `test` and `preserve`, and the check behind `mini-ork verify`.

A pass states facts that anyone can repeat in a fresh clone. Only an executed or exact fact counts against a change,
and whatever could not be accounted for is unverified. The three differ only in what they claim beyond "nothing broke".
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from itertools import zip_longest

from mini_ork.analysis.change import Change
from mini_ork.analysis.syntax import is_code
from mini_ork.state.folder import Folder
from mini_ork.verify.checks.typecheck import check_syntax
from mini_ork.verify.delta import findings, hindered_tests
from mini_ork.verify.delta.comparison import SuiteComparison
from mini_ork.verify.delta.runs import Checkouts, Stopped, SuiteRuns
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.report import EMPTY_PATCH, Expectation, Place, Report, clip, combine
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Kind, Status, Test
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.subject import Subject
from mini_ork.wording import counted, first_few
from mini_ork.workflow.outcome import Result

Claim = Callable[[Sequence[SuiteComparison]], Report]

_NO_COMMAND = (
    "No tests were found. Add one that fails without the fix (unittest, pytest or node:test need no set-up), "
    "or set `test` in .mini-ork/config/project.yaml or `test_command` in the kickoff."
)
_FOLLOW_UP = "This round answers a note, so it is compared with the work that was already PROVEN."


def check_fix(subject: Subject) -> Report:
    """A test went from red to green. A new one that only lacks a new name on the base shows no bug."""
    return judge(subject, lambda suites: turned_green(suites, new_names_count=False))


def check_change(subject: Subject) -> Report:
    """A test went from red to green, be it only through a new name."""
    return judge(subject, lambda suites: turned_green(suites, new_names_count=True))


def check_preserved(subject: Subject) -> Report:
    """Every test ends as it did before."""
    report = judge(subject._replace(proven_tree=""), lambda suites: _unchanged(suites, subject.kickoff.outdated_tests))
    no_target = {
        "target": Level(LevelStatus.NOT_APPLICABLE, "Behaviour must not change, so no test should turn green.")
    }
    approved = report.if_approved and report.if_approved._replace(levels={**report.if_approved.levels, **no_target})
    return report._replace(levels={**report.levels, **no_target}, if_approved=approved)


def judge(subject: Subject, claim: Claim) -> Report:
    change = subject.change
    if not change.paths:
        return _completed(EMPTY_PATCH, ())
    own, others = find_suites(change, subject.project, subject.kickoff.test_command)
    if not own:
        return _completed(Report(Result.VACUOUS, _NO_COMMAND, any(map(is_code, change.paths))), ())
    with Checkouts(subject.sites, change.head) as checkouts:
        runs = open_runs(subject, [*own, *others], checkouts)
        report = _compare(subject, change, runs, len(own), claim)
        if not subject.proven_tree or report.approved().verdict is not Result.PASS:
            return report
        since = Change(change.repository, subject.proven_tree, change.head, subject.project.test_paths)
        return _with_follow_up(report, _compare(subject, since, runs, len(own), claim) if since.paths else EMPTY_PATCH)


def open_runs(subject: Subject, suites: Sequence[Suite], checkouts: Checkouts) -> list[SuiteRuns]:
    return [SuiteRuns(suite, checkouts, subject) for suite in suites]


def _with_follow_up(whole: Report, since: Report) -> Report:
    """The tests that proved the earlier work say nothing of what the note asked for."""
    if since.approved().verdict is not Result.PASS:
        since = _completed(since.approved(), ()) if not since.summary else since.approved()
        return since._replace(detail=f"{_FOLLOW_UP}\n{since.detail}")
    asked = {each.test: each for each in (*since.expectations, *whole.expectations)}
    turned = tuple(dict.fromkeys([*since.approved().turned_green, *whole.approved().turned_green]))
    return _asking(whole.approved()._replace(turned_green=turned), list(asked.values()))


def _compare(subject: Subject, change: Change, runs: Sequence[SuiteRuns], own: int, claim: Claim) -> Report:
    """The first `own` suites are those of the changed packages. Any other package may depend on them."""
    outdated = subject.kickoff.outdated_tests
    suites: list[SuiteComparison] = []
    try:
        for index, each in enumerate(runs):
            found = SuiteComparison(each, change)
            found.find_harm()
            if missing := missing_tool(found):
                if index >= own:
                    continue  # It was only found, and none of its tests was green.
                return _completed(missing, ())
            suites.append(found)
            if not findings.objection(found, outdated):
                found.find_outdated()
            if objection := findings.objection(found, outdated):
                return _completed(_against(hindered_tests.explain(subject, found, objection)), suites)
        report = claim(suites)
    except Stopped as stop:
        return _completed(_against(stop.report), ())
    for found in suites[:own]:
        report = hindered_tests.explain(subject, found, report)
        if report.verdict is Result.PASS and (blind := findings.blind(found)):
            report = report._replace(verdict=blind.verdict, detail=f"{blind.detail}\n\n{report.detail}")
    report = _completed(report._replace(levels={"preserve": findings.preserved(suites), **report.levels}), suites)
    if report.verdict in (Result.FAIL, Result.UNVERIFIED):
        return report
    return _asking(report, [each for found in suites for each in findings.expectations(found, outdated)])


def missing_tool(found: SuiteComparison) -> Report | None:
    if not (found.head.missing_tool and found.base.missing_tool):
        return None
    lack = "runs no test, with the patch or without: something that it needs is not installed."
    return Report(Result.UNVERIFIED, f"`{found.suite.name}` {lack}\n\n{clip(found.head.output, 3000)}")


def turned_green(suites: Sequence[SuiteComparison], new_names_count: bool) -> Report:
    for _ in zip_longest(*(found.find_turned_green(new_names_count) for found in suites)):
        if tests := [test for found in suites for test in found.facts.turned_green]:
            ids = tuple(test.id for test in tests)
            detail = f"Red without the fix, green with it:\n{findings.names(tests)}"
            return Report(Result.PASS, detail, turned_green=ids, levels={"target": findings.target(ids)})
    return findings.nothing_turned_green(suites)


def _unchanged(suites: Sequence[SuiteComparison], outdated: Sequence[str]) -> Report:
    """A test that the change brings describes the old behaviour only if it passes on the old code."""
    reports = []
    for found in suites:
        before, red = found.red_on_old_code()
        red = [test for test in red if not findings.is_named(test, outdated)]
        if changed := [test for test in red if not found.lacks_name(test, before)]:
            title = "Behaviour changed. These fail without the patch and pass with it:"
            detail = findings.failures(title, changed, before)
            reports.append(Report(Result.FAIL, detail, turned_green=tuple(test.id for test in changed)))
        elif red:
            title = "These fail on the code as it was, so they do not show that its behaviour is kept:"
            reports.append(Report(Result.FAIL, findings.failures(title, red, before)))
        elif findings.kept_green(found) or (findings.green(found) and found.split.code_files):
            passed = counted(len(findings.green(found)), "test")
            reports.append(Report(Result.PASS, f"No test changed colour. Green with the patch and without: {passed}."))
    ask = "Too few tests pass both before and after. Add tests of what this code does today, in a new test file."
    report = combine([*reports, Report(Result.VACUOUS, ask, revisable=True)])
    status = {Result.PASS: LevelStatus.PROVEN, Result.FAIL: LevelStatus.REFUTED}.get(
        report.verdict, LevelStatus.UNVERIFIED
    )
    return report._replace(levels={"preserve": Level(status, _gist(report))})


def _asking(report: Report, asked: Sequence[Expectation]) -> Report:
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


def _against(report: Report) -> Report:
    status = LevelStatus.REFUTED if report.verdict is Result.FAIL else LevelStatus.UNVERIFIED
    return report._replace(levels={"preserve": Level(status, _gist(report))})


def _completed(report: Report, suites: Sequence[SuiteComparison]) -> Report:
    """With the notes, counts and summary of what was run, and a status for every level that the judge measures."""
    levels = dict.fromkeys(("executes", "target", "preserve"), Level(LevelStatus.UNVERIFIED, _gist(report)))
    if suites:
        levels |= {"executes": findings.executes(suites), "target": findings.target(())}
    still_red = [_located(found, test.id) for found in suites for test in found.facts.still_red]
    counts = {
        "passed": sum(len(findings.green(found)) for found in suites),
        "turned_green": len(report.turned_green),
        "already_failing": len(still_red),
        "flaky": sum(len(found.facts.flaky) for found in suites),
    }
    return report._replace(
        notes=(*report.notes, *(note for found in suites for note in findings.notes(found))),
        already_failing=tuple(still_red),
        levels={**levels, **report.levels},
        counts=counts,
        summary=_summary(report, counts),
    )


def _located(found: SuiteComparison, test: str) -> str:
    """Two packages may each have a test of one name."""
    folder = found.suite.task.path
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
    return _gist(report)


def _gist(report: Report) -> str:
    return " ".join(report.detail.partition("\n\n")[0].split())[:300]


# The verifiers `tests_red` and `tests_green`: new tests fail before any code is written, and pass unchanged after.

LOCK = "locked-tests.json"
_NONE_RED = "No new test fails. Write tests of the missing behaviour, in files that the project's test command runs."


def check_red(subject: Subject) -> Report:
    """The lock is its node's output, so the engine holds its digest and no later node can rewrite it."""
    change = subject.change
    if others := [path for path in change.paths if not change.is_test(path)]:
        return Report(Result.FAIL, f"Only test files may change for now. Undo the changes to {', '.join(others)}.")
    if (syntax := check_syntax(subject)).verdict is Result.FAIL:
        return syntax
    suites = find_suites(change, subject.project, subject.kickoff.test_command)[0] if change.paths else []
    shown = []
    with Checkouts(subject.sites, change.head) as checkouts:
        for runs in open_runs(subject, suites, checkouts):
            try:
                found = SuiteComparison(runs, change)
                red = found.find_written_red()
            except Stopped as stop:
                return stop.report
            objection = missing_tool(found) or findings.objection(found, subject.kickoff.outdated_tests)
            report = hindered_tests.explain(subject, found, objection or Report(Result.PASS, ""))
            if report.verdict is not Result.PASS:
                return report
            shown += [findings.failures("Red, and now locked:", red, found.head)] if red else []
    if not shown:
        return Report(Result.FAIL, _NONE_RED)
    _outputs(subject).write(LOCK, json.dumps({"files": _fingerprints(change)}, indent=2).encode())
    return Report(Result.PASS, "\n\n".join(shown))


def check_green(subject: Subject) -> Report:
    if (lock := _outputs(subject).read(LOCK)) is None:
        return Report(Result.UNVERIFIED, f"There is no {LOCK}. An earlier tests_red node must declare it as an output.")
    locked, now = json.loads(lock)["files"], _fingerprints(subject.change)
    if touched := sorted({path for path, _ in locked.items() ^ now.items()}):
        return Report(Result.FAIL, f"The tests are locked. Undo your changes to {', '.join(touched)}.")
    return judge(subject, _all_met)


def _all_met(suites: Sequence[SuiteComparison]) -> Report:
    """Every test that was written first must run and pass, and one of them must have been red."""
    unmet = {"target": Level(LevelStatus.REFUTED, "A locked test is unmet.")}
    for found in suites:
        if tests := [test for test in found.head.tests.values() if _is_unmet(found, test)]:
            detail = findings.failures("These locked tests fail, are skipped or do not run:", tests, found.head)
            return Report(Result.FAIL, detail, levels=unmet)
    report = turned_green(suites, new_names_count=True)
    if report.verdict is not Result.PASS:
        return Report(Result.FAIL, "None of the locked tests runs and passes steadily.", levels=unmet)
    if silent := [test for found in suites for test in found.find_silenced()]:
        return Report(Result.FAIL, f"These locked tests do not run:\n{findings.names(silent)}", levels=unmet)
    turned = [test for found in suites for test in found.facts.turned_green]
    return report._replace(detail=f"Written first, red then, and green now:\n{findings.names(turned)}")


def _is_unmet(found: SuiteComparison, test: Test) -> bool:
    return test.kind is Kind.TEST and test.status is not Status.PASSED and found.is_new(test)


def _outputs(subject: Subject) -> Folder:
    assert subject.run_dir
    return Folder(subject.run_dir)


def _fingerprints(change: Change) -> dict[str, str]:
    contents = {path: change.read(change.head, path) for path in change.paths if change.is_test(path)}
    return {path: "absent" if data is None else hashlib.sha256(data).hexdigest() for path, data in contents.items()}
