"""Ask a model on a node's behalf, lane after lane until one answers, and turn the reply into the node's outputs."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.providers import AGENT_PROGRAMS, BACKENDS, DispatchRequest, DispatchResult, Failure, ProviderSpec
from mini_ork.dispatch.routing import healthy_first
from mini_ork.dispatch.tools.toolset import RUNNING_TYPES
from mini_ork.dispatch.tools.workspace_files import EditError
from mini_ork.json_text import json_in, json_objects
from mini_ork.process.command import require_usable_folder
from mini_ork.runtime.llm.billing import paid_call
from mini_ork.runtime.llm.mcp_calls import McpCalls, mcp_calls
from mini_ork.runtime.llm.reply_form import guide_for, reply_schema, with_schemas
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.outputs import is_json, schema_complaint
from mini_ork.runtime.prompts import section
from mini_ork.runtime.workspace import RunWorkspace, WorktreeWorkspace
from mini_ork.secrets.redaction import redact_folder
from mini_ork.workflow.outcome import SUCCEEDED, Blame, Outcome, failed, unverified
from mini_ork.workflow.plan import Output

if TYPE_CHECKING:
    from mini_ork.config.project import Task

Prompt = Callable[[ProviderSpec], str]


class Reply(NamedTuple):
    text: str
    written: list[str]  # The outputs that the agent wrote itself.
    edits_in_reply: bool


ReplyCheck = Callable[[Reply], str | None]


def ask_model(call: NodeCall, prompt: Prompt, schema: Mapping[str, Any] | None = None) -> Reply | Outcome:
    """The first reply that a lane gives, or an UNVERIFIED outcome if none answers."""
    entry = call.entry.next()
    if (recorded := entry.recorded) is not None:
        return Reply(*recorded)
    evidence, number = call.evidence, entry.position.rpartition(".")[2]
    suffix, errors = "" if number == "1" else f"-{number}", []
    crashed = None
    for spec in lanes_to_try(call, entry, call.providers()):
        call.notes.start_over()
        request = _request(call, prompt(spec), schema)
        evidence.write(call.step.evidence_path(f"{call.label}prompt{suffix}.md"), request.prompt)
        try:
            result = _ask(call, entry.named(spec.name), spec, request)
        except EditError as error:
            require_usable_folder(call.workspace.path)
            entry.named(spec.name).forget()
            result = DispatchResult(failure=Failure.UNSUPPORTED, error=_cannot_edit(error))
        if not result.failure:
            evidence.write(call.step.evidence_path(f"{call.label}reply{suffix}.md"), result.text)
            reply = Reply(result.text, call.outputs.adopt(), spec.edits_in_reply)
            call.step.record(entry, reply)
            return reply
        crashed = call.step.internal_error(result.trace) if result.trace else crashed
        errors.append(f"lane {spec.name}: {result.error}")
        if call.seconds_left <= 0:
            break
    return crashed or unverified(f"provider_{result.failure}", "\n".join(errors), Blame.PROVIDER)


def write_outputs(call: NodeCall, guide: str = "") -> Outcome:
    """Run a node whose whole job is to write its outputs, and its edits if it may make any."""
    try:
        return _write_outputs(call, with_schemas(guide or guide_for(call.outputs.all), call.outputs.all))
    except EditError as error:
        require_usable_folder(call.workspace.path)
        call.entry.forget()
        return unverified("edits_rejected", _cannot_edit(error), Blame.PROVIDER)


def ask_until_usable(
    call: NodeCall, guide: str, complain: ReplyCheck, schema: Mapping[str, Any] | None = None
) -> Reply | Outcome:
    """Ask, and once more if the reply is not in the form that was asked for."""
    reply = ask_model(call, lambda spec: _prompt(call, spec, guide), schema)
    if isinstance(reply, Outcome) or not (complaint := complain(reply)):
        return reply
    again = f"{section('Your last reply', reply.text)}\n\nIt could not be used: {complaint}\n\n{guide}"
    call.outputs.prepare()
    return ask_model(call, lambda spec: _prompt(call, spec, again), schema)


def save_reply(call: NodeCall, reply: Reply) -> None:
    for output, text in _texts(call, reply):
        call.outputs.write(output, text)


def malformed(call: NodeCall, reply: Reply) -> str | None:
    """Why the reply, with the files that the agent wrote, does not give the outputs in their declared form."""
    texts = _texts(call, reply)
    broken = [each.path for each, text in texts if each.declared and each.kind == "json" and not json_in(text)]
    if broken:
        return f"{', '.join(broken)} must be JSON"
    replied = {each.path: text for each, text in texts}
    return schema_complaint(
        call.outputs.all, lambda path: call.evidence.text(path) if path in reply.written else replied.get(path)
    )


def lanes_to_try(call: NodeCall, entry: Entry, lanes: Sequence[ProviderSpec]) -> list[ProviderSpec]:
    """In order. One that was already paid for part of the answer comes first, wherever routing would go now."""
    chain = healthy_first(call.store, list(lanes))
    return sorted(chain, key=lambda spec: not entry.named(spec.name).begun)


def _ask(call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest) -> DispatchResult:
    with mcp_calls(call, entry, spec) as servers:
        return _ask_lane(call, entry, spec, servers.added_to(request), servers)


def _ask_lane(
    call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest, servers: McpCalls
) -> DispatchResult:
    if spec.tool_calls:
        from mini_ork.runtime.llm.tool_loop import run_agent

        return run_agent(call, entry, spec, request)
    if spec.edits_in_reply:
        return _ask_without_tools(call, entry, spec, request)

    def settle(result: DispatchResult) -> DispatchResult:
        return _settle(call, spec, servers.unless_lost(result))

    try:
        if spec.kind in AGENT_PROGRAMS and spec.name not in BACKENDS:
            from mini_ork.runtime.llm.agent_calls import ask_agent

            return ask_agent(call, entry, spec, request, settle)
        turn = entry.next()
        if notes := call.take_notes(turn):
            request = request._replace(prompt=f"{request.prompt}\n{notes}\n")
        return paid_call(call, turn, spec, request, settle)
    finally:
        redact_folder(request.run_dir, call.redactor)


def _cannot_edit(error: EditError) -> str:
    """No edit was made, so there is no work to give a verdict on."""
    reason = error.message.partition("\n\n")[0]
    fix = "use a stronger model with --lane, or try `tools: false` (or `true`) on the lane in providers.yaml"
    return f"the model made no edit that could be applied. {reason}\nFix: {fix}"


def _ask_without_tools(call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest) -> DispatchResult:
    """A reply is all that such a lane does, so one that a person's note overtook is asked for again."""
    notes = call.take_notes(entry.peek())
    while True:
        if notes:
            request = request._replace(prompt=f"{request.prompt}\n{notes}\n")
        result = paid_call(call, entry.next(), spec, request, lambda result: _settle(call, spec, result))
        redact_folder(request.run_dir, call.redactor)
        if result.failure or not (notes := call.take_notes(entry.peek())):
            return result


def _settle(call: NodeCall, spec: ProviderSpec, result: DispatchResult) -> DispatchResult:
    """Keep what an agent did if it answered, or left whole outputs without answering. Otherwise undo it."""
    if result.failure and not call.node.strict_handshake and call.outputs.complete(call.began):
        call.say(f"{call.node.name}: lane {spec.name} failed ({result.failure}), but its outputs are complete")
        result = result._replace(failure=None, error="")
    if result.failure:
        call.outputs.prepare()
    else:
        call.outputs.adopt()
    if call.node.edits and not spec.edits_in_reply:
        if result.failure:
            call.workspace.reset()
        else:
            call.step.checkpoint()
    return result


def _request(call: NodeCall, prompt: str, schema: Mapping[str, Any] | None) -> DispatchRequest:
    step, node = call.step, call.node
    return DispatchRequest(
        prompt=prompt,
        node=node.name,
        node_type=node.type,
        workspace=call.workspace.path,
        run_dir=call.run_dir,
        round=step.round,
        item=step.item,
        edits=node.edits,
        tools=node.tools,
        timeout=call.seconds_left,
        env=call.workspace.environment(step.environment(node), call.workspace.path),
        schema=schema,
        cancel=step.cancel,
        launch=call.launch,
        commands=_project_commands(call) if node.edits or node.type in RUNNING_TYPES else (),
        readable=(call.recipe, *call.workspace.borrowed),
        outputs=tuple(call.run_dir / output.path for output in node.outputs),
        hidden=call.hidden,
    )


def _project_commands(call: NodeCall) -> tuple[str, ...]:
    project, given = call.project, call.kickoff.test_command
    tasks = (*(project.test or (() if given else _found_tests(call.workspace))), *project.lint, *project.typecheck)
    lines = (task.command if task.path == "." else f"cd {shlex.quote(task.path)} && {task.command}" for task in tasks)
    return tuple(line for line in dict.fromkeys((given, *lines)) if line and line != "true")  # That turns a check off.


def _found_tests(workspace: RunWorkspace) -> list[Task]:
    if not isinstance(workspace, WorktreeWorkspace):
        return []
    from mini_ork.analysis.change import Change
    from mini_ork.verify.runners.adapter import TreeFiles
    from mini_ork.verify.runners.discovery import find_tests

    change = Change(workspace.worktree.repository, workspace.base_tree, workspace.tree)
    files = TreeFiles.of(change, change.head)
    return find_tests(files, files.sources, change.is_test)


def _write_outputs(call: NodeCall, guide: str) -> Outcome:
    reply = ask_until_usable(call, guide, lambda reply: malformed(call, reply), reply_schema(call.node))
    if isinstance(reply, Outcome):
        return reply
    save_reply(call, reply)
    if complaint := malformed(call, reply):
        return failed("malformed_output", complaint)
    if call.node.edits and reply.edits_in_reply:
        from mini_ork.dispatch.tools.edits import apply_reply
        from mini_ork.runtime.llm.opening import excerpt_for

        apply_reply(reply.text, call.workspace.path, excerpt_for(call, None).shown)
    return SUCCEEDED


def _prompt(call: NodeCall, spec: ProviderSpec, guide: str) -> str:
    parts = []
    if spec.edits_in_reply:
        from mini_ork.runtime.llm.opening import preamble_without_tools

        parts = preamble_without_tools(call, spec)
    return "\n\n".join(filter(None, [*parts, call.prompt.rstrip(), guide])) + "\n"


def _texts(call: NodeCall, reply: Reply) -> list[tuple[Output, str]]:
    """The reply becomes each output that the agent did not write itself."""
    wanted = [output for output in call.outputs.all if output.path not in reply.written]
    if len(call.outputs.all) > 1:
        named = next((found for found in json_objects(reply.text) if any(each.name in found for each in wanted)), None)
        if named:
            return [(each, _as_text(each, named[each.name])) for each in wanted if each.name in named]
    return [(each, json_in(reply.text) or reply.text if is_json(each) else reply.text) for each in wanted[:1]]


def _as_text(output: Output, value: Any) -> str:
    if isinstance(value, str) and output.schema is None:
        return value
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
