"""A conversation with a model, kept within its context window."""

from __future__ import annotations

from mini_ork.dispatch.providers import DispatchResult, Message
from mini_ork.dispatch.tools.display import clipped

DEFAULT_WINDOW = 128_000
_FULL = 0.8  # The rest is for the reply.
_SHORT = 400  # Characters that are not worth dropping.
_DROPPED = "[This output was dropped to save room. Call the tool again if you need it.]"


class History:
    """A conversation that stays within the model's context window.

    Any change to an earlier turn loses the provider's cache from there on. So nothing is dropped until the window is
    nearly full, and then enough to halve the conversation.
    """

    def __init__(self, excerpt: str, task: str, window: int | None) -> None:
        self.messages: list[Message] = []
        self._excerpt = excerpt
        self._task = task
        self._window = window or DEFAULT_WINDOW
        self._tokens_a_character = 1 / 3

    @property
    def prompt(self) -> str:
        return f"{self._task}\n\n{self._excerpt}" if self._excerpt else self._task

    def add_reply(self, result: DispatchResult) -> None:
        """The server's count of tokens corrects the estimate."""
        self.messages.append(Message("assistant", result.text, result.tool_calls, native=result.native))
        self._tokens_a_character = min(1.0, max(0.2, sum(result.usage) / self._size() or self._tokens_a_character))

    def fit(self) -> None:
        if self._size() > (room := int(_FULL * self._window / self._tokens_a_character)):
            self._shrink(room // 2, room)

    def overflowed(self) -> bool:
        """Shrink after the server refused the size. False when there is nothing left to drop."""
        size = self._size()
        self._window = min(self._window, int(size * self._tokens_a_character))
        self._shrink(size // 2, size * 3 // 4)
        return self._size() < size - _SHORT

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
        if self._size() > most and (results := self.messages[newest + 1 :]):
            share = max(_SHORT, (most - self._size() + sum(map(_size_of, results))) // len(results))
            self.messages[newest + 1 :] = [each._replace(text=clipped(each.text, share)) for each in results]


def _size_of(message: Message) -> int:
    return len(message.text) + sum(len(call.arguments) for call in message.tool_calls)


def _emptied(message: Message) -> Message:
    if message.role == "tool" and len(message.text) > _SHORT:
        return message._replace(text=_DROPPED)
    calls = (call._replace(arguments="{}") if len(call.arguments) > 5 * _SHORT else call for call in message.tool_calls)
    return message._replace(tool_calls=tuple(calls))
