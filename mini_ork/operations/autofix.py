"""`--fix`: apply the replacements that findings offer, and leave every other byte of a file as it was."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.atomic import write_atomically
from mini_ork.config import buffers
from mini_ork.config.document import parse_document
from mini_ork.config.findings import Finding, FindingsError, Span

_LINE_START = re.compile(r"\A\ufeff?|\r\n?|\n")


class AppliedFix(NamedTuple):
    start: int  # In the text as saved, with its byte order mark and carriage returns.
    old: str
    new: str
    finding: Finding


def fix_all(check: Callable[[], list[Finding]], tell: Callable[[AppliedFix], None]) -> list[Finding]:
    """Apply fixes until nothing changes, since one can uncover the next. Returns the findings that remain."""
    seen: set[tuple[Path, str]] = set()
    while True:
        findings, before = check(), len(seen)
        for file, fixable in _by_file(findings).items():
            for edit in _fix_file(file, fixable, seen) if os.access(file, os.W_OK) else ():
                tell(edit)
        if len(seen) == before:
            return findings


def fixes_in(file: Path, findings: Iterable[Finding]) -> list[AppliedFix]:
    """The edits that one pass of `--fix` would make to `file`. Nothing is written."""
    fixable = _by_file(findings).get(file.resolve())
    return _safe_edits(_read(file), fixable, file) if fixable else []


def _by_file(findings: Iterable[Finding]) -> dict[Path, list[Finding]]:
    """The fixable findings of each file. A place with two different replacements (through aliases) is skipped."""
    answers: dict[Span, dict[str, Finding]] = defaultdict(dict)
    for finding in findings:
        if finding.replacement is not None and finding.span.line == finding.span.end_line:
            answers[finding.span._replace(file=finding.span.file.resolve())][finding.replacement] = finding
    files: dict[Path, list[Finding]] = defaultdict(list)
    for span, offered in sorted(answers.items()):
        if len(offered) == 1:
            files[span.file] += offered.values()
    return files


def _read(file: Path) -> str:
    return buffers.read_bytes(file).decode(errors="surrogateescape")


def _safe_edits(text: str, findings: list[Finding], file: Path) -> list[AppliedFix]:
    is_yaml = file.suffix in (".yaml", ".yml", ".json")
    edits = _edits(text, findings, is_yaml=is_yaml)
    return _keeping_structure(text, edits, file) if is_yaml else edits


def _fix_file(file: Path, findings: list[Finding], seen: set[tuple[Path, str]]) -> list[AppliedFix]:
    text = _read(file)
    edits = _safe_edits(text, findings, file)
    fixed = _applied(text, edits)
    if fixed == text or (file, fixed) in seen:  # Two rules may undo each other's work.
        return []
    seen.add((file, text))
    write_atomically(file, fixed.encode(errors="surrogateescape"))
    return edits


def _edits(text: str, findings: list[Finding], *, is_yaml: bool) -> list[AppliedFix]:
    """The edits in file order. One that overlaps the previous edit is left for the next pass."""
    starts = [match.end() for match in _LINE_START.finditer(text)]
    edits: list[AppliedFix] = []
    for finding in findings:
        line = starts[finding.span.line - 1] - 1
        start, end = line + finding.span.column, line + finding.span.end_column
        old, new = text[start:end], finding.replacement or ""
        if not edits or start >= edits[-1].start + len(edits[-1].old):
            # The quotes themselves are what is wrong with a value of the wrong type.
            keeps_quotes = is_yaml and finding.rule != "wrong-type"
            edits.append(AppliedFix(start, old, _quoted_like(old, new) if keeps_quotes else new, finding))
    return edits


def _quoted_like(old: str, new: str) -> str:
    if not old.startswith(("'", '"')):
        return new
    if new.startswith(("'", '"')):
        new = json.loads(new) if new[0] == '"' else new[1:-1].replace("''", "'")
    return json.dumps(new, ensure_ascii=False) if old[0] == '"' else "'" + new.replace("'", "''") + "'"


def _applied(text: str, edits: list[AppliedFix]) -> str:
    pieces, position = [], 0
    for edit in edits:
        pieces += [text[position : edit.start], edit.new]
        position = edit.start + len(edit.old)
    return "".join([*pieces, text[position:]])


def _keeping_structure(text: str, edits: list[AppliedFix], file: Path) -> list[AppliedFix]:
    """The edits after which the file parses to the same structure. The others are found by bisection."""
    shape = _shape_of(text, file)

    def extended(kept: list[AppliedFix], more: list[AppliedFix]) -> list[AppliedFix]:
        if (after := _shape_of(_applied(text, kept + more), file)) is not None and shape in (None, after):
            return kept + more
        half = len(more) // 2
        return extended(extended(kept, more[:half]), more[half:]) if half else kept

    return extended([], edits)


def _shape_of(text: str, file: Path) -> list[Any] | None:
    try:
        return _shape(parse_document(text, file).raw)
    except FindingsError:
        return None


def _shape(value: Any) -> list[Any]:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [_shape(item) for item in inside]
