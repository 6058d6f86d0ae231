"""Runs node:test, jest, vitest, mocha and tape, and parses their results.

Every Node process of a command loads guest/node/preload.cjs, which attaches the hook for the runner that it finds
there. The hooks apply the selection and write one kind of log, so a runner is read alike under any wrapper.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar

from mini_ork.verify.runners.adapter import JAVASCRIPT, Adapter, AdapterInput, StepResults, TreeFiles
from mini_ork.verify.runners.results import Kind, Status, Test
from mini_ork.verify.runners.shell import ShellCommand
from mini_ork.verify.sites import Ran

_LONGEST_PATTERN = 20_000  # Characters of titles. Beyond it, running the suite is simpler than naming its tests.
_TEST_FILE = re.compile(r"(^|/)(tests?|__tests__|spec)/|(^|[/._-])(test|spec)([._-][^/]*)?\.\w+$")


class JavaScript(Adapter):
    """Any of the runners, inside a step of another kind."""

    hooks = True

    def environment(self) -> Mapping[str, str]:
        start = self.start
        request = {
            "reports": str(start.reports),
            "whole": start.selection.is_whole,
            "files": self._files(),
            "titles": self._titles(),
        }
        return {"MINI_ORK_NODE_REQUEST": str(start.write("request.json", json.dumps(request)))}

    def _files(self) -> list[str] | None:
        """A folder stands for a load error that no one file had, and so for all that the step loads."""
        start, files = self.start, self.start.selection.files
        return [str(start.site.path / file) for file in files] if files and start.files.paths >= {*files} else None

    def _titles(self) -> list[str] | None:
        """The tests that are to run. Within selected files all do, in their order, unless the selection is exact."""
        selection = self.start.selection
        files, tests = selection.files, selection.tests
        if (files and not selection.exact) or tests is None or any(test.kind is not Kind.TEST for test in tests):
            return None
        around = {title for test in tests for title in test.id.split(" > ")[1:]} if files else set()
        titles = sorted({test.name for test in tests} | around)
        return titles if sum(map(len, titles)) <= _LONGEST_PATTERN else None

    def parse(self, ran: Ran) -> StepResults:
        logs = [_Log(self.start, name) for name in self.start.report_names()]
        tests = [test for log in logs for test in log.tests]
        unloaded = {test.id: test for log in logs for test in log.unloaded}
        problem = next(filter(None, (log.problem for log in logs)), "")
        return StepResults([*tests, *unloaded.values()], problem, ran_whole=not any(log.narrowed for log in logs))


class _Package(JavaScript):
    """A runner that is installed as a package of the project's."""

    suffixes = JAVASCRIPT
    hooks = False
    programs: ClassVar[tuple[str, ...]]  # The first is the package's name.
    standard: ClassVar[str]

    @classmethod
    def detect(cls, files: TreeFiles) -> str | None:
        needed = files.json("package.json").get("devDependencies")
        is_used = isinstance(needed, dict) and cls.programs[0] in needed and any(_test_files(files))
        return cls.standard if is_used else None

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        return command.program in cls.programs


class Vitest(_Package):
    programs = ("vitest",)
    standard = "vitest run"


class Jest(_Package):
    programs = ("jest",)
    standard = "jest"

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        is_wrapped = command.program in ("react-scripts", "craco") and command.words[:1] == ["test"]
        return is_wrapped or super().recognises(command, files)


class Mocha(_Package):
    programs = ("mocha", "_mocha", "ts-mocha")
    standard = "mocha"


class Tape(_Package):
    programs = ("tape",)
    standard = "tape 'test/**/*.js'"

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        return super().recognises(command, files) or _runs_script(command, files, _importing("tape"))


class NodeTest(JavaScript):
    suffixes = JAVASCRIPT
    hooks = False

    @classmethod
    def detect(cls, files: TreeFiles) -> str | None:
        texts = map(files.text, _test_files(files) if files.is_package("package.json") else ())
        return "node --test" if any(map(_importing("node:test"), texts)) else None

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        is_runner = command.program == "borp" or (command.program in ("node", "tsx") and "--test" in command.words)
        return is_runner or _runs_script(command, files, _importing("node:test"))


def _test_files(files: TreeFiles) -> Iterator[str]:
    return (name for name in files.sources if name.endswith(JAVASCRIPT) and _TEST_FILE.search(name))


def _importing(module: str) -> Callable[[str], object]:
    return re.compile(rf"""(?:from|require\()\s*['"]{module}['"]""").search


def _runs_script(command: ShellCommand, files: TreeFiles, is_test: Callable[[str], object]) -> bool:
    """Whether it is `node test/index.js`, or the like, for a file that declares tests."""
    names = (word + end for word in command.words[-1:] for end in ("", ".js", "/index.js"))
    return command.program in ("node", "tsx") and any(is_test(files.text(name)) for name in names)


class _Log:
    """What one process reported. The events are described in guest/node/log.cjs."""

    def __init__(self, start: AdapterInput, name: str) -> None:
        self._start = start
        self.tests: list[Test] = []
        self.unloaded: list[Test] = []
        self.problem = ""
        self.narrowed = False
        self._begun: tuple[str, str] | None = None
        self._count = 0
        self._crash = ""
        for line in start.read(name).split("\n"):
            with suppress(ValueError, TypeError, LookupError):  # The process may have died in the middle of a line.
                self._take(**json.loads(line))
        if self._begun:
            self._end_abruptly(*self._begun)

    def _take(self, event: str, file: object = "", path: Any = (), output: object = "", **rest: Any) -> None:
        where = self._start.path(str(file)) if file else ""
        titles = [self._start.plain(str(title)) for title in path]
        name = " > ".join(filter(None, [where, *titles]))
        if event == "begin":
            self._begun, self._count = (str(rest["runner"]), where), 0
        elif event == "end":
            self._begun = None
            if rest.get("total", self._count) != self._count:
                self.problem = f"The runner counted {rest['total']} tests, and reported {self._count}."
        elif event == "narrowed":
            self.narrowed = True
        elif event == "crash":
            self._crash = str(output)
        elif event == "test":
            attempts = tuple(map(Status, rest["attempts"])) or (Status.LOST,)
            self.tests.append(Test(name, where, titles[-1] if titles else where, attempts, str(output)))
            self._count += 1
        elif event == "load":
            self._add_unloaded(where, str(output))
        elif event == "error":  # With no file, it cannot stand in for a test that is missing.
            self.tests.append(Test(f"{name} (outside the tests)", "", name, (Status.FAILED,), str(output), Kind.LOAD))

    def _add_unloaded(self, file: str, output: str) -> None:
        self.unloaded.append(Test(f"{file} (as a whole)", file, file, (Status.FAILED,), output, Kind.LOAD))

    def _end_abruptly(self, runner: str, file: str) -> None:
        """An exception at a file's top level accounts for that file's tests. An exit or a kill accounts for nothing."""
        self._add_unloaded(file, self._crash)
        if not self._crash:
            self.problem = f"{runner} ended before it had reported the tests of {file}."
