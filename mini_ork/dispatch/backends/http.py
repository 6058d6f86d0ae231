"""What the HTTP provider kinds share: pooled connections, server-sent events, a deadline, and what failures mean."""

import atexit
import json
import re
import socket
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from typing import Any, NamedTuple, Protocol

import httpx
from httpx_sse import EventSource

from mini_ork.dispatch.backends.diagnosis import diagnosed
from mini_ork.dispatch.backends.reply_text import has_call_mark, without_reasoning, written_calls
from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, Failure, ProviderSpec
from mini_ork.process.command import Deadline

Fault = tuple[Failure, str]
CUT_OFF: Fault = (Failure.CUT_OFF, "the stream ended before the reply did")
TOO_LONG: Fault = (Failure.LENGTH, "the reply was cut off at the token limit; raise the lane's max_tokens")
_STATUS_FAILURES = {401: Failure.AUTH, 403: Failure.AUTH, 408: Failure.TIMEOUT, 429: Failure.RATE_LIMIT}
_GOOD_ENDINGS = {"stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete", "completed"}
_GOOD_ENDINGS |= {"tool_calls", "tool_call", "tool_use", "function_call"}
_OWN_FIELDS_REFUSED = re.compile(
    r"\bsignature|thinking.{1,2}block"
    r"|messages.{0,200}(unsupported|not permitted|not allowed|extra_forbidden|unknown field)",
    re.IGNORECASE,
)
_CONNECT_SECONDS = 15.0
_SILENT_SECONDS = 600.0  # A stream that stalls is given up while the node still has time to ask again.
_ERROR_BYTES = 64 * 1024
_PIECE_BYTES = 64 * 1024
_EVENT_BYTES = 16 * 1024 * 1024
_REPLY_BYTES = 128 * 1024 * 1024
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_clients_lock = threading.Lock()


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
    """An HTTP API: its vendor's address and key, and its wire format."""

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
        if not spec.options["structured_output"]:
            request = request._replace(schema=None)
        until = time.monotonic() + request.timeout
        while True:
            result = diagnosed(_converse(self.exchange(), request, spec), request, spec)
            if not (plainer := _plainer(request, result)):
                return _answer(result, request, spec)
            request = plainer._replace(timeout=max(until - time.monotonic(), 0.001))


def _plainer(request: DispatchRequest, result: DispatchResult) -> DispatchRequest | None:
    """The request without an optional part that the server may have refused. A refusal costs nothing."""
    refused = result.failure in (Failure.BAD_REQUEST, Failure.UNSUPPORTED, Failure.SERVER)
    if not refused or any(result.usage) or result.text:
        return None
    if any(message.native for message in request.messages) and _OWN_FIELDS_REFUSED.search(result.error):
        return request._replace(messages=tuple(message._replace(native="") for message in request.messages))
    about_schema = result.failure is not Failure.SERVER or re.search("schema|grammar|response_format", result.error)
    # The prompt names the form too, and whoever reads the reply checks it.
    return request._replace(schema=None) if request.schema is not None and about_schema else None


def _answer(result: DispatchResult, request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    """The result with reasoning taken out of its text, and with the calls that the model wrote there."""
    text, calls = without_reasoning(result.text), result.tool_calls
    if result.failure:
        return result._replace(text=text)
    if request.toolset and not calls:
        text, calls = written_calls(text, request.toolset)
        if not calls and has_call_mark(text):
            fix = f'if it goes on, set `tools: false` on "{spec.name}" in providers.yaml'
            error = f"the model wrote a tool call as text that cannot be read: {text[:200]}\nFix: {fix}"
            return result._replace(text=text, failure=Failure.BAD_GENERATION, error=error)
    return ended(result._replace(text=text, tool_calls=calls), None)


def ending_fault(ending: str, known: Mapping[str, Fault]) -> Fault | None:
    """An ending that we do not know is not taken for a whole reply."""
    if ending.lower() in _GOOD_ENDINGS:
        return None
    return known.get(ending.lower(), (Failure.CUT_OFF, f'the server ended the reply early, with "{ending}"'))


def ended(result: DispatchResult, fault: Fault | None) -> DispatchResult:
    """The result, failed with `fault` if there is one. A reply with neither text nor a tool call fails too."""
    if not (fault or result.text.strip() or result.tool_calls):
        fault = (Failure.EMPTY, "the reply is empty")
    return result._replace(failure=fault[0], error=fault[1]) if fault else result


def stream_error(error: Any, status: Any) -> Fault:
    failure = status_failure(status) if isinstance(status, int) else Failure.SERVER
    return failure, encodable(f"the stream reported an error: {json.dumps(error, ensure_ascii=False)}")


def status_failure(status: int) -> Failure:
    return _STATUS_FAILURES.get(status, Failure.SERVER if status >= 500 else Failure.BAD_REQUEST)


def text_at(data: Mapping[str, Any], key: str) -> str:
    if not isinstance(text := data.get(key) or "", str):
        raise TypeError(f"{key} is not text")
    return text


def arguments_of(text: str) -> dict[str, Any]:
    """A tool call's arguments, or none if they are broken: a server refuses a history that holds broken ones."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _converse(exchange: Exchange, request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    """Ask once. The transfer has a thread of its own, because a blocked read notices neither deadline nor cancel."""
    deadline = Deadline(request.timeout, request.cancel)
    deadline.raise_if_cancelled()
    transfer = _Transfer(exchange, exchange.post(request, spec), spec, deadline.seconds)
    threading.Thread(target=transfer.run, daemon=True).start()
    try:
        if any(wait([transfer.outcome], patience).done for patience in deadline.slices()):
            return transfer.outcome.result()
    finally:
        transfer.abandon()
    return transfer.failed(Failure.TIMEOUT, f"no complete reply in {deadline.seconds:g} s")


@cache
def _client(local: bool) -> httpx.Client:
    """A pooled client. It follows no redirect, and uses no proxy for loopback, since either would be shown the key."""
    limits = httpx.Limits(max_connections=None, keepalive_expiry=30)
    client = httpx.Client(trust_env=not local, follow_redirects=False, limits=limits)
    atexit.register(client.close)
    return client


class _TooLarge(Exception):
    pass


class _Body:
    """A response's bytes, counted after decompression and before any parser can buffer them."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self.event_bytes = 0  # Since the last whole event.

    def as_response(self) -> httpx.Response:
        headers = [(name, value) for name, value in self._response.headers.raw if name.lower() == b"content-type"]
        return httpx.Response(200, headers=headers, content=self._counted())

    def _counted(self) -> Iterator[bytes]:
        total = 0
        for piece in self._pieces():
            total += len(piece)
            self.event_bytes += len(piece)
            if total > _REPLY_BYTES:
                raise _TooLarge(f"the stream went past {_REPLY_BYTES >> 20} MiB")
            if self.event_bytes > _EVENT_BYTES:
                raise _TooLarge(f"one event of the stream went past {_EVENT_BYTES >> 20} MiB")
            yield piece

    def _pieces(self) -> Iterator[bytes]:
        """httpx would inflate each network read whole, whatever size that comes to."""
        if self._response.headers.get("content-encoding", "").lower() not in ("gzip", "deflate"):
            yield from self._response.iter_raw()
            return
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # With either format's header.
        try:
            for packed in self._response.iter_raw():
                if inflater.eof:
                    return
                piece = inflater.decompress(packed, _PIECE_BYTES)
                while piece:
                    yield piece
                    piece = inflater.decompress(inflater.unconsumed_tail, _PIECE_BYTES)
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from error


class _Transfer:
    """One request and its streamed reply."""

    def __init__(self, exchange: Exchange, post: Post, spec: ProviderSpec, seconds: float) -> None:
        self.outcome: Future[DispatchResult] = Future()
        self._exchange = exchange
        self._post = post
        self._timeout = httpx.Timeout(min(seconds, _SILENT_SECONDS), connect=min(seconds, _CONNECT_SECONDS))
        self._rejection_cost = None if spec.price is None else 0.0
        self._abandoned = False
        self._response: httpx.Response | None = None

    def run(self) -> None:
        try:
            self.outcome.set_result(self._attempt())
        except Exception as error:
            self.outcome.set_exception(error)

    def abandon(self) -> None:
        """Hang up, so that the server stops generating. Before its headers, that happens when they arrive."""
        self._abandoned = True
        if self._response and not self._response.is_closed:
            with suppress(OSError):
                self._response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    def failed(self, failure: Failure, reason: str) -> DispatchResult:
        return self._exchange.result()._replace(failure=failure, error=f"{self._post.url}: {reason}")

    def _attempt(self) -> DispatchResult:
        url, headers, body = self._post
        with _clients_lock:
            client = _client(httpx.URL(url).host in _LOOPBACK)
        content = encodable(json.dumps(body, ensure_ascii=False))
        headers = {**headers, "Content-Type": "application/json", "Accept-Encoding": "gzip"}
        try:
            with client.stream("POST", url, headers=headers, content=content, timeout=self._timeout) as response:
                self._response = response
                return self._read(response) if response.is_success else self._rejected(response)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            return self.failed(Failure.CONNECTION, f"cannot connect: {error}")._replace(cost_usd=self._rejection_cost)
        except httpx.TimeoutException:
            return self.failed(Failure.TIMEOUT, f"no complete reply in {self._timeout.read:g} s")
        except httpx.RequestError as error:
            return self.failed(Failure.CONNECTION, f"the connection was lost: {error}")

    def _read(self, response: httpx.Response) -> DispatchResult:
        if "text/event-stream" not in response.headers.get("content-type", ""):
            return self.failed(Failure.MALFORMED, f"the reply is not an event stream: {_start_of(response)}")
        try:
            # The exchange knows whether its reply was whole when the connection broke.
            with suppress(httpx.NetworkError, httpx.RemoteProtocolError):
                if not self._abandoned:
                    self._feed(response)
        except _TooLarge as error:
            return self.failed(Failure.LENGTH, str(error))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            return self.failed(Failure.MALFORMED, f"the stream holds an unreadable event: {error}")
        return self._exchange.result()

    def _feed(self, response: httpx.Response) -> None:
        """Reads past the last event: only then can the connection be used again."""
        body = _Body(response)
        for event in EventSource(body.as_response()).iter_sse():
            body.event_bytes = 0
            if event.data:
                self._exchange.feed(event.data)

    def _rejected(self, response: httpx.Response) -> DispatchResult:
        result = self.failed(status_failure(response.status_code), f"HTTP {response.status_code} {_start_of(response)}")
        return result._replace(retry_after=_retry_after(response), cost_usd=self._rejection_cost)


def _start_of(response: httpx.Response) -> str:
    return " ".join(next(_Body(response).as_response().iter_text(_ERROR_BYTES), "").split())


def _retry_after(response: httpx.Response) -> float | None:
    """The header holds seconds or a date."""
    value = response.headers.get("retry-after", "")
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date else None
