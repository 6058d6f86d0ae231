"""Ask a model to review the work, and read its verdict. Reviewer nodes and `llm_judge` verifiers both do."""

import json
from typing import Any

from mini_ork.json_text import json_objects
from mini_ork.runtime.llm.model_calls import Reply, ask_until_usable, malformed, save_reply, write_outputs
from mini_ork.runtime.llm.reply_form import reply_schema, with_schemas
from mini_ork.runtime.node_call import NodeCall
from mini_ork.workflow.outcome import Blame, Outcome, Result, failed, unverified
from mini_ork.workflow.plan import Node

GUIDE = 'Reply with one JSON object: {"verdict": "approve" or "request_changes", "findings": ["what to change"]}.'
SCHEMA = {
    "type": "object",
    "properties": {
        "verdict": {"type": "string", "enum": ["approve", "request_changes"]},
        "findings": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["verdict", "findings"],
    "additionalProperties": False,
}
_APPROVALS = ("approve", "approved", "accept", "accepted", "pass", "passed", "lgtm")
_VETOES = ("request_changes", "changes_requested", "needs_revision", "revise", "reject", "rejected", "fail", "failed")
_WORDS = {**dict.fromkeys(_APPROVALS, True), **dict.fromkeys((*_VETOES, "refuted", "block", "escalate"), False)}


def review(call: NodeCall) -> Outcome:
    """A reviewer can only veto. Its approval lets the work go on to `accept`, and proves nothing."""
    if not call.node.judges:
        return write_outputs(call)
    typed = any(output.schema is not None for output in call.outputs.all)

    def complain(reply: Reply) -> str | None:
        return _complaint(call, reply) or (malformed(call, reply) if typed else None)

    reply = ask_until_usable(call, with_schemas(GUIDE, call.outputs.all), complain, _schema(call.node))
    if isinstance(reply, Outcome):
        return reply
    save_reply(call, reply)
    reviews = _reviews(call, reply)
    if vetoes := [each for each in reviews if False in _answers(each)]:
        return failed("changes_requested", _findings(vetoes[0]))
    if complaint := _complaint(call, reply):
        call.entry.forget()
        return unverified("unreadable_review", complaint, Blame.PROVIDER)
    return Outcome(Result.PASS, "approved")


def _schema(node: Node) -> dict[str, Any] | None:
    """For a declared output, the recipe's prompt may ask for more keys. No schema may shut out the verdict."""
    if not any(output.declared for output in node.outputs):
        return SCHEMA
    own = reply_schema(node)
    return own if own and own["properties"].keys() & {"verdict", "pass"} else None


def _reviews(call: NodeCall, reply: Reply) -> list[dict[str, Any]]:
    texts = [reply.text, *(call.evidence.text(path) or "" for path in reply.written)]
    return [found for text in texts for found in json_objects(text) if _answers(found)]


def _answers(review: dict[str, Any]) -> list[bool | None]:
    """What a review's `pass` and `verdict` say: True to approve, False to veto, None for an unknown word."""
    answers: list[bool | None] = [review["pass"]] if isinstance(review.get("pass"), bool) else []
    if "verdict" in review:
        answers.append(_WORDS.get(str(review["verdict"]).strip().lower().replace(" ", "_").replace("-", "_")))
    return answers


def _complaint(call: NodeCall, reply: Reply) -> str | None:
    answers = [answer for each in _reviews(call, reply) for answer in _answers(each)]
    readable = False in answers or (answers and None not in answers)
    return None if readable else 'the review has no JSON "verdict" of "approve" or "request_changes"'


def _findings(review: dict[str, Any]) -> str:
    findings = review.get("findings")
    if findings and isinstance(findings, list) and all(isinstance(each, str) for each in findings):
        return "\n".join(f"- {each}" for each in findings)
    return json.dumps(review, indent=2, ensure_ascii=False)
