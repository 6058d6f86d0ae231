"""Runs the YAML parsers, and says in plain words why they refuse a file."""

import re
from typing import Any

from _ruamel_yaml import CParser  # type: ignore[import-not-found]
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError

from mini_ork.config.findings import FindingsError
from mini_ork.config.text import Source
from mini_ork.config.tree import Built, TreeBuilder

_CONTROL = "[\0-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]"  # Slow to compile, and seldom needed.
_CONFLICT = re.compile(r"^<{7}( .*)?$", re.MULTILINE)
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


def parse(source: Source) -> Built:
    _check_characters(source)
    try:
        return TreeBuilder(source, CParser(source.text).get_event).document()
    except MarkedYAMLError as error:
        return _parse_slowly(source, error)
    except UnicodeDecodeError as error:  # The C parser lets any bytes into a tag, as %XX.
        raise source.error(0, 0, "unknown-tag", "a tag holds a broken % escape", "remove the tag") from error


def _parse_slowly(source: Source, refusal: Any) -> Built:
    """The C parser is some forty times faster, but refuses good YAML such as `{url: http://x}`."""
    try:
        return TreeBuilder(source, YAML(typ="safe", pure=True).parse(source.text).__next__).document()
    except MarkedYAMLError as error:
        # Each parser has its own blind spots, so the one that read further met the real fault.
        raise _explain(source, max(error, refusal, key=_offset)) from None
    except FindingsError:
        raise
    except Exception:  # On some bad escapes and directives it fails with Python's own exceptions.
        raise _explain(source, refusal) from None


def _check_characters(source: Source) -> None:
    if not source.text.replace("\n", "").isprintable() and (found := re.search(_CONTROL, source.text)):
        message = f"YAML does not allow the control character U+{ord(found[0]):04X}"
        raise source.error(*found.span(), "control-character", message, "delete it")
    if "<<<<<<<" in source.text and (found := _CONFLICT.search(source.text)):
        fix = "finish the merge: keep one side, and delete the <<<<<<<, ======= and >>>>>>> lines"
        raise source.error(*found.span(), "conflict-marker", "the file holds an unresolved merge conflict", fix)


def _offset(error: Any) -> int:
    mark = error.problem_mark or error.context_mark
    return int(mark.index) if mark else 0


def _explain(source: Source, error: Any) -> FindingsError:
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
