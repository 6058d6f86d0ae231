"""Findings: mistakes in files that people wrote, how they are worded, and how they are shown."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from mini_ork.config import buffers
from mini_ork.config.secrets import conceal
from mini_ork.errors import MiniOrkError

MAX_BYTES = 16 * 2**20  # The largest file that is read.
MAX_QUOTED = 60
_WINDOW = 160  # Characters shown of a long line.
_LEAD = 40  # How many of them come before the fault.
_IGNORE_COMMENT = re.compile(r"(?:#|<!--) *mini-ork: *ignore\[([\w, -]*)\]")


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Span(NamedTuple):
    """A place in a file, counted in characters from 1. The end is exclusive."""

    file: Path
    line: int = 1
    column: int = 1
    end_line: int = 1
    end_column: int = 1


class Finding(NamedTuple):
    """A mistake: where it is, which rule it breaks, and how to fix it."""

    span: Span
    rule: str
    message: str
    fix: str
    severity: Severity = Severity.ERROR
    replacement: str | None = None  # Text for the span, where the mistake has one right answer.


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity is Severity.ERROR for finding in findings)


class FindingsError(MiniOrkError):
    """A file cannot be used, for the reasons in `findings`."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings[0].message, self.findings[0].fix)

    def render(self) -> str:
        return render_text(unsilenced(self.findings) or self.findings)


def quote(value: object) -> str:
    """The value on one line, shortened if it is long."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_QUOTED else text[: MAX_QUOTED - 3] + "..."


def either(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def close_matches(word: str, choices: Iterable[str], cutoff: float = 0.7) -> list[str]:
    """The choices that look like `word`, best first. Case and separators count for nothing."""
    return list(_close_matches(word, tuple(choices), cutoff))


def sure_match(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` misspells, where there is no doubt which."""
    matches = close_matches(word, choices, cutoff=0.8)
    return matches[0] if len(matches) == 1 and abs(len(_fold(word)) - len(_fold(matches[0]))) <= 1 else None


def suggestion(word: str, choices: Iterable[str]) -> str | None:
    matches = close_matches(word, choices)
    return f"did you mean {quote(matches[0])}?" if matches else None


def unsilenced(findings: Iterable[Finding]) -> list[Finding]:
    """Without the warnings whose line has the comment `# mini-ork: ignore[rule, ...]`. Errors cannot be silenced."""
    lines_of = cache(_lines_of_file)

    @cache
    def ignored(line: str) -> set[str]:
        return {rule for rules in _IGNORE_COMMENT.findall(line) for rule in rules.replace(",", " ").split()}

    def silenced(finding: Finding) -> bool:
        lines, number = lines_of(finding.span.file), finding.span.line
        return 0 < number <= len(lines) and finding.rule in ignored(lines[number - 1])

    return [finding for finding in findings if finding.severity is Severity.ERROR or not silenced(finding)]


def render_text(findings: Iterable[Finding]) -> str:
    """Each finding with its line of the file, a marker under the fault, and the fix. Keys are redacted."""
    lines_of = cache(_lines_of_file)
    findings = list(findings)
    for finding in findings:  # First, since another finding may show the same line.
        if finding.rule == "literal-key":
            _redact_span(lines_of(finding.span.file), finding.span)
    return "\n\n".join(_render(finding, lines_of(finding.span.file)) for finding in findings)


def display_path(file: Path) -> str:
    """Relative to the current folder, where it lies below it."""
    return str(file).removeprefix(os.getcwd() + os.sep)  # noqa: PTH109 - pathlib is ten times slower here.


def visible(text: str) -> str:
    """With tabs as spaces, and an escape for each character that is invisible or that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text.replace("\t", "    "))


def _redact_span(lines: list[str], span: Span) -> None:
    for number, line in enumerate(lines[span.line - 1 : span.end_line], span.line):
        start = span.column - 1 if number == span.line else 0
        end = span.end_column - 1 if number == span.end_line else len(line)
        lines[number - 1] = line[:start] + "*" * (end - start) + line[end:]


def _render(finding: Finding, lines: list[str]) -> str:
    span = finding.span
    where = f"{display_path(span.file)}:{span.line}:{span.column}"
    rows = [f"{where}: {finding.severity}[{finding.rule}]: {conceal(finding.message)}"]
    if 0 < span.line <= len(lines) and lines[span.line - 1].strip(" "):
        rows += _excerpt(conceal(lines[span.line - 1]), span)
    if finding.fix:
        rows.append(f"  Fix: {finding.fix}")
    return "\n".join(visible(row) for row in rows)


def _excerpt(line: str, span: Span) -> list[str]:
    start = span.column - 1
    end = max(start, span.end_column - 1) if span.end_line <= span.line else len(line)
    left = max(0, start - _LEAD) if len(line) > _WINDOW else 0
    right = left + _WINDOW
    before = ("..." if left else "") + visible(line[left:start])
    marked = visible(line[start : min(end, right)])
    after = line[end:right] + ("..." if len(line) > right else "")
    gutter = f"{span.line:>5}"
    carets = " " * _width(before) + "^" * max(1, _width(marked))
    return [f"{gutter} | {before}{marked}{after}".rstrip(" "), f"{' ' * len(gutter)} | {carets}"]


def _width(text: str) -> int:
    """How many terminal cells the text takes."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in ("W", "F") else 1 for char in spacing)


def _lines_of_file(file: Path) -> list[str]:
    """No lines if it cannot be shown: the finding may be that the file is missing, huge or not text."""
    if (text := buffers.buffered(file)) is not None:
        return re.split(r"\r\n?|\n", text)
    try:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:  # A pipe cannot be read twice.
            return []
        return file.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError:
        return []


@lru_cache(maxsize=256)
def _close_matches(word: str, choices: tuple[str, ...], cutoff: float) -> list[str]:
    from difflib import get_close_matches

    folded = {_fold(choice): choice for choice in choices}
    target = _fold(word)
    if target in folded:
        return [folded[target]]
    # difflib is slow to rule a choice out, and no choice can match better than its share of common letters.
    without_ours = str.maketrans("", "", target)
    near = []
    for choice in folded:
        common = min(len(target), len(choice) - len(choice.translate(without_ours)))
        if 2 * common / (len(target) + len(choice)) >= cutoff:
            near.append(choice)
    return [folded[match] for match in get_close_matches(target, near, cutoff=cutoff)] if near else []


@lru_cache(maxsize=4096)
def _fold(word: str) -> str:
    return word[: 2 * MAX_QUOTED].casefold().replace("_", "").replace("-", "").replace(" ", "")
