"""Finds what a verifier's name stands for, and runs that function, script, command or behavioural check."""

import json
import pkgutil
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork import resources
from mini_ork.config.project import Project
from mini_ork.config.verifiers import find_shared_verifier
from mini_ork.errors import INTERNAL, MiniOrkError
from mini_ork.process.command import Command, Finished, Launcher, run_process, shell
from mini_ork.verify.answers import outcome_of, read_answer
from mini_ork.verify.diagnosis import SandboxedCommand, blame_sandbox
from mini_ork.verify.levels import LevelStatus, from_json
from mini_ork.verify.report import Report, clip, redacted
from mini_ork.verify.subject import DEFAULT_TIMEOUT, Subject
from mini_ork.workflow.derive import with_traits
from mini_ork.workflow.outcome import INTERNAL_ERROR, Blame, Outcome, Result, unverified
from mini_ork.workflow.plan import Node, Verifier

# The function behind each contract in shipped/. It is imported only when it is run.
CHECKS: dict[str, str] = {
    "challenge": "mini_ork.runtime.challenge:challenge",
    "docs_only": "mini_ork.verify.checks.docs:check_docs_only",
    "examples": "mini_ork.verify.checks.docs:check_examples",
    "executed": "mini_ork.verify.checks.coverage:check_executed",
    "find_flaky": "mini_ork.verify.delta.flakiness:find_flaky",
    "links": "mini_ork.verify.checks.docs:check_links",
    "metamorphic": "mini_ork.verify.checks.relations:check_relations",
    "steady": "mini_ork.verify.delta.flakiness:check_steady",
    "typecheck": "mini_ork.verify.checks.typecheck:check_types",
    "test": "mini_ork.verify.delta.judge:check_fix",
    "preserve": "mini_ork.verify.delta.judge:check_preserved",
    "tests_red": "mini_ork.verify.delta.judge:check_red",
    "tests_green": "mini_ork.verify.delta.judge:check_green",
    "upgraded": "mini_ork.verify.delta.upgrade:check_upgraded",
}
FUNCTION = "function"  # The kind of a verifier that one of the engine's own plans gives by its function.
LLM_JUDGE = "llm_judge"  # The kind of a verifier that asks a model. It has nothing to do with the judge in delta/.
NO_PATCH = Outcome(Result.VACUOUS, "vacuous", "It judges a patch, and this recipe makes none.")
_OBSERVER = Path(__file__).parent / "checks/behavioral_guest.py"
# Under -I a --user install is not importable. This loads the engine by its location and adds no folder to sys.path.
_BOOTSTRAP = """\
import importlib.util, runpy, sys
spec = importlib.util.spec_from_file_location("mini_ork", sys.argv[1])
sys.modules["mini_ork"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["mini_ork"])
runpy.run_path(sys.argv[2], run_name="__main__")
"""


class BoundVerifier(NamedTuple):
    """A verifier's contract, with the script or the function that carries it out."""

    contract: Verifier
    script: Path | None = None
    check: str = ""  # A shipped verifier's function, as `module:name`.

    @property
    def observes(self) -> bool:
        return "checks" in self.contract.settings

    @property
    def shipped(self) -> bool:
        return bool(self.check)

    @property
    def needs_run(self) -> bool:
        """Whether its function asks a model, and so takes the run's step as well as the subject."""
        return self.check.startswith("mini_ork.runtime.")


class ScriptContext(NamedTuple):
    """Where a script, a command or a behavioural verifier runs. `repo` is the root of the user's checkout."""

    workspace: Path
    run_dir: Path
    env: Mapping[str, str]
    repo: Path
    project: Project
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    timeout: float | None = None  # The node's own, which outranks the contract's.
    cancel: threading.Event | None = None
    launch: Launcher = run_process
    clean: Callable[[str], str] = str  # Redacts the keys that the home knows.
    base_checkout: Callable[[], AbstractContextManager[Path]] | None = None  # Made only if it is asked for.


class VerifierRun(NamedTuple):
    """What one run of a verifier gave. `report` is the JSON object that decided its outcome."""

    outcome: Outcome
    stdout: str
    stderr: str
    code: int
    seconds: float
    report: dict[str, Any]


def bind(verifier: Verifier, recipe: Path, home: Path) -> BoundVerifier:
    """Finds what runs for a plan's verifier: the recipe's entry, else the home's, else the shipped one."""
    if verifier.kind == FUNCTION:
        return BoundVerifier(verifier, check=verifier.settings["check"])
    contract, folder = (verifier, recipe) if verifier.script or verifier.local else _shared(verifier.name, home)
    if folder == resources.VERIFIERS:
        return BoundVerifier(contract, check=CHECKS[contract.name])
    script = (folder / contract.script).absolute() if contract.script else None
    if script and not script.is_file():
        raise MiniOrkError(f'the script of verifier "{verifier.name}" is missing: {script}', "restore that file")
    return BoundVerifier(contract if contract.local else _inherit(contract), script)


def reviewer_node(contract: Verifier, host: Node | None = None) -> Node:
    """The reviewer node that an `llm_judge` verifier amounts to. The time, retries and variables of `host` apply."""
    node = (host or Node("", ""))._replace(name=contract.name, type="reviewer", judges=True, edits=False, outputs=())
    minutes = node.timeout_minutes or (contract.timeout_seconds or 600) / 60
    return with_traits(node._replace(lane=contract.settings.get("model_lane"), prompt=None, timeout_minutes=minutes))


def run_shipped(bound: BoundVerifier, subject: Subject | None) -> VerifierRun:
    """Calls a shipped verifier's function. There is no subject in a run that makes no patch."""
    name, began = bound.contract.name, time.monotonic()
    if subject is None:
        return VerifierRun(NO_PATCH._replace(source=name), "", "", 0, 0.0, {})
    reason = ""
    try:
        report: Report = pkgutil.resolve_name(bound.check)(subject)
    except MiniOrkError as error:
        report = Report(Result.UNVERIFIED, error.detail)
    except Exception:  # Neither the work's fault nor the user's.
        report, reason = Report(Result.UNVERIFIED, f"{INTERNAL}:\n{traceback.format_exc()}"), INTERNAL_ERROR
    run = reported(bound.contract, subject, report, began)
    return run._replace(outcome=run.outcome._replace(reason=reason or run.outcome.reason))


def reported(contract: Verifier, subject: Subject, report: Report, began: float) -> VerifierRun:
    """A shipped verifier's report, redacted, with the log of its commands."""
    answer = redacted(report.to_json(), subject.clean)
    outcome = shipped_outcome(contract, answer)
    log, code = subject.clean("\n".join(subject.sites.log)), int(outcome.result is Result.FAIL)
    return VerifierRun(outcome, json.dumps(answer, indent=2), log, code, time.monotonic() - began, answer)


def run_verifier(bound: BoundVerifier, context: ScriptContext) -> VerifierRun:
    """Runs a script, a command or a behavioural verifier."""
    name = bound.contract.name
    if bound.contract.kind == LLM_JUDGE:
        refusal = unverified("unsupported_kind", "A model judges only inside a run, which pays for it.")
        return VerifierRun(refusal._replace(source=name), "", "", 0, 0.0, {})
    sandboxed = SandboxedCommand(_command(bound, context), context.launch, context.repo, context.project.sandbox)
    finished = _run_behavioral(bound, context, sandboxed) if bound.observes else context.launch(sandboxed.command)
    outcome, report = read_answer(finished, bound.contract.pass_codes)
    outcome = _held_to_levels(blame_sandbox(outcome, sandboxed), report, bound.contract.allow_vacuous)._replace(
        source=name
    )
    if bound.observes:
        report.pop("exchanges", None)  # They are in the evidence, and too large for state.db.
    return VerifierRun(outcome, finished.stdout, finished.stderr, finished.code, finished.seconds, report)


def shipped_outcome(contract: Verifier, report: dict[str, Any]) -> Outcome:
    """What a Report, in its JSON form, means for the run."""
    outcome = outcome_of(Result(report["verdict"]), clip(report["detail"]), report["revisable"])
    return _held_to_levels(outcome, report, contract.allow_vacuous)._replace(source=contract.name)


def _shared(name: str, home: Path) -> tuple[Verifier, Path]:
    if found := find_shared_verifier(name, home):
        return found
    raise MiniOrkError(f'no verifier is named "{name}"', f"add verifiers/{name}.py to the recipe or to {home}")


def _inherit(contract: Verifier) -> Verifier:
    shipped = find_shared_verifier(contract.name, None)
    return contract._replace(allow_vacuous=shipped[0].allow_vacuous) if shipped else contract


def _held_to_levels(outcome: Outcome, report: dict[str, Any], allow_vacuous: bool) -> Outcome:
    """An answer that would let the work be accepted cannot also refute a level."""
    accepts = outcome.result is Result.PASS or (outcome.result is Result.VACUOUS and allow_vacuous)
    claims = from_json(report.get("levels")).items()
    refuted = [
        f"{name} is REFUTED. {level.detail}".strip() for name, level in claims if level.status is LevelStatus.REFUTED
    ]
    return Outcome(Result.FAIL, "failed", "\n".join(refuted), blame=Blame.WORK) if accepts and refuted else outcome


def _run_behavioral(bound: BoundVerifier, context: ScriptContext, sandboxed: SandboxedCommand) -> Finished:
    """A behavioural verifier's answer, in the form that a script would give it."""
    from mini_ork.verify.checks.behavioral import BehavioralRun

    began = time.monotonic()
    behavior = BehavioralRun(bound.contract.settings, sandboxed, context.base_checkout, context.clean)
    report = behavior.report()
    answer = {"verdict": report.verdict, "detail": report.detail, "exchanges": behavior.exchanges()}
    return Finished(
        0, json.dumps(answer, indent=2), behavior.redact(behavior.observed.log), time.monotonic() - began, False
    )


def _command(bound: BoundVerifier, context: ScriptContext) -> Command:
    code = (resources.PACKAGE,) if bound.observes else (bound.script.parent,) if bound.script else ()
    return Command(
        _argv(bound),
        context.workspace,
        context.env,
        context.timeout or bound.contract.timeout_seconds or DEFAULT_TIMEOUT,
        cancel=context.cancel,
        readable=(*context.readable, *code),
        writable=(*context.writable, context.run_dir),
    )


def _argv(bound: BoundVerifier) -> Sequence[str]:
    if bound.observes:
        return [sys.executable, "-I", "-c", _BOOTSTRAP, str(resources.PACKAGE / "__init__.py"), str(_OBSERVER)]
    if bound.contract.command or bound.script is None:
        return shell(bound.contract.command or "")
    interpreter = {".py": [sys.executable], ".sh": ["bash"]}.get(bound.script.suffix, [])
    return [*interpreter, str(bound.script)]
