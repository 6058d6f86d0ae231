"""A plan's checks. A model wrote them before the work existed, so only one that ran can count against it."""

import re
from typing import Any

from mini_ork.process.command import Finished
from mini_ork.verify.report import CANNOT_START

SECONDS = 300.0
_PLAIN_WORDS = re.compile(r"[\w .,()']+")
_ONLY_IN_PROSE = frozenset({"the", "that", "should", "must", "sure", "is", "are", "it", "still", "whether"})
# How shells, interpreters and test runners say that the line names something that is not there, or is malformed.
_NEVER_BEGAN = re.compile(
    r"command not found|: not found$|No such file|No module named|Cannot find module|can't open file"
    r"|No rule to make target|Missing script|no test target|no tests? (ran|found|to run)|^Ran 0 tests"
    r"|ERROR: (file or directory )?not found|unittest\.loader\._FailedTest|^usage:|Read-only file system"
    r"|(unrecognized|unknown|invalid|unexpected) (option|argument|flag|command)|is not a git command|cannot import name"
    r"|sh: .{0,40}(syntax error|unexpected|too many arguments|operator expected)"
    r'|File "<string>", line \d+.*\n(.*\n){0,3}(Syntax|Indentation|Name)Error',
    re.IGNORECASE | re.MULTILINE,
)


def checks_in(plan: Any) -> list[Any]:
    checks = plan.get("checks") if isinstance(plan, dict) else None
    return checks if isinstance(checks, list) else []


def line_of(check: Any) -> str | None:
    """The shell line to run. None for prose, wherever it is written."""
    line = check.get("run") if isinstance(check, dict) else None
    if not isinstance(line, str) or "\0" in line or len(line) > 10_000:
        return None
    prose = _PLAIN_WORDS.fullmatch(line) and _ONLY_IN_PROSE & set(line.partition("'")[0].lower().split())
    return None if prose else re.sub(r"\A`([^`]*)`\Z", r"\1", line.strip()) or None


def why_it_did_not_run(finished: Finished) -> str | None:
    if finished.timed_out:
        return "it timed out"
    if finished.code in CANNOT_START:
        return f"it could not start (exit {finished.code})"
    said = finished.code and _NEVER_BEGAN.search(f"{finished.stdout[-20_000:]}\n{finished.stderr[-20_000:]}")
    return f"it could not start ({said[0].splitlines()[-1].strip(': ')})" if said else None
