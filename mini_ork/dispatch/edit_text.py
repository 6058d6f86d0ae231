"""Changing the lines of one file, keeping its byte order mark, line ends and bytes that are not UTF-8."""

import codecs
from collections.abc import Callable

from mini_ork.dispatch.edit_diffs import Replace
from mini_ork.dispatch.files import EditError

_QUOTED_LINES = 12


class Text:
    def __init__(self, content: bytes) -> None:
        self._mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        text = content.removeprefix(self._mark).decode(errors="surrogateescape")
        self._return = "\r" if text.count("\r\n") * 2 > text.count("\n") else ""
        self._unended = bool(text) and not text.endswith("\n")
        # Each line keeps its own "\r", so that a file of mixed line ends changes only where it is edited.
        self._lines = (text + self._return + "\n" if self._unended else text).split("\n")[:-1]

    @property
    def lines(self) -> list[str]:
        return [line.removesuffix("\r") for line in self._lines]

    def content(self) -> bytes:
        text = "".join(f"{line}\n" for line in self._lines)
        text = text.removesuffix("\n").removesuffix("\r") if self._unended else text
        return self._mark + text.encode(errors="surrogateescape")

    def rewrite(self, lines: list[str]) -> None:
        self._lines = [line + self._return for line in lines]

    def replace(self, edit: Replace) -> None:
        start = _find(self.lines, edit)
        found = self._lines[start : start + len(edit.old)]
        kept, shift = dict(zip(edit.old, found, strict=True)), _shift(edit, found)
        self._lines[start : start + len(found)] = [kept.get(line, shift(line) + self._return) for line in edit.new]


def _find(lines: list[str], edit: Replace) -> int:
    """Where the old lines are: exactly, else apart from space at their ends."""
    for tidy in (str, str.rstrip, str.strip):
        starts = _occurrences([tidy(line) for line in lines], [tidy(line) for line in edit.old])
        if edit.line is not None and edit.line in starts:
            return edit.line
        if len(starts) == 1:
            return starts[0]
        if starts:
            places = ", ".join(str(start + 1) for start in starts[:_QUOTED_LINES])
            problem = f"These lines occur {len(starts)} times in {edit.path} (at lines {places})"
            raise EditError(f"{problem}. Include more of the lines around them:\n{_quote(edit.old)}")
    problem = f"These lines are not in {edit.path}. Copy whole lines exactly as they are in the file"
    raise EditError(f"{problem}:\n{_quote(edit.old)}{_nearest(lines, edit.old)}")


def _occurrences(lines: list[str], wanted: list[str]) -> list[int]:
    text, needle = ("\n".join(["", *part, ""]) for part in (lines, wanted))
    starts, line, counted = [], 0, 0
    at = text.find(needle)
    while at >= 0:
        line, counted = line + text.count("\n", counted, at), at
        starts.append(line)
        at = text.find(needle, at + 1)
    return starts


def _shift(edit: Replace, found: list[str]) -> Callable[[str], str]:
    """Re-indents new lines by as much as the old ones were off, which must be the same for all of them."""
    pairs = [(_indent(given), _indent(real)) for given, real in zip(edit.old, found, strict=True) if given.strip()]
    given, real = min(pairs, key=lambda pair: len(pair[0]), default=("", ""))
    if given == real and all(one == other for one, other in pairs):
        return str
    extra, missing = given.removesuffix(real), real.removesuffix(given)
    extra, missing = ("", missing) if real.endswith(given) else (extra, "")
    if any(missing + one.removeprefix(extra) != other for one, other in pairs):
        raise EditError(f"The indentation differs from that in {edit.path}, which has:\n{_quote(found)}")
    return lambda line: missing + line.removeprefix(extra) if line.strip() else line


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _nearest(lines: list[str], wanted: list[str]) -> str:
    from difflib import get_close_matches

    longest = max(wanted, key=len)
    if not (close := get_close_matches(longest[:200], [line for line in lines if len(line) <= 200], n=1)):
        return ""
    start = max(0, lines.index(close[0]) - wanted.index(longest))
    return f"\nThe most similar lines, from line {start + 1}:\n{_quote(lines[start : start + len(wanted)])}"


def _quote(lines: list[str]) -> str:
    return "\n".join(line[:200] for line in lines[:_QUOTED_LINES]).encode(errors="replace").decode()
