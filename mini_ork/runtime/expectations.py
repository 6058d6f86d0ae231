"""Existing tests whose expectations a patch changed. The implementer hears of them once, and then a person decides."""

import json
from collections.abc import Mapping
from textwrap import indent
from typing import Any

from mini_ork.runtime.questions import ask
from mini_ork.runtime.reaccepting import is_recheck
from mini_ork.runtime.step_context import StepContext
from mini_ork.state import inbox
from mini_ork.state.checks import Check
from mini_ork.state.evidence import digest_of
from mini_ork.state.runs import VERIFICATION
from mini_ork.verify.execution import shipped_outcome
from mini_ork.verify.levels import Level, LevelStatus, to_json
from mini_ork.verify.report import clip
from mini_ork.wording import counted, first_few
from mini_ork.workflow.outcome import Outcome, Result
from mini_ork.workflow.plan import Verifier

Report = dict[str, Any]  # A shipped verifier's, as JSON.

_SENT_BACK, _WAITING = "expectations_queried", "changed_expectations"
_TO_THE_IMPLEMENTER = (
    "Restore each of these tests and make the code pass it. If the task itself calls for the new behaviour, leave the "
    "patch as it is and say why in your summary: a person will read that and decide."
)


def earlier_report(step: StepContext, verifier: Verifier) -> Check | None:
    """The check that found changed expectations in this same tree, if any. It saves running the suite again."""
    session = step.session
    checks = session.checks[session.reusable_from :]
    for check in checks[::-1]:
        found = check.verifier == verifier.name and check.outcome.reason in (_SENT_BACK, _WAITING)
        if found and check.report.get("inputs") == _inputs(step):
            return check
    return None


def settle(step: StepContext, contract: Verifier, report: Report, evidence: str) -> tuple[Outcome, Report]:
    """Resolve a BLOCKED report: use a person's answer, give the implementer one more round, or ask a person."""
    session, report = step.session, {**report, "inputs": _inputs(step)}
    waiting = shipped_outcome(contract, report)._replace(reason=_WAITING, evidence=evidence)
    subject = _subject(report["expectations"])
    if not step.asks_people:
        return _approved(contract, report, evidence)
    if answer := _earlier_answer(step, subject):
        return _answered(contract, report, evidence, answer)
    detail = f"{waiting.detail}\n\n{_TO_THE_IMPLEMENTER}"
    query = waiting._replace(result=Result.FAIL, reason=_SENT_BACK, detail=detail, free_round=True)
    if not session.sent_back.by_hand and step.start.would_retry(query):
        return query, report
    text = _question(report["expectations"], _reason(step))
    ask_person(step, inbox.InboxKind.EXPECTATION, subject, text, "expectations.txt")
    return waiting, report


def ask_person(step: StepContext, kind: inbox.InboxKind, subject: str, text: str, file_name: str) -> None:
    """Put a question about the work in the inbox, and keep its text as the step's evidence."""
    session, path = step.session, step.evidence_path(file_name)
    session.evidence.write(path, text)
    place = (session.row.id, step.name, kind, subject)
    ask(session, inbox.Question(*place, step.digest(), text, str(session.run_dir / path)))


def _inputs(step: StepContext) -> list[object]:
    return [step.workspace.tree, step.session.sent_back.proven_tree, list(step.session.bindings.kickoff.outdated_tests)]


def _subject(expectations: list[Mapping[str, Any]]) -> str:
    """The inbox subject of these changes. It is the same on any base, since it omits line numbers and failure text."""
    changes = sorted((each["test"], each["before"], each["after"]) for each in expectations)
    return f"expectations {digest_of(json.dumps(changes).encode())[:16]}"


def _earlier_answer(step: StepContext, subject: str) -> inbox.InboxItem | None:
    """An answer holds for its artifact, also in a later `verify` of it, and for that artifact's delivery."""
    row, digest = step.session.row, step.digest()
    for item, root_id in inbox.answers_about(step.session.store, subject):
        same_run = item.run_id == row.id or (row.is_verification and item.run_id.startswith(VERIFICATION))
        delivers = is_recheck(row) and root_id == row.root_id and item.status == inbox.InboxStatus.APPROVED
        if (same_run and item.digest == digest) or delivers:
            return item
    return None


def _answered(contract: Verifier, report: Report, evidence: str, answer: inbox.InboxItem) -> tuple[Outcome, Report]:
    if answer.status == inbox.InboxStatus.APPROVED:
        return _approved(contract, report, evidence)
    tests = first_few([each["test"] for each in report["expectations"]], 8)
    summary = f"A person rejected the changed expectations of {tests}: {answer.note}"
    levels = {**report["levels"], **to_json({"preserve": Level(LevelStatus.REFUTED, summary)})}
    detail = f"{summary}\n\n{report['detail']}"
    rejected = {**report, "verdict": Result.FAIL, "detail": detail, "summary": summary, "levels": levels}
    return shipped_outcome(contract, rejected)._replace(evidence=evidence), rejected


def _approved(contract: Verifier, report: Report, evidence: str) -> tuple[Outcome, Report]:
    return shipped_outcome(contract, report["if_approved"])._replace(evidence=evidence), report["if_approved"]


def _reason(step: StepContext) -> str:
    """The implementer's last summary, if it was asked for a reason."""
    session = step.session
    if not any(check.outcome.reason == _SENT_BACK for check in session.checks):
        return ""
    outputs = (each for node in session.bindings.nodes if node.name == session.plan.producer for each in node.outputs)
    text = next((session.evidence.text(each.path) for each in outputs if each.visibility != "system_only"), "") or ""
    try:
        return clip(str(json.loads(text)["summary"]), 3000)
    except (ValueError, TypeError, KeyError, RecursionError):
        return clip(text, 3000)


def _question(expectations: list[Mapping[str, Any]], reason: str) -> str:
    """Quoted text is indented, so that none of it can pass for the question's own words."""
    tests = first_few([each["test"] for each in expectations], 3)
    parts = [f"The change alters what {counted(len(expectations), 'existing test')} expected: {tests}. Is that right?"]
    for each in expectations:
        place = f"{each['file']}:{each['line']}" if each["line"] else each["file"]
        quoted = {
            "Before": each["before"],
            "After": each["after"] or "(removed)",
            "The old form gives": each["failure"],
        }
        lines = (f"{title}:\n{indent(text, '    ')}" for title, text in quoted.items() if text)
        parts.append("\n".join([f"{each['test']} ({place})", *lines]))
    if reason:
        parts.append(f"The implementer's reason, in a model's words:\n{indent(reason, '    ')}")
    return "\n\n".join(parts)
