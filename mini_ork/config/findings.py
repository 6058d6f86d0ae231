"""A fault in a file that a person wrote: where it is, which rule it breaks, and how to mend it."""

import json
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError

# A fault in a file that a person wrote: where it is, which rule it breaks, and how to mend it.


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
        from mini_ork.config.document import unsilenced
        from mini_ork.config.finding_formats import render_text

        return render_text(unsilenced(self.findings) or self.findings)


# The words of a finding: what was written, what was allowed, and what was probably meant.

MAX_QUOTED = 60


def quote(value: object) -> str:
    """The value on one line, shortened if it is long."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_QUOTED else text[: MAX_QUOTED - 3] + "..."


def either(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def close_matches(word: str, choices: Iterable[str], cutoff: float = 0.7) -> list[str]:
    """The choices that look like `word`, best first. Case and separators count for nothing."""
    from difflib import get_close_matches

    folded = {_fold(choice): choice for choice in choices}
    if (target := _fold(word)) in folded:
        return [folded[target]]
    return [folded[match] for match in get_close_matches(target, folded, cutoff=cutoff)]


def sure_match(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` misspells, where there is no doubt which."""
    matches = close_matches(word, choices, cutoff=0.8)
    return matches[0] if len(matches) == 1 and abs(len(_fold(word)) - len(_fold(matches[0]))) <= 1 else None


def suggestion(word: str, choices: Iterable[str]) -> str | None:
    matches = close_matches(word, choices)
    return f"did you mean {quote(matches[0])}?" if matches else None


@lru_cache(maxsize=4096)
def _fold(word: str) -> str:
    return word[: 2 * MAX_QUOTED].casefold().replace("_", "").replace("-", "").replace(" ", "")
