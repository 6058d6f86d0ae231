"""Runs one verifier on the work and reads its answer."""

import json
import pkgutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork import resources
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import Project, Task
from mini_ork.dispatch.process import Command, Finished, Launcher, run_process, shell
from mini_ork.errors import INTERNAL, MiniOrkError
from mini_ork.verify.answers import outcome_of, read_answer
from mini_ork.verify.baseline_cache import launch_remembering
from mini_ork.verify.bytecode import leave_bytecode
from mini_ork.verify.job import Job
from mini_ork.verify.left_data import Fresh, review_idle
from mini_ork.verify.levels import Status, from_json
from mini_ork.verify.registry import Bound
from mini_ork.verify.report import Report, clip
from mini_ork.verify.subject import DEFAULT_TIMEOUT, Subject
from mini_ork.verify.withheld import Scene, excuse, review
from mini_ork.workflow.outcome import INTERNAL_ERROR, Blame, Outcome, Result, unverified
from mini_ork.workflow.plan import Verifier

NO_PATCH = Outcome(Result.VACUOUS, "vacuous", "It judges a patch, and this recipe makes none.")
_RERUN = Bound(Verifier("rerun", timeout_seconds=3600), Path(__file__).with_name("rerun.py"), shipped=True)
# Under -I a --user install is not importable. This loads the engine by its location and adds no folder to sys.path.
_BOOTSTRAP = """\
import importlib.util, runpy, sys
spec = importlib.util.spec_from_file_location("mini_ork", sys.argv[1])
sys.modules["mini_ork"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["mini_ork"])
runpy.run_path(sys.argv[2], run_name="__main__")
"""


class ScriptContext(NamedTuple):
    """Where a verifier's script runs. `workspace`, `base` and `repo` (the user's checkout) are repository roots."""

    workspace: Path
    run_dir: Path
    env: Mapping[str, str]
    repo: Path
    project: Project
    kickoff: Kickoff
    base: Path | None = None  # Shipped verifiers write to it.
    diff: Path | None = None
    changed: tuple[str, ...] = ()
    tree: str = ""
    base_tree: str = ""
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    timeout: float | None = None  # The node's own, which outranks the contract's.
    cancel: threading.Event | None = None
    launch: Launcher = run_process
    clean: Callable[[str], str] = str  # Strikes the keys that the home knows.
    cache: Path | None = None  # For the base's test results. No command may be able to write there.
    base_checkout: Callable[[], AbstractContextManager[Path]] | None = None  # Made only if it is asked for.
    fresh: Fresh | None = None  # Gives another checkout of the base.


class Answer(NamedTuple):
    outcome: Outcome
    stdout: str
    stderr: str
    code: int
    seconds: float
    report: dict[str, Any]


def run_shipped(bound: Bound, subject: Subject | None) -> Answer:
    """Calls a shipped verifier's function. There is no subject in a run that makes no patch."""
    name, began = bound.contract.name, time.monotonic()
    if subject is None:
        return Answer(NO_PATCH._replace(source=name), "", "", 0, 0.0, {})
    reason = ""
    try:
        report: Report = pkgutil.resolve_name(bound.check)(subject)
    except MiniOrkError as error:
        report = Report(Result.UNVERIFIED, error.detail)
    except Exception:  # Neither the work's fault nor the user's.
        report, reason = Report(Result.UNVERIFIED, f"{INTERNAL}:\n{traceback.format_exc()}"), INTERNAL_ERROR
    told = _redacted(report.to_json(), subject.clean)
    outcome = shipped_outcome(bound.contract, told)
    outcome = outcome._replace(reason=reason or outcome.reason)
    log, code = subject.clean("\n".join(subject.sites.log)), int(outcome.result is Result.FAIL)
    return Answer(outcome, json.dumps(told, indent=2), log, code, time.monotonic() - began, told)


def shipped_outcome(contract: Verifier, report: dict[str, Any]) -> Outcome:
    """What a Report, in its JSON form, means for the run."""
    outcome = outcome_of(Result(report["verdict"]), clip(report["detail"]), report["revisable"])
    return _held_to_levels(outcome, report, contract.allow_vacuous)._replace(source=contract.name)


def _redacted(value: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _redacted(each, clean) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(each, clean) for each in value]
    return clean(str(value)) if isinstance(value, str) else value


def run_verifier(bound: Bound, subject: ScriptContext) -> Answer:
    name = bound.contract.name
    if refusal := _refusal(bound, subject):
        return Answer(refusal._replace(source=name), "", "", 0, 0.0, {})
    scene = Scene(_command(bound, subject), subject.launch, subject.repo, subject.project.sandbox)
    finished = _observed(bound, subject, scene) if bound.observes else launch_remembering(bound, scene.command, subject)
    outcome, report = read_answer(finished, bound.contract.pass_codes)
    if not _is_shipped(bound):
        outcome = excuse(outcome, scene)
    elif outcome.detail.startswith(INTERNAL) or (not report and finished.stderr.startswith("Traceback")):
        outcome = unverified(INTERNAL_ERROR, outcome.detail)
    elif amended := review(report, scene) or _with_left_data(report, subject):
        finished = finished._replace(stdout=json.dumps(amended, indent=2))
        outcome, report = read_answer(finished, bound.contract.pass_codes)
    elif not report and outcome.result is not Result.UNVERIFIED:
        outcome = unverified("no_report", f"It ended without a report.\n{outcome.detail}")
    outcome = _held_to_levels(outcome, report, bound.contract.allow_vacuous)._replace(source=name)
    if bound.observes:
        report.pop("exchanges", None)  # They are in the evidence, and too large for state.db.
    return Answer(outcome, finished.stdout, finished.stderr, finished.code, finished.seconds, report)


def _with_left_data(report: dict[str, Any], subject: ScriptContext) -> dict[str, Any]:
    if not (subject.fresh and report.get("idle")) or report["verdict"] == Result.FAIL:
        return {}

    def rerun(checkout: Path) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(prefix="mini-ork-rerun-") as folder:
            apart = subject._replace(workspace=checkout, base=checkout, run_dir=Path(folder), writable=())
            job = _job(apart, checkout)._replace(idle=report["idle"])
            return read_answer(subject.launch(_command(_RERUN, apart)._replace(stdin=job.to_json())), (0,))[1]

    return review_idle(report, subject.repo, subject.project.copy, subject.fresh, rerun)


def _held_to_levels(outcome: Outcome, report: dict[str, Any], allow_vacuous: bool) -> Outcome:
    """An answer that would let the work be accepted cannot also refute a level."""
    accepts = outcome.result is Result.PASS or (outcome.result is Result.VACUOUS and allow_vacuous)
    claims = from_json(report.get("levels")).items()
    refuted = [f"{name} is REFUTED. {level.detail}".strip() for name, level in claims if level.status is Status.REFUTED]
    return Outcome(Result.FAIL, "failed", "\n".join(refuted), blame=Blame.WORK) if accepts and refuted else outcome


def _observed(bound: Bound, subject: ScriptContext, scene: Scene) -> Finished:
    """A behavioural verifier's answer, in the form that a script would give it."""
    from mini_ork.verify.behavioral import Trial

    began, trial = time.monotonic(), Trial(bound.contract.settings, scene, subject.base_checkout, subject.clean)
    report = trial.report()
    told = {"verdict": report.verdict, "detail": report.detail, "exchanges": trial.exchanges()}
    return Finished(0, json.dumps(told, indent=2), trial.struck(trial.observed.log), time.monotonic() - began, False)


def _is_shipped(bound: Bound) -> bool:
    return bound.shipped and not bound.contract.command


def _refusal(bound: Bound, subject: ScriptContext) -> Outcome | None:
    if bound.contract.kind == "llm_judge":
        return unverified("unsupported_kind", "A model judges only inside a run, which pays for it.")
    if _is_shipped(bound) and subject.base is None:
        return NO_PATCH
    return None


def _command(bound: Bound, subject: ScriptContext) -> Command:
    base = subject.base if _is_shipped(bound) else None
    code = (resources.PACKAGE,) if base or bound.observes else (bound.script.parent,) if bound.script else ()
    return Command(
        _argv(bound),
        subject.workspace,
        subject.env,
        subject.timeout or bound.contract.timeout_seconds or DEFAULT_TIMEOUT,
        stdin=_job(subject, base).to_json() if base else "",
        cancel=subject.cancel,
        readable=(*subject.readable, *code),
        writable=(*subject.writable, subject.run_dir, *([subject.workspace, base] if base else [])),
    )


def _argv(bound: Bound) -> Sequence[str]:
    if bound.observes:
        return _in_engine(Path(__file__).with_name("behavioral_guest.py"))
    if bound.contract.command or bound.script is None:
        return shell(bound.contract.command or "")
    if bound.shipped:
        return _in_engine(bound.script)
    interpreter = {".py": [sys.executable], ".sh": ["bash"]}.get(bound.script.suffix, [])
    return [*interpreter, str(bound.script)]


def _in_engine(script: Path) -> Sequence[str]:
    leave_bytecode()
    return [sys.executable, "-I", "-c", _BOOTSTRAP, str(resources.PACKAGE / "__init__.py"), str(script)]


def _job(subject: ScriptContext, base: Path) -> Job:
    project, kickoff = subject.project, subject.kickoff
    test = (Task(".", kickoff.test_command),) if kickoff.test_command else project.test
    relations = (*project.relations, *kickoff.relations)
    places = (subject.workspace, base, subject.repo)
    return Job(*places, subject.changed, test, project.typecheck, relations, kickoff.outdated_tests)
