"""The `openai-chat` kind: the Chat Completions API, as OpenAI and the many servers like it speak it."""

import json
from collections.abc import Mapping
from typing import Any

from mini_ork.dispatch.deadline import Deadline
from mini_ork.dispatch.http_stream import converse, status_failure
from mini_ork.dispatch.keys import lane_key
from mini_ork.dispatch.providers import (
    DispatchRequest,
    DispatchResult,
    Failure,
    ProviderSpec,
    Usage,
    register_provider_kind,
)
from mini_ork.dispatch.wire import Conversation, Message, Post

_PATH = "/chat/completions"
_BAD_ENDINGS = {
    "": (Failure.CUT_OFF, "the stream ended before the reply did"),
    "length": (Failure.LENGTH, "the reply was cut off at the token limit; raise it in the lane's params or the server"),
    "content_filter": (Failure.REFUSED, "the provider's content filter stopped the reply"),
    "error": (Failure.SERVER, "the provider failed during the reply"),
}


def build(name: str, cfg: Mapping[str, Any], **_: Any) -> ProviderSpec:
    return ProviderSpec(
        name,
        transport=_ask,
        edits_in_reply=True,
        base_url=cfg["base_url"].rstrip("/").removesuffix(_PATH),
        options={"params": cfg.get("params", {}), "structured_output": cfg.get("structured_output", True)},
    )


def _ask(request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    conversation = Conversation([Message("user", request.prompt)], request.schema)
    return converse(ChatExchange(), conversation, spec, Deadline(request.timeout, request.cancel))


class ChatExchange:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._ending = ""
        self._error: Any = None
        self._usage = Usage()
        self._model = ""

    def post(self, conversation: Conversation, spec: ProviderSpec) -> Post:
        body = {
            "stream_options": {"include_usage": True},
            **spec.options["params"],
            "model": spec.model,
            "messages": [{"role": role, "content": _encodable(text)} for role, text in conversation.messages],
            "stream": True,
        }
        if conversation.schema is not None and spec.options["structured_output"]:
            # Not `strict`, which turns away any schema that has an optional key.
            shape = {"name": "reply", "schema": dict(conversation.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        key = lane_key(spec)
        return Post(spec.base_url + _PATH, {"Authorization": f"Bearer {key}"} if key else {}, body)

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
        text = _encodable("".join(self._text))
        failure, error = self._fault(text)
        return DispatchResult(text, failure, error, usage=self._usage, model=self._model)

    def _take(self, choice: Mapping[str, Any]) -> None:
        delta = choice.get("delta") or {}
        for parts, key in ((self._text, "content"), (self._refusal, "refusal")):
            if not isinstance(part := delta.get(key) or "", str):
                raise TypeError(f"{key} is not text")
            parts.append(part)
        self._ending = str(choice.get("finish_reason") or self._ending)

    def _fault(self, text: str) -> tuple[Failure | None, str]:
        if self._error:
            code = self._error.get("code") if isinstance(self._error, dict) else None
            failure = status_failure(code) if isinstance(code, int) else Failure.SERVER
            return failure, f"the stream reported an error: {json.dumps(self._error)}"
        if refusal := "".join(self._refusal):
            return Failure.REFUSED, f"the model refused: {refusal}"
        return _BAD_ENDINGS.get(self._ending, (None, "") if text.strip() else (Failure.EMPTY, "the reply is empty"))


def _usage(counts: Mapping[str, Any]) -> Usage:
    """This API counts cached tokens among the prompt's."""
    cached = int((counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
    prompt, completion = (int(counts.get(key) or 0) for key in ("prompt_tokens", "completion_tokens"))
    return Usage(max(0, prompt - cached), completion, cached)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


register_provider_kind("openai-chat", build)
