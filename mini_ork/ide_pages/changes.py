"""A run's change, file by file and line by line, with syntax colours."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import TextLexer, find_lexer_class_for_filename

from mini_ork.errors import MiniOrkError
from mini_ork.operations.inspecting.changes import changed_files, run_patch
from mini_ork.operations.inspecting.documents import judged_patch
from mini_ork.operations.inspecting.runs import follow_up_for
from mini_ork.state.db import Store
from mini_ork.state.inbox import item_of_run
from mini_ork.state.runs import observe

FILES = 500  # On one page.
LINES = 1_000  # On one page.
CHARACTERS = 200_000  # On one page, and in one line.
SMALL_LINES, SMALL_CHARACTERS = 400, 40_000  # A larger file is listed without its lines.
OPEN_LINES = 3_000  # The small files of one list share these.
COLOURED_WIDTH = 1_000  # Some lexers take quadratic time on a long line.

_KINDS = {"+": "added", "-": "removed", " ": "same"}
_NOTE = re.compile(r"^(new file|deleted file|rename from .*|new mode .*)", re.MULTILINE)
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_COLOURS = {
    token.Comment: "comment",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.String: "string",
    token.Number: "constant",
    token.Name.Builtin: "constant",
    token.Name.Function: "name",
    token.Name.Class: "name",
    token.Name.Decorator: "name",
    token.Name.Tag: "name",
    token.Generic.Heading: "name",
}

Piece = tuple[str, str]  # A colour, or "" for none, and its text.


class Line(NamedTuple):
    kind: str
    before: int | None
    after: int | None
    text: str


class ChangedFile(NamedTuple):
    path: str
    added: int | None
    removed: int | None
    patches: list[str]  # Two if a file became a link, or the reverse.


def changes_page(store: Store, home: Path, *, run: str, item: int | None = None, first: int = 1) -> dict[str, Any]:
    row, problems = observe(store, home, run), list[str]()
    try:
        files = _split(_patch(store, home, row.id, item))
    except MiniOrkError as error:
        files = []
        problems.append(f"the change cannot be read: {error.message}")
    listed, lines_left, characters_left = [], OPEN_LINES, CHARACTERS
    for number, file in enumerate(files[first - 1 : first - 1 + FILES], first):
        hunks = _hunks(file)
        count = hunks.count("\n")
        shown = count <= min(SMALL_LINES, lines_left) and len(hunks) <= min(SMALL_CHARACTERS, characters_left)
        if shown:
            lines_left, characters_left = lines_left - count, characters_left - len(hunks)
        listed.append(
            {
                "number": number,
                "path": file.path,
                "added": file.added,
                "removed": file.removed,
                "notes": _notes(file),
                "line_count": count,
                "lines": _coloured(list(_numbered(hunks)), file.path) if shown else [],
            }
        )
    return {
        "run_id": row.id,
        "files": listed,
        "file_count": len(files),
        "follow_up": None if item else follow_up_for(row),
        "verdict": row.verdict,
        "problems": problems,
    }


def lines_page(
    store: Store, home: Path, *, run: str, file: int, item: int | None = None, first: int = 1
) -> dict[str, Any]:
    row = observe(store, home, run)
    files = _split(_patch(store, home, row.id, item))
    if file > len(files):
        raise MiniOrkError(f"the change of run {row.id} has no file {file}", "its changes page numbers them")
    chosen, lines, room = files[file - 1], [], CHARACTERS
    for line in islice(islice(_numbered(_hunks(chosen)), first - 1, None), LINES):
        lines.append(line)
        room -= len(line.text)
        if room <= 0:
            break
    return {"run_id": row.id, "path": chosen.path, "lines": _coloured(lines, chosen.path)}


def _patch(store: Store, home: Path, run_id: str, item: int | None) -> bytes:
    return judged_patch(store, home, item_of_run(store, run_id, item)) if item else run_patch(store, home, run_id)


def _split(patch: bytes) -> list[ChangedFile]:
    texts = re.split(r"^(?=diff --git )", patch.decode(errors="replace"), flags=re.MULTILINE)[1:]
    files = []
    for path, group in groupby(zip(changed_files(patch), texts, strict=True), lambda pair: pair[0].path):
        stats, patches = zip(*group, strict=True)
        if any(each.added is None for each in stats):
            files.append(ChangedFile(path, None, None, list(patches)))
        else:
            added, removed = sum(each.added for each in stats), sum(each.removed for each in stats)
            files.append(ChangedFile(path, added, removed, list(patches)))
    return files


def _hunks(file: ChangedFile) -> str:
    return "".join(f"@@ -{body}" for patch in file.patches if (body := patch.partition("\n@@ -")[2]))


def _notes(file: ChangedFile) -> list[str]:
    notes = [note for patch in file.patches for note in _NOTE.findall(patch.partition("\n@@ -")[0])]
    return [*notes, "binary"] if file.added is None else notes


def _numbered(hunks: str) -> Iterator[Line]:
    before = after = 0
    for text in hunks.split("\n")[:-1]:
        kind = _KINDS.get(text[:1] or " ")
        if not kind:  # A hunk's header, or git's remark on a missing newline.
            if header := _HUNK.match(text):
                before, after = int(header[1]) - 1, int(header[2]) - 1
            yield Line("hunk", None, None, text)
            continue
        old, new = kind != "added", kind != "removed"
        before, after = before + old, after + new
        yield Line(kind, before if old else None, after if new else None, text[1:].removesuffix("\r"))


def _coloured(lines: list[Line], path: str) -> list[dict[str, Any]]:
    """Each side of each hunk is read by itself, so that a removed quote does not colour what was added."""
    name = PurePosixPath(path)
    lexer = _lexer(f"file{name.suffix}" if name.suffix else name.name)
    pieces: dict[Line, list[Piece]] = {}
    for is_header, group in groupby(lines, lambda line: line.kind == "hunk"):
        code = [line for line in group if not is_header and len(line.text) <= COLOURED_WIDTH]
        for other in ("added", "removed"):
            side = [line for line in code if line.kind != other]
            pieces.update(zip(side, _pieces([line.text for line in side], lexer), strict=False))
    return [_line_json(line, pieces.get(line, [])) for line in lines]


def _line_json(line: Line, pieces: list[Piece]) -> dict[str, Any]:
    if "".join(text for _, text in pieces) != line.text:  # No lexer may change what a reviewer reads.
        pieces = [("", line.text[:CHARACTERS])]
    cut = len(line.text) > CHARACTERS
    return {"kind": line.kind, "before": line.before, "after": line.after, "pieces": pieces, "cut": cut}


def _pieces(texts: list[str], lexer: Lexer) -> list[list[Piece]]:
    lines: list[list[Piece]] = [[]]
    for colour, tokens in groupby(lexer.get_tokens("\n".join(texts)), lambda each: _colour(each[0])):
        for index, text in enumerate("".join(text for _, text in tokens).split("\n")):
            if index:
                lines.append([])
            if text:
                lines[-1].append((colour, text))
    return lines


@lru_cache(maxsize=256)
def _colour(kind: Any) -> str:
    return next((colour for parent, colour in _COLOURS.items() if kind in parent), "")


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer:
    return (find_lexer_class_for_filename(name) or TextLexer)(stripnl=False)
