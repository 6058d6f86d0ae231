"""The interface between the engine and models: requests and results, provider kinds, and one attempt at a call."""

import re
import threading
from collections.abc import Callable, Mapping
from enum import StrEnum
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Protocol

from mini_ork.errors import DiskFull, FolderLost, MiniOrkError
from mini_ork.process.command import Launcher, run_process
from mini_ork.registry import Registry
from mini_ork.secrets.redaction import REDACTED, SHORTEST_SECRET, spellings
from mini_ork.secrets.vault import resolve

AGENT_PROGRAMS: dict[str, str] = {"anthropic-native": "claude", "codex-native": "codex", "opencode-native": "opencode"}
_ERROR_CHARACTERS = 2000


class Failure(StrEnum):
    """Why a call gave no usable reply."""

    RATE_LIMIT = "rate_limit"
    QUOTA = "quota"  # The account's credit is spent, which no short wait mends.
    SERVER = "server"
    CONNECTION = "connection"
    TIMEOUT = "timeout"
    CUT_OFF = "cut_off"  # The stream ended before the reply did.
    EMPTY = "empty"
    MALFORMED = "malformed"
    BAD_GENERATION = "bad_generation"  # The server could not parse what its model wrote this time.
    OVERFLOW = "overflow"  # The request does not fit the context window. A shorter one may.
    UNSUPPORTED = "unsupported"  # The lane cannot do what the node needs. The error names the setting to change.
    LENGTH = "length"  # The reply reached the model's limit, as it would again.
    MAX_TURNS = "max_turns"  # The tool loop used all of its turns, and no answer followed.
    AUTH = "auth"
    BAD_REQUEST = "bad_request"
    REFUSED = "refused"
    ERROR = "error"

    @property
    def transient(self) -> bool:
        """Whether the same call may work if it is made again."""
        limits = {Failure.LENGTH, Failure.MAX_TURNS, Failure.QUOTA, Failure.OVERFLOW, Failure.UNSUPPORTED}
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
    native: str = ""  # As in DispatchResult. Where `tool_calls` were cut or shortened since, those win.
    history_changed: bool = False  # Turns before this one were shortened after it was written.


class ToolStarted(NamedTuple):
    """An agent has begun a tool call. Pass its text whole: the engine redacts it, then shortens it."""

    id: str
    name: str
    arguments: Mapping[str, Any] | str = ""  # As the tool got them, or the command or path alone.


class ToolEnded(NamedTuple):
    """The call that was reported as started under this id has ended."""

    id: str
    output: str = ""
    failed: bool = False


class UsageSoFar(NamedTuple):
    """All that the call in flight has used until now. It is only shown: the DispatchResult is what is charged."""

    usage: Usage
    cost_usd: float | None = None  # None leaves it to the lane's price.
    model: str = ""


Report = ToolStarted | ToolEnded | UsageSoFar


class KeptSession(NamedTuple):
    """Where an agent CLI's session is kept between a node's rounds."""

    folder: Path  # For this round's session. The other rounds' folders lie beside it.
    earlier: Path | None = None  # The folder of the session to continue.
    follow_up: str = ""  # What that session is told, in place of the prompt.


class DispatchRequest(NamedTuple):
    """What a node asks of a model."""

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
    hidden: tuple[str, ...] = ()  # The run's system_only outputs, each with a closing slash.
    system: str = ""  # Standing instructions, sent before `prompt`.
    instructions: Callable[[str], str] = lambda _: ""  # The text of a file such as AGENTS.md, by its name.
    launch_apart: Launcher | None = None  # Runs a command in a checkout whose changes are discarded.
    session: KeptSession | None = None
    notes: Callable[[], list[str]] = list  # All that the user has said since `prompt` was written, oldest first.
    report: Callable[[Report], None] = lambda _: None  # For a transport to say what its agent does, from any thread.
    mcp_tools: tuple[Tool, ...] = ()  # Of the MCP servers that the node names.
    # Calls one of them. The key says which call of the conversation it is: no key's call is made twice.
    call_mcp: Callable[[ToolCall, str], str] | None = None


class DispatchResult(NamedTuple):
    """A model's reply or the failure to get one, with what the call used."""

    text: str = ""
    failure: Failure | None = None
    error: str = ""
    retry_after: float | None = None
    usage: Usage = Usage()
    cost_usd: float | None = None  # None is unknown, which is not free.
    model: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    native: str = ""  # The turn as the server sent it, in JSON that only its own kind reads, to send it back.
    trace: str = ""  # The traceback, where the engine's own transport raised.

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "failure": self.failure and self.failure.value, "usage": self.usage._asdict()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "DispatchResult":
        failure = Failure(data["failure"]) if data["failure"] else None
        calls = tuple(ToolCall(*call) for call in data["tool_calls"])
        fields = {"native" if key == "thinking" else key: value for key, value in data.items()}  # As 0.1.0 stored it.
        return cls(**fields)._replace(failure=failure, usage=Usage(**data["usage"]), tool_calls=calls)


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

    @property
    def takes_mcp(self) -> bool:
        """Whether its model can call the tools of a node's MCP servers."""
        return self.tool_calls or self.kind in AGENT_PROGRAMS


Builder = Callable[..., ProviderSpec]
KINDS: Registry[Builder] = Registry(
    "provider kind",
    {
        "anthropic": "mini_ork.dispatch.backends.anthropic",
        "anthropic-native": "mini_ork.dispatch.agents.claude",
        "codex-native": "mini_ork.dispatch.agents.codex",
        "opencode-native": "mini_ork.dispatch.agents.opencode",
        "executable": "mini_ork.dispatch.backends.executable",
        "openai-chat": "mini_ork.dispatch.backends.openai_chat",
        "openai-responses": "mini_ork.dispatch.backends.openai_responses",
        "scripted": "mini_ork.dispatch.backends.scripted",
    },
)
BACKENDS: Registry[Transport] = Registry("dispatch backend")


def register_provider_kind(kind: str, builder: Builder) -> None:
    """`builder(name, cfg, **kwargs)` turns an entry of providers.yaml into a lane. `kwargs` holds `home`."""
    KINDS.register(kind, builder)


def register_dispatch_backend(model: str, fn: Transport) -> None:
    """`fn(request, spec)` answers for the lane named `model`, in place of its kind's transport."""
    BACKENDS.register(model, fn)


def dispatch(request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    """Make one attempt at a call. A fault comes back as its `failure`, except Cancelled, DiskFull and FolderLost."""
    try:
        result = _without_key(_priced(_call(request, spec), spec), spec)
    except (DiskFull, FolderLost):
        raise
    except (Exception, SystemExit) as error:
        reason = error.message if isinstance(error, MiniOrkError) else f"{type(error).__name__}: {error}"
        result = _without_key(DispatchResult(failure=Failure.ERROR, error=reason), spec)
        if KINDS.is_built_in(spec.kind) and spec.name not in BACKENDS and not isinstance(error, MiniOrkError | OSError):
            import traceback

            result = result._replace(trace=traceback.format_exc())
    # Shortened only now, since a key that was cut in two would not have been found.
    return result._replace(error=_shortened(result.error), model=result.model or spec.model)


def lane_key(spec: ProviderSpec) -> str:
    """The lane's key, read at the moment it is needed."""
    return (resolve(spec.api_key_env, spec.home) or "") if spec.api_key_env else ""


def _call(request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    transport = BACKENDS.get(spec.name) or spec.transport
    if transport is None:
        raise MiniOrkError(f'lane "{spec.name}" has neither a transport nor a dispatch backend')
    result = transport(request, spec)
    if not isinstance(result, DispatchResult):
        raise MiniOrkError(f'lane "{spec.name}" returned {type(result).__name__}, not a DispatchResult')
    return result._replace(failure=Failure(result.failure) if result.failure else None)


def _priced(result: DispatchResult, spec: ProviderSpec) -> DispatchResult:
    if spec.subscription:
        return result._replace(cost_usd=0.0)
    if result.cost_usd is None and spec.price is not None:
        return result._replace(cost_usd=spec.price.of(result.usage))
    return result


def _shortened(error: str) -> str:
    half = _ERROR_CHARACTERS // 2
    return error if len(error) <= _ERROR_CHARACTERS else f"{error[:half]} [...] {error[-half:]}"


def _without_key(result: DispatchResult, spec: ProviderSpec) -> DispatchResult:
    """The result with the lane's key redacted."""
    if not (key := lane_key(spec)):
        return result
    if len(key) < SHORTEST_SECRET:
        return result._replace(error=re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", REDACTED, result.error))
    pattern = re.compile("|".join(map(re.escape, sorted(spellings(key), key=len, reverse=True))))
    parts = (result.text, result.error, result.model, result.native)
    text, error, model, native = (pattern.sub(REDACTED, part) for part in parts)
    calls = tuple(ToolCall(*(pattern.sub(REDACTED, part) for part in call)) for call in result.tool_calls)
    return result._replace(text=text, error=error, model=model, tool_calls=calls, native=native)
