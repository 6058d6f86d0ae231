"""`mini-ork doctor`: try everything that a run will need, and say how to fix what fails."""

import re
import secrets
import tempfile
from collections.abc import Collection, Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.analysis.syntax import is_code
from mini_ork.compiler.pipeline import check_home
from mini_ork.config.findings import FindingsError, Severity, display_path, unsilenced
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import Project, Task, load_project
from mini_ork.config.schema import load_checked
from mini_ork.context import RunContext
from mini_ork.dispatch.lanes import Lanes, load_lanes
from mini_ork.dispatch.providers import Failure, ProviderSpec
from mini_ork.dispatch.sandbox import choice as sandbox
from mini_ork.errors import MiniOrkError
from mini_ork.operations.lane_trial import Trial, try_lane
from mini_ork.process.command import Launcher, base_environment
from mini_ork.runtime.setup import set_up
from mini_ork.secrets import vault
from mini_ork.secrets.redaction import Redactor
from mini_ork.secrets.vault import provider_entries
from mini_ork.state.db import MEND, Store
from mini_ork.vcs.base import take_base
from mini_ork.vcs.repository import git_version
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.checks.type_checkers import detect_checkers
from mini_ork.verify.checks.typecheck import check_base
from mini_ork.verify.delta.hindered_tests import lacking_data, stopped_tests
from mini_ork.verify.diagnosis import remedy
from mini_ork.verify.report import clip
from mini_ork.verify.runners import results
from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.runners.discovery import find_suites, find_tests
from mini_ork.verify.runners.results import Kind, Selection, SuiteResult, Test
from mini_ork.verify.runners.steps import StepRole
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.sites import Sites
from mini_ork.verify.subject import Subject
from mini_ork.wording import dollars, first_few
from mini_ork.workflow.outcome import Result

_LANE_FIXES = {
    Failure.CONNECTION: "start the server, or correct base_url in providers.yaml",
    Failure.RATE_LIMIT: "wait, or check the account's credit and limits",
    Failure.QUOTA: "add credit to the account",
    Failure.SERVER: "the provider has trouble: try again, or give the lane a fallback in agents.yaml",
    Failure.TIMEOUT: "check that the model is loaded and answers",
}
_NAMES_SHOWN = 5
_SOME_FAIL = re.compile(
    r"(?m)^# pass +[1-9]\d*\n# fail +[1-9]|^ *[1-9]\d* passing .*\n(.*\n)? *\d+ failing"
)  # TAP, mocha
_INSTALL = "install the project's dependencies, or give project.yaml a `setup` command that does"
_NO_TESTS = "add a test, or set `test` in project.yaml to the command that runs them. Without tests, no fix is PROVEN"
_OLDEST_GIT = (2, 30)


class DiagnosisStatus(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAILED = "failed"


class Diagnosis(NamedTuple):
    """What one check found."""

    name: str
    status: DiagnosisStatus
    detail: str
    fix: str = ""


def examine(home: Path, root: Path, choice: str, *, offline: bool) -> Iterator[Diagnosis]:
    """Run the checks in order. A check that depends on a failed one is left out."""
    redactor = Redactor(home)
    if faults := list(_config_faults(home)):  # Before the redactor, which needs to read the vault.
        yield from faults
        return
    yield Diagnosis("config", DiagnosisStatus.OK, f"{home / 'config'} is valid")
    database = check_database(home, RunContext.from_env().db)
    yield database
    offline = offline or database.status is DiagnosisStatus.FAILED  # No call could be charged.
    for found in _check_environment(home, root, choice, offline):
        yield found._replace(detail=redactor.clean(found.detail), fix=redactor.clean(found.fix))


def check_database(home: Path, path: Path) -> Diagnosis:
    if not path.exists():
        return Diagnosis("database", DiagnosisStatus.OK, f"the first model call will create {path}")
    try:
        damage = _damage(home, path)
    except MiniOrkError as error:
        return _failure("database", error)
    if damage:
        return Diagnosis("database", DiagnosisStatus.FAILED, f"{path} is damaged: {damage}", MEND)
    return Diagnosis("database", DiagnosisStatus.OK, f"{path} is whole")


def _failure(name: str, error: MiniOrkError) -> Diagnosis:
    span = error.findings[0].span if isinstance(error, FindingsError) else None
    place = f"{display_path(span.file)}:{span.line}: " if span else ""
    return Diagnosis(
        name, DiagnosisStatus.FAILED, place + error.message, error.fix or "mend that, and run doctor again"
    )


def _check_lanes(home: Path, launch: Launcher | None) -> Iterator[Diagnosis]:
    """Check each lane's settings, key, program and price. Given a launcher, also try each one."""
    if not (names := list(provider_entries(home))):
        yield Diagnosis(
            "lanes", DiagnosisStatus.FAILED, "there is no lane", f"add one to {home / 'config/providers.yaml'}"
        )
        return
    lanes = load_lanes(home)
    found = [_check_lane(lanes, name, launch) for name in names]
    yield from found
    yield from (fault for fault in _check_roles(home, lanes) if all(fault.detail != each.detail for each in found))


def _check_roles(home: Path, lanes: Lanes) -> Iterator[Diagnosis]:
    file = home / "config" / "agents.yaml"
    agents = load_checked(file, "agents").data if file.exists() else {}
    names = [name for name in agents.get("lanes", {}) if not name.startswith("x-")]
    names += filter(None, (agents.get(key) for key in ("default_lane", "frontier_lane", "cheap_lane")))
    if not names:
        yield Diagnosis(
            "agents", DiagnosisStatus.NOTE, "no lane is chosen, so runs need --lane", f"set default_lane in {file}"
        )
    for name in dict.fromkeys(names):
        try:
            resolve = lanes.chain if name == agents.get("default_lane") else lanes.named
            resolve(name)
        except MiniOrkError as error:
            yield _failure("agents", error)


def _check_lane(lanes: Lanes, name: str, launch: Launcher | None) -> Diagnosis:
    title = f"lane {name}"
    try:
        spec = lanes.named(name)[0]
    except MiniOrkError as error:
        return _failure(title, error)
    what = " ".join(filter(None, [spec.kind, spec.model]))
    if spec.price is None and not (spec.subscription or spec.reports_cost):
        fix = "give it `price: {input: USD, output: USD}`, for a million tokens, in providers.yaml"
        return Diagnosis(title, DiagnosisStatus.FAILED, f"{what} has no known price, so a capped run refuses it", fix)
    if launch is None or spec.kind == "scripted":
        return Diagnosis(title, DiagnosisStatus.OK, f"{what}, not called")
    with Store(RunContext.from_env().db) as store:
        trial = try_lane(spec, launch, store)
    return Diagnosis(title, *_trial_diagnosis(trial, spec, what))


def _trial_diagnosis(trial: Trial, spec: ProviderSpec, what: str) -> tuple[DiagnosisStatus, str, str]:
    """A refusal fails the lane. A model that only does the wrong thing may do better on real work, so it is a note."""
    if failure := trial.last.failure:
        error, _, fix = trial.last.error.partition("\nFix: ")
        return DiagnosisStatus.FAILED, f"{failure}, on {trial.asked_for}: {error}", fix or _lane_fix(failure, spec)
    cost = f" for {dollars(trial.cost_usd)}" if trial.cost_usd else ""
    answered = f"{what} answered in {trial.seconds:.1f} s{cost}"
    if trial.used_tool is False:
        fix = "set `tools: false` on it in providers.yaml" if spec.tool_calls else "check that it can read files"
        return DiagnosisStatus.NOTE, f"{answered}, but did not read a file with its tools", fix
    if not trial.structured:
        fix = "give planners and reviewers another lane in agents.yaml"
        return DiagnosisStatus.NOTE, f"{answered}, but not with the JSON that was asked for", fix
    shown = "a tool call and a structured reply" if trial.used_tool else "a structured reply"
    return DiagnosisStatus.OK, f"{answered}, with {shown}", ""


def _lane_fix(cause: Failure, spec: ProviderSpec) -> str:
    if cause is not Failure.AUTH:
        return _LANE_FIXES.get(cause, "check the lane's model and other settings in providers.yaml")
    if spec.api_key_env:
        return f"export a valid {spec.api_key_env}, or unset it and run `mini-ork vault set {spec.api_key_env}`"
    return "log in with the agent's own CLI" if spec.subscription else "name its key with api_key_env in providers.yaml"


def _check_commands(root: Path, base: str, project: Project, home: Path, launch: Launcher) -> Iterator[Diagnosis]:
    """Run the project's setup, test and typecheck commands as a verifier would, in a temporary checkout."""
    with tempfile.TemporaryDirectory(prefix="mini-ork-doctor-") as name:
        folder, run_id = Path(name).resolve() / "worktree", f"doctor-{secrets.token_hex(4)}"
        workspace = Workspace(root, folder, run_id, base, project.copy, borrow=not project.setup)
        try:
            yield from _in_workspace(workspace, project, home, launch)
        except MiniOrkError as error:
            yield _failure("setup", error)
        finally:
            workspace.forget()


def _in_workspace(workspace: Workspace, project: Project, home: Path, launch: Launcher) -> Iterator[Diagnosis]:
    if project.setup:
        set_up(project, workspace, home, launch)
        yield Diagnosis("setup", DiagnosisStatus.OK, ", ".join(f"`{task.command}`" for task in project.setup))
    tree = workspace.base_tree
    change = Change(workspace.repository, tree, tree, project.test_paths)
    sites = Sites(workspace, project, home, base_environment(project.env), launch)
    subject, paths = Subject(change, sites, project, Kickoff("", "")), change.files(tree)
    tasks = project.test or find_tests(TreeFiles.of(change, tree), paths, change.is_test)
    if tasks:
        suites, _ = find_suites(change, project._replace(test=tuple(tasks)), None)
        yield from (_check_tests(subject, suite) for suite in suites)
    else:
        status = DiagnosisStatus.NOTE if _holds_only_recipes(paths) else DiagnosisStatus.FAILED
        yield Diagnosis("test", status, "no tests were found", _NO_TESTS)
    for task in project.typecheck or detect_checkers(TreeFiles.of(change, tree), paths):
        report = check_base(subject, task)
        if report.verdict is Result.PASS:
            status = DiagnosisStatus.NOTE if report.already_failing else DiagnosisStatus.OK
            yield Diagnosis(_task_title("typecheck", task), status, report.detail)
        else:
            fix = remedy(report.detail) or "mend `typecheck` in project.yaml"
            yield Diagnosis(_task_title("typecheck", task), DiagnosisStatus.FAILED, report.detail, fix)


def _task_title(key: str, task: Task) -> str:
    return key if task.path == "." else f"{key} {task.path}"


def _check_tests(subject: Subject, suite: Suite) -> Diagnosis:
    with subject.sites.at(subject.change.base) as site:
        result = suite.run(site, Selection(), None)
        red = [test for test in result.tests.values() if test.status.is_red]
        stopped = stopped_tests(subject, site, suite, {test.id: [result.output_of(test)] for test in red})
    status, detail, fix = _suite_diagnosis(result, red, suite)
    if stopped:
        detail = f"is stopped by the sandbox or a missing service in {first_few(list(stopped), _NAMES_SHOWN)}"
        status, fix = (
            DiagnosisStatus.FAILED,
            "\n".join(dict.fromkeys(each for fixes in stopped.values() for each in fixes)),
        )
    if status is not DiagnosisStatus.FAILED:
        revived, setting = lacking_data(subject, suite, [*red, *result.with_status(results.Status.SKIPPED)])
        if revived:
            status, detail, fix = (
                DiagnosisStatus.FAILED,
                f"needs git-ignored files in {first_few(revived, _NAMES_SHOWN)}",
                setting,
            )
    return Diagnosis(_task_title("test", suite.task), status, f"`{suite.task.command}` {detail}", fix)


def _holds_only_recipes(paths: Collection[str]) -> bool:
    """Such a project has no code to test, and its recipes bring their own verifiers."""
    recipes = tuple(path.removesuffix("workflow.yaml") for path in paths if path.endswith("/workflow.yaml"))
    return bool(recipes) and not any(is_code(path) for path in paths if not path.startswith(recipes))


def _suite_diagnosis(result: SuiteResult, red: list[Test], suite: Suite) -> tuple[DiagnosisStatus, str, str]:
    tests = [test for test in result.tests.values() if test.kind is Kind.TEST]
    passed = sum(test.status is results.Status.PASSED for test in tests)
    exits = f"exits {result.code}:\n{clip(result.output, 1500)}"
    if result.missing_tool:
        return DiagnosisStatus.FAILED, exits, _INSTALL
    if result.problem or result.timed_out:
        return DiagnosisStatus.FAILED, f"{exits}\n{result.problem or 'It timed out.'}", "mend `test` in project.yaml"
    if not tests and not result.load_errors and any(step.role is StepRole.RUNNER for step in suite.steps):
        return DiagnosisStatus.FAILED, f"finds no test, and {exits}", _NO_TESTS
    if not tests and red and _SOME_FAIL.search(result.output):
        return (
            DiagnosisStatus.NOTE,
            "already has failing tests. Only its exit code is read, so a patch must mend them all",
            "",
        )
    if not tests and any(test.kind is not Kind.LINT for test in red):
        fix = "mend `test` in project.yaml. If only some tests fail, have it write JUnit XML and name that as `junit`"
        return DiagnosisStatus.FAILED, exits, fix
    if tests and not passed and not red:
        return DiagnosisStatus.FAILED, "skips every test", "see why the tests are skipped in a fresh clone"
    passes = f"passes {passed}" if tests else "passes, by its exit code alone"
    if red:
        return (
            DiagnosisStatus.NOTE,
            f"{passes}; already failing: {first_few([test.id for test in red], _NAMES_SHOWN)}",
            "",
        )
    return DiagnosisStatus.OK, passes, ""


def _damage(home: Path, path: Path) -> str | None:
    if not path.stat().st_size and any(home.glob("runs/*")):  # SQLite would take it for a new database.
        return "it is empty, though there have been runs"
    with Store(path) as store, Store(path, in_memory=True) as fresh:
        if damage := store.damage():
            return damage
        missing = sorted(fresh.schema_names() - store.schema_names())
    return f"it lacks {first_few(missing, 5)}" if missing else None


def _config_faults(home: Path) -> Iterator[Diagnosis]:
    if not (home / "config").is_dir():
        yield Diagnosis("config", DiagnosisStatus.FAILED, f"there is no {home / 'config'}", "run `mini-ork init`")
    errors = [finding for finding in unsilenced(check_home(home)) if finding.severity is Severity.ERROR]
    yield from (_failure("config", FindingsError([finding])) for finding in errors)
    try:
        vault.read_private(home)
    except MiniOrkError as error:
        yield _failure("vault", error)


def _check_environment(home: Path, root: Path, choice: str, offline: bool) -> Iterator[Diagnosis]:
    project, base, launch = load_project(home), None, None
    try:
        version = _git_version(root)
        base = take_base(root, home)
        yield Diagnosis("git", DiagnosisStatus.OK, f"{version}, at {base.head[:10]} in {root}")
    except MiniOrkError as error:
        yield _failure("git", error)
    try:
        yield _check_sandbox(choice)
        launch = sandbox.make_launcher(choice, project, home, root)
    except MiniOrkError as error:
        yield _failure("sandbox", error)
    yield from _check_lanes(home, None if offline else launch)
    if base and launch:
        yield from _check_commands(root, base.commit, project, home, launch)


def _git_version(root: Path) -> str:
    version = git_version(root)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        raise MiniOrkError(f"{version} is too old", "install git 2.30 or later")
    return version


def _check_sandbox(choice: str) -> Diagnosis:
    if choice == "none":
        return Diagnosis("sandbox", DiagnosisStatus.NOTE, "none: commands run with all of your access")
    chosen = sandbox.choose(choice, fresh=True)
    if chosen.flaw:
        return Diagnosis("sandbox", DiagnosisStatus.NOTE, f"{chosen.name} {chosen.flaw}, so `auto` does not take it")
    return Diagnosis("sandbox", DiagnosisStatus.OK, chosen.name)
