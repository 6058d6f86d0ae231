"""`planner`: turns the kickoff into the plan that later nodes are given."""

from typing import Any, NamedTuple

from mini_ork.json_text import json_in
from mini_ork.planning.form import Form, lists_in, step_faults
from mini_ork.planning.validation import as_text, complaints, read_plan
from mini_ork.runtime.handlers import NodeDispatch, register_node_handler
from mini_ork.runtime.llm.model_calls import Reply, converse, write_up
from mini_ork.runtime.outputs import is_json
from mini_ork.runtime.planned import form_of, writes_only_the_plan
from mini_ork.workflow.outcome import SUCCEEDED, Blame, Outcome, Result, failed, unverified

GUIDE = """\
Reply with one JSON object. Unless the instructions above give it another form, use this one:
{"objective": "...", "steps": [{"id": "1", "description": "...", "depends_on": []}], \
"files": [], "risks": [], "checks": []}
A check is a sentence, or {"run": "..."} with a shell line that exits 0 on any correct solution. \
The recipe's own checks run anyway, so the list may be empty."""
SHOWN_FAULTS = 10


class Draft(NamedTuple):
    text: str
    plan: Any
    faults: list[str]

    @property
    def complaint(self) -> str:
        return "; ".join(self.faults[:SHOWN_FAULTS])


def plan(nd: NodeDispatch) -> Outcome:
    session, node = nd.call.session, nd.call.node
    if node.name != session.plan.planner:
        return write_up(nd)
    if session.options.plan is not None:
        nd.call.outputs.write(node.outputs[0], session.options.plan)
        return Outcome(Result.PASS, "given")
    if not (is_json(node.outputs[0]) and writes_only_the_plan(node)):
        return write_up(nd, GUIDE if len(node.outputs) == 1 and is_json(node.outputs[0]) else "")
    form = form_of(session.plan, session.recipe, node)
    draft = _best_draft(nd, form)
    return draft if isinstance(draft, Outcome) else _keep(nd, draft, form)


def _best_draft(nd: NodeDispatch, form: Form) -> Draft | Outcome:
    """A second reply that is worse, or never comes, does not cost the first."""
    drafts: list[Draft] = []

    def complain(reply: Reply) -> str:
        drafts.append(_draft(nd, reply, form))
        return drafts[-1].complaint

    guide = GUIDE + "".join(f'\nThe plan must hold a list under "{key}".' for key in form.lists)
    last = converse(nd, guide, complain)
    if not isinstance(last, Outcome):
        drafts.append(_draft(nd, last, form))
    elif not drafts or form.lists:
        return last
    drafts.sort(key=lambda draft: (draft.plan is not None, -len(draft.faults)))
    return drafts[-1]


def _draft(nd: NodeDispatch, reply: Reply, form: Form) -> Draft:
    text = (reply.written and nd.call.session.evidence.text(reply.written[0])) or reply.text
    found = read_plan(text, form)
    return Draft(text, found, complaints(found, form))


def _keep(nd: NodeDispatch, draft: Draft, form: Form) -> Outcome:
    """A poor plan is still advice. It stops the run only where a later node must follow its steps."""
    output = nd.call.node.outputs[0]
    text = as_text(draft.plan) if draft.plan is not None else json_in(draft.text)
    nd.call.outputs.write(output, text or draft.text)
    if not draft.faults:
        return SUCCEEDED
    if text is None and output.declared and output.kind == "json":
        return failed("malformed_output", f"{output.path} must be JSON")
    if _follows_broken_steps(draft.plan, form):
        nd.call.entry.forget()
        return unverified("unusable_plan", draft.complaint, Blame.PROVIDER)
    return Outcome(Result.PASS, "poor_plan", draft.complaint)


def _follows_broken_steps(found: Any, form: Form) -> bool:
    steps = found.get("steps") if isinstance(found, dict) else None
    followed = isinstance(steps, list) and any(next(lists_in(found, key), None) is steps for key in form.lists)
    return followed and any(step_faults(found["steps"]))


register_node_handler("planner", plan)
