"""The project's setup, test and typecheck commands, run as a verifier would, in checkouts that are thrown away."""

import re
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mini_ork.analysis.change import Change
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import Project, Task
from mini_ork.errors import MiniOrkError
from mini_ork.operations.doctor.diagnosis import Diagnosis, Status, failure
from mini_ork.process.command import Launcher, base_environment
from mini_ork.runtime.setup import set_up
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.checks.type_checkers import detect_checkers
from mini_ork.verify.checks.typecheck import check_base
from mini_ork.verify.delta.diagnosis import lacking_data, stopped_tests
from mini_ork.verify.diagnosis import remedy
from mini_ork.verify.report import clip
from mini_ork.verify.runners import results
from mini_ork.verify.runners.discovery import find_suites, find_tests
from mini_ork.verify.runners.files import Files
from mini_ork.verify.runners.results import Kind, Selection, SuiteResult, Test
from mini_ork.verify.runners.steps import Role
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.sites import Sites
from mini_ork.verify.subject import Subject
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import Result

_SHOWN = 5
_MIXED = re.compile(r"(?m)^# pass +[1-9]\d*\n# fail +[1-9]|^ *[1-9]\d* passing .*\n(.*\n)? *\d+ failing")  # TAP, mocha
_INSTALL = "install the project's dependencies, or give project.yaml a `setup` command that does"
_NO_TESTS = "add a test, or set `test` in project.yaml to the command that runs them. Without tests, no fix is PROVEN"


def check_commands(root: Path, base: str, project: Project, home: Path, launch: Launcher) -> Iterator[Diagnosis]:
    with tempfile.TemporaryDirectory(prefix="mini-ork-doctor-") as name:
        folder, run_id = Path(name).resolve() / "worktree", f"doctor-{secrets.token_hex(4)}"
        workspace = Workspace(root, folder, run_id, base, project.copy, borrow=not project.setup)
        try:
            yield from _in_workspace(workspace, project, home, launch)
        except MiniOrkError as error:
            yield failure("setup", error)
        finally:
            workspace.forget()


def _in_workspace(workspace: Workspace, project: Project, home: Path, launch: Launcher) -> Iterator[Diagnosis]:
    if project.setup:
        set_up(project, workspace, home, launch)
        yield Diagnosis("setup", Status.OK, ", ".join(f"`{task.command}`" for task in project.setup))
    tree = workspace.base_tree
    change = Change(workspace.repository, tree, tree, project.test_paths)
    sites = Sites(workspace, project, home, base_environment(project.env), launch)
    subject, paths = Subject(change, sites, project, Kickoff("", "")), change.files(tree)
    tasks = project.test or find_tests(Files.of(change, tree), paths, change.is_test)
    if tasks:
        suites, _ = find_suites(change, project._replace(test=tuple(tasks)), None)
        yield from (_tests(subject, suite) for suite in suites)
    else:
        yield Diagnosis("test", Status.FAILED, "no tests were found", _NO_TESTS)
    for task in project.typecheck or detect_checkers(Files.of(change, tree), paths):
        report = check_base(subject, task)
        if report.verdict is Result.PASS:
            yield Diagnosis(
                _name("typecheck", task), Status.NOTE if report.already_failing else Status.OK, report.detail
            )
        else:
            fix = remedy(report.detail) or "mend `typecheck` in project.yaml"
            yield Diagnosis(_name("typecheck", task), Status.FAILED, report.detail, fix)


def _name(key: str, task: Task) -> str:
    return key if task.path == "." else f"{key} {task.path}"


def _tests(subject: Subject, suite: Suite) -> Diagnosis:
    with subject.sites.at(subject.change.base) as site:
        result = suite.run(site, Selection(), None)
        red = [test for test in result.tests.values() if test.status.is_red]
        stopped = stopped_tests(subject, site, suite, {test.id: [result.output_of(test)] for test in red})
    status, detail, fix = _outcome(result, red, suite)
    if stopped:
        detail = f"is stopped by the sandbox or a missing service in {first_few(list(stopped), _SHOWN)}"
        status, fix = Status.FAILED, "\n".join(dict.fromkeys(each for fixes in stopped.values() for each in fixes))
    if status is not Status.FAILED:
        revived, setting = lacking_data(subject, suite, [*red, *result.with_status(results.Status.SKIPPED)])
        if revived:
            status, detail, fix = Status.FAILED, f"needs git-ignored files in {first_few(revived, _SHOWN)}", setting
    return Diagnosis(_name("test", suite.task), status, f"`{suite.task.command}` {detail}", fix)


def _outcome(result: SuiteResult, red: list[Test], suite: Suite) -> tuple[Status, str, str]:
    tests = [test for test in result.tests.values() if test.kind is Kind.TEST]
    passed = sum(test.status is results.Status.PASSED for test in tests)
    exits = f"exits {result.code}:\n{clip(result.output, 1500)}"
    if result.missing_tool:
        return Status.FAILED, exits, _INSTALL
    if result.problem or result.timed_out:
        return Status.FAILED, f"{exits}\n{result.problem or 'It timed out.'}", "mend `test` in project.yaml"
    if not tests and not result.load_errors and any(step.role is Role.RUNNER for step in suite.steps):
        return Status.FAILED, f"finds no test, and {exits}", _NO_TESTS
    if not tests and red and _MIXED.search(result.output):
        return Status.NOTE, "already has failing tests. Only its exit code is read, so a patch must mend them all", ""
    if not tests and any(test.kind is not Kind.LINT for test in red):
        fix = "mend `test` in project.yaml. If only some tests fail, have it write JUnit XML and name that as `junit`"
        return Status.FAILED, exits, fix
    if tests and not passed and not red:
        return Status.FAILED, "skips every test", "see why the tests are skipped in a fresh clone"
    passes = f"passes {passed}" if tests else "passes, by its exit code alone"
    if red:
        return Status.NOTE, f"{passes}; already failing: {first_few([test.id for test in red], _SHOWN)}", ""
    return Status.OK, passes, ""
