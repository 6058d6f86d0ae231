"""Runs node-tap 18 or later, and parses the TAP that it saves.

Each subtest is a test. Assertions are not, since their titles often hold measured values.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import dedent

from mini_ork.verify.runners.adapter import JAVASCRIPT, Adapter, StepResults, TreeFiles
from mini_ork.verify.runners.results import Kind, Status, Test
from mini_ork.verify.runners.shell import ShellCommand
from mini_ork.verify.sites import Ran

_OLDEST = 18  # Earlier versions nest subtests in another way.
_OTHER_USES = re.compile(r"build|config|debug|help|list|plugin|repl|replay|report|versions?|--|-o.*|--output-file.*")
_POINT = re.compile(r"(not )?ok\b *\d* *(?:- )?((?:\\.|[^\\#])*)(?:# *(.*))?")
_KILLED = re.compile(r"^ *(signal: SIG|expired: )", re.MULTILINE)
_INDENT = 4


@dataclass
class Point:
    """An `ok` or `not ok` line: an assertion, or the end of a subtest."""

    title: str
    status: Status
    inner: list["Point"] | None  # None for an assertion.
    details: list[str] = field(default_factory=list)

    @property
    def output(self) -> str:
        return "\n".join([self.title, dedent("\n".join(self.details))]).strip()


def read_tap(text: str) -> list[Point]:
    """The outermost points. A subtest's lines come before its own point, one level deeper.

    A subtest is named by its heading, since its point may give a cause instead, such as `timeout!`.
    """
    headings: dict[int, str] = {}
    levels: dict[int, list[Point]] = {0: []}
    lines = iter(text.split("\n"))
    last = None
    for line in lines:
        said = line.strip()
        margin = len(line) - len(line.lstrip(" "))
        if said == "---" and last:
            for detail in lines:
                if detail.rstrip() == " " * margin + "...":
                    break
                last.details.append(detail)
        elif said.startswith("# Subtest"):
            levels[margin + _INDENT] = []
            headings[margin] = said.removeprefix("# Subtest").removeprefix(": ")
        elif margin in levels and (match := _POINT.fullmatch(said)):
            failed, title, directive = match.groups("")
            title = headings.pop(margin, "") or title
            status = Status.FAILED if failed else Status.PASSED
            if directive.upper().startswith(("SKIP", "TODO")):
                status = Status.SKIPPED
            last = Point(re.sub(r"\\([\\#])", r"\1", title.strip()), status, levels.pop(margin + _INDENT, None))
            levels[margin].append(last)
            continue
        last = None
    return levels[0]


class Tap(Adapter):
    """It always runs whole, as its coverage thresholds expect."""

    suffixes = JAVASCRIPT

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        if command.program != "tap" or command.rest or any(map(_OTHER_USES.fullmatch, command.words)):
            return False
        needed = files.json("package.json").get("devDependencies")
        major = re.search(r"\d+", str(needed.get("tap"))) if isinstance(needed, dict) else None
        return major is not None and int(major[0]) >= _OLDEST

    def line(self) -> str:
        return self.command.adding("--no-bail", "--reporter=tap", f"--output-file={self.start.reports}/all.tap").line

    def parse(self, ran: Ran) -> StepResults:
        report = self.start.read("all.tap")
        # What is left is what no test accounts for, such as a crash or the table of coverage.
        reported = {line.strip() for line in report.split("\n")}
        rest = "\n".join(line for line in ran.output.split("\n") if line.strip() not in reported)
        tests = [test for point in read_tap(report) for test in self._file_tests(point, rest)]
        is_cut = bool(tests) and "\n# { total: " not in report
        if ran.code and tests and not any(test.status.is_red for test in tests):
            rest = f"No test failed, but tap exited with {ran.code}, as it does when coverage is incomplete.\n{rest}"
        return StepResults(tests, "tap's report is cut short." if is_cut else "", ran_whole=True, output=rest)

    def _file_tests(self, point: Point, rest: str) -> Iterator[Test]:
        file = self.start.path(point.title)
        inner = point.inner or []
        is_unexplained = not any(each.status.is_red for each in inner) or _KILLED.search(point.output)
        if point.status.is_red and is_unexplained:
            yield Test(f"{file} (as a whole)", file, file, (Status.FAILED,), f"{point.output}\n{rest}", Kind.LOAD)
        if assertions := [each for each in inner if not _is_test(each)]:
            yield from _tests(Point(file, Status.PASSED, assertions), file, "")
        for each in filter(_is_test, inner):
            yield from _tests(each, file, f"{file} > ")


def _is_test(point: Point) -> bool:
    """A subtest that is skipped is written like an assertion."""
    return point.inner is not None or point.status is Status.SKIPPED


def _tests(point: Point, file: str, prefix: str) -> Iterator[Test]:
    """A subtest answers for its own assertions alone, so that a red one inside it hides nothing."""
    inner = point.inner or []
    failures = [each.output for each in inner if each.status.is_red and not _is_test(each)]
    if point.status.is_red and not any(each.status.is_red for each in inner):
        failures.append(point.output)
    status = Status.SKIPPED if point.status is Status.SKIPPED else Status.FAILED if failures else Status.PASSED
    name = prefix + point.title
    yield Test(name, file, point.title, (status,), "\n".join(failures))
    for each in filter(_is_test, inner):
        yield from _tests(each, file, f"{name} > ")
