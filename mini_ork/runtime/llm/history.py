"""A conversation with a model, kept within its context window."""

from __future__ import annotations

from typing import Any

from mini_ork.dispatch.providers import DispatchResult, Message, ToolCall
from mini_ork.dispatch.tools.display import clipped

DEFAULT_WINDOW = 128_000
_FULL = 0.8  # The rest is for the reply.
_SHORT = 400  # Characters that are not worth dropping.
_DROPPED = "[This output was dropped to save room. Call the tool again if you need it.]"


class History:
    """A conversation that stays within the model's context window.

    Any change to an earlier turn loses the provider's cache from there on. So nothing is dropped until the window is
    nearly full, and then enough to halve the conversation. The task and the user's messages are never cut.
    """

    def __init__(self, excerpt: str, task: str, window: int | None) -> None:
        self.messages: list[Message] = []
        self._excerpt = excerpt
        self._task = task
        self._window = window or DEFAULT_WINDOW
        self._tokens_a_character = 1 / 3

    def to_json(self) -> dict[str, Any]:
        messages = [each._asdict() for each in self.messages]
        return {"excerpt": self._excerpt, "task": self._task, "rate": self._tokens_a_character, "messages": messages}

    @classmethod
    def from_json(cls, data: dict[str, Any], window: int | None) -> History:
        history = cls(data["excerpt"], data["task"], window)
        history._tokens_a_character = data["rate"]
        for each in data["messages"]:
            calls = tuple(ToolCall(*call) for call in each["tool_calls"])
            history.messages.append(Message(**each)._replace(tool_calls=calls))
        return history

    @property
    def prompt(self) -> str:
        return f"{self._task}\n\n{self._excerpt}" if self._excerpt else self._task

    def add_reply(self, result: DispatchResult) -> None:
        """The server's count of tokens corrects the estimate."""
        self.messages.append(Message("assistant", result.text, result.tool_calls, native=result.native))
        self._tokens_a_character = min(1.0, max(0.2, sum(result.usage) / self._size() or self._tokens_a_character))

    def fit(self) -> None:
        if not self.has_room(""):
            self._shrink(self._room() // 2, self._room())

    def has_room(self, text: str) -> bool:
        return self._size() + len(text) <= self._room()

    def overflowed(self) -> bool:
        """Shrink after the server refused the size. False when there is nothing left to drop."""
        size = self._size()
        self._window = min(self._window, int(size * self._tokens_a_character))
        self._shrink(size // 2, size * 3 // 4)
        return self._size() < size - _SHORT

    def _room(self) -> int:
        return int(_FULL * self._window / self._tokens_a_character)

    def _size(self) -> int:
        return len(self._excerpt) + len(self._task) + sum(map(_size_of, self.messages))

    def _shrink(self, goal: int, most: int) -> None:
        """Old output goes first, oldest first. The excerpt and the newest output are cut only to get below `most`."""
        newest = max((at for at, each in enumerate(self.messages) if each.role == "assistant"), default=0)
        self.messages = [each._replace(history_changed=True) for each in self.messages]
        excess = self._size() - goal
        for at, message in enumerate(self.messages[:newest]):
            if excess > 0:
                self.messages[at] = _emptied(message)
                excess -= _size_of(message) - _size_of(self.messages[at])
        if self._size() > most and self._excerpt:
            kept = self._excerpt[: max(0, len(self._excerpt) - excess)].rpartition("\n")[0]
            self._excerpt = kept and f"{kept}\n[The rest is left out.]"
        results = {at: each for at, each in enumerate(self.messages) if at > newest and each.role == "tool"}
        if self._size() > most and results:
            share = max(_SHORT, (most - self._size() + sum(map(_size_of, results.values()))) // len(results))
            for at, each in results.items():
                self.messages[at] = each._replace(text=clipped(each.text, share))


def _size_of(message: Message) -> int:
    return len(message.text) + sum(len(call.arguments) for call in message.tool_calls)


def _emptied(message: Message) -> Message:
    if message.role == "tool" and len(message.text) > _SHORT:
        return message._replace(text=_DROPPED)
    calls = (call._replace(arguments="{}") if len(call.arguments) > 5 * _SHORT else call for call in message.tool_calls)
    return message._replace(tool_calls=tuple(calls))
