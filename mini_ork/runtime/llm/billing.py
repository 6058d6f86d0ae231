"""Where a model call is charged: admitted under the caps, retried, and recorded so that it is never paid twice."""

from __future__ import annotations

import json
import random
import time
from collections.abc import Callable
from typing import NamedTuple

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, Failure, Message, ProviderSpec, Usage, dispatch
from mini_ork.dispatch.routing import note_health
from mini_ork.errors import Cancelled
from mini_ork.process.command import require_usable_folder
from mini_ork.runtime.llm.activity import WatchedAttempt
from mini_ork.runtime.node_call import NodeCall
from mini_ork.state.costs import Charge
from mini_ork.workflow.plan import Retry

CHARACTERS_A_TOKEN = 3.5
REPLY_TOKENS = 4096  # What a call in flight is taken to answer, where its lane sets no limit.
LONGEST_WAIT = 300.0  # A provider that asks for more is down, as far as this run goes.
_NOT_BILLED = (
    Failure.RATE_LIMIT,
    Failure.QUOTA,
    Failure.SERVER,
    Failure.AUTH,
    Failure.BAD_REQUEST,
    Failure.ERROR,
    Failure.OVERFLOW,
    Failure.UNSUPPORTED,
)
# Sees each attempt's result before it is recorded, to keep or undo what an agent did, and may answer in its place.
Settle = Callable[[DispatchResult], DispatchResult]


class Caller(NamedTuple):
    """Whom a call is charged to."""

    run_id: str
    root_id: str
    step: str
    round: int
    iteration: int
    node_type: str


def paid_call(
    call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest, settle: Settle | None = None
) -> DispatchResult:
    """The recorded reply if there is one. Otherwise call the provider, retrying transient failures."""
    if (recorded := entry.recorded) is not None:
        return DispatchResult.from_json(recorded)
    clean = call.redact
    messages = tuple(message._replace(text=clean(message.text)) for message in request.messages)
    request = request._replace(prompt=clean(request.prompt), system=clean(request.system), messages=messages)
    attempt = 0
    while True:
        attempt += 1
        require_usable_folder(request.workspace)
        result = _attempt(call, entry, spec, request, settle)
        require_usable_folder(request.workspace)  # The reply is on record by now, for the resume to act on.
        if not result.failure or not result.failure.transient or attempt >= call.node.retry.max_attempts:
            return result
        pause = max(result.retry_after or 0, _backoff(call.node.retry, attempt))
        if pause > min(call.seconds_left, max(LONGEST_WAIT, call.node.retry.max_interval)):
            return result
        call.say(f"{call.node.name}: lane {spec.name} failed ({result.failure}); trying again in {pause:.1f} s")
        if call.step.cancel.wait(pause):
            raise Cancelled


def _attempt(
    call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest, settle: Settle | None
) -> DispatchResult:
    """Reserve the most that the call can cost, make it, and replace the reservation by the real charge."""
    store, ledger = call.store, call.ledger
    sent = tokens_sent(request)
    charge = _charge(call, spec, DispatchResult(model=spec.model), sent, 0.0)._replace(failure="interrupted")
    most = spec.price and spec.price.of(Usage(sent, spec.max_tokens or REPLY_TOKENS))
    ticket = ledger.admit(spec, most or 0.0, charge, call.step.cancel)
    watched = WatchedAttempt(call, spec)
    request = request._replace(report=watched.report)
    began = time.monotonic()
    try:
        call.placement.push()
        result = dispatch(request._replace(timeout=max(call.seconds_left, 0.001)), spec)
        charge = _charge(call, spec, result, sent, time.monotonic() - began)
        if result.failure:
            require_usable_folder(request.workspace)  # Or the lane would get the blame.
        note_health(store, spec.name, result)
        result = settle(result) if settle else result
    except BaseException:
        if charge.failure == "interrupted" and watched.so_far:
            charge = _charge(call, spec, watched.so_far, sent, 0.0)._replace(failure="interrupted")
        ledger.settle(ticket, charge._replace(seconds=time.monotonic() - began))
        watched.end(charge)
        raise
    with store.transaction():  # Neither the charge nor the reply is ever on record alone.
        ledger.settle(ticket, charge)
        if not result.failure:
            call.step.record(entry, result.to_json())
    watched.end(charge)
    call.placement.push()
    return result


def _charge(call: NodeCall, spec: ProviderSpec, result: DispatchResult, sent: int, seconds: float) -> Charge:
    row, start = call.run, call.step.start
    caller = Caller(row.id, row.root_id, call.node.name, start.round, start.iteration, call.node.type)
    return charge_for(caller, spec, result, sent, seconds)


def charge_for(caller: Caller, spec: ProviderSpec, result: DispatchResult, sent: int, seconds: float) -> Charge:
    """The cost row of one attempt. Where the provider reported no usage, it is estimated from the text."""
    usage, cost, estimated = result.usage, result.cost_usd, False
    written = _turn_tokens(result)
    if cost is None and not any(usage):
        if spec.subscription or (result.failure in _NOT_BILLED and not (spec.base_url and written)):
            cost = 0.0
        elif spec.price and (cost := spec.price.of(usage)) is None:
            usage = Usage(sent, written)
            cost, estimated = spec.price.of(usage), True
    elif spec.price and result.failure and usage.output_tokens <= 1 < written and cost == spec.price.of(usage):
        # The Messages API counts input at once, and output only in a stream that reaches its end.
        usage = usage._replace(output_tokens=written)
        cost, estimated = spec.price.of(usage), True
    return Charge(
        **caller._asdict(),
        lane=spec.name,
        model=result.model,
        failure=result.failure,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cost_usd=cost,
        estimated=estimated,
        seconds=seconds,
    )


def tokens_sent(request: DispatchRequest) -> int:
    tools = json.dumps(request.toolset, default=dict) if request.toolset else ""
    return _tokens(request.system, request.prompt, tools) + sum(map(_turn_tokens, request.messages))


def _tokens(*texts: str) -> int:
    return round(sum(map(len, texts)) / CHARACTERS_A_TOKEN)


def _turn_tokens(turn: Message | DispatchResult) -> int:
    """The native form holds the reasoning, as well as the text and the calls."""
    return max(_tokens(turn.text, *(call.arguments for call in turn.tool_calls)), _tokens(turn.native))


def _backoff(retry: Retry, attempt: int) -> float:
    seconds = min(retry.initial_interval * retry.backoff_factor ** (attempt - 1), retry.max_interval)
    return seconds * random.uniform(0.5, 1) if retry.jitter else seconds
