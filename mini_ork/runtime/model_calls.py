"""One question to a model: its attempts, their cost, and the record that keeps it from being paid for twice."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, ProviderSpec, dispatch
from mini_ork.errors import Cancelled
from mini_ork.runtime.commands import environment_for
from mini_ork.state.costs import Charge, record_charge
from mini_ork.workflow.outcome import Blame, Outcome, unverified
from mini_ork.workflow.plan import Retry

if TYPE_CHECKING:
    from mini_ork.runtime.call import NodeCall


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
    suffix = "" if number == "1" else f"-{number}"
    errors = []
    for spec in call.session.bindings.chain(call.node, call.lane):
        request = _request(call, prompt(spec), schema)
        evidence.write(call.run.evidence_path(f"prompt{suffix}.md"), request.prompt)
        result, charge = _attempts(call, request, spec)
        if result.failure:
            errors.append(f"lane {spec.name}: {result.error}")
            continue
        reply = Reply(result.text, call.outputs.adopt(), spec.edits_in_reply)
        if call.node.edits and not spec.edits_in_reply:
            call.run.checkpoint()
        with call.session.store.transaction():
            record_charge(call.session.store, charge)
            call.run.record(entry, reply)
        evidence.write(call.run.evidence_path(f"reply{suffix}.md"), reply.text)
        return reply
    return unverified(f"provider_{result.failure}", "\n".join(errors), Blame.PROVIDER)


def _request(call: NodeCall, prompt: str, schema: Mapping[str, Any] | None) -> DispatchRequest:
    run, node = call.run, call.node
    return DispatchRequest(
        prompt=prompt,
        node=node.name,
        node_type=node.type,
        workspace=call.desk.path,
        run_dir=call.session.run_dir,
        round=run.start.round,
        item=run.item,
        edits=node.edits,
        tools=node.tools,
        timeout=call.seconds,
        env=environment_for(run, node),
        schema=schema,
        cancel=run.cancel,
    )


def _attempts(call: NodeCall, request: DispatchRequest, spec: ProviderSpec) -> tuple[DispatchResult, Charge]:
    """Failed attempts are charged here. A good one is charged with its reply, so neither is on record alone."""
    retry, attempt = call.node.retry, 0
    while True:
        attempt += 1
        began = time.monotonic()
        result = dispatch(request, spec)
        charge = _charge(call, spec, result, time.monotonic() - began)
        if not result.failure:
            return result, charge
        record_charge(call.session.store, charge)
        if call.node.edits:
            call.desk.reset()
        if not result.failure.transient or attempt >= retry.max_attempts:
            return result, charge
        if call.run.cancel.wait(max(result.retry_after or 0, _pause(retry, attempt))):
            raise Cancelled


def _pause(retry: Retry, attempt: int) -> float:
    seconds = min(retry.initial_interval * retry.backoff_factor ** (attempt - 1), retry.max_interval)
    return seconds * random.uniform(0.5, 1) if retry.jitter else seconds


def _charge(call: NodeCall, spec: ProviderSpec, result: DispatchResult, seconds: float) -> Charge:
    row, node = call.session.row, call.node
    place = (row.id, row.root_id, node.name, call.run.start.round, node.type, spec.name, result.model)
    return Charge(*place, result.failure, *result.usage, result.cost_usd, seconds)
