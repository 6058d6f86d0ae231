"""Ask a gate about a step. One that defers becomes a question in the inbox, and a person's answer settles it."""

from __future__ import annotations

import math
from typing import Any
from urllib.parse import quote

from mini_ork.gates.gate_registry import DEFER, FAIL, PASS, Answer, evaluate_gate
from mini_ork.runtime.budget import blocked_by
from mini_ork.runtime.step import LiveRun
from mini_ork.state import inbox
from mini_ork.state.checks import record_gate
from mini_ork.state.costs import spent
from mini_ork.workflow.outcome import Blame, Outcome, Result
from mini_ork.workflow.plan import Gate

_RESULTS = {PASS: (Result.PASS, "passed"), FAIL: (Result.FAIL, "gate_failed"), DEFER: (Result.BLOCKED, "gate_deferred")}


def ask_gate(run: LiveRun, gate: Gate) -> Outcome:
    session = run.session
    context = _context(run)
    answer = _evaluate(run, gate, context)
    if answer == DEFER and gate.type == "budget_gate" and not gate.condition:
        blocked_by(run, session.ledger.run_subject, answer.why)
    elif answer == DEFER:
        answer = _ask_a_person(run, gate, answer, context["path"])
    record_gate(session.store, session.row.id, run.name, run.start.round, gate, str(answer), answer.why)
    result, reason = _RESULTS[answer]
    blame = Blame.BUDGET if gate.type == "budget_gate" else Blame.WORK
    return Outcome(result, reason, answer.why if answer != PASS else "", gate.type, blame)


def _evaluate(run: LiveRun, gate: Gate, context: dict[str, Any]) -> Answer:
    from mini_ork.runtime.verifiers import subject_of

    answer = evaluate_gate(gate, context, run.session.context, lambda: subject_of(run, None))
    if why := run.session.bindings.redactor.clean(answer.why):
        run.session.evidence.write(run.evidence_path(f"{quote(gate.type, safe='')}.txt"), f"{answer}\n{why}\n")
    return Answer(answer, why)


def _context(run: LiveRun) -> dict[str, Any]:
    session, node = run.session, run.start.step.node
    outputs = [session.run_dir / output.path for output in (node.outputs if node else ())]
    there = (path for path in (session.artifact.path, *outputs) if path.exists())
    return {
        "path": str(next(there, session.artifact.path)),
        "outputs": list(map(str, outputs)),
        "run_id": session.row.id,
        "run_dir": str(session.run_dir),
        "node": run.name,
        "round": run.start.round,
        "task_class": session.row.task_class,
        "workspace": str(run.desk.path),
        "changed": run.desk.changed(),
        "scope": session.bindings.kickoff.scope,
        "spent_usd": spent(session.store, session.row.root_id),
        "budget_cap_usd": cap if math.isfinite(cap := session.ledger.run_cap) else None,
    }


def _ask_a_person(run: LiveRun, gate: Gate, deferred: Answer, evidence: str) -> Answer:
    subject = " ".join(filter(None, (gate.type, gate.condition, run.item)))
    kind = inbox.InboxKind.HUMAN if gate.type == "human_gate" else inbox.InboxKind.GATE
    question = inbox.Question(run.session.row.id, run.name, kind, subject, run.digest(), deferred.why, evidence)
    item = inbox.ask(run.session.store, question)
    if item.status == inbox.InboxStatus.APPROVED:
        return Answer(PASS, f"approved in inbox item {item.id}")
    if item.status == inbox.InboxStatus.REJECTED:
        return Answer(FAIL, f"A person rejected the work. {item.note}".strip())
    return deferred
