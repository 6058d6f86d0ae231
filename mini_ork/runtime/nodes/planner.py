"""`planner`: turns the kickoff into the plan that later nodes are given."""

from typing import Any, NamedTuple

from mini_ork.json_text import json_in
from mini_ork.planning.form import Form, lists_in, step_faults
from mini_ork.planning.validation import as_text, complaints, read_plan
from mini_ork.runtime.llm.model_calls import Reply, ask_until_usable, write_outputs
from mini_ork.runtime.node_call import NodeCall, add_built_in_handler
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


def plan(call: NodeCall) -> Outcome:
    node = call.node
    if node.name != call.plan.planner:
        return write_outputs(call)
    if call.options.plan is not None:
        call.outputs.write(node.outputs[0], call.options.plan)
        return Outcome(Result.PASS, "given")
    if node.outputs[0].schema is not None:
        return write_outputs(call)
    if not (is_json(node.outputs[0]) and writes_only_the_plan(node)):
        return write_outputs(call, GUIDE if len(node.outputs) == 1 and is_json(node.outputs[0]) else "")
    form = form_of(call.plan, call.recipe, node)
    draft = _best_draft(call, form)
    return draft if isinstance(draft, Outcome) else _keep(call, draft, form)


def _best_draft(call: NodeCall, form: Form) -> Draft | Outcome:
    """The reply with the fewest faults. If the second is worse or never comes, the first is kept."""
    drafts: list[Draft] = []

    def complain(reply: Reply) -> str:
        drafts.append(_draft(call, reply, form))
        return drafts[-1].complaint

    guide = GUIDE + "".join(f'\nThe plan must hold a list under "{key}".' for key in form.lists)
    last = ask_until_usable(call, guide, complain)
    if not isinstance(last, Outcome):
        drafts.append(_draft(call, last, form))
    elif not drafts or form.lists:
        return last
    drafts.sort(key=lambda draft: (draft.plan is not None, -len(draft.faults)))
    return drafts[-1]


def _draft(call: NodeCall, reply: Reply, form: Form) -> Draft:
    text = (reply.written and call.evidence.text(reply.written[0])) or reply.text
    found = read_plan(text, form)
    return Draft(text, found, complaints(found, form))


def _keep(call: NodeCall, draft: Draft, form: Form) -> Outcome:
    """A poor plan is still advice. It stops the run only where a later node must follow its steps."""
    output = call.node.outputs[0]
    text = as_text(draft.plan) if draft.plan is not None else json_in(draft.text)
    call.outputs.write(output, text or draft.text)
    if not draft.faults:
        return SUCCEEDED
    if text is None and output.declared and output.kind == "json":
        return failed("malformed_output", f"{output.path} must be JSON")
    if _follows_broken_steps(draft.plan, form):
        call.entry.forget()
        return unverified("unusable_plan", draft.complaint, Blame.PROVIDER)
    return Outcome(Result.PASS, "poor_plan", draft.complaint)


def _follows_broken_steps(found: Any, form: Form) -> bool:
    steps = found.get("steps") if isinstance(found, dict) else None
    followed = isinstance(steps, list) and any(next(lists_in(found, key), None) is steps for key in form.lists)
    return followed and any(step_faults(found["steps"]))


add_built_in_handler("planner", plan)
