"""A file's text as a model sees and changes it, keeping its byte order mark, line ends and encoding.

No encoding is guessed. A file that is not UTF-8 is shown as ASCII, with its other bytes spelt out as in `Geb«0xFC»hr`,
and is written back by the same rule.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable

from mini_ork.dispatch.tools.edit_formats import Replace
from mini_ork.dispatch.tools.workspace_files import EditError

_QUOTED_LINES = 12
_BY_COMMAND = "Use a command that keeps its encoding, or leave it as it is."
_HIGH_BYTES = re.compile(r"[\x80-\xff]+")
_SPELT_OUT = re.compile(r"«0x((?:[89A-Fa-f][0-9A-Fa-f])+)»")


def is_text(content: bytes) -> bool:
    return b"\0" not in content and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


class Decoded:
    """One file's text, and the way from a model's text back to bytes that fit that file."""

    def __init__(self, content: bytes, name: str) -> None:
        if not is_text(content):
            raise EditError(f"{name} is not a text file that can be edited here: it is binary or UTF-16. {_BY_COMMAND}")
        self._name = name
        self.mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        body = content.removeprefix(self.mark)
        try:
            self.text, self.is_utf8 = body.decode(), True
        except UnicodeDecodeError:
            self.text, self.is_utf8 = _HIGH_BYTES.sub(_spell_out, body.decode("latin-1")), False

    def encode(self, text: str) -> bytes:
        if self.is_utf8:
            if (found := _SPELT_OUT.search(text)) and not _SPELT_OUT.search(self.text):
                raise EditError(f"{self._name} is UTF-8, so write the characters themselves in place of {found[0]}.")
            return text.encode()
        parts = _SPELT_OUT.split(text)
        if foreign := re.search(r"[^\x00-\x7f]", "".join(parts[::2])):
            raise EditError(
                f"{self._name} is not UTF-8, so {foreign[0]!r} cannot be written to it. Use ASCII, and give any other "
                "byte of the file's own encoding as it is shown to you, such as «0xE9»."
            )
        return b"".join(bytes.fromhex(part) if index % 2 else part.encode() for index, part in enumerate(parts))


def _spell_out(found: re.Match[str]) -> str:
    return f"«0x{found[0].encode('latin-1').hex().upper()}»"


class Text:
    def __init__(self, content: bytes, name: str) -> None:
        self._decoded = Decoded(content, name)
        text = self._decoded.text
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
        return self._decoded.mark + self._decoded.encode(text)

    def rewrite(self, lines: list[str]) -> None:
        """A line that stays keeps its own line end."""
        kept = defaultdict(list)
        for line in reversed(self._lines):
            kept[line.removesuffix("\r")].append(line)
        self._lines = [kept[line].pop() if kept[line] else line + self._return for line in lines]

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
    return "\n".join(line[:200] for line in lines[:_QUOTED_LINES])
