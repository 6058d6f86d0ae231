"""The `openai-chat` kind: the Chat Completions API, as OpenAI and the many servers like it speak it."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from mini_ork.dispatch.backends import http
from mini_ork.dispatch.backends.chat_deltas import Fields, StreamedMessage
from mini_ork.dispatch.backends.reply_text import without_reasoning
from mini_ork.dispatch.providers import (
    DispatchRequest,
    DispatchResult,
    Failure,
    Message,
    Price,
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
    "max_tokens": http.TOO_LONG,
    "model_length": (Failure.OVERFLOW, "the reply filled the model's context window"),
    "insufficient_system_resource": (Failure.SERVER, "the reply was cut off: insufficient_system_resource"),
    "error": (Failure.SERVER, "the provider failed during the reply"),
}


def build(name: str, cfg: Mapping[str, Any], **_: Any) -> ProviderSpec:
    return _API.lane(name, cfg, cfg.get("base_url", _API.base_url).rstrip("/").removesuffix(_PATH))


class ChatExchange:
    def __init__(self) -> None:
        self._message = StreamedMessage()
        self._ending = ""
        self._error: Any = None
        self._usage = Usage()
        self._cost: float | None = None
        self._own_price = False
        self._model = ""

    def post(self, request: DispatchRequest, spec: ProviderSpec) -> http.Post:
        self._own_price = isinstance(spec.price, Price)
        body = {
            **_defaults(request, spec),
            **spec.options["params"],
            "model": spec.model,
            "messages": _messages(request, spec),
            "stream": True,
        }
        # Groq and others refuse a response format beside tools, even ones that may not be called.
        if request.toolset and (spec.vendor or request.schema is None or not request.must_answer):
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
        self._model = str(chunk.get("model") or self._model)
        choices = [choice for choice in chunk.get("choices") or () if not choice.get("index")]
        for choice in choices:
            self._message.add(choice.get("delta") or {})
            self._ending = str(choice.get("finish_reason") or self._ending)
        for holder in (*choices, chunk.get("x_groq") or {}, chunk):
            self._error = holder.get("error") or self._error
            if counts := holder.get("usage"):
                self._usage, self._cost = _usage(counts), _cost(counts)

    def result(self) -> DispatchResult:
        message, text = self._message.whole(), http.encodable(self._message.text("text", "output_text"))
        calls = tuple(
            ToolCall(call["id"], str(call["function"].get("name", "")), call["function"]["arguments"] or "{}")
            for call in message.get("tool_calls", ())
        )
        plain = message == {"content": without_reasoning(text)}
        result = DispatchResult(
            text,
            usage=self._usage,
            cost_usd=None if self._own_price else self._cost,
            model=self._model,
            tool_calls=calls,
            native="" if plain else http.encodable(json.dumps(message, ensure_ascii=False)),
        )
        return http.ended(result, self._fault(message))

    def _fault(self, message: Fields) -> http.Fault | None:
        if self._error:
            return http.stream_error(self._error, self._error.get("code") if isinstance(self._error, dict) else None)
        if refusal := message.get("refusal") or self._message.text("refusal"):
            return Failure.REFUSED, f"the model refused: {refusal}"
        if "malformed_function_call" in self._ending.lower():
            return Failure.BAD_GENERATION, f"the model wrote a broken tool call: {self._ending}"
        return http.ending_fault(self._ending, _BAD_ENDINGS)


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


def _messages(request: DispatchRequest, spec: ProviderSpec) -> list[Fields]:
    messages = [_message(each) for each in (Message("user", request.prompt), *request.messages)]
    asks_for_cache = "anthropic/" in spec.model or ("openrouter.ai" in spec.base_url and "qwen/" in spec.model)
    if asks_for_cache and (request.toolset or request.messages):
        _mark_for_cache(messages)
    return [{"role": "system", "content": request.system}, *messages] if request.system else messages


def _mark_for_cache(messages: list[Fields]) -> None:
    """Gateways cache these models only up to a mark. One ends this request, and one is where the last request ended."""
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    for message in (messages[-1], *(messages[at - 1] for at in replies[-1:])):
        if message["content"] and message["role"] != "assistant":
            message["content"] = [{"type": "text", "text": message["content"], "cache_control": {"type": "ephemeral"}}]


def _message(message: Message) -> Fields:
    if message.role == "tool":
        return {"role": "tool", "content": message.text, "tool_call_id": message.call_id}
    came = json.loads(message.native or "{}")
    fields: Fields = came if isinstance(came, dict) else {}  # A lane's kind may have been changed before a resume.
    sent_calls = {call["id"]: call for call in fields.pop("tool_calls", ())}
    if not fields or (message.tool_calls and not sent_calls):  # Calls that were written as text go back as calls.
        fields["content"] = message.text
    if message.tool_calls:
        fields["tool_calls"] = [_repeated(call, sent_calls.get(call.id, {})) for call in message.tool_calls]
    return {"role": message.role, **fields}


def _repeated(call: ToolCall, came: Fields) -> Fields:
    arguments = call.arguments if http.arguments_of(call.arguments) else "{}"
    function = {**came.get("function", {}), "name": call.name, "arguments": arguments}
    return {**came, "id": call.id, "type": "function", "function": function}


def _usage(counts: Mapping[str, Any]) -> Usage:
    """Cached tokens are among the prompt's. xAI and Gemini count reasoning outside the completion."""
    flat = {**counts, **(counts.get("prompt_tokens_details") or {}), **(counts.get("completion_tokens_details") or {})}

    def count(key: str) -> int:
        return int(flat.get(key) or counts.get(key) or 0)

    prompt, completion, reasoning = count("prompt_tokens"), count("completion_tokens"), count("reasoning_tokens")
    output = max(completion, count("total_tokens") - prompt if prompt else 0)
    if reasoning > output:
        output = completion + reasoning
    read = count("cached_tokens") or count("prompt_cache_hit_tokens")
    written = count("cache_write_tokens") or count("cache_creation_input_tokens")
    return Usage(max(0, prompt - read - written), output, read, written)


def _cost(counts: Mapping[str, Any]) -> float | None:
    """What OpenRouter charged. With the user's own key at a vendor, that is only its fee, and the vendor's is added."""
    cost = counts.get("cost")
    if not isinstance(cost, int | float) or not 0 <= cost < float("inf"):
        return None
    upstream = (counts.get("cost_details") or {}).get("upstream_inference_cost") if counts.get("is_byok") else 0
    return cost + float(upstream or 0)


_API = http.Api("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", ChatExchange)
register_provider_kind("openai-chat", build)
