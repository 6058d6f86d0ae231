"""The verifiers `tests_red` and `tests_green`: new tests fail before any code is written, and pass unchanged after."""

import hashlib
import json
from collections.abc import Sequence

from mini_ork.analysis.change import Change
from mini_ork.state.folder import Folder
from mini_ork.verify.checks.typecheck import check_syntax
from mini_ork.verify.delta import diagnosis, findings
from mini_ork.verify.delta.comparison import Comparison
from mini_ork.verify.delta.judge import judge, missing_tool, open_runs, turned_green
from mini_ork.verify.delta.runs import Checkouts, Stopped
from mini_ork.verify.levels import Level
from mini_ork.verify.levels import Status as LevelStatus
from mini_ork.verify.report import Report
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Kind, Status, Test
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Result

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
                found = Comparison(runs, change)
                red = found.find_written_red()
            except Stopped as stop:
                return stop.report
            objection = missing_tool(found) or findings.objection(found, subject.kickoff.outdated_tests)
            report = diagnosis.explain(subject, found, objection or Report(Result.PASS, ""))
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


def _all_met(suites: Sequence[Comparison]) -> Report:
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


def _is_unmet(found: Comparison, test: Test) -> bool:
    return test.kind is Kind.TEST and test.status is not Status.PASSED and found.is_new(test)


def _outputs(subject: Subject) -> Folder:
    assert subject.run_dir
    return Folder(subject.run_dir)


def _fingerprints(change: Change) -> dict[str, str]:
    contents = {path: change.read(change.head, path) for path in change.paths if change.is_test(path)}
    return {path: "absent" if data is None else hashlib.sha256(data).hexdigest() for path, data in contents.items()}
