"""Completion in text that is still being typed.

A marker takes the place of the word at the cursor, and the line is closed so that it parses. The marker's path in the
document then says what belongs there.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.pipeline import analyse
from mini_ork.compiler.rules.names import scalar
from mini_ork.config.buffers import overlaid
from mini_ork.config.document import Document, KeyPath, parse_document
from mini_ork.config.findings import FindingsError, Span
from mini_ork.config.schema import schemas_at
from mini_ork.config.text import read_text
from mini_ork.lsp.symbols import (
    PARAMETER,
    Kind,
    Slot,
    Symbols,
    Word,
    describe_key,
    parameter_slot,
    schema_of,
    slot_of,
    words,
)

_MARKER = "mini_ork_cursor"
_WORD = re.compile(r"[\w./-]*")
_CLOSERS = {"{": "}", "[": "]", '"': '"', "'": "'"}


class Completion(NamedTuple):
    label: str
    about: str
    span: Span  # What `text` replaces.
    text: str


def complete(symbols: Symbols, file: Path, line: int, column: int) -> list[Completion]:
    try:
        lines = read_text(file).split("\n")
    except FindingsError:
        return []
    current = lines[line - 1] if line <= len(lines) else ""
    for found in PARAMETER.finditer(current):
        if found.start("name") < column <= found.end() + 1:
            if schema_of(file, symbols.recipe) == "workflow":
                start, end = found.span("name")
                symbols = next((each for each, _, _ in _repaired(symbols, file, lines, line, start, end)), symbols)
            span = Span(file, line, found.start("name") + 1, line, found.end() + 1)
            choices = symbols.choices(parameter_slot(found))
            return [Completion(name, each.about, span, name) for name, each in choices.items()]
    if not (schema := schema_of(file, symbols.recipe)) or line > len(lines):
        return []
    touching = (found.span() for found in _WORD.finditer(current) if found.start() < column <= found.end() + 1)
    start, end = next(touching, (column - 1, column - 1))
    span, is_quoted = Span(file, line, start + 1, line, end + 1), current[:start].endswith(("'", '"'))
    offered: dict[str, Completion] = {}
    for repaired, document, word in _repaired(symbols, file, lines, line, start, end):
        colon = ": " if word.is_key and not is_quoted and not current[end:].lstrip().startswith(":") else ""
        for label, about, text in _candidates(repaired, schema, document, word):
            offered.setdefault(label, Completion(label, about, span, (label if is_quoted else text) + colon))
        if offered:
            break
    return list(offered.values())


def _repaired(
    symbols: Symbols, file: Path, lines: list[str], line: int, start: int, end: int
) -> Iterator[tuple[Symbols, Document, Word]]:
    """Each reading of the line that parses: the marker as a value, and then as a key."""
    before, after = lines[line - 1][:start], lines[line - 1][end:]
    for marker in (_MARKER, f"{_MARKER}: "):
        typed = before + marker + after
        for closed in dict.fromkeys((typed, typed + _closers(typed))):
            text = "\n".join([*lines[: line - 1], closed, *lines[line:]])
            try:
                document = parse_document(text, file)
            except FindingsError:
                continue
            if word := next((word for word in words(document) if _MARKER in word.text), None):
                with overlaid({file: text}):
                    resolved = analyse(symbols.recipe.folder, symbols.home).resolved
                yield Symbols(resolved, symbols.home), document, word
            break


def _closers(line: str) -> str:
    """What closes the quotes and brackets that the line leaves open."""
    waiting: list[str] = []
    for char in line:
        if waiting and char == waiting[-1]:
            waiting.pop()
        elif char in _CLOSERS and not (waiting and waiting[-1] in "\"'"):
            waiting.append(_CLOSERS[char])
    return "".join(reversed(waiting))


def _candidates(symbols: Symbols, schema: str, document: Document, word: Word) -> Iterator[tuple[str, str, str]]:
    """Each label, with what it means and how YAML spells it."""
    if word.text != _MARKER:
        return
    slot = slot_of(schema, word, document)
    if slot and not (slot == Slot(Kind.NODE) and schema == "workflow" and word.path[0] == "nodes"):
        for name, definition in symbols.choices(slot).items():
            yield name, definition.about, name if re.fullmatch(r"[\w.-]+(/[\w.-]+)+", name) else scalar(name)
    elif word.is_key:
        parent = word.path[:-1]
        taken = _keys_at(document, parent)
        for part in schemas_at(schema, parent):
            for key, child in part.get("properties", {}).items():
                if key not in taken and not (isinstance(child, dict) and child.get("deprecated")):
                    yield key, describe_key(schema, (*parent, key)), key
    else:
        for part in schemas_at(schema, word.path):
            truths = ("true", "false") if "boolean" in part.get("type", ()) else ()
            yield from ((str(value), "", str(value)) for value in part.get("enum", truths) if value is not None)


def _keys_at(document: Document, path: KeyPath) -> list[str]:
    mapping = document.raw
    for step in path:
        mapping = mapping[step]
    return list(mapping)
