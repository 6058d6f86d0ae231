"""A value in a recipe file together with its place, readable even where the file broke its schema."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mini_ork.config.document import Document, KeyPath
from mini_ork.config.findings import Finding, Severity, Span

T = TypeVar("T")


class Source(NamedTuple):
    name: str  # Relative to the recipe.
    file: Path
    document: Document | None = None  # None when it could not be read.
    faults: frozenset[KeyPath] = frozenset()  # What the schema refused, and everything that encloses it.

    def with_faults(self, paths: Iterable[KeyPath]) -> Source:
        return self._replace(faults=frozenset(path[:end] for path in paths for end in range(len(path) + 1)))

    @property
    def root(self) -> Part:
        return Part(self, (), self.document.data if self.document else None)


class Part:
    """A value that the schema refused reads as absent, so that the rest of the file is still checked."""

    __slots__ = ("data", "path", "source")

    def __init__(self, source: Source, path: KeyPath, data: Any) -> None:
        self.source = source
        self.path = path
        self.data = data

    def __getitem__(self, key: str) -> Part:
        return Part(self.source, (*self.path, key), self.data.get(key) if isinstance(self.data, dict) else None)

    @property
    def present(self) -> bool:
        return self.data is not None

    @property
    def faulty(self) -> bool:
        """It has a finding already, so what it lacks is no news."""
        return self.source.document is None or self.path in self.source.faults

    def read(self, key: str, default: T) -> Any | T:
        """The value under `key`, which has the type that the schema gives it."""
        value = self.data.get(key) if isinstance(self.data, dict) else None
        return default if value is None or (*self.path, key) in self.source.faults else value

    @property
    def text(self) -> str | None:
        return self.data if isinstance(self.data, str) and not self.faulty else None

    def items(self) -> list[Part]:
        values = self.data if isinstance(self.data, list) else []
        return [Part(self.source, (*self.path, index), value) for index, value in enumerate(values)]

    def entries(self) -> dict[str, Part]:
        return {key: self[key] for key in self.data} if isinstance(self.data, dict) else {}

    @property
    def span(self) -> Span:
        document = self.source.document
        return document.span(*self.path) if document else Span(self.source.file)

    def span_at(self, offset: int | None) -> Span:
        """One character of the text, where the file has the text as it is. Otherwise all of it."""
        span = self.span
        quotes = span.end_column - span.column - len(self.data)
        if offset is None or span.line != span.end_line or quotes not in (0, 2):
            return span
        column = span.column + quotes // 2 + offset
        return span._replace(column=column, end_column=column + 1)

    @property
    def key_span(self) -> Span:
        document = self.source.document
        return document.key_span(*self.path) if document else Span(self.source.file)

    def error(self, rule: str, message: str, fix: str) -> Finding:
        return Finding(self.span, rule, message, fix)

    def warning(self, rule: str, message: str, fix: str) -> Finding:
        return Finding(self.span, rule, message, fix, Severity.WARNING)
