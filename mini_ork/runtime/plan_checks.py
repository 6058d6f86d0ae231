"""Run the checks that a planner wrote, on work that the contract's verifiers have passed.

A model may have written a check wrongly. So one that could not run does not count, and a failing one earns the work
one more round, after which a person decides.
"""

import json
import re
from typing import Any

from mini_ork.planning.form import Form
from mini_ork.planning.validation import complaints
from mini_ork.process.command import Command, Finished, shell
from mini_ork.runtime.planned import form_of
from mini_ork.runtime.questions import ask, on_rejection
from mini_ork.runtime.session import Session
from mini_ork.runtime.step_context import StepContext
from mini_ork.state import inbox
from mini_ork.state.checks import failed_before, record_gate
from mini_ork.state.evidence import digest_of
from mini_ork.verify.diagnosis import SandboxedCommand, blame_sandbox
from mini_ork.verify.environment import GUEST
from mini_ork.verify.report import CANNOT_START, clip
from mini_ork.workflow.outcome import Outcome, Result, failed
from mini_ork.workflow.plan import Gate

SOURCE = "plan checks"
MAX_CHECKS = 20
SECONDS = 300.0
_PLAIN_WORDS = re.compile(r"[\w .,()']+")
_ONLY_IN_PROSE = frozenset({"the", "that", "should", "must", "sure", "is", "are", "it", "still", "whether"})
# How shells, interpreters and test runners say that the line names something that is not there, or is malformed.
_NEVER_BEGAN = re.compile(
    r"command not found|: not found$|No such file|No module named|Cannot find module|can't open file"
    r"|No rule to make target|Missing script|no test target|no tests? (ran|found|to run)|^Ran 0 tests"
    r"|ERROR: (file or directory )?not found|unittest\.loader\._FailedTest|^usage:|Read-only file system"
    r"|(unrecognized|unknown|invalid|unexpected) (option|argument|flag|command)|is not a git command|cannot import name"
    r"|sh: .{0,40}(syntax error|unexpected|too many arguments|operator expected)"
    r'|File "<string>", line \d+.*\n(.*\n){0,3}(Syntax|Indentation|Name)Error',
    re.IGNORECASE | re.MULTILINE,
)


def plan_veto(step: StepContext) -> Outcome | None:
    """The first check that ran and failed. What became of the others goes into the run's notes."""
    session, notes = step.session, []
    found = _plan(session)
    if not (checks := checks_in(found)):
        return None
    refusal = _refusal(session, found)
    for number, check in enumerate(checks[:MAX_CHECKS], 1):
        line = line_of(check)
        outcome = _judge(step, line, number) if line and not refusal else _not_run(refusal if line else "it is prose")
        notes.append(f"plan check {number} {outcome.reason}: {' '.join((line or _words(check)).split())}")
        if outcome.result in (Result.FAIL, Result.BLOCKED):
            _record(step, _gate(number), "fail" if outcome.result is Result.FAIL else "defer", notes)
            return outcome
    _record(step, Gate(SOURCE), "pass", notes)
    return None


def checks_in(plan: Any) -> list[Any]:
    checks = plan.get("checks") if isinstance(plan, dict) else None
    return checks if isinstance(checks, list) else []


def line_of(check: Any) -> str | None:
    """The shell line to run. None for prose, wherever it is written."""
    line = check.get("run") if isinstance(check, dict) else None
    if not isinstance(line, str) or "\0" in line or len(line) > 10_000:
        return None
    prose = _PLAIN_WORDS.fullmatch(line) and _ONLY_IN_PROSE & set(line.partition("'")[0].lower().split())
    return None if prose else re.sub(r"\A`([^`]*)`\Z", r"\1", line.strip()) or None


def why_it_did_not_run(finished: Finished) -> str | None:
    if finished.timed_out:
        return "it timed out"
    if finished.code in CANNOT_START:
        return f"it could not start (exit {finished.code})"
    said = finished.code and _NEVER_BEGAN.search(f"{finished.stdout[-20_000:]}\n{finished.stderr[-20_000:]}")
    return f"it could not start ({said[0].splitlines()[-1].strip(': ')})" if said else None


def _gate(number: int) -> Gate:
    return Gate(SOURCE, str(number))


def _record(step: StepContext, gate: Gate, result: str, notes: list[str]) -> None:
    record_gate(step.session.store, step.session.row.id, step.name, step.round, gate, result, "\n".join(notes))


def _judge(step: StepContext, line: str, number: int) -> Outcome:
    store, row, subject = step.session.store, step.session.row, f"plan check {digest_of(line.encode(errors='replace'))}"
    if subject in inbox.approved_subjects(store, row.root_id, inbox.InboxKind.CHECK):
        return _not_run("a person set it aside")
    if (outcome := _run(step, line, number)).result is not Result.FAIL:
        return outcome
    failure = outcome._replace(source=SOURCE, reason="plan_check_failed", digest=step.digest())
    if step.start.would_retry(failure) and not failed_before(store, row.id, _gate(number), step.round):
        return failure
    return _ask_a_person(step, subject, failure)


def _ask_a_person(step: StepContext, subject: str, failure: Outcome) -> Outcome:
    session, evidence = step.session, str(step.session.run_dir / failure.evidence)
    summary = f"the verifiers passed the work and a check of the plan did not: approve if it is wrong. {failure.detail}"
    question = inbox.Question(
        session.row.id,
        step.name,
        inbox.InboxKind.CHECK,
        subject,
        failure.digest,
        summary,
        evidence,
        on_rejection(step, failure),
    )
    if (item := ask(session, question)).status == inbox.InboxStatus.REJECTED:
        return failure._replace(detail=f"{failure.detail}\nA person upheld the check. {item.note}")
    return failure._replace(result=Result.BLOCKED, reason="plan_check_in_doubt", detail=summary)


def _plan(session: Session) -> Any:
    try:
        return json.loads(session.evidence.text(session.plan_name) or "")
    except (ValueError, RecursionError):
        return None


def _words(check: Any) -> str:
    return check if isinstance(check, str) else json.dumps(check, ensure_ascii=False)


def _refusal(session: Session, found: Any) -> str:
    if session.options.sandbox == "none":
        return "there is no sandbox"
    planner = session.plan.planner_node
    form = form_of(session.plan, session.recipe, planner) if planner else Form()
    return "the plan is not valid" if complaints(found, form) else ""


def _not_run(why: str) -> Outcome:
    return Outcome(Result.SKIPPED, f"does not count, as {why}")


def _run(step: StepContext, line: str, number: int) -> Outcome:
    session, workspace, bindings = step.session, step.workspace, step.session.bindings
    shown = (path for path in session.evidence.records() if not (path.startswith("evidence/") or bindings.hides(path)))
    with workspace.lease() as checkout:
        readable = (checkout, *workspace.borrowed, GUEST, *(session.run_dir / path for path in shown))
        env = step.in_project(step.environment(None), checkout)
        command = Command(shell(line), checkout, env, SECONDS, cancel=step.cancel)
        command = command._replace(readable=readable, writable=(checkout,) if workspace.tree else ())
        finished = bindings.launch(command)
        said = f"$ {line}\n{finished.stdout}{finished.stderr}"
        evidence = step.evidence_path(f"plan-check-{number}.log")
        session.evidence.write(evidence, said)
        if why := why_it_did_not_run(finished):
            return _not_run(why)
        if not finished.code:
            return Outcome(Result.PASS, "passed")
        outcome = failed("failed", f"A check of the plan exited {finished.code}.\n{clip(said)}")
        outcome = blame_sandbox(
            outcome, SandboxedCommand(command, bindings.launch, session.project_dir, bindings.project.sandbox)
        )
    return outcome._replace(evidence=evidence) if outcome.result is Result.FAIL else _not_run("the sandbox stopped it")
