"""One call to a model: what is asked, which lane is asked, and what comes back."""

import threading
from collections.abc import Callable, Mapping
from enum import StrEnum
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Protocol

from mini_ork.process.command import Launcher, run_process


class Failure(StrEnum):
    RATE_LIMIT = "rate_limit"
    SERVER = "server"
    CONNECTION = "connection"
    TIMEOUT = "timeout"
    CUT_OFF = "cut_off"  # The stream ended before the reply did.
    EMPTY = "empty"
    MALFORMED = "malformed"
    LENGTH = "length"  # The reply reached the model's limit, as it would again.
    MAX_TURNS = "max_turns"  # The tool loop used all of its turns, and no answer followed.
    AUTH = "auth"
    BAD_REQUEST = "bad_request"
    REFUSED = "refused"
    ERROR = "error"

    @property
    def transient(self) -> bool:
        """Whether the same call may work if it is made again."""
        limits = {Failure.LENGTH, Failure.MAX_TURNS}
        return self not in {*limits, Failure.AUTH, Failure.BAD_REQUEST, Failure.REFUSED, Failure.ERROR}


class Usage(NamedTuple):
    """The four counts do not overlap: `input_tokens` leaves out what the cache read or wrote."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Pricing(Protocol):
    def of(self, usage: Usage) -> float | None:
        """USD, or None when tokens cost money and nobody counted them."""


class Price(NamedTuple):
    """USD for a million tokens, and for each call. Cached tokens cost as much as input unless they have a price."""

    input: float = 0.0
    output: float = 0.0
    cache_read: float | None = None
    cache_write: float | None = None
    call: float = 0.0

    def of(self, usage: Usage) -> float | None:
        cached = (self.input if rate is None else rate for rate in (self.cache_read, self.cache_write))
        rates = (self.input, self.output, *cached)
        if any(rates) and not any(usage):
            return None
        return self.call + sum(tokens * rate for tokens, rate in zip(usage, rates, strict=True)) / 1e6


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Mapping[str, Any]  # A JSON Schema.


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # JSON, as the model wrote it.


class Message(NamedTuple):
    role: Literal["user", "assistant", "tool"]
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # The call that a tool's message answers.
    thinking: str = ""  # As in DispatchResult.


class DispatchRequest(NamedTuple):
    prompt: str
    node: str
    node_type: str
    workspace: Path
    run_dir: Path
    round: int = 1
    item: str = ""
    edits: bool = False
    tools: tuple[str, ...] | None = None
    timeout: float = 1800.0
    env: Mapping[str, str] = MappingProxyType({})
    schema: Mapping[str, Any] | None = None
    cancel: threading.Event | None = None
    launch: Launcher = run_process
    messages: tuple[Message, ...] = ()  # The turns after `prompt`.
    toolset: tuple[Tool, ...] = ()
    must_answer: bool = False  # The toolset explains earlier turns, and may not be called.
    commands: tuple[str, ...] = ()  # The project's test, lint and typecheck lines.
    readable: tuple[Path, ...] = ()  # What commands in the workspace need to read.
    outputs: tuple[Path, ...] = ()


class DispatchResult(NamedTuple):
    text: str = ""
    failure: Failure | None = None
    error: str = ""
    retry_after: float | None = None
    usage: Usage = Usage()
    cost_usd: float | None = None  # None is unknown, which is not free.
    model: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    thinking: str = ""  # Reasoning that the API wants back with the tools' results, in the kind's own form.
    trace: str = ""  # The traceback, where the engine's own transport raised.

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "failure": self.failure and self.failure.value, "usage": self.usage._asdict()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "DispatchResult":
        failure = Failure(data["failure"]) if data["failure"] else None
        calls = tuple(ToolCall(*call) for call in data["tool_calls"])
        return cls(**data)._replace(failure=failure, usage=Usage(**data["usage"]), tool_calls=calls)


Transport = Callable[[DispatchRequest, "ProviderSpec"], DispatchResult]


class ProviderSpec(NamedTuple):
    """A lane, ready to call. It holds the name of its key, never the key."""

    name: str
    kind: str = ""
    model: str = ""
    transport: Transport | None = None
    capabilities: frozenset[str] = frozenset()
    edits_in_reply: bool = False  # It cannot write files itself.
    base_url: str = ""
    api_key_env: str = ""
    price: Pricing | None = None
    options: Mapping[str, Any] = MappingProxyType({})  # The kind's own settings, for its transport.
    home: Path | None = None  # Whose vault holds the key.
    vendor: str = ""  # The provider's id in the price list.
    tool_calls: bool = False  # It works through the engine's tool loop.
    context_tokens: int | None = None
    max_tokens: int | None = None  # Of one reply.
    max_turns: int = 50
    subscription: bool = False  # Calls cost nothing extra, so a run is capped by their number and time.
    reports_cost: bool = False  # Its transport says what each call cost, so it needs no price.
    max_calls: int | None = None  # For a run.
    max_minutes: float | None = None
    max_concurrent: int | None = None
