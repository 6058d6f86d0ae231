"""A loopback server that plays one of the vendors that `init` knows, and refuses what that vendor documents it refuses.

Every turn of its model reasons first. That follows from the turn's id, so a rule can tell whether it came back.
"""

import json
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from support.model_server import ModelServer, Reply

KEY = "vendor-key-for-tests"
SENT, CACHED, RECEIVED = 9000, 4000, 50  # Tokens of every turn. The cached are among those sent.


class Turn(NamedTuple):
    text: str
    calls: tuple = ()  # Each a tool's name and its arguments.
    id: str = ""

    @property
    def numbered_calls(self):
        return [(f"{self.id}_{at}", name, json.dumps(arguments)) for at, (name, arguments) in enumerate(self.calls)]


def thought(id):
    """It holds a veto, which must never be taken for the answer."""
    return f'In {id} I could say {{"verdict": "request_changes", "findings": ["no"]}}.'


def seal(id):
    return f"sealed-{id}"


def pieces(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def stream(events):
    return Reply(events=tuple(each if isinstance(each, str) else json.dumps(each) for each in events))


def refusal(status, message, **error):
    return Reply(message, status, error=error)


# Messages


def messages_blocks(turn):
    thinking = {"type": "thinking", "thinking": thought(turn.id), "signature": seal(turn.id)}
    calls = [
        {"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)}
        for id, name, arguments in turn.numbered_calls
    ]
    text = [{"type": "text", "text": turn.text}] if turn.text else []
    return [thinking, *text, *calls[:1], {"type": "redacted_thinking", "data": seal(turn.id)}, *calls[1:]]


def messages_events(turn):
    usage = {"input_tokens": SENT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}
    for index, block in enumerate(messages_blocks(turn)):
        streamed = [key for key in ("thinking", "signature", "text", "input") if key in block]
        empty = {key: type(block[key])() for key in streamed}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for key in streamed:
            if key == "input":
                deltas = [{"type": "input_json_delta", "partial_json": each} for each in pieces(json.dumps(block[key]))]
            else:
                parts = [block[key]] if key == "signature" else pieces(block[key])
                deltas = [{"type": f"{key}_delta", key: each} for each in parts]
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": "tool_use" if turn.calls else "end_turn"}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": RECEIVED}}
    yield {"type": "message_stop"}


def anthropic_rules(request, turns):
    body, messages = request.body, request.body["messages"]
    yield "x-api-key", request.headers.get("x-api-key") == KEY
    yield "anthropic-version", "anthropic-version" in request.headers
    yield "max_tokens is required", "max_tokens" in body
    roles = [each["role"] for each in messages]
    yield "roles alternate from user to user", roles == ["user", "assistant"] * len(turns) + ["user"]
    yield "at most four cache breakpoints", json.dumps(body).count('"cache_control"') <= 4
    yield "tools are flat, with input_schema", all("input_schema" in tool for tool in body.get("tools", ()))
    if shape := body.get("output_config", {}).get("format"):
        yield "a schema forbids other properties", shape["schema"].get("additionalProperties") is False
    for turn, said, answer in zip(turns, messages[1::2], messages[2::2], strict=False):
        yield "blocks come back unchanged and in order", said["content"] == messages_blocks(turn)
        ids = [id for id, *_ in turn.numbered_calls]
        yield "tool results come first", [each.get("tool_use_id") for each in answer["content"][: len(ids)]] == ids


# Responses


def responses_items(turn):
    items = [{"type": "reasoning", "id": f"rs_{turn.id}", "summary": [], "encrypted_content": seal(turn.id)}]
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{turn.id}", "role": "assistant", "status": "completed"}
        items.append(message | {"content": content, "phase": "commentary" if turn.calls else "final_answer"})
    for id, name, arguments in turn.numbered_calls:
        items.append({"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments})
    return items


def responses_events(turn):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    for index, item in enumerate(items := responses_items(turn)):
        begun = item | {key: "" for key in ("encrypted_content", "arguments") if key in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": begun}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": SENT, "input_tokens_details": {"cached_tokens": CACHED}, "output_tokens": RECEIVED}
    usage["output_tokens_details"] = {"reasoning_tokens": RECEIVED - 10}
    yield {"type": "response.completed", "response": {"status": "completed", "output": items, "usage": usage}}


def openai_rules(request, turns):
    body = request.body
    yield "a bearer key", request.headers.get("authorization") == f"Bearer {KEY}"
    yield "no Chat Completions fields", not body.keys() & {"messages", "max_tokens", "response_format"}
    yield "nothing is stored", body.get("store") is False and "previous_response_id" not in body
    for tool in body.get("tools", ()):
        optional = tool["parameters"]["properties"].keys() - set(tool["parameters"].get("required", ()))
        yield "a strict tool has no optional argument", tool.get("strict") is False or not optional
    said = [item for item in body["input"] if "id" in item or item.get("role") == "assistant"]
    yield "items come back whole, with their reasoning", said == [i for turn in turns for i in responses_items(turn)]
    answered = [item["call_id"] for item in body["input"] if item.get("type") == "function_call_output"]
    yield "each call has its output", answered == [id for turn in turns for id, *_ in turn.numbered_calls]


# Chat Completions


def chunk(delta, finish=None, **more):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more}


def chat_events(turn, reasoning, **usage):
    yield from map(chunk, [{"role": "assistant", "content": None}, *reasoning])
    yield from (chunk({"content": each}) for each in pieces(turn.text))
    for index, (id, name, arguments) in enumerate(turn.numbered_calls):
        first, rest = pieces(arguments)
        opening = {"id": id, "type": "function", "function": {"name": name, "arguments": first}}
        yield from (
            chunk({"tool_calls": [{"index": index, **p}]}) for p in (opening, {"function": {"arguments": rest}})
        )
    usage |= {"prompt_tokens": SENT, "completion_tokens": RECEIVED, "total_tokens": SENT + RECEIVED}
    usage["completion_tokens_details"] = {"reasoning_tokens": RECEIVED - 10}
    usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
    yield chunk({}, "tool_calls" if turn.calls else "stop", usage=usage)
    yield "[DONE]"


def chat_rules(request, turns):
    messages = request.body["messages"]
    yield "a bearer key", request.headers.get("authorization") == f"Bearer {KEY}"
    yield "tool_choice needs tools", "tools" in request.body or "tool_choice" not in request.body
    yield "no developer role", all(each["role"] != "developer" for each in messages)
    starts = [at for at, each in enumerate(messages) if each["role"] == "assistant"]
    for turn, (start, end) in zip(turns, pairwise([*starts, None]), strict=True):
        calls = messages[start].get("tool_calls", [])
        ids = [id for id, *_ in turn.numbered_calls]
        yield (
            "calls come back",
            [(c["id"], *map(c["function"].get, ("name", "arguments"))) for c in calls] == (turn.numbered_calls),
        )
        yield (
            "results follow calls",
            [each.get("tool_call_id") for each in messages[start + 1 : end]][: len(ids)] == ids,
        )


def assistant_turns(request, turns):
    return zip(turns, [each for each in request.body["messages"] if each["role"] == "assistant"], strict=True)


def openrouter_events(turn):
    block = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    deltas = [{"reasoning": each, "reasoning_details": [block | {"text": each}]} for each in pieces(thought(turn.id))]
    first, *rest = chat_events(turn, [*deltas, {"reasoning_details": [block | {"signature": seal(turn.id)}]}])
    return [f"{json.dumps(first)}\n\n: OPENROUTER PROCESSING", *rest]


def openrouter_rules(request, turns):
    yield from chat_rules(request, turns)
    yield "Claude is cached only on request", '"cache_control"' in json.dumps(request.body)
    for turn, said in assistant_turns(request, turns):
        blocks = [(each.get("text"), each.get("signature")) for each in said.get("reasoning_details", ())]
        yield "reasoning_details come back whole and signed", blocks == [(thought(turn.id), seal(turn.id))]


def deepseek_events(turn):
    deltas = [{"content": None, "reasoning_content": each} for each in pieces(thought(turn.id))]
    return chat_events(turn, deltas, prompt_cache_hit_tokens=CACHED, prompt_cache_miss_tokens=SENT - CACHED)


def deepseek_rules(request, turns):
    yield from chat_rules(request, turns)
    form = request.body.get("response_format", {}).get("type")
    yield "This response_format type is unavailable now", form != "json_schema"
    yield "json_object needs the word json", form != "json_object" or "json" in str(request.body["messages"]).lower()
    for turn, said in assistant_turns(request, turns):
        yield "reasoning_content must be passed back", said.get("reasoning_content") == thought(turn.id)


def groq_events(turn):
    return chat_events(turn, [{"reasoning": each, "channel": "analysis"} for each in pieces(thought(turn.id))])


def groq_rules(request, turns):
    yield from chat_rules(request, turns)
    yield (
        "json mode cannot be combined with tool/function calling",
        not {"tools", "response_format"} <= set(request.body),
    )
    for _, said in assistant_turns(request, turns):
        for key in said:
            yield f"property '{key}' is unsupported", key in ("role", "content", "name", "reasoning", "tool_calls")


class Vendor(NamedTuple):
    prefix: str  # The path of its base_url.
    endpoint: str
    events: Callable  # From a turn to the data of its events.
    rules: Callable  # From a request and the turns before it to each rule, with whether it was kept.
    hiccup: Reply  # A fault of its own kind that passes.


VENDORS = {
    "anthropic": Vendor(
        "", "/v1/messages", messages_events, anthropic_rules, refusal(529, "Overloaded", type="overloaded_error")
    ),
    "openai": Vendor(
        "/v1",
        "/responses",
        responses_events,
        openai_rules,
        stream([{"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Sorry."}}}]),
    ),
    "openrouter": Vendor(
        "/api/v1",
        "/chat/completions",
        openrouter_events,
        openrouter_rules,
        stream([chunk({"content": "Half"}), chunk({}, "error", error={"code": 502, "message": "Disconnected"})]),
    ),
    "deepseek": Vendor(
        "/v1",
        "/chat/completions",
        deepseek_events,
        deepseek_rules,
        stream([chunk({"content": "Half"}), chunk({}, "insufficient_system_resource"), "[DONE]"]),
    ),
    "groq": Vendor(
        "/openai/v1",
        "/chat/completions",
        groq_events,
        groq_rules,
        refusal(400, "Failed to call a function.", type="invalid_request_error", code="tool_use_failed"),
    ),
}


class VendorServer(ModelServer):
    """`scripts` maps words of a prompt to the model's turns. A turn's text may be a function of the request.

    The turn whose id is `hiccup_at` first meets the vendor's passing fault, and `hang_at` first stalls half-way.
    """

    def __init__(self, vendor, scripts, hiccup_at="", hang_at=""):
        super().__init__(self._reply)
        self.base_url = self.url.removesuffix("/v1") + vendor.prefix
        self.broken_rules = []
        self.asked = []  # The id of the turn that each request wanted.
        self._vendor, self._hiccup_at, self._hang_at = vendor, hiccup_at, hang_at
        self._scripts = {
            words: [turn._replace(id=f"{words.split()[0]}{at}") for at, turn in enumerate(turns)]
            for words, turns in scripts.items()
        }

    def _reply(self, request):
        vendor, conversation = self._vendor, request.body.get("messages") or request.body["input"]
        script = next(turns for words, turns in self._scripts.items() if words in json.dumps(conversation))
        done = sum(
            each.get("type") == "reasoning" if "input" in request.body else each["role"] == "assistant"
            for each in conversation
        )
        broken = [rule for rule, kept in vendor.rules(request, script[:done]) if not kept]
        if request.path != vendor.prefix + vendor.endpoint:
            broken.append(f"there is no {request.path}")
        if broken:
            self.broken_rules += broken
            return refusal(400, broken[0], type="invalid_request_error")
        if callable(script[done].text):
            script[done] = script[done]._replace(text=script[done].text(request))
        turn = script[done]
        reply, is_first = stream(vendor.events(turn)), turn.id not in self.asked
        self.asked.append(turn.id)
        if is_first and turn.id == self._hang_at:
            return reply._replace(events=reply.events[:-3], stop="hang")
        return vendor.hiccup if is_first and turn.id == self._hiccup_at else reply
