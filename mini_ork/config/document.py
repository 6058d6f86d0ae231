"""A YAML file as plain JSON values, with the place of every key and value."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mini_ork.config.findings import Finding, Severity, Span
from mini_ork.config.text import Source, normalise, read_text, shown_lines

if TYPE_CHECKING:
    from mini_ork.config.yaml_parser import Entry, Place


# A YAML file as plain JSON values, with the place of every key and value.

__all__ = ["Document", "KeyPath", "load_document", "parse_document", "read_text"]

KeyPath = tuple[str | int, ...]


class Document:
    """`data` leaves out the keys that are null, and `raw` keeps them. What an alias brings is placed at its anchor."""

    def __init__(self, source: Source, data: Any, raw: Any, root: "Place") -> None:
        self.file = source.file
        self.data = data
        self.raw = raw
        self._source = source
        self._root = root

    def span(self, *path: str | int) -> Span:
        """The value at `path`, or its nearest ancestor that exists."""
        start, end, _ = self._find(path)[2]
        return self._source.span(start, end)

    def key_span(self, *path: str | int) -> Span:
        """The key at `path`. A list item has none, so it stands for itself."""
        start, end, _ = self._find(path)
        return self._source.span(start, end)

    def line(self, *path: str | int) -> int:
        return self._source.line(self._find(path)[2][0])

    def literal(self, *path: str | int) -> str:
        """The scalar at `path` as it was written: `3.10`, where `data` has the number 3.1."""
        inside = self._find(path)[2][2]
        return inside if isinstance(inside, str) else ""

    def _find(self, path: KeyPath) -> "Entry":
        entry = self._root[0], self._root[1], self._root
        for step in path:
            inside = entry[2][2]
            if isinstance(inside, dict) and step in inside:
                entry = inside[step]
            elif isinstance(inside, list) and isinstance(step, int) and 0 <= step < len(inside):
                entry = inside[step][0], inside[step][1], inside[step]
            else:
                break
        return entry


def load_document(file: Path, *, allow_empty: bool = False) -> Document:
    return parse_document(read_text(file), file, allow_empty=allow_empty)


def parse_document(text: str, file: Path, first_line: int = 1, *, allow_empty: bool = False) -> Document:
    """`first_line` is the line of `file` where `text` starts. With `allow_empty`, no content is an empty mapping."""
    from mini_ork.config.yaml_parser import parse

    source = Source(normalise(text), file, first_line)
    raw, root = parse(source)
    if raw is None and not allow_empty:
        raise source.error(0, 0, "empty-file", f"{file.name} is empty, or holds only comments", "write its keys in it")
    document = Document(source, {} if raw is None else _expand(source, raw), raw, root)
    if isinstance(raw, dict) and isinstance(raw.get("version"), int | float):
        document.data["version"] = document.literal("version")
    return document


def _expand(source: Source, raw: Any) -> Any:
    """A copy in which aliases share nothing, and null means absent outside the parts that hold the user's own JSON."""
    from mini_ork.config.yaml_parser import MAX_DEPTH, too_deep

    def copy(value: Any, depth: int, verbatim: bool) -> Any:
        if depth >= MAX_DEPTH:  # Aliases can stack up more levels than the text has.
            raise too_deep(source, 0)
        if type(value) is list:
            return [copy(item, depth + 1, verbatim) if type(item) in nested else item for item in value]
        return {
            key: copy(item, depth + 1, verbatim or _is_verbatim(key)) if type(item) in nested else item
            for key, item in value.items()
            if verbatim or item is not None
        }

    nested = (dict, list)
    return copy(raw, 0, False) if type(raw) in nested else raw


def _is_verbatim(key: str) -> bool:
    return key in ("match", "schema", "body", "stdin") or key.startswith("x-")


# The comment `# mini-ork: ignore[rule, ...]`, which silences warnings on its own line.

_COMMENT = re.compile(r"(?:#|<!--) *mini-ork: *ignore\[([\w, -]*)\]")


def unsilenced(findings: Iterable[Finding]) -> list[Finding]:
    """No comment silences an error."""
    lines_of = cache(shown_lines)

    @cache
    def ignored(line: str) -> set[str]:
        return {rule for rules in _COMMENT.findall(line) for rule in rules.replace(",", " ").split()}

    def silenced(finding: Finding) -> bool:
        lines, number = lines_of(finding.span.file), finding.span.line
        return 0 < number <= len(lines) and finding.rule in ignored(lines[number - 1])

    return [finding for finding in findings if finding.severity is Severity.ERROR or not silenced(finding)]
