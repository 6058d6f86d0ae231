"""What changed between two runs of a suite. No I/O."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mini_ork.verify.cases import Case, Colour
from mini_ork.verify.discovery import is_test_path
from mini_ork.verify.suite import Side

_BUILT_IN = "NoneType|str|bytes|int|float|bool|list|tuple|dict|set"
_MISSING_NAME = re.compile(
    r"\b(?:ImportError|ModuleNotFoundError|NameError|ReferenceError)\b|unexpected keyword argument"
    rf"|AttributeError: (?!'(?:{_BUILT_IN})' object)|positional arguments? but \d+"
    r"|is not a (?:function|constructor)|does not provide an export|Named export|Cannot find module"
    r"|Failed to (?:load url|resolve import)|error TS(?:2305|2339|2554)"
    r"|\.go:\d+:\d+: |error\[E\d+\]|undefined reference|implicit declaration|cannot find symbol"
    r"|undefined method|uninitialized constant"
)
_FRAME = re.compile(r'(?m)File "([^"\n]+)", line \d+|^(\S+\.py):\d+:|^[ \t]*(?:at|\u276f) (?:[^\n]*[ (])?(\S+):\d+:\d+')
_ERROR = re.compile(r"E {2,}|\s*(?:cause: )?[\w.]*(?:Error|Exception)\b|\s*(?:Expected|Received|left|right|actual):")
_INCIDENTAL = re.compile(r"0x[0-9a-f]+|(?<![\w.])/[\w.-]+/\S+|:\d+(?::\d+)?\b|\bline \d+|\d[\d.]* ?m?s\b")
_FOLDERS = re.compile(r"^(?:[^\s:\[]*/)?\W*")  # A runner may leave them out. A slash in a title is none of them.
_NOT_THE_PROJECTS = re.compile(r"^(?:/|<|\.\./|node:|file:)|node_modules|site-packages")


class Harm(NamedTuple):
    """What the head has against it, beside the base."""

    broken: list[Case]  # Red now; green, skipped or absent before.
    lost: list[Case]  # Green before; skipped or gone now.
    still_red: list[Case]


def harm(base: Side, head: Side) -> Harm:
    red = head.coloured(Colour.RED)
    green = [case for case in base.coloured(Colour.GREEN) if case.covers is None or not head.cases]
    return Harm(
        broken=[case for case in red if not _is(base, case, Colour.RED)],
        lost=[case for case in green if not _is(head, case, Colour.GREEN) and not _is(head, case, Colour.RED)],
        still_red=[case for case in red if _is(base, case, Colour.RED)],
    )


def silenced(base: Side, head: Side) -> list[Case]:
    """Red before, and skipped now."""
    return [case for case in base.coloured(Colour.RED) if case.covers is None and _is(head, case, Colour.SKIPPED)]


def reached(side: Side) -> list[Case]:
    """The single tests that fail on what the code does, with no name missing anywhere."""
    red = side.coloured(Colour.RED)
    return [case for case in red if case.covers is None and not _MISSING_NAME.search(side.output_of(case))]


def bent(original: Side, head: Side) -> list[Case]:
    """Tests that pass only as the patch rewrote them. `original` is the head with the base's test files."""
    return [case for case in original.coloured(Colour.RED) if not _is(head, case, Colour.RED)]


def is_red(side: Side, case: Case) -> bool:
    return _is(side, case, Colour.RED)


def is_green(side: Side, case: Case) -> bool:
    return _is(side, case, Colour.GREEN)


def fails_differently(base: Side, head: Side) -> list[Case]:
    """Red on both sides, with another error. The old failure may be hiding a new one."""
    red = harm(base, head).still_red
    return [case for case in red if _error(head.output_of(case)) != _error(base.output_of(base.cases[case.name]))]


def _error(output: str) -> list[str]:
    return [_INCIDENTAL.sub("", line).strip() for line in output.splitlines() if _ERROR.match(line)]


def is_named(case: Case, names: Sequence[str]) -> bool:
    """By its own name, its class or its file, however the runner spells them."""
    bare = (_FOLDERS.sub("", name.rstrip("/")) for name in names)
    return any(name and _dotted(name) in _dotted(case.name) for name in bare)


def _dotted(name: str) -> str:
    return "." + re.sub(r"\W+", ".", name.replace(".py", "")) + "."


def turned_green(base: Side, probe: Side, head: Side) -> list[Case]:
    """The tests that the patch's code mends. `probe` is the base with the patch's test files.

    A test that is green there was mended by editing the test, and one that only lacks a new name there was never red.
    """
    lacking = lacks_new_names(base, probe)
    red = {case.name: case for case in probe.coloured(Colour.RED) if case.name not in lacking}
    unrun = [case for case in base.coloured(Colour.RED) if case.covers is None and case.name not in probe.cases]
    return [case for case in (*red.values(), *unrun) if is_mended(case, probe, head)]


def lacks_new_names(base: Side, probe: Side) -> set[str]:
    """The patch's tests that fail on the base before they reach its behaviour."""
    new = (case for case in probe.coloured(Colour.RED) if not _failed_alike(base, probe, case))
    return {case.name for case in new if _stops_at_a_name(probe.output_of(case))}


def _failed_alike(base: Side, probe: Side, case: Case) -> bool:
    """A whole file or command can be red on the base for another reason, such as not being there yet."""
    if not _is(base, case, Colour.RED):
        return False
    before = set(base.output_of(base.cases[case.name]).splitlines())
    after = {line for line in probe.output_of(case).splitlines() if _MISSING_NAME.search(line)}
    return case.covers is None or after <= before


def _stops_at_a_name(output: str) -> bool:
    """The same error raised inside the project's own code is a bug, and counts."""
    files = ("".join(groups) for groups in _FRAME.findall(output))
    inside = any(not _NOT_THE_PROJECTS.search(file) and not is_test_path(file) for file in files)
    return bool(_MISSING_NAME.search(output)) and not inside


def is_mended(case: Case, before: Side, head: Side) -> bool:
    if case.name in head.cases or case.covers is None:
        return _is(head, case, Colour.GREEN)
    return any(case.covers in each.name and each.name not in before.cases for each in head.coloured(Colour.GREEN))


def _is(side: Side, case: Case, colour: Colour) -> bool:
    return case.name in side.cases and side.cases[case.name].colour is colour
