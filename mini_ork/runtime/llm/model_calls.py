"""One question to a model, down the node's chain of lanes until one answers."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.health import healthy_first
from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, ProviderSpec
from mini_ork.runtime.commands import environment_for
from mini_ork.runtime.llm.billing import paid_call
from mini_ork.runtime.workspace import Desk, WorktreeDesk
from mini_ork.secrets.redaction import strike_keys
from mini_ork.workflow.outcome import Blame, Outcome, unverified

if TYPE_CHECKING:
    from mini_ork.config.project import Task
    from mini_ork.runtime.node_call import NodeCall

__all__ = ["Reply", "ask_model", "paid_call"]


class Reply(NamedTuple):
    text: str
    written: list[str]  # The outputs that the agent wrote itself.
    edits_in_reply: bool


Prompt = Callable[[ProviderSpec], str]


def ask_model(call: NodeCall, prompt: Prompt, schema: Mapping[str, Any] | None = None) -> Reply | Outcome:
    """An Outcome is trouble: no lane gave an answer."""
    entry = call.entry.next()
    if (recorded := entry.recorded) is not None:
        return Reply(*recorded)
    evidence, number = call.session.evidence, entry.position.rpartition(".")[2]
    suffix, errors = "" if number == "1" else f"-{number}", []
    crashed = None
    for spec in _lanes(call, entry):
        request = _request(call, prompt(spec), schema)
        evidence.write(call.run.evidence_path(f"{call.label}prompt{suffix}.md"), request.prompt)
        result = _ask(call, entry.named(spec.name), spec, request)
        if not result.failure:
            evidence.write(call.run.evidence_path(f"{call.label}reply{suffix}.md"), result.text)
            reply = Reply(result.text, call.outputs.adopt(), spec.edits_in_reply)
            call.run.record(entry, reply)
            return reply
        crashed = call.run.internal_error(result.trace) if result.trace else crashed
        errors.append(f"lane {spec.name}: {result.error}")
        if call.seconds_left <= 0:
            break
    return crashed or unverified(f"provider_{result.failure}", "\n".join(errors), Blame.PROVIDER)


def _lanes(call: NodeCall, entry: Entry) -> list[ProviderSpec]:
    """A lane that was already paid for part of the answer comes first, wherever routing would go today."""
    bindings = call.session.bindings
    chain = healthy_first(call.session.store, bindings.chain(call.node, call.lane))
    return sorted(chain, key=lambda spec: not entry.named(spec.name).begun)


def _ask(call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest) -> DispatchResult:
    if spec.tool_calls:
        from mini_ork.runtime.llm.tool_loop import run_agent

        return run_agent(call, entry, spec, request)
    try:
        return paid_call(call, entry.next(), spec, request, lambda result: _settle(call, spec, result))
    finally:
        strike_keys(request.run_dir, call.session.bindings.redactor)


def _settle(call: NodeCall, spec: ProviderSpec, result: DispatchResult) -> DispatchResult:
    """Keep what an agent did if it answered, or left whole outputs without answering. Otherwise undo it."""
    if result.failure and not call.node.strict_handshake and call.outputs.complete(call.began):
        call.session.say(f"{call.node.name}: lane {spec.name} failed ({result.failure}), but its outputs are complete")
        result = result._replace(failure=None, error="")
    if result.failure:
        call.outputs.prepare()
    else:
        call.outputs.adopt()
    if call.node.edits and not spec.edits_in_reply:
        call.desk.reset() if result.failure else call.run.checkpoint()
    return result


def _request(call: NodeCall, prompt: str, schema: Mapping[str, Any] | None) -> DispatchRequest:
    run, node, session = call.run, call.node, call.session
    return DispatchRequest(
        prompt=prompt,
        node=node.name,
        node_type=node.type,
        workspace=call.desk.path,
        run_dir=session.run_dir,
        round=run.start.round,
        item=run.item,
        edits=node.edits,
        tools=node.tools,
        timeout=call.seconds_left,
        env=call.desk.environment(environment_for(run, node), call.desk.path),
        schema=schema,
        cancel=run.cancel,
        launch=session.bindings.launch,
        commands=_project_commands(call) if node.edits else (),
        readable=(session.recipe, *call.desk.borrowed),
        outputs=tuple(session.run_dir / output.path for output in node.outputs),
    )


def _project_commands(call: NodeCall) -> tuple[str, ...]:
    bindings = call.session.bindings
    project, given = bindings.project, bindings.kickoff.test_command
    tasks = (*(project.test or (() if given else _found_tests(call.desk))), *project.lint, *project.typecheck)
    lines = (task.command if task.path == "." else f"cd {shlex.quote(task.path)} && {task.command}" for task in tasks)
    return tuple(dict.fromkeys(filter(None, (given, *lines))))


def _found_tests(desk: Desk) -> list[Task]:
    if not isinstance(desk, WorktreeDesk):
        return []
    from mini_ork.analysis.change import Change
    from mini_ork.verify.runners.discovery import find_tests
    from mini_ork.verify.runners.files import Files

    change = Change(desk.workspace.repository, desk.base_tree, desk.tree)
    files = Files.of(change, change.head)
    return find_tests(files, files.sources, change.is_test)
