"""Unified diffs, read by their content: a model's line numbers and counts are often wrong."""

import re
from itertools import takewhile
from typing import NamedTuple

_LOOKAHEAD = 12
_BULLET = re.compile(r"- \S|-+$")
_NO_FILE = "/dev/null"
_OLD_START = re.compile(r"@@ -(\d{1,9})")


class Replace(NamedTuple):
    path: str
    old: list[str]  # Empty for a new file.
    new: list[str]
    line: int | None = None  # Where `old` is said to start, from 0. It only settles a tie.


class Delete(NamedTuple):
    path: str


class Rename(NamedTuple):
    path: str
    to: str


def starts_diff(lines: list[str], at: int) -> bool:
    return lines[at].startswith(("diff --git ", "@@ ")) or lines[at] == "@@" or _starts_file(lines, at)


def _starts_file(lines: list[str], at: int) -> bool:
    return lines[at].startswith("--- ") and at + 1 < len(lines) and lines[at + 1].startswith("+++ ")


def read_diff(lines: list[str], at: int, path: str, fenced: bool) -> tuple[list[Replace | Delete | Rename], int]:
    """The edits to one file, and the line after them. `path` is for hunks that come without a header."""
    edits, path, at = _git_header(lines, at) if lines[at].startswith("diff --git ") else ([], path, at)
    if at < len(lines) and _starts_file(lines, at):
        path, deleted = _file_header(lines[at], lines[at + 1])
        edits, at = [Delete(path)] if deleted else [edit for edit in edits if isinstance(edit, Rename)], at + 2
    hunks, at = _hunks(lines, at, path, fenced)
    return edits if Delete(path) in edits else [*edits, *hunks], at


def _git_header(lines: list[str], at: int) -> tuple[list[Replace | Delete | Rename], str, int]:
    """Renames and empty files have no header but this."""
    path = lines[at].rpartition(" b/")[2]
    edits: list[Replace | Delete | Rename] = []
    while (at := at + 1) < len(lines) and lines[at].startswith(("index", "new ", "old ", "deleted", "simil", "rename")):
        if lines[at].startswith("rename from "):
            edits.append(Rename(lines[at].removeprefix("rename from "), path))
        elif lines[at].startswith(("deleted file", "new file")):
            edits.append(Delete(path) if lines[at].startswith("deleted") else Replace(path, [], []))
    return edits, path, at


def _file_header(minus: str, plus: str) -> tuple[str, bool]:
    old, new = (line[4:].partition("\t")[0].strip().strip('"') for line in (minus, plus))
    if new == _NO_FILE:
        return old.removeprefix("a/"), True
    return new if new == old else new.removeprefix("b/"), False


def _hunks(lines: list[str], at: int, path: str, fenced: bool) -> tuple[list[Replace], int]:
    hunks, growth = [], 0
    while at < len(lines) and lines[at].startswith(("@@", "+", "-", " ")) and not _starts_file(lines, at):
        start = _OLD_START.match(lines[at])
        first = end = at + lines[at].startswith("@@")
        while end < len(lines) and _continues_hunk(lines, end, fenced):
            end += 1
        old, new = _sides(lines[first:end])
        if old != new:
            hunks.append(Replace(path, old, new, int(start[1]) - 1 + growth if start else None))
        growth, at = growth + len(new) - len(old), end
    return hunks, at


def _continues_hunk(lines: list[str], at: int, fenced: bool) -> bool:
    """A line without a sign is context that lost its space, or prose if it is unfenced and no change follows."""
    if starts_diff(lines, at):
        return False
    if fenced or lines[at][:1] in ("", " ", "+", "-", "\\"):
        return True
    ahead = takewhile(lambda line: not line.startswith(("--- ", "@@", "```")), lines[at : at + _LOOKAHEAD])
    return any(line.startswith("+") or (line.startswith("-") and not _BULLET.match(line)) for line in ahead)


def _sides(body: list[str]) -> tuple[list[str], list[str]]:
    while body and not body[-1]:
        body.pop()
    signed = [(line[0], line[1:]) if line.startswith(("+", "-", " ", "\\")) else (" ", line) for line in body]
    return [text for sign, text in signed if sign in " -"], [text for sign, text in signed if sign in " +"]
