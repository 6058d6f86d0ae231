"""The `openai-responses` kind: OpenAI's Responses API.

Nothing is stored at the server. Each request holds the whole conversation, with the model's reasoning encrypted.
"""

import json
from collections.abc import Mapping
from typing import Any

from mini_ork.dispatch.backends import http
from mini_ork.dispatch.backends.openai_chat import cache_key
from mini_ork.dispatch.providers import (
    DispatchRequest,
    DispatchResult,
    Failure,
    Message,
    ProviderSpec,
    ToolCall,
    Usage,
    lane_key,
    register_provider_kind,
)

Item = dict[str, Any]
_PATH = "/responses"
_INCOMPLETE = {
    "max_output_tokens": http.TOO_LONG,
    "content_filter": (Failure.REFUSED, "the provider's content filter stopped the reply"),
}
# An error inside a stream has a code and no HTTP status. Any other code blames the request.
_ERROR_STATUSES = {None: 500, "server_error": 500, "server_is_overloaded": 503}
_ERROR_STATUSES |= {"rate_limit_exceeded": 429, "slow_down": 429, "insufficient_quota": 429}


def build(name: str, cfg: Mapping[str, Any], **_: Any) -> ProviderSpec:
    return _API.lane(name, cfg, cfg.get("base_url", _API.base_url).rstrip("/").removesuffix(_PATH))


class ResponsesExchange:
    def __init__(self) -> None:
        self._items: list[Item] = []
        self._unfinished: list[str] = []  # The pieces of the item that is being written.
        self._fault: http.Fault | None = http.CUT_OFF
        self._usage = Usage()
        self._model = ""

    def post(self, request: DispatchRequest, spec: ProviderSpec) -> http.Post:
        messages = (Message("user", request.prompt), *request.messages)
        body: dict[str, Any] = {"store": False, "include": ["reasoning.encrypted_content"]}
        if spec.max_tokens:
            body["max_output_tokens"] = spec.max_tokens
        if spec.vendor:
            body["prompt_cache_key"] = cache_key(request)
        body |= spec.options["params"]
        body |= {"model": spec.model, "input": [item for each in messages for item in _items(each)], "stream": True}
        if request.system:
            body["instructions"] = request.system
        # Unless told otherwise, this API holds tools to strict mode, in which no argument is optional.
        if request.toolset:
            body["tools"] = [{"type": "function", **tool._asdict(), "strict": False} for tool in request.toolset]
            body |= {"tool_choice": "none"} if request.must_answer else {}
        if request.schema is not None:
            shape = {"type": "json_schema", "name": "reply", "schema": dict(request.schema), "strict": False}
            body["text"] = {**body.get("text", {}), "format": shape}
        key = lane_key(spec)
        return http.Post(spec.base_url + _PATH, {"Authorization": f"Bearer {key}"} if key else {}, body)

    def feed(self, data: str) -> None:
        """Items are taken when they are done: until then, their encrypted content may be incomplete."""
        if data.strip() == "[DONE]":  # Gateways add it.
            return
        event = json.loads(data)
        match event.get("type", "error"):
            case "response.output_text.delta" | "response.function_call_arguments.delta":
                self._unfinished.append(http.text_at(event, "delta"))
            case "response.output_item.done":
                self._items.append(_checked(event["item"]))
                self._unfinished.clear()
            case "response.completed" | "response.incomplete" | "response.failed" as ending:
                self._finish(ending, event["response"])
            case "error":
                self._fault = _error(event.get("error") or event)

    def result(self) -> DispatchResult:
        items, fault = list(self._items), self._fault
        calls = tuple(_call(item) for item in items if item["type"] == "function_call")
        # Commentary is what a model says on its way to an answer.
        messages = [item for item in items if item["type"] == "message" and (calls or not _is_commentary(item))]
        text = "\n\n".join(_said(message, "text") for message in messages)
        if fault:
            text += "".join(self._unfinished)  # It is paid for, so it counts where the usage is estimated.
        elif refusal := "".join(_said(message, "refusal") for message in messages):
            fault = Failure.REFUSED, f"the model refused: {refusal}"
        result = DispatchResult(
            http.encodable(text),
            usage=self._usage,
            model=self._model,
            tool_calls=calls,
            native=json.dumps(items) if items else "",
        )
        return http.ended(result, fault)

    def _finish(self, ending: str, response: Mapping[str, Any]) -> None:
        self._model = http.text_at(response, "model")
        self._usage = _usage(response.get("usage") or {})
        self._items = self._items or [_checked(item) for item in response.get("output") or ()]
        if ending == "response.failed":
            self._fault = _error(response.get("error") or {})
        elif ending == "response.incomplete" or response.get("status") == "incomplete":
            reason = http.text_at(response.get("incomplete_details") or {}, "reason")
            self._fault = _INCOMPLETE.get(reason, (Failure.CUT_OFF, f"the reply is incomplete: {reason}"))
        elif self._fault is http.CUT_OFF:
            self._fault = None


def _checked(item: Item) -> Item:
    """Read the item once as it arrives, so that a malformed one is the stream's fault."""
    if item["type"] == "function_call":
        _call(item)
    elif item["type"] == "message":
        _said(item, "text")
        _said(item, "refusal")
    return item


def _call(item: Item) -> ToolCall:
    return ToolCall(*(http.text_at(item, key) for key in ("call_id", "name", "arguments")))


def _said(message: Item, field: str) -> str:
    parts = (part for part in message.get("content") or () if part.get("type") in ("output_text", "refusal"))
    return "".join(http.text_at(part, field) for part in parts)


def _is_commentary(message: Item) -> bool:
    return message.get("phase") == "commentary"


def _error(error: Mapping[str, Any]) -> http.Fault:
    code = error.get("code")
    return http.stream_error(error, code if isinstance(code, int) else _ERROR_STATUSES.get(code, 400))


def _usage(counts: Mapping[str, Any]) -> Usage:
    """This API counts cached tokens among the input, and reasoning among the output."""
    details = counts.get("input_tokens_details") or {}
    read, written = (int(details.get(key) or 0) for key in ("cached_tokens", "cache_write_tokens"))
    sent, received = (int(counts.get(key) or 0) for key in ("input_tokens", "output_tokens"))
    return Usage(max(0, sent - read - written), received, read, written)


def _items(message: Message) -> list[Item]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    if message.role == "user":
        return [{"role": "user", "content": message.text}]
    came = json.loads(message.native or "[]")
    # A lane's kind may have been changed before a resume, and another kind's turn means nothing here.
    if isinstance(came, list) and any(item.get("type") in ("message", "function_call") for item in came):
        return _as_it_came(came, message)
    text = [{"role": "assistant", "content": message.text}] if message.text else []
    return [*text, *(_call_item(call) for call in message.tool_calls)]


def _as_it_came(came: list[Item], message: Message) -> list[Item]:
    """The server's own items, with the tool calls as the conversation has them now."""
    calls = {call.id: call for call in message.tool_calls}
    items = []
    for item in came:
        if item["type"] != "function_call":
            items.append(item)
        elif call := calls.pop(_call(item).id, None):
            items.append(item | _call_item(call))
    items += map(_call_item, calls.values())  # The model wrote these as text.
    while items and items[-1]["type"] == "reasoning":  # The API refuses reasoning without the item that it led to.
        items.pop()
    return items


def _call_item(call: ToolCall) -> Item:
    arguments = call.arguments if http.arguments_of(call.arguments) else "{}"
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


_API = http.Api("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", ResponsesExchange)
register_provider_kind("openai-responses", build)
