"""Finding JSON in text that holds other things too: a model's reply, or a program's output."""

import json
import re
from collections.abc import Iterator
from typing import Any

JsonObject = dict[str, Any]

_FENCE = re.compile(r"^ *```.*\n?", re.MULTILINE)
_OPENING = re.compile(r'\{\s*["}]')
_LONGEST_TOKEN = len("-Infinity")


def json_in(text: str) -> str | None:
    """The JSON that a reply is, or that it wraps in a code fence. Failing those, the longest object in its prose."""
    for candidate in (text, *fenced_blocks(text)):
        try:
            json.loads(candidate)
        except (ValueError, RecursionError):
            continue
        return candidate
    texts = (json.dumps(found, indent=2, ensure_ascii=False) + "\n" for found in json_objects(text))
    return max(texts, key=len, default=None)


def fenced_blocks(text: str) -> list[str]:
    """What each of Markdown's code fences holds."""
    return _FENCE.split(text)[1::2]


def json_objects(text: str) -> Iterator[JsonObject]:
    """Each outermost JSON object in the text, and the whole ones inside an object that breaks off."""
    position = 0
    while opening := _OPENING.search(text, position):
        found, length = _decode(text, opening.start())
        yield from found
        position = opening.start() + length


def _decode(text: str, start: int) -> tuple[list[JsonObject], int]:
    """The objects at `start`, and how far to move on.

    A JSON error takes time in proportion to the text, so this parses a window that doubles until it is large enough.
    """
    whole: list[JsonObject] = []

    def keep(found: JsonObject) -> JsonObject:
        whole.append(found)
        return found

    decoder, size = json.JSONDecoder(object_hook=keep, strict=False), 256
    while True:
        whole.clear()
        window = text[start : start + size]
        try:
            found, end = decoder.raw_decode(window)
        except json.JSONDecodeError as error:
            cut_short = error.msg.startswith("Unterminated") or error.pos >= size - _LONGEST_TOKEN
            if not cut_short or len(window) < size:
                return whole, max(window.rfind("{", 0, error.pos), 1)
        except (RecursionError, ValueError):  # Deeper nesting or a longer number than Python reads.
            return whole, size // 2
        else:
            return [found], end
        size *= 2
