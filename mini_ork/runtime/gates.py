"""Evaluate a step's gate. A gate that defers becomes a question in the inbox, and a person's answer settles it."""

from __future__ import annotations

import math
from typing import Any
from urllib.parse import quote

from mini_ork.gates.gate_registry import DEFER, FAIL, PASS, Answer, evaluate_gate
from mini_ork.runtime.questions import ask, on_rejection, standing_review
from mini_ork.runtime.step_context import StepContext
from mini_ork.runtime.verifiers import subject_of
from mini_ork.state import inbox
from mini_ork.state.checks import record_gate
from mini_ork.state.costs import spent
from mini_ork.workflow.outcome import Blame, Outcome, Result
from mini_ork.workflow.plan import Gate, Role

_RESULTS = {PASS: (Result.PASS, "passed"), FAIL: (Result.FAIL, "gate_failed"), DEFER: (Result.BLOCKED, "gate_deferred")}


def ask_gate(step: StepContext, gate: Gate) -> Outcome:
    session = step.session
    context = _context(step)
    answer = _evaluate(step, gate, context)
    if answer == DEFER and gate.type == "budget_gate" and not gate.condition:
        step.blocked_by_cap(session.ledger.run_subject, answer.why)
    elif answer == DEFER:
        answer = _ask_a_person(step, gate, answer, context["path"])
    record_gate(session.store, session.row.id, step.name, step.round, gate, str(answer), answer.why)
    result, reason = _RESULTS[answer]
    blame = Blame.BUDGET if gate.type == "budget_gate" else Blame.WORK
    return Outcome(result, reason, answer.why if answer != PASS else "", gate.type, blame)


def _evaluate(step: StepContext, gate: Gate, context: dict[str, Any]) -> Answer:
    answer = evaluate_gate(gate, context, step.session.context, lambda: subject_of(step, None))
    if why := step.session.bindings.redactor.clean(answer.why):
        step.evidence.write(step.evidence_path(f"{quote(gate.type, safe='')}.txt"), f"{answer}\n{why}\n")
    return Answer(answer, why)


def _context(step: StepContext) -> dict[str, Any]:
    session, node = step.session, step.start.step.node
    outputs = [session.run_dir / output.path for output in (node.outputs if node else ())]
    there = (path for path in (session.artifact.path, *outputs) if path.exists())
    return {
        "path": str(next(there, session.artifact.path)),
        "outputs": list(map(str, outputs)),
        "run_id": session.row.id,
        "run_dir": str(session.run_dir),
        "node": step.name,
        "round": step.round,
        "task_class": session.row.task_class,
        "workspace": str(step.workspace.path),
        "changed": step.workspace.changed(),
        "scope": session.bindings.kickoff.scope,
        "spent_usd": spent(session.store, session.row.root_id),
        "budget_cap_usd": cap if math.isfinite(cap := session.ledger.run_cap) else None,
    }


def _ask_a_person(step: StepContext, gate: Gate, deferred: Answer, evidence: str) -> Answer:
    subject = " ".join(filter(None, (gate.type, gate.condition, step.item)))
    kind = inbox.InboxKind.HUMAN if gate.type == "human_gate" else inbox.InboxKind.GATE
    digest = step.digest()
    leads_to = on_rejection(step, Outcome(Result.FAIL, "gate_failed", source=gate.type, digest=digest))
    question = inbox.Question(step.session.row.id, step.name, kind, subject, digest, deferred.why, evidence, leads_to)
    # A grant, an acceptance and a delivery are approved for the whole artifact, byte for byte.
    is_review = kind is inbox.InboxKind.HUMAN and gate in step.start.step.gates and step.start.step.role is Role.NODE
    item = (standing_review(step, subject) if is_review else None) or ask(step.session, question)
    if item.status == inbox.InboxStatus.APPROVED:
        return Answer(PASS, f"approved in inbox item {item.id}")
    if item.status == inbox.InboxStatus.REJECTED:
        return Answer(FAIL, f"A person rejected the work. {item.note}".strip())
    return deferred
