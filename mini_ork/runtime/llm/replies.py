"""What the model nodes share: asking, and turning the reply into the node's outputs."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from mini_ork.dispatch.providers import ProviderSpec
from mini_ork.dispatch.tools.excerpt import excerpt_room, select_excerpt
from mini_ork.dispatch.tools.workspace_files import EditError
from mini_ork.process.disk import require_footing
from mini_ork.runtime.handlers import NodeDispatch
from mini_ork.runtime.llm.model_calls import Reply, ask_model
from mini_ork.runtime.llm.prompts import section, wants_excerpt
from mini_ork.runtime.outputs import is_json
from mini_ork.verify.answers import json_objects
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, failed
from mini_ork.workflow.plan import Output

_FENCE = re.compile(r"^```.*\n?", re.MULTILINE)
Complaint = Callable[[Reply], str | None]


def write_up(nd: NodeDispatch, guide: str = "") -> Outcome:
    """A node whose whole job is its outputs, and its edits if it may make any."""
    try:
        return _write_up(nd, guide or _guide_for(nd.call.outputs.all))
    except EditError as error:
        require_footing(nd.workspace)
        return failed("edits_rejected", str(error))


def _write_up(nd: NodeDispatch, guide: str) -> Outcome:
    reply = converse(nd, guide, lambda reply: _not_json(nd, reply))
    if isinstance(reply, Outcome):
        return reply
    keep_outputs(nd, reply)
    if complaint := _not_json(nd, reply):
        return failed("malformed_output", complaint)
    if nd.call.node.edits and reply.edits_in_reply:
        from mini_ork.dispatch.tools.edits import apply_reply

        apply_reply(reply.text, nd.workspace, select_excerpt(nd.workspace, nd.prompt, excerpt_room(None)).shown)
    return SUCCEEDED


def converse(
    nd: NodeDispatch, guide: str, complain: Complaint, schema: Mapping[str, Any] | None = None
) -> Reply | Outcome:
    """Ask, and once more if the reply is not in the form that was asked for."""
    reply = ask_model(nd.call, lambda spec: _prompt(nd, spec, guide), schema)
    if isinstance(reply, Outcome) or not (complaint := complain(reply)):
        return reply
    again = f"{section('Your last reply', reply.text)}\n\nIt could not be used: {complaint}\n\n{guide}"
    nd.call.outputs.prepare()
    return ask_model(nd.call, lambda spec: _prompt(nd, spec, again), schema)


def keep_outputs(nd: NodeDispatch, reply: Reply) -> None:
    for output, text in _texts(nd, reply).items():
        nd.call.outputs.write(output, text)


def _prompt(nd: NodeDispatch, spec: ProviderSpec, guide: str) -> str:
    """The task comes last: small models that read it before the files tend to copy the files back unchanged."""
    parts = []
    if spec.edits_in_reply and wants_excerpt(nd.call.node):
        from mini_ork.dispatch.tools.edits import EDIT_INSTRUCTIONS

        parts.append(select_excerpt(nd.workspace, nd.prompt, excerpt_room(spec.context_tokens)).text)
        parts.append(EDIT_INSTRUCTIONS if nd.call.node.edits else "")
    return "\n\n".join(filter(None, [*parts, nd.prompt.rstrip(), guide])) + "\n"


def _guide_for(outputs: tuple[Output, ...]) -> str:
    if len(outputs) > 1:
        keys = ", ".join(f'"{output.name}" (for {output.path})' for output in outputs)
        return f"Reply with one JSON object that holds each output under its name: {keys}."
    if outputs and outputs[0].declared:
        return f"Your reply is saved as {outputs[0].path}." + (" Reply with JSON alone." * is_json(outputs[0]))
    return ""


def _texts(nd: NodeDispatch, reply: Reply) -> dict[Output, str]:
    """The reply becomes each output that the agent did not write itself."""
    wanted = [output for output in nd.call.outputs.all if output.path not in reply.written]
    if len(nd.call.outputs.all) > 1:
        named = next((found for found in json_objects(reply.text) if any(each.name in found for each in wanted)), None)
        if named:
            return {each: _as_text(named[each.name]) for each in wanted if each.name in named}
    return {each: json_in(reply.text) or reply.text if is_json(each) else reply.text for each in wanted[:1]}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def json_in(text: str) -> str | None:
    """The JSON that a reply is, or that it wraps in a fence or in prose."""
    for candidate in (text, *_FENCE.split(text)[1::2]):
        try:
            json.loads(candidate)
        except (ValueError, RecursionError):
            continue
        return candidate
    return max(map(_as_text, json_objects(text)), key=len, default=None)


def _not_json(nd: NodeDispatch, reply: Reply) -> str | None:
    texts = _texts(nd, reply).items()
    broken = [each.path for each, text in texts if each.declared and each.kind == "json" and not json_in(text)]
    return f"{', '.join(broken)} must be JSON" if broken else None
