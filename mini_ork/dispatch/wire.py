"""What an HTTP kind supplies: how its API is asked about a conversation, and how its stream is read."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from mini_ork.dispatch.calls import DispatchResult, ProviderSpec


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    text: str


class Conversation(NamedTuple):
    messages: Sequence[Message]
    schema: Mapping[str, Any] | None = None  # Of the reply.


class Post(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: Mapping[str, Any]


class Exchange(Protocol):
    """One question and its streamed answer in an API's own format. It does no I/O."""

    def post(self, conversation: Conversation, spec: ProviderSpec) -> Post: ...

    def feed(self, data: str) -> None:
        """Take the data of one server-sent event."""

    def result(self) -> DispatchResult:
        """What the events so far amount to."""
