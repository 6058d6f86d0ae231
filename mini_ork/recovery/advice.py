"""What to do about each finish reason."""

from typing import NamedTuple


class Advice(NamedTuple):
    text: str
    note: str = ""  # For the next round, where the work is to blame.


_WAIT = Advice("The provider was down or busy. The work is kept: resume when it is back.")
_AGAIN = Advice("The lane gave no usable reply. Resume to ask again, or add --lane to ask another.")
_SLOW = Advice("It ran out of time. Resume to try again; if it needs longer, raise its time limit in the recipe first.")
_HANDLER = Advice("The node's handler is at fault. Mend register.py, then run `mini-ork recover` again.")

TROUBLE = {
    "provider_rate_limit": _WAIT,
    "provider_server": _WAIT,
    "provider_timeout": _WAIT,
    "provider_connection": Advice("The provider could not be reached. Check its base_url and that it is up."),
    "provider_cut_off": _AGAIN,
    "provider_empty": _AGAIN,
    "provider_malformed": _AGAIN,
    "provider_bad_generation": _AGAIN,
    "provider_quota": Advice("The account's credit or quota is spent. Add to it first, or add --lane to ask another."),
    "provider_overflow": Advice("The task does not fit the model's context window. Add --lane to ask a larger one."),
    "provider_unsupported": Advice("The lane cannot do this. Change the setting that the error names, or add --lane."),
    "edits_rejected": _AGAIN,
    "unreadable_review": _AGAIN,
    "unusable_plan": _AGAIN,
    "provider_auth": Advice("The provider refused the key or login. Put it right first; `mini-ork doctor` checks it."),
    "provider_length": Advice("The reply reached its limit. Raise the lane's max_tokens in providers.yaml first."),
    "provider_max_turns": Advice(
        "The model ran out of turns. Raise the lane's max_turns in providers.yaml first; its work so far is kept."
    ),
    "provider_bad_request": Advice("The provider refused the request. Check the lane's model and settings first."),
    "provider_refused": Advice("The model declined the task. Reword the prompt, or add --lane to ask another."),
    "provider_error": Advice("The lane failed. Put it right first; `mini-ork doctor` checks it."),
    "mcp_server": Advice("An MCP server did not answer. Check its entry in project.yaml, and that it is up."),
    "bad_condition": Advice("A parameter does not suit the condition that uses it. Start a new run with another."),
    "recipe_fault": Advice("A script needs what the recipe does not hold. Mend the recipe, and resume with --refresh."),
    "finish_with_edits": Advice("The edits are kept. Lead this route to acceptance, and resume with --refresh."),
    "timeout": _SLOW,
    "timed_out": _SLOW,
    "cannot_start": Advice("A program that it needs is missing or not executable. Install it first."),
    "no_report": Advice("The verifier died before it reported. Its output says why; put that right first."),
    "unverified": Advice("The check could not judge the work. Put right what it names first."),
    "unsupported_kind": Advice("Give the verifier a kind that can run, then run `mini-ork recover` again."),
    "sandbox_denied": Advice("The sandbox stopped a check. Add the grant that it names to project.yaml first."),
    "setup_failed": Advice("The workspace could not be made ready. Put right what the message names first."),
    "disk_full": Advice("A disk is full. Free some space first; `mini-ork garden` lists what can go."),
    "workspace_lost": Advice("Its worktree was deleted. A resume makes it again from the last checkpoint."),
    "storage": Advice("state.db could not be written. Free some space on its disk first."),
    "evidence_changed": Advice("A resume puts the recorded bytes back and keeps the others in evidence/displaced/."),
    "artifact_changed": Advice("A node changed the work after it was accepted, so it must be judged again."),
    "handler_error": _HANDLER,
    "bad_handler": _HANDLER,
    "child_unverified": Advice("A child run could not be judged. Put right what it names first; it resumes too."),
    "child_vacuous": Advice("A child run measured nothing. Give its recipe a verifier that checks the work first."),
    "cancelled": Advice("The step was stopped before it ended. A resume runs it again."),
    "error": Advice("The step met an error that is not the work's fault. Put right what the message names first."),
}
OTHER_TROUBLE = Advice("The work is kept. Put right what the message names first.")

_ROUND = "One more round gets the findings and the note. A note in your own words helps it most."
_FORM = Advice(_ROUND, "Write each output whole, in exactly the form that was asked for.")

FAULTS = {
    "changes_requested": Advice(_ROUND, "Make every change that the review asked for."),
    "failed": Advice(_ROUND, "Put right what the failed check reports."),
    "child_refuted": Advice(_ROUND, "Put right what the child run's findings name."),
    "note": Advice("Your note sent the work back. Another round needs a note that says what is still wrong."),
    "missing_list": Advice(_ROUND, "Write the list that the findings name, as a JSON array under that key."),
    "item_failed": Advice(_ROUND, "Put right what the findings name for each item."),
    "too_many_items": Advice(_ROUND, "Group the items, so that the list is within its limit."),
    "bad_item": Advice(_ROUND, "Make each item of the list short, with no NUL character."),
    "no_items": Advice("The list was empty, so nothing was checked. If it should not be, say in a note what belongs."),
    "gate_failed": Advice(_ROUND, "Change the work so that it meets what the gate said."),
    "missing_output": Advice(_ROUND, "Produce the output that is missing."),
    "oversized_output": Advice(_ROUND, "Make the output smaller than its limit."),
    "incomplete_output": _FORM,
    "malformed_output": _FORM,
    "unreadable_output": _FORM,
    "edits_rejected": Advice(_ROUND, "The edits did not apply. Match them to the files as they are now."),
    "secret_in_patch": Advice(_ROUND, "Take the key's value out of the change, and read it from the environment."),
    "missing_input": Advice("A required input never arrived. Mend the recipe's edges, or say in a note what to write."),
    "no_progress": Advice("The rounds repeat one failure. Another helps only with a note that says what to try."),
    "vacuous": Advice(
        "Nothing was measured. One more round can add a test; if the verifier is at fault, mend the recipe first.",
        "Add a test that fails without the change and passes with it.",
    ),
}
OTHER_FAULT = Advice(_ROUND, "Put right what the findings name.")
