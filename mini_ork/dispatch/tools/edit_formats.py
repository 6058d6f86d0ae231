"""Reading edits out of a reply: search/replace blocks, unified diffs and whole files, as models really write them.

A diff is read by its content, since a model's line numbers and counts are often wrong.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

from mini_ork.dispatch.tools.workspace_files import EditError

_LOOKAHEAD = 12
_BULLET = re.compile(r"- \S|-+$")
_NO_FILE = "/dev/null"
_OLD_START = re.compile(r"@@ -(\d{1,9})")
_FENCE = re.compile(r"( *)(`{3,}|~{3,})([^`]*)")
_SEARCH = re.compile(r"\s*<{5,9} ?SEARCH>?\s*")
_DIVIDER = re.compile(r"\s*={7}\s*")
_REPLACE = re.compile(r"\s*>{5,9} ?REPLACE\s*")
_PATH = re.compile(r"[\w@+./\[\]()-]*\.[A-Za-z][\w-]*|[\w@+./-]*(?:/[\w-]+|Makefile|Dockerfile|Gemfile|LICENSE)")
_LABEL = re.compile(r"^(?:\d+\.\s+)?\W*(?:(?:new|updated) )?(?:file(?:name)?|path)\W*:|^\d+\.\s", re.IGNORECASE)
_NOT_CODE = frozenset({"bash", "sh", "shell", "console", "output", "text", "plaintext"})
_LONGEST_TITLE = 300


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


class WholeFile(NamedTuple):
    path: str  # Empty when the reply does not say.
    lines: list[str]
    sure: bool = True  # False when only a sentence names the file: the fence may just quote from it.


Edit = Replace | Delete | Rename | WholeFile


def read_edits(reply: str) -> list[Edit]:
    answer = re.sub(r"\A\s*<think>.*?</think>", "", reply, flags=re.DOTALL)  # Drafts are not edits.
    return list(_Reader(answer.replace("\r\n", "\n").split("\n")).edits())


def _starts_diff(lines: list[str], at: int) -> bool:
    return lines[at].startswith(("diff --git ", "@@ ")) or lines[at] == "@@" or _starts_file(lines, at)


def _starts_file(lines: list[str], at: int) -> bool:
    return lines[at].startswith("--- ") and at + 1 < len(lines) and lines[at + 1].startswith("+++ ")


def _read_diff(lines: list[str], at: int, path: str, fenced: bool) -> tuple[list[Replace | Delete | Rename], int]:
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
    at += 1
    while at < len(lines) and lines[at].startswith(("index", "new ", "old ", "deleted", "simil", "rename")):
        if lines[at].startswith("rename from "):
            edits.append(Rename(lines[at].removeprefix("rename from "), path))
        elif lines[at].startswith(("deleted file", "new file")):
            edits.append(Delete(path) if lines[at].startswith("deleted") else Replace(path, [], []))
        at += 1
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
        first = end = at + 1 if lines[at].startswith("@@") else at
        while end < len(lines) and _continues_hunk(lines, end, fenced):
            end += 1
        old, new = _sides(lines[first:end])
        if old != new:
            hunks.append(Replace(path, old, new, int(start[1]) - 1 + growth if start else None))
        growth, at = growth + len(new) - len(old), end
    return hunks, at


def _continues_hunk(lines: list[str], at: int, fenced: bool) -> bool:
    """A line without a sign is context that lost its space, or prose if it is unfenced and no change follows."""
    if _starts_diff(lines, at):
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


class _Reader:
    def __init__(self, lines: list[str], path: str = "", fenced: bool = False) -> None:
        self._lines = lines
        self._fenced = fenced
        self._at = 0
        self._title = ""  # The last line of prose, which may name the file of what follows.
        self._path = path  # Blocks that name no file continue this one.

    def edits(self) -> Iterator[Edit]:
        while self._at < len(self._lines):
            line, title = self._lines[self._at], ""
            if _SEARCH.fullmatch(line):
                yield self._search_replace()
            elif _starts_diff(self._lines, self._at):
                edits, self._at = _read_diff(self._lines, self._at, self._named(), self._fenced)
                self._path = edits[-1].path if edits else self._path
                yield from edits
            elif fence := _FENCE.fullmatch(line):
                yield from self._fence(*fence.groups())
            else:
                title = line.strip() or self._title
                self._at += 1
            self._title = title

    def _named(self) -> str:
        self._path = _bare_path(self._title) or _mentioned_path(self._title) or self._path
        return self._path

    def _search_replace(self) -> Replace:
        end = self._block_end(self._at)
        body, self._at = self._lines[self._at + 1 : end], end + 1
        dividers = [index for index, line in enumerate(body) if _DIVIDER.fullmatch(line)]
        if len(dividers) != 1:
            raise EditError("A SEARCH block needs exactly one ======= line. If the text holds one, send a diff.")
        return Replace(self._named(), body[: dividers[0]], body[dividers[0] + 1 :])

    def _block_end(self, start: int) -> int:
        for index in range(start + 1, len(self._lines)):
            if _REPLACE.fullmatch(self._lines[index]):
                return index
        raise EditError("A SEARCH block has no closing >>>>>>> REPLACE line.")

    def _fence(self, indent: str, marks: str, info: str) -> Iterator[Edit]:
        end = self._fence_end(indent, marks)
        body, self._at = [line.removeprefix(indent) for line in self._lines[self._at + 1 : end]], end + 1
        language = info.strip().lower()
        path = _path_in_info(info) or _bare_path(self._title)
        if _holds_edits(body, language, path) and not self._fenced:
            inner = _Reader(_with_header(body), path or self._named(), fenced=True)
            yield from inner.edits()
            self._path = inner._path
        elif path or language not in _NOT_CODE:
            sure, path = bool(path), path or _mentioned_path(self._title)
            self._check_closed(path, marks, end)
            if path or any(body):
                yield WholeFile(path, body, sure)

    def _fence_end(self, indent: str, marks: str) -> int:
        """A fence with an info string inside this one is taken to open a block of its own."""
        depth, index = 1, self._at
        while depth and (index := index + 1) < len(self._lines):
            if _SEARCH.fullmatch(self._lines[index]):
                index = self._block_end(index)
            elif (fence := _FENCE.fullmatch(self._lines[index])) and fence[1] == indent and fence[2].startswith(marks):
                depth += 1 if fence[3].strip() else -1
        return index

    def _check_closed(self, path: str, marks: str, end: int) -> None:
        """Refuse to write the first half of a file."""
        if path and end >= len(self._lines):
            raise EditError(f"The fence around {path} is never closed.")
        if PurePosixPath(path).suffix in {".md", ".mdx", ".markdown"}:
            following = next((at for at in range(end + 1, len(self._lines)) if self._lines[at].startswith(marks)), 0)
            if following and self._lines[following].strip() == marks and not _bare_path(self._lines[following - 1]):
                raise EditError(f"It is unclear where {path} ends. Put it in a fence longer than any inside it.")


def _holds_edits(body: list[str], language: str, path: str) -> bool:
    if path.endswith((".diff", ".patch")):
        return False
    first = next((index for index, line in enumerate(body) if line.strip()), 0)
    diff = language.startswith(("diff", "patch", "udiff")) or (bool(body) and _starts_diff(body, first))
    return diff or any(map(_SEARCH.fullmatch, body))


def _with_header(body: list[str]) -> list[str]:
    """A fence marked as a diff may hold nothing but the lines of one hunk."""
    marked = any(_starts_diff(body, at) or _SEARCH.fullmatch(line) for at, line in enumerate(body))
    return body if marked else ["@@", *body]


def _is_path(word: str) -> bool:
    return len(word) <= _LONGEST_TITLE and bool(_PATH.fullmatch(word))


def _path_in_info(info: str) -> str:
    """As in `python src/a.py`, `python:src/a.py` or `python title="src/a.py"`."""
    return next(filter(_is_path, re.split(r"""[\s:="']+""", info)), "")


def _bare_path(title: str) -> str:
    """A line that holds a path and only decoration, as in `### **File: src/a.py**`. Backticks allow spaces."""
    text = _LABEL.sub("", title[:_LONGEST_TITLE]).strip("#*:\"' \t").removeprefix("- ")
    quoted = re.fullmatch(r"`([^`]+)`", text)
    if quoted:
        return quoted[1] if _is_path(quoted[1].replace(" ", "_")) else ""
    return text if _is_path(text) else ""


def _mentioned_path(title: str) -> str:
    """The one file in a sentence such as "Here is the new `src/a.py`:"."""
    paths = {word for word in re.findall(r"`([^`]+)`", title) if _is_path(word)}
    return paths.pop() if len(paths) == 1 and title.rstrip("*").endswith(":") else ""
