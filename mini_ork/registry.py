"""The table of names to implementations that every extension point uses."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Generic, TypeVar

from mini_ork.errors import MiniOrkError

T = TypeVar("T")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A fix for a name that is not among the choices: the nearest one, else the first few."""
    from difflib import get_close_matches

    known = sorted(choices)
    if close := get_close_matches(word, known, n=1):
        return f'did you mean "{close[0]}"?'
    return f"use one of {', '.join(known[:12])}{', ...' if len(known) > 12 else ''}" if known else ""


class Registry(Generic[T]):
    """Names to implementations, for one process. A later registration replaces an earlier one.

    `built_in` maps a name to the module that registers it when imported, so that a process pays only for what it uses.
    """

    def __init__(self, what: str, built_in: Mapping[str, str] | None = None) -> None:
        self.what = what
        self._built_in = dict(built_in or {})
        self._entries: dict[str, T] = {}
        self._replaced: set[str] = set()

    def register(self, name: str, value: T) -> None:
        if self.get(name) is not None:  # The built-in registers first, so that it never replaces the user's entry.
            self._replaced.add(name)
        self._entries[name] = value

    def is_built_in(self, name: str) -> bool:
        """Whether the name stands for the engine's own code."""
        return name in self._built_in and name not in self._replaced

    def get(self, name: str) -> T | None:
        if name not in self._entries and name in self._built_in:
            import_module(self._built_in[name])
        return self._entries.get(name)

    def __getitem__(self, name: str) -> T:
        if (value := self.get(name)) is None:
            raise MiniOrkError(f'no {self.what} is named "{name}"', did_you_mean(name, self))
        return value

    def __contains__(self, name: str) -> bool:
        return name in self._entries or name in self._built_in

    def __iter__(self) -> Iterator[str]:
        return iter({**self._built_in, **self._entries})
