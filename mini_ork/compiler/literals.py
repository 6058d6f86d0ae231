"""Values as Python source. This is the only way by which a recipe's text enters a run module."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

WIDTH = 120
_INDENT = "    "
_CHUNK = 60


class Code(NamedTuple):
    """An expression: on one line where it fits, else `opening`, a line for each part, and `closing`."""

    flat: str
    opening: str = ""
    parts: Sequence["Code"] = ()
    closing: str = ""
    separator: str = ","

    def labelled(self, label: str) -> "Code":
        return self._replace(flat=label + self.flat, opening=label + self.opening)

    def lines(self, indent: str = "", end: str = "") -> Iterator[str]:
        if not self.parts or len(indent) + len(self.flat) + len(end) <= WIDTH:
            yield indent + self.flat + end
            return
        yield indent + self.opening
        for part in self.parts:
            yield from part.lines(indent + _INDENT, self.separator)
        yield indent + self.closing + end


def group(opening: str, parts: Iterable[Code], closing: str) -> Code:
    listed = list(parts)
    comma = "," if opening == "(" and len(listed) == 1 else ""
    return Code(opening + ", ".join(part.flat for part in listed) + comma + closing, opening, listed, closing)


def quote(text: str) -> str:
    return '"' + text.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def _string(text: str) -> Code:
    flat = quote(text)
    if len(flat) <= _CHUNK:
        return Code(flat)
    chunks, start, width = [], 0, 0
    for end, character in enumerate(text, 1):
        width += len(quote(character)) - 2
        if width >= _CHUNK or (character == " " and width > _CHUNK - 15) or character == "\n" or end == len(text):
            chunks.append(Code(quote(text[start:end])))
            start, width = end, 0
    return Code(flat, "(", chunks, ")", separator="")


class Printer:
    """`constant` gives the name of a value that the module defines once. `used` gathers the types to import."""

    def __init__(self, constant: Callable[[object], str | None]) -> None:
        self._constant = constant
        self.used: set[str] = set()

    def value(self, value: Any) -> Code:
        """Recurses only as deep as a value nests, which the YAML reader limits."""
        match value:
            case Code():
                return value
            case Enum():
                self.used.add(type(value).__name__)
                return Code(f"{type(value).__name__}.{value.name}")
            case str():
                return _string(value)
            case tuple() if hasattr(value, "_fields"):
                name = self._constant(value)
                return Code(name) if name else self.record(value)
            case tuple():
                return group("(", map(self.value, value), ")")
            case list():
                return group("[", map(self.value, value), "]")
            case Mapping():
                return group("{", (self.value(value[key]).labelled(f"{quote(key)}: ") for key in sorted(value)), "}")
            case float() if not math.isfinite(value):
                return Code(f'float("{value}")')
        return Code(repr(value))

    def record(self, record: Any, positional: int = 2, **replaced: Code) -> Code:
        """A NamedTuple's constructor call, without the fields that have their default."""
        defaults, parts = record._field_defaults, []
        for index, (field, value) in enumerate(zip(record._fields, record, strict=True)):
            if field not in defaults or value != defaults[field]:
                code = replaced.get(field) or self.value(value)
                parts.append(code if index < positional and field not in defaults else code.labelled(f"{field}="))
        self.used.add(type(record).__name__)
        return group(f"{type(record).__name__}(", parts, ")")
