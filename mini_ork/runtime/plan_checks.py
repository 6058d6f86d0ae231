"""The plan's own checks, on work that the contract has passed."""

import json
from typing import Any

from mini_ork.dispatch.process import Command, shell
from mini_ork.planning.checks import SECONDS, checks_in, line_of, why_it_did_not_run
from mini_ork.planning.faults import complaints
from mini_ork.planning.form import Form
from mini_ork.runtime.commands import environment_for
from mini_ork.runtime.live import LiveRun
from mini_ork.runtime.planned import form_of, planner_of
from mini_ork.runtime.session import Session
from mini_ork.state.checks import record_gate
from mini_ork.verify.report import clip
from mini_ork.verify.withheld import Scene, excuse
from mini_ork.workflow.outcome import Outcome, Result, failed
from mini_ork.workflow.plan import Gate

SOURCE = "plan checks"
MAX_CHECKS = 20


def plan_veto(run: LiveRun) -> Outcome | None:
    """The first check that ran and failed. What became of the others goes into the run's notes."""
    session, notes, veto = run.session, [], None
    found = _plan(session)
    if not (checks := checks_in(found)):
        return None
    refusal = _refusal(session, found)
    for number, check in enumerate(checks[:MAX_CHECKS], 1):
        line = line_of(check)
        outcome = _run(run, line, number) if line and not refusal else _not_run(refusal if line else "it is prose")
        notes.append(f"plan check {number} {outcome.reason}: {' '.join((line or _words(check)).split())}")
        if outcome.result is Result.FAIL:
            veto = outcome._replace(source=SOURCE, reason="plan_check_failed")
            break
    result = "fail" if veto else "pass"
    record_gate(session.store, session.row.id, run.name, run.start.round, Gate(SOURCE), result, "\n".join(notes))
    return veto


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
    planner = planner_of(session.plan)
    form = form_of(session.plan, session.recipe, planner) if planner else Form()
    return "the plan is not valid" if complaints(found, form) else ""


def _not_run(why: str) -> Outcome:
    return Outcome(Result.SKIPPED, f"does not count, as {why}")


def _run(run: LiveRun, line: str, number: int) -> Outcome:
    session, desk, bindings = run.session, run.desk, run.session.bindings
    shown = (path for path in session.evidence.records() if not (path.startswith("evidence/") or bindings.hides(path)))
    with desk.lease() as workspace:
        readable = (workspace, *desk.borrowed, *(session.run_dir / path for path in shown))
        command = Command(shell(line), workspace, environment_for(run, None), SECONDS, cancel=run.cancel)
        command = command._replace(readable=readable, writable=(workspace,) if desk.tree else ())
        finished = bindings.launch(command)
        said = f"$ {line}\n{finished.stdout}{finished.stderr}"
        session.evidence.write(evidence := run.evidence_path(f"plan-check-{number}.log"), said)
        if why := why_it_did_not_run(finished):
            return _not_run(why)
        if not finished.code:
            return Outcome(Result.PASS, "passed")
        outcome = failed("failed", f"A check of the plan exited {finished.code}.\n{clip(said)}")
        outcome = excuse(outcome, Scene(command, bindings.launch, session.project_dir, bindings.project.sandbox))
    return outcome._replace(evidence=evidence) if outcome.result is Result.FAIL else _not_run("the sandbox stopped it")
