"""Builds values, and the places that they came from, out of a YAML parser's events.

The library's own composer keeps duplicate keys, and crashes the process on deep nesting.
"""

import re
from collections.abc import Callable
from typing import Any

from ruamel.yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
)

from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.scalars import CORE_TAG, SCALAR_TAGS, plain_value, tagged_value, whole_characters
from mini_ork.config.suggest import quote, suggestion
from mini_ork.config.text import Source

MAX_DEPTH = 64
MAX_ITEMS = 50_000  # In one list, and so the most nodes or edges in a workflow.
MAX_ALIASED_CHARACTERS = 8_000_000

# Start offset, end offset, and what is inside: a scalar's text, a list's places, or a mapping's entries.
# Plain tuples, because a large workflow has hundreds of thousands.
Place = tuple[int, int, Any]
Entry = tuple[int, int, Place]  # The key's start and end, and the value's place.
Built = tuple[Any, Place]

_TAGS = SCALAR_TAGS | {CORE_TAG + "map", CORE_TAG + "seq"}
_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*\s*)*")


def too_deep(source: Source, offset: int) -> FindingsError:
    message = f"values are nested deeper than the limit of {MAX_DEPTH} levels"
    return source.error(offset, offset + 1, "too-deep", message, "flatten the structure")


class TreeBuilder:
    """Reads one document. Faults that leave the rest readable are gathered, and raised together at the end."""

    def __init__(self, source: Source, next_event: Callable[[], Any]) -> None:
        self._source = source
        self._next = next_event
        self._anchors: dict[str, tuple[Built, int]] = {}  # With the characters that each stands for.
        self._aliased = 0
        self._findings: list[Finding] = []

    def document(self) -> Built:
        self._next()  # The start of the stream.
        root: Built = (None, (0, 0, ""))
        while type(event := self._next()) is DocumentStartEvent:
            built = self._value(self._next(), 0)
            self._next()
            if root[0] is None:
                root = built
            elif built[0] is not None:  # A stray `---` with nothing after it is harmless.
                fix = "keep one document: remove this --- line, or move what follows to a file of its own"
                self._report(_marks(event), "multiple-documents", "a second YAML document starts here", fix)
                break
        if self._findings:
            raise FindingsError(self._findings)
        return root

    def _value(self, event: Any, depth: int) -> Built:
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event)
        if event.ctag is not None and event.tag not in _TAGS:
            message = f"unknown tag {quote(event.tag.replace(CORE_TAG, '!!'))}"
            self._report(_marks(event), "unknown-tag", message, "remove the tag, or quote text that starts with !")
        aliased = self._aliased
        if kind is ScalarEvent:
            built = self._scalar(event)
        elif depth >= MAX_DEPTH:
            raise too_deep(self._source, event.start_mark.index)
        else:
            built = self._mapping(event, depth + 1) if kind is MappingStartEvent else self._list(event, depth + 1)
        if event.anchor is not None:
            self._anchors[event.anchor] = built, built[1][1] - built[1][0] + self._aliased - aliased
        return built

    def _scalar(self, event: Any) -> Built:
        text, start, end = event.value, event.start_mark.index, event.end_mark.index
        if event.anchor is not None or event.ctag is not None:
            # A replacement for the value must leave its anchor and tag standing.
            prefix = _ANCHOR_AND_TAG.match(self._source.text, start, end)
            start = prefix.end() if prefix else start
        try:
            if not event.style and event.ctag is None:
                return plain_value(text), (start, end, text)
            text = whole_characters(text)
            end = start + len(self._source.text[start:end].rstrip())  # A block takes in the blank lines after it.
            return text if event.ctag is None else tagged_value(text, event.tag), (start, end, text)
        except ValueError as error:
            self._report(
                (start, end), "bad-value", str(error), "correct it, or put it in 'single quotes' if it is text"
            )
            return text, (start, end, text)

    def _list(self, opening: Any, depth: int) -> Built:
        values: list[Any] = []
        places = []
        end = opening.end_mark.index
        while type(event := self._next()) is not SequenceEndEvent:
            if len(values) == MAX_ITEMS:
                message = f"this list is longer than the limit of {MAX_ITEMS:,} items"
                raise self._source.error(*_marks(event), "too-large", message, "split the work into child recipes")
            value, place = self._value(event, depth)
            values.append(value)
            places.append(place)
            end = event.end_mark.index if type(event) is AliasEvent else place[1]
        return values, (opening.start_mark.index, event.end_mark.index if opening.flow_style else end, places)

    def _mapping(self, opening: Any, depth: int) -> Built:
        values: dict[str, Any] = {}
        entries: dict[str, Entry] = {}
        merged: list[Built] = []
        end = opening.end_mark.index
        while type(key_event := self._next()) is not MappingEndEvent:
            key_start, key_end, key = self._key(key_event, depth)
            value, place = self._value(event := self._next(), depth)
            end = event.end_mark.index if type(event) is AliasEvent else place[1]
            if key == "<<" and not getattr(key_event, "style", None):
                merged += zip(value, place[2], strict=True) if type(value) is list else [(value, place)]
            elif key in entries:
                self._duplicate(key, (key_start, key_end), entries[key])
            else:
                values[key] = value
                entries[key] = key_start, key_end, place
        for other in merged:
            self._merge(other, values, entries)
        return values, (opening.start_mark.index, key_event.end_mark.index if opening.flow_style else end, entries)

    def _key(self, event: Any, depth: int) -> Place:
        """A key is its text as written, so `1` and `true` are names like any other."""
        if type(event) is ScalarEvent and not event.style and event.anchor is None and event.ctag is None:
            return event.start_mark.index, event.end_mark.index, event.value
        start, end, inside = place = self._value(event, depth)[1]
        if isinstance(inside, str):
            return place
        fix = "use a word as the key; text such as {{NAME}} needs quotes around it"
        raise self._source.error(start, end, "bad-key", "a list or a mapping cannot be a key", fix)

    def _merge(self, other: Built, values: dict[str, Any], entries: dict[str, Entry]) -> None:
        mapping, place = other
        if type(mapping) is not dict:
            self._report(place[:2], "bad-merge", "<< can only merge mappings", "give << an alias of a mapping")
            return
        for key, value in mapping.items():
            if key not in values:
                values[key], entries[key] = value, place[2][key]

    def _alias(self, event: Any) -> Built:
        if event.anchor not in self._anchors:
            message = f"the alias {quote('*' + event.anchor)} has no finished anchor above it"
            otherwise = "define the anchor first, or quote text that starts with *, such as a glob"
            fix = suggestion(event.anchor, self._anchors) or otherwise
            raise self._source.error(*_marks(event), "unknown-alias", message, fix)
        built, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MAX_ALIASED_CHARACTERS:
            message = f"aliases expand to more than the limit of {MAX_ALIASED_CHARACTERS:,} characters"
            raise self._source.error(*_marks(event), "too-large", message, "use fewer aliases inside anchors")
        return built

    def _duplicate(self, key: str, where: tuple[int, int], first: Entry) -> None:
        message = f"the key {quote(key)} is already set on line {self._source.line(first[0])}"
        self._report(
            where, "duplicate-key", message, 'keep one of the two; if a new list item starts here, add its "- "'
        )

    def _report(self, where: tuple[int, int], rule: str, message: str, fix: str) -> None:
        self._findings.append(Finding(self._source.span(*where), rule, message, fix))


def _marks(event: Any) -> tuple[int, int]:
    return event.start_mark.index, event.end_mark.index
