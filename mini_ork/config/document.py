"""A YAML file as plain JSON values, with the place of every key and value."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mini_ork.config.findings import Span
from mini_ork.config.text import SourceText, normalise, read_text

if TYPE_CHECKING:
    from mini_ork.config.yaml_parser import Entry, Place


KeyPath = tuple[str | int, ...]


class Document:
    """`data` leaves out the keys that are null, and `raw` keeps them. What an alias brings is placed at its anchor."""

    def __init__(self, source: SourceText, data: Any, raw: Any, root: "Place") -> None:
        self.file = source.file
        self.data = data
        self.raw = raw
        self._source = source
        self._root = root

    def span(self, *path: str | int) -> Span:
        """The value at `path`, or its nearest ancestor that exists."""
        start, end, _ = self._place(path)
        return self._source.span(start, end)

    def key_span(self, *path: str | int) -> Span:
        """The key at `path`. A list item has none, so it stands for itself."""
        start, end, _ = self._find(path)
        return self._source.span(start, end)

    def line(self, *path: str | int) -> int:
        return self._source.line(self._place(path)[0])

    def literal(self, *path: str | int) -> str:
        """The scalar at `path` as it was written: `3.10`, where `data` has the number 3.1."""
        inside = self._place(path)[2]
        return inside if isinstance(inside, str) else ""

    def _place(self, path: KeyPath) -> "Place":
        return self._find(path)[2]

    def _find(self, path: KeyPath) -> "Entry":
        """The key's offsets and the value's place, as far down `path` as exists."""
        place = self._root
        key_start, key_end, inside = place
        for step in path:
            if isinstance(inside, dict) and step in inside:
                key_start, key_end, place = inside[step]
            elif isinstance(inside, list) and isinstance(step, int) and 0 <= step < len(inside):
                place = inside[step]
                key_start, key_end, _ = place
            else:
                break
            inside = place[2]
        return key_start, key_end, place


def load_document(file: Path, *, allow_empty: bool = False) -> Document:
    return parse_document(read_text(file), file, allow_empty=allow_empty)


def parse_document(text: str, file: Path, first_line: int = 1, *, allow_empty: bool = False) -> Document:
    """`first_line` is the line of `file` where `text` starts. With `allow_empty`, no content is an empty mapping."""
    from mini_ork.config.yaml_parser import parse  # Not at the top: a compiled run often reads no YAML.

    source = SourceText(normalise(text), file, first_line)
    raw, root, has_aliases_or_nulls = parse(source)
    if raw is None and not allow_empty:
        raise source.error(0, 0, "empty-file", f"{file.name} is empty, or holds only comments", "write its keys in it")
    data = _expand(source, raw) if has_aliases_or_nulls else raw
    document = Document(source, {} if data is None else data, raw, root)
    if isinstance(raw, dict) and isinstance(raw.get("version"), int | float):
        document.data = data | {"version": document.literal("version")}
    return document


def _expand(source: SourceText, raw: Any) -> Any:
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
