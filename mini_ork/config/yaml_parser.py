"""Parses YAML into plain values, with the place that each came from.

Scalars follow the core schema of YAML 1.2, where `no`, `on` and dates are text. Values are built here from the
parser's events, because the library's own composer keeps duplicate keys and crashes the process on deep nesting.
"""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from _ruamel_yaml import CParser  # type: ignore[import-not-found]
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
)

from mini_ork.config.findings import Finding, FindingsError, quote, suggestion
from mini_ork.config.text import SourceText

Scalar = str | int | float | bool | None

CORE_TAG = "tag:yaml.org,2002:"
MAX_DIGITS = 100

_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)
_NUMBER_STARTS = "0123456789+-."
_TYPES = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (float, int)}
SCALAR_TAGS = frozenset({"!", CORE_TAG + "str", *(CORE_TAG + name for name in _TYPES)})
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
_CONTROL = "[\0-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]"  # Slow to compile, and seldom needed.
_CONFLICT = re.compile(r"^<{7}( .*)?$", re.MULTILINE)
_ENTRY = re.compile(r"^(?: *- |\w)", re.MULTILINE)
_TAB = re.compile(r" *(- *)?(\t)")

# What pasting from a web page or a chat leaves behind: its pattern, the cause, and the fix.
_PASTED = (
    (r"^(```)", "a Markdown code fence is not YAML", "delete the ``` lines"),
    (r"^ *(?:-|(?:- +)?[\w-]+:)?(\xa0)", "this is a no-break space (U+00A0)", "replace it with a plain space"),
)

_QUOTE = "put the value in quotes"
_ALIGN = "line it up with its neighbours; a value that only starts with a quote or bracket needs quotes around it all"
# A phrase of either parser's complaint, whether the fault lies where its construct began, the cause, and the fix.
_CAUSES = (
    ("escape", False, "this backslash is not a valid escape in double quotes", "use 'single quotes', or double it"),
    ("quoted scalar", True, "this quote is never closed", "add the closing quote"),
    ("flow sequence", True, "this [ list lacks a comma or its closing ]", "add it, or quote items that hold [ ] { }"),
    ("flow mapping", True, "this { mapping lacks a comma or its closing }", "add it, or quote values with [ ] { }"),
    (
        "mapping values",
        False,
        'a ": " cannot stand here',
        f"{_QUOTE} if it is text; if it is a key, check the indentation",
    ),
    ("simple key", True, "this line is not a key and a value", 'write "key: value", with a space after the colon'),
    ("cannot start any token", False, "an unquoted value cannot start with this character", _QUOTE),
    ("an alias", True, "an unquoted value cannot start with *", _QUOTE),
    ("entries are not allowed", False, "a list item cannot start here", f"start it on a new line, or {_QUOTE}"),
    ("while parsing a block", False, "this does not fit the indentation or the value before it", _ALIGN),
    ("document start", False, "this does not fit the indentation of the lines above", _ALIGN),
    ("flow node", False, "a value or a closing bracket is missing here", "close the [ or {, or remove a stray comma"),
)


class Parsed(NamedTuple):
    value: Any
    place: Place
    has_aliases_or_nulls: bool


def parse(source: SourceText) -> Parsed:
    """The document's value and its place. Raises FindingsError, in plain words, if it is not good YAML."""
    _check_characters(source)
    try:
        return _TreeBuilder(source, CParser(source.text).get_event).document()
    except MarkedYAMLError as error:
        return _parse_slowly(source, error)
    except UnicodeDecodeError as error:  # The C parser lets any bytes into a tag, as %XX.
        raise source.error(0, 0, "unknown-tag", "a tag holds a broken % escape", "remove the tag") from error


def plain_value(text: str) -> Scalar:
    """The value of unquoted text. ValueError for a number that JSON cannot carry."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS or not (number := _NUMBER.fullmatch(text)):
        return text
    if len(text) > MAX_DIGITS:
        raise ValueError(f"this number is longer than the limit of {MAX_DIGITS} digits")
    if number["decimal"] or number["prefixed"]:
        return int(text, 10 if number["decimal"] else 0)
    if number["float"] and math.isfinite(value := float(text)):
        return value
    raise ValueError(f"{text} is not a finite number")


def too_deep(source: SourceText, offset: int) -> FindingsError:
    message = f"values are nested deeper than the limit of {MAX_DEPTH} levels"
    return source.error(offset, offset + 1, "too-deep", message, "flatten the structure")


class _TreeBuilder:
    """Reads one document. Faults that leave the rest readable are gathered, and raised together at the end."""

    def __init__(self, source: SourceText, next_event: Callable[[], Any]) -> None:
        self._source = source
        self._next = next_event
        self._anchors: dict[str, tuple[Built, int]] = {}  # With the characters that each stands for.
        self._aliased = 0
        self._has_aliases_or_nulls = False
        self._findings: list[Finding] = []

    def document(self) -> Parsed:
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
        value, place = root
        return Parsed(value, place, self._has_aliases_or_nulls)

    def _value(self, event: Any, depth: int) -> Built:
        kind = type(event)
        if kind is ScalarEvent and not event.style and event.anchor is None and event.ctag is None:
            text = event.value
            if text not in _WORDS and text[0] not in _NUMBER_STARTS:  # Most of a recipe is such plain words.
                return text, (event.start_mark.index, event.end_mark.index, text)
        if kind is AliasEvent:
            self._has_aliases_or_nulls = True
            return self._alias(event)
        if event.ctag is not None and event.tag not in _TAGS:
            message = f"unknown tag {quote(event.tag.replace(CORE_TAG, '!!'))}"
            self._report(_marks(event), "unknown-tag", message, "remove the tag, or quote text that starts with !")
        aliased = self._aliased
        if kind is ScalarEvent:
            built = self._scalar(event)
            self._has_aliases_or_nulls |= built[0] is None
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
            text = _whole_characters(text)
            end = start + len(self._source.text[start:end].rstrip())  # A block takes in the blank lines after it.
            return text if event.ctag is None else _tagged_value(text, event.tag), (start, end, text)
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
            event = self._next()
            value, place = self._value(event, depth)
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


def _tagged_value(text: str, tag: str) -> Scalar:
    """The value of text under one of SCALAR_TAGS. ValueError where they disagree."""
    name = tag.removeprefix(CORE_TAG)
    if name not in _TYPES:
        return text
    if type(value := plain_value(text)) not in _TYPES[name]:
        raise ValueError(f"this value does not suit its tag !!{name}")
    return value


def _whole_characters(text: str) -> str:
    """JSON writes a character beyond U+FFFF as two escapes. ValueError for half of such a pair."""
    if text.isascii():
        return text
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ValueError("a \\u escape here is only half of a character") from None


def _marks(event: Any) -> tuple[int, int]:
    return event.start_mark.index, event.end_mark.index


def _parse_slowly(source: SourceText, refusal: Any) -> Parsed:
    """The C parser is some forty times faster, but refuses good YAML such as `{url: http://x}`."""
    if confirmed := _confirm_nearby(source, refusal):
        raise _explain(source, confirmed) from None
    try:
        return _TreeBuilder(source, YAML(typ="safe", pure=True).parse(source.text).__next__).document()
    except MarkedYAMLError as error:
        # Each parser has its own blind spots, so the one that read further met the real fault.
        raise _explain(source, max(error, refusal, key=_offset)) from None
    except FindingsError:
        raise
    except Exception:  # On some bad escapes and directives it fails with Python's own exceptions.
        raise _explain(source, refusal) from None


def _confirm_nearby(source: SourceText, refusal: Any) -> Any:
    """The slow parser's error, if it meets the same fault when it starts at the list item or top-level key before it.

    A file that is being typed is broken most of the time, and this spares reading all of it slowly.
    """
    opening = refusal.context_mark.index if refusal.context_mark else _offset(refusal)
    before = source.text.rfind("\n", 0, opening) + 1
    start = max((found.start() for found in _ENTRY.finditer(source.text, 0, before)), default=0)
    try:
        for event in YAML(typ="safe", pure=True).parse(source.text[start:]):
            if start + event.start_mark.index > _offset(refusal):
                break
    except MarkedYAMLError as error:
        for mark in {id(mark): mark for mark in (error.context_mark, error.problem_mark) if mark}.values():
            mark.index += start
        if (error.context, _offset(error)) == (refusal.context, _offset(refusal)):
            return error
    except Exception:  # As in _parse_slowly, which meets it again.
        return None
    return None


def _check_characters(source: SourceText) -> None:
    if not source.text.replace("\n", "").isprintable() and (found := re.search(_CONTROL, source.text)):
        message = f"YAML does not allow the control character U+{ord(found[0]):04X}"
        raise source.error(*found.span(), "control-character", message, "delete it")
    if "<<<<<<<" in source.text and (found := _CONFLICT.search(source.text)):
        fix = "finish the merge: keep one side, and delete the <<<<<<<, ======= and >>>>>>> lines"
        raise source.error(*found.span(), "conflict-marker", "the file holds an unresolved merge conflict", fix)


def _offset(error: Any) -> int:
    mark = error.problem_mark or error.context_mark
    return int(mark.index) if mark else 0


def _explain(source: SourceText, error: Any) -> FindingsError:
    offset = min(_offset(error), len(source.text))
    if tab := _TAB.match(source.text, source.text.rfind("\n", 0, offset) + 1):
        return source.error(*tab.span(2), "tab-indent", "YAML cannot be indented with a tab", "indent with spaces")
    # The parser may stumble only on the next line.
    nearby = source.text.rfind("\n", 0, max(0, source.text.rfind("\n", 0, offset))) + 1
    for pattern, message, fix in _PASTED:
        found = re.compile(pattern, re.MULTILINE).search(source.text, nearby)
        if found and found.start() <= offset:
            return source.error(*found.span(1), "yaml-syntax", message, fix)
    complaint = f"{error.context}: {error.problem}"
    for phrase, at_opening, message, fix in _CAUSES:
        if phrase in complaint:
            start = error.context_mark.index if at_opening and error.context_mark else offset
            return source.error(start, start + 1, "yaml-syntax", message, fix)
    return source.error(
        offset, offset + 1, "yaml-syntax", f"this is not YAML: {error.problem}", f"{_QUOTE} if it is text"
    )
