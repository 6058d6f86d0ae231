"""Findings as text for people and as JSON for tools."""

import json
import os
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mini_ork import __version__
from mini_ork.config.findings import Finding, Span
from mini_ork.config.secrets import conceal
from mini_ork.config.text import shown_lines
from mini_ork.context import git_root

# Findings as text for people and as JSON for tools.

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


# Findings for code hosts: SARIF 2.1.0 and GitHub's workflow commands. Both name files from the repository's root.

_SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


def render_github(findings: Sequence[Finding]) -> str:
    root = _root()
    return "\n".join(_command(finding, root) for finding in findings)


def render_sarif(findings: Sequence[Finding]) -> str:
    root, rules = _root(), sorted({finding.rule for finding in findings})
    run = {
        "tool": {"driver": {"name": "mini-ork", "version": __version__, "rules": [{"id": rule} for rule in rules]}},
        "columnKind": "unicodeCodePoints",
        "originalUriBaseIds": {"%SRCROOT%": {"uri": root.as_uri().removesuffix("/") + "/"}},
        "results": [_result(finding, root) for finding in findings],
    }
    return json.dumps({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _root() -> Path:
    return git_root(Path.cwd()) or Path.cwd()


def _from_root(file: Path, root: Path) -> Path:
    full = file.absolute()
    return full.relative_to(root) if full.is_relative_to(root) else full


def _words(finding: Finding) -> str:
    return visible(finding.message) + (f"\nFix: {visible(finding.fix)}" if finding.fix else "")


def _end(span: Span) -> tuple[int, int]:
    """A span may give only its start."""
    return max((span.line, span.column), (span.end_line, span.end_column))


def _command(finding: Finding, root: Path) -> str:
    span, (end_line, end_column) = finding.span, _end(finding.span)
    # GitHub takes columns only within one line.
    extent = {"col": span.column, "endColumn": end_column} if end_line == span.line else {"endLine": end_line}
    file = _from_root(span.file, root).as_posix()
    properties = {"file": file, "line": span.line, **extent, "title": f"mini-ork {finding.rule}"}
    listed = ",".join(f"{name}={visible(str(value).translate(_PROPERTY))}" for name, value in properties.items())
    return f"::{finding.severity} {listed}::{_words(finding).translate(_DATA)}"


def _result(finding: Finding, root: Path) -> dict[str, Any]:
    span, (end_line, end_column) = finding.span, _end(finding.span)
    region = {"startLine": span.line, "startColumn": span.column, "endLine": end_line, "endColumn": end_column}
    return {
        "ruleId": finding.rule,
        "level": finding.severity.value,
        "message": {"text": _words(finding).replace("{", "{{").replace("}", "}}")},  # Braces mark placeholders.
        "locations": [{"physicalLocation": {"artifactLocation": _artifact(span.file, root), "region": region}}],
    }


def _artifact(file: Path, root: Path) -> dict[str, str]:
    if (path := _from_root(file, root)).is_absolute():
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(path.as_posix())), "uriBaseId": "%SRCROOT%"}
