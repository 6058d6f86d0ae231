"""The `openai-chat` kind: the Chat Completions API, as OpenAI and the many servers like it speak it."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Mapping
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

_PATH = "/chat/completions"
_BAD_ENDINGS = {
    "": http.CUT_OFF,
    "length": http.TOO_LONG,
    "content_filter": (Failure.REFUSED, "the provider's content filter stopped the reply"),
    "error": (Failure.SERVER, "the provider failed during the reply"),
}


def build(name: str, cfg: Mapping[str, Any], **_: Any) -> ProviderSpec:
    return _API.lane(name, cfg, cfg.get("base_url", _API.base_url).rstrip("/").removesuffix(_PATH))


class ChatExchange:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._calls: dict[object, list[ToolCall]] = defaultdict(list)  # The pieces of each.
        self._ending = ""
        self._error: Any = None
        self._usage = Usage()
        self._model = ""

    def post(self, request: DispatchRequest, spec: ProviderSpec) -> http.Post:
        body = {
            **_defaults(request, spec),
            **spec.options["params"],
            "model": spec.model,
            "messages": [_message(each) for each in (Message("user", request.prompt), *request.messages)],
            "stream": True,
        }
        if request.system:
            body["messages"].insert(0, {"role": "system", "content": request.system})
        if request.toolset:
            body["tools"] = [{"type": "function", "function": tool._asdict()} for tool in request.toolset]
            body |= {"tool_choice": "none"} if request.must_answer else {}
        if request.schema is not None:
            # Not `strict`, which turns away any schema that has an optional key.
            shape = {"name": "reply", "schema": dict(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        key = lane_key(spec)
        return http.Post(spec.base_url + _PATH, {"Authorization": f"Bearer {key}"} if key else {}, body)

    def feed(self, data: str) -> None:
        if data.strip() == "[DONE]":
            return
        chunk = json.loads(data)
        self._error = chunk.get("error") or self._error
        self._model = str(chunk.get("model") or self._model)
        if chunk.get("usage"):
            self._usage = _usage(chunk["usage"])
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                self._take(choice)

    def result(self) -> DispatchResult:
        text, calls = http.encodable("".join(self._text)), tuple(map(_joined, self._calls.values()))
        return http.ended(DispatchResult(text, usage=self._usage, model=self._model, tool_calls=calls), self._fault())

    def _take(self, choice: Mapping[str, Any]) -> None:
        delta = choice.get("delta") or {}
        self._text.append(http.text_at(delta, "content"))
        self._refusal.append(http.text_at(delta, "refusal"))
        for call in delta.get("tool_calls") or ():
            function, id = call.get("function") or {}, http.text_at(call, "id")
            piece = ToolCall(id, http.text_at(function, "name"), http.text_at(function, "arguments"))
            self._calls[call.get("index", id)].append(piece)  # Servers that send each call whole may give no index.
        self._ending = str(choice.get("finish_reason") or self._ending)

    def _fault(self) -> http.Fault | None:
        if self._error:
            return http.stream_error(self._error, self._error.get("code") if isinstance(self._error, dict) else None)
        if refusal := "".join(self._refusal):
            return Failure.REFUSED, f"the model refused: {refusal}"
        return _BAD_ENDINGS.get(self._ending)


def _defaults(request: DispatchRequest, spec: ProviderSpec) -> dict[str, Any]:
    """OpenAI's newer fields go to OpenAI alone: other servers refuse or ignore them."""
    fields: dict[str, Any] = {"stream_options": {"include_usage": True}}
    if spec.max_tokens:
        fields["max_completion_tokens" if spec.vendor else "max_tokens"] = spec.max_tokens
    if spec.vendor:
        fields["prompt_cache_key"] = cache_key(request)
    return fields


def cache_key(request: DispatchRequest) -> str:
    """The same for each turn of a node, so that OpenAI sends them to the same cache."""
    return hashlib.sha256(os.fsencode(request.run_dir / request.node)).hexdigest()[:32]


def _message(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        fields["tool_call_id"] = message.call_id
    if message.tool_calls:
        fields["tool_calls"] = [_repeated(call) for call in message.tool_calls]
    return fields


def _repeated(call: ToolCall) -> dict[str, Any]:
    arguments = call.arguments if http.arguments_of(call.arguments) else "{}"
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _joined(pieces: list[ToolCall]) -> ToolCall:
    ids, names, arguments = zip(*pieces, strict=True)
    return ToolCall(max(ids) or f"call_{os.urandom(8).hex()}", max(names), "".join(arguments))


def _usage(counts: Mapping[str, Any]) -> Usage:
    """This API counts cached tokens among the prompt's."""
    details = counts.get("prompt_tokens_details") or {}
    read, written = (int(details.get(key) or 0) for key in ("cached_tokens", "cache_write_tokens"))
    prompt, completion = (int(counts.get(key) or 0) for key in ("prompt_tokens", "completion_tokens"))
    return Usage(max(0, prompt - read - written), completion, read, written)


_API = http.Api("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", ChatExchange)
register_provider_kind("openai-chat", build)
