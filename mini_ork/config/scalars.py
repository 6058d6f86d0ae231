"""What a scalar means under the core schema of YAML 1.2, where `no`, `on` and dates are text."""

import math
import re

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
_TYPES = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (float, int)}
SCALAR_TAGS = frozenset({"!", CORE_TAG + "str", *(CORE_TAG + name for name in _TYPES)})


def plain_value(text: str) -> Scalar:
    """The value of unquoted text. ValueError for a number that JSON cannot carry."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or not (number := _NUMBER.fullmatch(text)):
        return text
    if len(text) > MAX_DIGITS:
        raise ValueError(f"this number is longer than the limit of {MAX_DIGITS} digits")
    if number["decimal"] or number["prefixed"]:
        return int(text, 10 if number["decimal"] else 0)
    if number["float"] and math.isfinite(value := float(text)):
        return value
    raise ValueError(f"{text} is not a finite number")


def tagged_value(text: str, tag: str) -> Scalar:
    """The value of text under one of SCALAR_TAGS. ValueError where they disagree."""
    name = tag.removeprefix(CORE_TAG)
    if name not in _TYPES:
        return text
    if type(value := plain_value(text)) not in _TYPES[name]:
        raise ValueError(f"this value does not suit its tag !!{name}")
    return value


def whole_characters(text: str) -> str:
    """JSON writes a character beyond U+FFFF as two escapes. ValueError for half of such a pair."""
    if text.isascii():
        return text
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ValueError("a \\u escape here is only half of a character") from None
