"""Test results from tape, which prints TAP: a comment for each test's name, then a line for each assertion."""

import re
from collections.abc import Iterator

from mini_ork.verify.cases import Case, Colour

# A command that failed before another would hide the other's tests, so only these may come first.
_BEFORE = r"(?:(?:npx )?(?:(?:semi)?standard|eslint|xo|jshint|prettier|tsc)|npm run (?:-\S+ )*(?:lint|build))\b"
_ALONE = re.compile(rf"(?:{_BEFORE}[^;&|\n]*&&\s*)*(?:[^;&|\n]*[\s/])?(?:tape|node)\s[^;&|\n]*")
_SUMMARY = re.compile(r"(?m)^1\.\.(\d+)\n# tests \1\n# pass ")
_ASSERTION = re.compile(r"(?m)^(not )?ok \d+\b(.*)\n((?:  .*\n)*)")
_NOT_COUNTED = re.compile(r" # (?:SKIP|TODO)\b")
_DURATION = re.compile(r"\b\d[\d.]* ?m?s\b")


def from_tape(output: str, script: str) -> list[Case]:
    """Nothing unless one suite ran to its end: an exception stops tape, and hides the tests after it."""
    _, *streams = re.split(r"(?m)^TAP version \d+\n", output)
    if len(streams) != 1 or not (end := _SUMMARY.search(streams[0])) or not _ALONE.fullmatch(script.strip()):
        return []
    if len(_ASSERTION.findall(body := streams[0][: end.start()])) != int(end[1]):
        return []
    parts = ["(anonymous)", *re.split(r"(?m)^# (.*)\n", body)]
    tests = zip(parts[::2], parts[1::2], strict=True)
    return [case for name, text in tests for case in _cases(_DURATION.sub("", name).strip(), text)]


def _cases(name: str, text: str) -> Iterator[Case]:
    """Tape goes on after a failed assertion. Each is a case, so that an old failure cannot hide a new one."""
    assertions = list(_ASSERTION.finditer(text))
    counted = [each for each in assertions if not _NOT_COUNTED.search(each[2])]
    failed = [each[0] for each in counted if each[1]]
    if assertions:
        yield Case(name, Colour.RED if failed else Colour.GREEN if counted else Colour.SKIPPED, "".join(failed))
    yield from (Case(f"{name} (failure {n})", Colour.RED, each) for n, each in enumerate(failed[1:], 2))
