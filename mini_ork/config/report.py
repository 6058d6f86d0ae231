"""Findings as text for people and as JSON for tools."""

import json
import os
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from mini_ork.config.findings import Finding, Span
from mini_ork.config.secrets import conceal
from mini_ork.config.text import shown_lines

_WINDOW = 160  # Characters shown of a long line.
_LEAD = 40  # How many of them come before the fault.


def render_text(findings: Iterable[Finding]) -> str:
    lines_of = cache(shown_lines)
    findings = list(findings)
    for finding in findings:  # First, since another finding may show the same line.
        if finding.rule == "literal-key":
            _strike(lines_of(finding.span.file), finding.span)
    return "\n\n".join(_render(finding, lines_of(finding.span.file)) for finding in findings)


def _strike(lines: list[str], span: Span) -> None:
    for number, line in enumerate(lines[span.line - 1 : span.end_line], span.line):
        start = span.column - 1 if number == span.line else 0
        end = span.end_column - 1 if number == span.end_line else len(line)
        lines[number - 1] = line[:start] + "*" * (end - start) + line[end:]


def render_json(findings: Iterable[Finding]) -> str:
    rows = [
        {
            "file": display_path(finding.span.file),
            "line": finding.span.line,
            "column": finding.span.column,
            "severity": finding.severity.value,
            "rule": finding.rule,
            "message": finding.message,
            "fix": finding.fix,
        }
        for finding in findings
    ]
    return json.dumps({"findings": rows}, indent=2)


def display_path(file: Path) -> str:
    """Relative to the current folder, where it lies below it."""
    return str(file).removeprefix(os.getcwd() + os.sep)  # noqa: PTH109 - pathlib is ten times slower here.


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


def visible(text: str) -> str:
    """With tabs as spaces, and an escape for each character that is invisible or that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text.replace("\t", "    "))


def _width(text: str) -> int:
    """Terminal cells."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in ("W", "F") else 1 for char in spacing)
