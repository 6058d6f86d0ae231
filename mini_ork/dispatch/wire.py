"""What an HTTP kind supplies, and what such kinds share: their settings, and the meaning of a stream's end."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from mini_ork.dispatch.calls import DispatchRequest, DispatchResult, Failure, ProviderSpec

Fault = tuple[Failure, str]
CUT_OFF: Fault = (Failure.CUT_OFF, "the stream ended before the reply did")
TOO_LONG: Fault = (Failure.LENGTH, "the reply was cut off at the token limit; raise the lane's max_tokens")
_STATUS_FAILURES = {401: Failure.AUTH, 403: Failure.AUTH, 408: Failure.TIMEOUT, 429: Failure.RATE_LIMIT}


class Post(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: Mapping[str, Any]


class Exchange(Protocol):
    """One question and its streamed answer in an API's own format. It does no I/O."""

    def post(self, request: DispatchRequest, spec: ProviderSpec) -> Post: ...

    def feed(self, data: str) -> None:
        """Take the data of one server-sent event."""

    def result(self) -> DispatchResult:
        """What the events so far amount to."""


class Api(NamedTuple):
    vendor: str
    base_url: str
    api_key_env: str
    exchange: type[Exchange]

    def lane(self, name: str, cfg: Mapping[str, Any], base_url: str) -> ProviderSpec:
        """The vendor's key is assumed for the vendor's address alone, so that no other server is sent it unasked."""
        own, tools = base_url == self.base_url, cfg.get("tools", True)
        return ProviderSpec(
            name,
            transport=self._ask,
            tool_calls=tools,
            edits_in_reply=not tools,
            base_url=base_url,
            vendor=self.vendor if own else "",
            api_key_env=cfg.get("api_key_env", self.api_key_env if own else ""),
            max_tokens=cfg.get("max_tokens"),
            options={"params": cfg.get("params", {}), "structured_output": cfg.get("structured_output", True)},
        )

    def _ask(self, request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
        from mini_ork.dispatch.http_stream import converse

        return converse(
            self.exchange(), request if spec.options["structured_output"] else request._replace(schema=None), spec
        )


def ended(result: DispatchResult, fault: Fault | None) -> DispatchResult:
    """A reply with neither text nor a tool call is a fault too."""
    if not (fault or result.text.strip() or result.tool_calls):
        fault = (Failure.EMPTY, "the reply is empty")
    return result._replace(failure=fault[0], error=fault[1]) if fault else result


def stream_error(error: Any, status: Any) -> Fault:
    failure = status_failure(status) if isinstance(status, int) else Failure.SERVER
    return failure, f"the stream reported an error: {json.dumps(error)}"


def status_failure(status: int) -> Failure:
    return _STATUS_FAILURES.get(status, Failure.SERVER if status >= 500 else Failure.BAD_REQUEST)


def text_at(data: Mapping[str, Any], key: str) -> str:
    if not isinstance(text := data.get(key) or "", str):
        raise TypeError(f"{key} is not text")
    return text


def arguments_of(text: str) -> dict[str, Any]:
    """For repeating a call to the server, which refuses a history that holds broken arguments."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
