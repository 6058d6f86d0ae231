"""A fault in a file that a person wrote: where it is, which rule it breaks, and how to mend it."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Span(NamedTuple):
    """Counted in characters from 1. The end is exclusive."""

    file: Path
    line: int = 1
    column: int = 1
    end_line: int = 1
    end_column: int = 1


class Finding(NamedTuple):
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
        from mini_ork.config.report import render_text
        from mini_ork.config.silencing import unsilenced

        return render_text(unsilenced(self.findings) or self.findings)
