"""Adding and removing values in JSON text, so that all other bytes stay as their author wrote them."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Key = str | int
_SEPARATORS = re.compile(r"[\s,:\ufeff]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """A member of an object or an item of an array, by its offsets in the text."""

    key: Key
    start: int
    value: int
    end: int


class _Container(NamedTuple):
    opening: int
    members: list[_Member]
    closing: int


def append(text: str, path: Sequence[Key], value: Any, key: str | None = None) -> str:
    """Add `value` to the array at `path`, or under `key` to the object there, laid out like its neighbours."""
    opening, members, closing = _find(text, path)
    newline = "\r\n" if "\r\n" in text else "\n"
    indented = re.search(r"\n([ \t]+)", text)
    step = indented[1] if indented else "  "
    if members:
        space = text[opening + 1 : members[0].start]
        head, tail = text[: members[-1].end] + ",", text[members[-1].end :]
    else:
        margin = newline + step * len(path)
        space = margin + step
        head, tail = text[: opening + 1], margin + text[closing:]
    if "\n" in space:
        written = json.dumps(value, indent=step).replace("\n", newline + space.rpartition("\n")[2])
    else:
        written = json.dumps(value)
    label = "" if key is None else f"{json.dumps(key)}: "
    return head + space + label + written + tail


def remove(text: str, path: Sequence[Key]) -> str:
    """Remove the value at `path`, and each container but the outermost that this leaves empty."""
    opening, members, closing = _find(text, path[:-1])
    if len(members) == 1:
        return remove(text, path[:-1]) if len(path) > 1 else text[: opening + 1] + text[closing:]
    at = _position(members, path[-1])
    if at == 0:
        return text[: members[0].start] + text[members[1].start :]
    return text[: members[at - 1].end] + text[members[at].end :]


def _find(text: str, path: Sequence[Key]) -> _Container:
    found = _container(text, _skip(text, 0))
    for key in path:
        found = _container(text, found.members[_position(found.members, key)].value)
    return found


def _position(members: list[_Member], key: Key) -> int:
    """Of two members with one key, the last counts."""
    return max(at for at, member in enumerate(members) if member.key == key)


def _container(text: str, opening: int) -> _Container:
    members: list[_Member] = []
    start = _skip(text, opening + 1)
    while text[start] not in "}]":
        key, after_key = _DECODER.raw_decode(text, start) if text[opening] == "{" else (len(members), start)
        value = _skip(text, after_key)
        _, end = _DECODER.raw_decode(text, value)
        members.append(_Member(key, start, value, end))
        start = _skip(text, end)
    return _Container(opening, members, start)


def _skip(text: str, at: int) -> int:
    separators = _SEPARATORS.match(text, at)
    return separators.end() if separators else at
