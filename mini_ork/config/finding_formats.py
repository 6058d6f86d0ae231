"""Findings for other programs: JSON, SARIF 2.1.0 and GitHub's workflow commands.

The last two name files from the repository's root.
"""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mini_ork import __version__
from mini_ork.config.findings import Finding, Span, display_path, visible
from mini_ork.context import git_root

_SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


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


def render_github(findings: Sequence[Finding]) -> str:
    root = _repository_root()
    return "\n".join(_workflow_command(finding, root) for finding in findings)


def render_sarif(findings: Sequence[Finding]) -> str:
    root, rules = _repository_root(), sorted({finding.rule for finding in findings})
    run = {
        "tool": {"driver": {"name": "mini-ork", "version": __version__, "rules": [{"id": rule} for rule in rules]}},
        "columnKind": "unicodeCodePoints",
        "originalUriBaseIds": {"%SRCROOT%": {"uri": root.as_uri().removesuffix("/") + "/"}},
        "results": [_sarif_result(finding, root) for finding in findings],
    }
    return json.dumps({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _repository_root() -> Path:
    return git_root(Path.cwd()) or Path.cwd()


def _from_root(file: Path, root: Path) -> Path:
    full = file.absolute()
    return full.relative_to(root) if full.is_relative_to(root) else full


def _message(finding: Finding) -> str:
    return visible(finding.message) + (f"\nFix: {visible(finding.fix)}" if finding.fix else "")


def _end(span: Span) -> tuple[int, int]:
    """A span may give only its start."""
    return max((span.line, span.column), (span.end_line, span.end_column))


def _workflow_command(finding: Finding, root: Path) -> str:
    span, (end_line, end_column) = finding.span, _end(finding.span)
    # GitHub takes columns only within one line.
    extent = {"col": span.column, "endColumn": end_column} if end_line == span.line else {"endLine": end_line}
    file = _from_root(span.file, root).as_posix()
    properties = {"file": file, "line": span.line, **extent, "title": f"mini-ork {finding.rule}"}
    listed = ",".join(f"{name}={visible(str(value).translate(_PROPERTY))}" for name, value in properties.items())
    return f"::{finding.severity} {listed}::{_message(finding).translate(_DATA)}"


def _sarif_result(finding: Finding, root: Path) -> dict[str, Any]:
    span, (end_line, end_column) = finding.span, _end(finding.span)
    region = {"startLine": span.line, "startColumn": span.column, "endLine": end_line, "endColumn": end_column}
    return {
        "ruleId": finding.rule,
        "level": finding.severity.value,
        "message": {"text": _message(finding).replace("{", "{{").replace("}", "}}")},  # Braces mark placeholders.
        "locations": [{"physicalLocation": {"artifactLocation": _sarif_artifact(span.file, root), "region": region}}],
    }


def _sarif_artifact(file: Path, root: Path) -> dict[str, str]:
    if (path := _from_root(file, root)).is_absolute():
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(path.as_posix())), "uriBaseId": "%SRCROOT%"}
