"""The reproduction stage: a test that is red on the base, for a reason that lies in the project's code."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mini_ork.certify.findings import Stage
from mini_ork.certify.lab import TEST_SECONDS, Lab, Recorded
from mini_ork.verify.cases import Case, Colour
from mini_ork.verify.comparison import is_green, is_mended, lacks_new_names
from mini_ork.verify.discovery import is_test_path
from mini_ork.verify.job import Job
from mini_ork.verify.levels import Status
from mini_ork.verify.report import clip
from mini_ork.verify.suite import Side

_NAME = "test_certify_reproduction.py"
_EXCEPTION = re.compile(r"\b[A-Z]\w+(?:Error|Exception)\b")


class Reproduction(NamedTuple):
    source: str
    path: str = ""  # Where it lies in the repository, if it does.
    issue: str = ""  # Set when a model wrote it.

    def place(self, lab: Lab) -> str:
        """Beside the project's tests, so that it can use their fixtures."""
        if self.path and is_test_path(self.path):
            return self.path
        folder = next((name for name in ("tests", "test") if (lab.checkout / lab.folder / name).is_dir()), ".")
        return Path(lab.folder, folder, _NAME).as_posix()


@contextmanager
def laid(files: Mapping[str, bytes], checkout: Path) -> Iterator[None]:
    """These files are in the checkout for a while. Links are left alone: one could lead out of it."""
    targets = {checkout / path: content for path, content in files.items()}
    targets = {file: content for file, content in targets.items() if file.resolve() == file and not file.is_dir()}
    before = {file: file.read_bytes() if file.exists() else None for file in targets}
    try:
        for file, content in targets.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        yield
    finally:
        for file, earlier in before.items():
            file.unlink(missing_ok=True) if earlier is None else file.write_bytes(earlier)


def attempt(test: Reproduction, lab: Lab, path: str, beside: Mapping[str, bytes]) -> tuple[Side, Recorded]:
    with laid({**beside, path: test.source.encode()}, lab.checkout):
        return lab.test([path])


def changed_tests(job: Job) -> dict[str, bytes]:
    """The base gets them too, so that a changed fixture or hook cannot pass for a fix."""
    files = {path: job.head / path for path in job.changed if is_test_path(path)}
    return {path: file.read_bytes() for path, file in files.items() if file.is_file() and not file.is_symlink()}


def failing(side: Side) -> list[Case]:
    """Red, and not just for want of a name that the fix would add."""
    lacking = lacks_new_names(side._replace(cases={}), side)
    return [case for case in side.cases.values() if case.colour is Colour.RED and case.name not in lacking]


def on_base(test: Reproduction, side: Side, calls: Recorded, command: str) -> Stage:
    red = failing(side)
    output = clip("\n".join(map(side.output_of, red)) or side.ran.output, 2500)
    if fault := _fault(test, side, red, bool(calls), output):
        return Stage(Status.UNVERIFIED, f"{fault}\n{output}", facts={"command": command})
    names = [case.name for case in red]
    return Stage(Status.PROVEN, f"Red on the base: {', '.join(names)}.", facts={"command": command, "output": output})


def _fault(test: Reproduction, side: Side, red: list[Case], calls_the_project: bool, output: str) -> str:
    if not any(case.colour is Colour.RED for case in side.cases.values()):
        return "The test does not fail on the base, so it does not show the bug."
    if side.ran.timed_out and not test.issue:  # The bug may be a hang.
        return ""
    if not side.per_test and (side.ran.lacks() or not calls_the_project):
        return "The test cannot be run on the base. Its runner and all that it imports must be installed."
    if not red:
        return "On the base the test fails only because a name is missing. It must use names that exist there."
    if test.issue and not calls_the_project:
        return "The test never calls the project's code."
    named = set(_EXCEPTION.findall(test.issue)) - {"AssertionError"}
    if named and not any(name in output for name in named):
        return f"The issue speaks of {', '.join(sorted(named))}, and the test fails for another reason."
    return ""


def on_head(base: Side, head: Side) -> Stage | None:
    """What stands against the fix, if anything."""
    unmended = [case for case in failing(base) if not is_mended(case, base, head)]
    green = [case for case in base.cases.values() if case.colour is Colour.GREEN]
    red = [case for case in head.cases.values() if case.colour is Colour.RED]
    if not (bad := [*red, *unmended, *(case for case in green if not is_green(head, case))]):
        return None
    names, output = ", ".join(dict.fromkeys(case.name for case in bad)), "\n".join(map(head.output_of, red[:2]))
    if head.ran.timed_out and base.ran.timed_out:
        return Stage(Status.UNVERIFIED, f"The reproduction ends on neither side within {TEST_SECONDS} s.")
    return Stage(Status.REFUTED, f"The reproduction does not pass on the head: {names}.\n{clip(output, 2000)}".strip())
