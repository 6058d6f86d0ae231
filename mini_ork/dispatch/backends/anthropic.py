"""The `anthropic` kind: the Messages API."""

import json
from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from mini_ork.dispatch.backends import http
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

Block = dict[str, Any]
_VERSION = "2023-06-01"  # The one that compatible servers speak too, and the last that takes `temperature`.
_MAX_TOKENS = 16_384  # The API has no default.
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_TEXTS = ("text", "thinking", "signature")
_THOUGHTS = ("thinking", "redacted_thinking")
_ERROR_STATUSES = {"invalid_request_error": 400, "authentication_error": 401, "permission_error": 403}
_ERROR_STATUSES |= {"not_found_error": 404, "request_too_large": 413, "rate_limit_error": 429}
_BAD_ENDINGS = {
    "": http.CUT_OFF,
    "max_tokens": http.TOO_LONG,
    "model_context_window_exceeded": (Failure.OVERFLOW, "the reply filled the model's context window"),
    "refusal": (Failure.REFUSED, "the model refused"),
    "pause_turn": http.CUT_OFF,
    "schema_enforcement_failed": (Failure.MALFORMED, "the reply does not fit the schema that was asked for"),
}


def build(name: str, cfg: Mapping[str, Any], **_: Any) -> ProviderSpec:
    base_url = cfg.get("base_url", _API.base_url).rstrip("/").removesuffix("/messages").removesuffix("/v1")
    return _API.lane(name, {"max_tokens": _MAX_TOKENS, **cfg}, base_url)


class MessagesExchange:
    def __init__(self) -> None:
        self._blocks: dict[int, Block] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)  # By block and field.
        self._counts: dict[str, int] = {}
        self._ending = ""
        self._error: http.Fault | None = None
        self._model = ""

    def post(self, request: DispatchRequest, spec: ProviderSpec) -> http.Post:
        body = {
            "max_tokens": spec.max_tokens or _MAX_TOKENS,
            **spec.options["params"],
            "model": spec.model,
            "messages": _turns(request, spec.model),
            "stream": True,
        }
        if request.system:
            body["system"] = request.system
        if request.toolset:
            keys = ("name", "description", "input_schema")
            body["tools"] = [dict(zip(keys, tool, strict=True)) for tool in request.toolset]
            body |= {"tool_choice": {"type": "none"}} if request.must_answer else {}
        if request.schema is not None:
            shape = {"type": "json_schema", "schema": dict(request.schema)}
            body["output_config"] = {**body.get("output_config", {}), "format": shape}
        headers = {"anthropic-version": _VERSION, **({"x-api-key": key} if (key := lane_key(spec)) else {})}
        return http.Post(f"{spec.base_url}/v1/messages", headers, body)

    def feed(self, data: str) -> None:
        """Events of other types are passed over, as the API asks."""
        event = json.loads(data)
        match event.get("type", "error"):
            case "message_start":
                self._model = http.text_at(event["message"], "model")
                self._count(event["message"])
            case "content_block_start":
                self._blocks[event["index"]] = dict(event["content_block"])
                self._extend(event["index"], event["content_block"])
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "message_delta":
                self._ending = http.text_at(event["delta"], "stop_reason") or self._ending
                self._count(event)
            case "error":
                error = event.get("error", event)
                self._error = http.stream_error(error, _ERROR_STATUSES.get(error.get("type"), error.get("code")))

    def result(self) -> DispatchResult:
        blocks = [self._whole(index) for index in list(self._blocks)]
        result = DispatchResult(
            http.encodable("".join(self._field(index, "text") for index in self._of_type("text"))),
            usage=Usage(*(self._counts.get(key, 0) for key in _COUNTS)),
            model=self._model,
            tool_calls=tuple(map(self._call, self._of_type("tool_use"))),
            native=http.encodable(json.dumps(blocks, ensure_ascii=False)) if blocks else "",
        )
        return http.ended(result, self._error or http.ending_fault(self._ending, _BAD_ENDINGS))

    def _count(self, holder: Mapping[str, Any]) -> None:
        """Counts are totals so far, and one that is left out stands."""
        usage = holder.get("usage") or {}
        self._counts |= {key: int(usage[key]) for key in _COUNTS if usage.get(key) is not None}

    def _extend(self, index: int, delta: Mapping[str, Any]) -> None:
        for field in (*_TEXTS, "partial_json"):
            if piece := http.text_at(delta, field):
                self._pieces[index, field].append(piece)

    def _of_type(self, *types: str) -> list[int]:
        return [index for index, block in list(self._blocks.items()) if block.get("type") in types]

    def _field(self, index: int, field: str) -> str:
        return "".join(self._pieces[index, field])

    def _whole(self, index: int) -> Block:
        block = self._blocks[index] | {
            field: self._field(index, field) for field in _TEXTS if self._pieces[index, field]
        }
        arguments = self._field(index, "partial_json")
        return block | {"input": http.arguments_of(arguments)} if arguments else block

    def _call(self, index: int) -> ToolCall:
        block = self._blocks[index]
        arguments = self._field(index, "partial_json") or json.dumps(block.get("input", {}))
        return ToolCall(str(block.get("id", "")), str(block.get("name", "")), arguments)


def _turns(request: DispatchRequest, model: str) -> list[dict[str, Any]]:
    """Writing to the cache costs extra, so only a conversation that may go on is marked for it."""
    messages, cached = [Message("user", request.prompt), *request.messages], request.toolset or request.messages
    turns: list[dict[str, Any]] = [
        {"role": role, "content": [block for message in group for block in _blocks(message, model)]}
        for role, group in groupby(messages, lambda each: "assistant" if each.role == "assistant" else "user")
    ]
    # The turn before is marked too: the API looks back only 20 blocks for an earlier entry.
    for turn in turns[::2][-2:] if cached else ():
        turn["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return turns


def _blocks(message: Message, model: str) -> list[Block]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
    came = json.loads(message.native or "[]")
    # A lane's kind may have been changed before a resume, and another kind's turn means nothing here.
    if not isinstance(came, list) or any(block.get("type") in ("message", "function_call") for block in came):
        came = []
    if message.history_changed and "claude" in model:  # It signs reasoning for the turns before it, as they were.
        came = [block for block in came if block.get("type") not in _THOUGHTS]
    calls = {
        call.id: {"type": "tool_use", "id": call.id, "name": call.name, "input": http.arguments_of(call.arguments)}
        for call in message.tool_calls
    }
    ids = [block.get("id") for block in came if block.get("type") == "tool_use"]
    if ids == list(calls) and any(block.get("type") not in _THOUGHTS for block in came):
        blocks = [block | calls.get(block.get("id", ""), {}) for block in came]
    else:
        thoughts = [block for block in came if block.get("type") in _THOUGHTS]
        blocks = [*thoughts, {"type": "text", "text": message.text}, *calls.values()]
    return [block for block in blocks if block.get("type") != "text" or block.get("text", "").strip()]


_API = http.Api("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", MessagesExchange)
register_provider_kind("anthropic", build)
