"""The comment `# mini-ork: ignore[rule, ...]`, which silences warnings on its own line."""

import re
from collections.abc import Iterable
from functools import cache

from mini_ork.config.findings import Finding, Severity
from mini_ork.config.text import shown_lines

_COMMENT = re.compile(r"(?:#|<!--) *mini-ork: *ignore\[([\w, -]*)\]")


def unsilenced(findings: Iterable[Finding]) -> list[Finding]:
    """No comment silences an error."""
    lines_of = cache(shown_lines)

    @cache
    def ignored(line: str) -> set[str]:
        return {rule for rules in _COMMENT.findall(line) for rule in rules.replace(",", " ").split()}

    def silenced(finding: Finding) -> bool:
        lines, number = lines_of(finding.span.file), finding.span.line
        return 0 < number <= len(lines) and finding.rule in ignored(lines[number - 1])

    return [finding for finding in findings if finding.severity is Severity.ERROR or not silenced(finding)]
