"""A project's test command, run in any checkout so that it reports test by test where its runner can."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.project import Task
from mini_ork.verify.cases import Case, Colour, by_name, from_cargo, from_go, from_jest, from_junit, from_mocha
from mini_ork.verify.discovery import script_behind
from mini_ork.verify.obstacles import Clue, clues
from mini_ork.verify.tape import from_tape
from mini_ork.verify.toolchain import Ran, Toolchain

_MOST_SELECTED = 500  # Files. They must fit in one argument.
_NO_TESTS = 5  # The exit code of pytest and unittest when they collect nothing.
_WHOLE_RUN = "--maxfail=0 --continue-on-collection-errors"
_PYTEST = _WHOLE_RUN + " --junitxml={reports}/pytest-'$MINI_ORK_PROCESS'.xml"
_NODE = "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination="
# Added to a line that ends in a call of that runner.
_ARGUMENTS = {
    "pytest": _PYTEST,
    "jest": "--no-cache --bail=0 --json --outputFile={reports}/jest.json",
    "vitest": "--no-cache --reporter=default --reporter=junit --outputFile.junit={reports}/vitest.xml",
}
_LAST_CALL = re.compile(rf"(?:^|[\s/])({'|'.join(_ARGUMENTS)})(?:\s(?:[^;&|#\n]|(?<=>)&)*)?$")
_MOCHA = "--no-bail --reporter xunit --reporter-options output={reports}/mocha.xml"
# Where it is the program, and not a task's name as in `grunt mocha`.
_MOCHA_CALL = re.compile(
    r"(?:^|&&|;)\s*(?:\w+=\S*\s+)*(?:(?:npx|nyc|c8|cross-env)\s(?:(?!npm|yarn)[^;&|#\n])*?)?"
    r"(?:(?:node\s+)?\S*bin/|(?<![^\s&;]))mocha(?:\.js)?(?: (?!--\s)[^\s;&|#]*)*$"
)
_OLD_MOCHA = "unknown option `--no-bail'"  # Before version 6.
_BARE_NODE = re.compile(r"(?:^|[\s/])node(?:\s+--\S+)*\s+--test(?:\s+--\S+)*$")
_WRAPPER = re.compile(r"(npm|pnpm|yarn)\s[^;&|#\n]*")
_READERS: dict[str, Callable[[str], Iterable[Case]]] = {"jest.json": from_jest, "mocha.xml": from_mocha}


class Side(NamedTuple):
    """What a suite gave in one checkout. Without a report from the runner, one case stands for the command."""

    cases: Mapping[str, Case]
    ran: Ran
    selects: bool = False  # Whether its runner can be given files to run.

    def without(self, names: Collection[str]) -> "Side":
        return self._replace(cases={name: case for name, case in self.cases.items() if name not in names})

    @property
    def per_test(self) -> bool:
        return any(case.covers is None for case in self.cases.values())

    @property
    def idle(self) -> tuple[str, ...]:
        return tuple(name for name, case in self.cases.items() if case.colour is not Colour.GREEN)

    def coloured(self, colour: Colour) -> list[Case]:
        return [case for case in self.cases.values() if case.colour is colour]

    def output_of(self, case: Case) -> str:
        return case.output or self.ran.output


class Suite(NamedTuple):
    task: Task
    repo: Path

    @property
    def name(self) -> str:
        return self.task.command + ("" if self.task.path == "." else f" (in {self.task.path})")

    def script(self, checkout: Path) -> str:
        return script_behind(self.task.command, checkout / self.task.path)

    def run(
        self, checkout: Path, only: Sequence[str] = (), limit: float | None = None, stop_at_failure: bool = False
    ) -> Side:
        """`only` holds test files, from the checkout's root. A runner that cannot select runs them all."""
        tools, script = Toolchain(checkout, self.repo, self.task.path), self.script(checkout)
        files = [checkout / file for file in only if len(only) <= _MOST_SELECTED]
        names = [str(file.relative_to(tools.cwd)) for file in files if file.is_relative_to(tools.cwd) and file.exists()]
        if files and not names:
            return Side({}, Ran(0, ""), selects=True)
        with tempfile.TemporaryDirectory(prefix="mini-ork-reports-") as folder:
            line = _reporting_line(self.task.command.strip(), script, folder, names)
            selected = {"MINI_ORK_ONLY": "\n".join(map(str, files))}
            env = _reporting_environment(f"{line}\n{script}", folder) | selected
            ran = tools.run(*(_hasty(line, env) if stop_at_failure else (line, env)), limit)
            if _OLD_MOCHA in ran.output:
                ran = tools.run(self.task.command, env, limit)
            reports = sorted(Path(folder).iterdir(), key=lambda file: file.stat().st_mtime_ns)
            cases = [case for file in reports for case in _read(file, tools)]
        cases += from_cargo(ran.output) if "cargo" in line + script else from_go(ran.output)
        cases = cases or from_tape(ran.output, _innermost(self.task.command, tools.cwd))
        empty = bool(reports) and ran.code in (0, _NO_TESTS)
        bare = any(_BARE_NODE.search(text.strip()) for text in (self.task.command, script))
        selects = any(bare or file.name not in ("node.xml", "mocha.xml") for file in reports)
        # A part of a suite may miss a threshold, such as coverage, that is set for the whole.
        whole = () if names and cases and not ran.timed_out else self._whole_command(cases, ran, empty)
        return Side(by_name([*cases, *whole]), ran, selects)

    def suspects(self, side: Side) -> Iterator[tuple[str, Clue]]:
        """Each red test's name, with what its output says that it lacked."""
        red = {case.name: side.output_of(case) for case in side.coloured(Colour.RED)}
        found = {output: clues(output, self.task.path) for output in set(red.values())}
        return ((name, clue) for name, output in red.items() for clue in found[output])

    def _whole_command(self, cases: list[Case], ran: Ran, may_be_empty: bool) -> Iterator[Case]:
        """The exit code counts wherever the tests do not account for it."""
        if ran.code and not any(case.colour is Colour.RED for case in cases) and (cases or not may_be_empty):
            yield Case(self.name, Colour.RED, covers="")
        elif not cases and not may_be_empty:
            yield Case(self.name, Colour.GREEN, covers="")


def _innermost(line: str, folder: Path) -> str:
    """The script that runs in the end, when one only calls another."""
    for _ in range(3):
        line = (_WRAPPER.fullmatch(line.strip()) and script_behind(line, folder)) or line
    return line


def _hasty(line: str, env: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The same run, ended by its first failure where the runner allows."""
    options = {"PYTEST_ADDOPTS": f"{env['PYTEST_ADDOPTS']} --maxfail=1", "MINI_ORK_FAIL_FAST": "1"}
    return re.sub(r"--(maxfail|bail)=0", r"--\1=1", line), env | options


def _read(file: Path, tools: Toolchain) -> Iterator[Case]:
    text = tools.plain(file.read_text(encoding="utf-8", errors="replace"))
    for case in _READERS.get(file.name, from_junit)(text):
        # Node prints why a file did not load, and leaves it out of the report.
        yield case._replace(output="" if case.covers == "" else tools.plain(case.output))


def _reporting_line(line: str, script: str, reports: str, files: Sequence[str]) -> str:
    line = re.sub(r"\bgo test\b", "go test -json", line)
    line = re.sub(r"\bcargo test\b(?!.*--no-fail-fast)", "cargo test --no-fail-fast", line)
    wrapper = _WRAPPER.fullmatch(line)
    if not (added := _arguments(script if wrapper and script else line, reports, files)):
        return line
    separator = " --" if wrapper and wrapper[1] == "npm" and " -- " not in line else ""
    return f"{line}{separator} {added}"


def _arguments(line: str, reports: str, files: Sequence[str]) -> str:
    """Python's runners take their selection from the environment."""
    scripts = [f"./{file}" if file.startswith("-") else file for file in files if not file.endswith(".py")]
    if _MOCHA_CALL.search(line.strip()):
        return _MOCHA.format(reports=shlex.quote(reports))
    if not (call := _LAST_CALL.search(line)):
        return shlex.join(scripts) if _BARE_NODE.search(line.strip()) else ""
    filters = {"jest": [re.escape(file) for file in scripts], "vitest": scripts}.get(call[1], [])
    return f"{_ARGUMENTS[call[1]].format(reports=shlex.quote(reports))} {shlex.join(filters)}".strip()


def _reporting_environment(commands: str, reports: str) -> dict[str, str]:
    """Variables reach a runner through any wrapper: make, npm, uv or a script."""
    added = {"PYTEST_ADDOPTS": _PYTEST.format(reports=shlex.quote(reports))}
    if len(re.findall(r"\s--test(?:\s|$)", commands)) == 1 and "--test-reporter" not in commands:
        added["NODE_OPTIONS"] = f'{_NODE}"{reports}/node.xml"'
    extended = {name: f"{os.environ.get(name, '')} {value}".strip() for name, value in added.items()}
    return {**extended, "MINI_ORK_REPORTS": reports}
