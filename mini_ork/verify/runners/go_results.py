"""Runs `go test` and parses the events that it prints with `-json`.

Subtests exist only while their function runs, so the suite cannot be listed without running it.
"""

import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from mini_ork.verify.environment import GUEST
from mini_ork.verify.runners.adapter import MOST_SELECTED, Adapter, StepResults, TreeFiles
from mini_ork.verify.runners.results import Kind, Status, Test, is_inside
from mini_ork.verify.runners.shell import ShellCommand, unquoted
from mini_ork.verify.sites import Ran

_START = "mini-ork: start of the test binary\n"  # From guest/go_test_binary.sh.
_ENDS = {"pass": Status.PASSED, "fail": Status.FAILED, "skip": Status.SKIPPED}
_FRAMING = re.compile(r"=== (?:RUN|PAUSE|CONT|NAME) |\s*--- (?:PASS|SKIP): ")
_NOT_BUILT = re.compile(r"FAIL\t(\S+) \[(?:build|setup) failed\]")  # Plain text before Go 1.24.
# From `go help build`, `go help test` and `go help testflag`. Any other flag may take the next word as its value.
_SWITCHES = {
    *("a", "x", "v", "race", "msan", "asan", "cover", "work", "buildvcs", "linkshared", "modcacherw", "trimpath"),
    *("json", "benchmem", "failfast", "fullpath", "short", "artifacts"),
}
_CHOOSING_FILES = {"tags", "race", "msan", "asan", "mod", "modfile", "overlay"}
_UNSUPPORTED = {"C", "c", "n", "exec", "fuzz", "list"}
_PACKAGES = (
    r'{{.ImportPath}}{{"\t"}}{{.Dir}}{{range .TestGoFiles}}{{"\t"}}{{.}}{{end}}'
    r'{{range .XTestGoFiles}}{{"\t"}}{{.}}{{end}}'
)
_FUNCTION = re.compile(r"^(.+\.go):func ((?:Test|Fuzz|Example)\w*)\((.*)", re.MULTILINE)
_TAKES_A_TEST = re.compile(r"\s*\w*\s*\*\s*(?:\w+\.)?[TF]\s*\)")
_MISSING = re.compile(r'C compiler "[^"]+" not found|go\.mod requires go >= \S+|\S+: module lookup disabled')


@dataclass
class _Attempt:
    status: Status = Status.LOST
    lines: list[str] = field(default_factory=list)
    announced: bool = False  # The binary printed its result line.


@dataclass
class _Process:
    """One start of a package's test binary. A name has several attempts under `-count`."""

    attempts: dict[str, list[_Attempt]] = field(default_factory=dict)
    finished: bool = False

    def status_of(self, name: str) -> Status:
        statuses = [attempt.status for attempt in self.attempts.get(name, ())]
        return next((each for each in statuses if each.is_red), statuses[0] if statuses else Status.LOST)


@dataclass
class _Package:
    processes: list[_Process] = field(default_factory=list)
    latest: dict[str, _Attempt] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    status: Status = Status.LOST

    def take(self, action: str, name: str, text: str) -> None:
        attempt = self.latest.get(name)
        if text == _START:
            self.processes.append(_Process())
        elif action == "run" and self.processes:
            self.latest[name] = _Attempt()
            self.processes[-1].attempts.setdefault(name, []).append(self.latest[name])
        elif action == "output":
            self._take_output(attempt, name, text)
        elif action in _ENDS and not name:
            self.status = _ENDS[action]
        # Go also reports a pass for the test that was running when the binary exited with 0.
        elif action in _ENDS and attempt and (attempt.announced or action == "fail"):
            attempt.status = _ENDS[action]

    def _take_output(self, attempt: _Attempt | None, name: str, text: str) -> None:
        if not attempt:
            self.lines.append(text)
            if text in ("PASS\n", "FAIL\n") and self.processes:
                self.processes[-1].finished = True
        elif f"--- PASS: {name} (" in text or f"--- SKIP: {name} (" in text:
            attempt.announced = True
        elif not _FRAMING.match(text):
            attempt.lines.append(text)


class GoEvents:
    """The output of one `go test -json`, by package."""

    def __init__(self, text: str) -> None:
        self._packages: dict[str, _Package] = defaultdict(_Package)
        self._builds: dict[str, list[str]] = defaultdict(list)
        self._plain: list[str] = []
        for line in text.split("\n"):
            event = _event(line)
            if not event:
                self._plain.append(line)
                if failed := _NOT_BUILT.match(line):
                    self._packages[failed[1]].status = Status.FAILED
            elif event["Action"] == "build-output":
                self._builds[event.get("ImportPath", "")].append(event.get("Output", ""))
            elif "Package" in event:
                package = self._packages[event["Package"]]
                package.take(event["Action"], event.get("Test", ""), event.get("Output", ""))
                package.lines += self._builds.get(event.get("FailedBuild", ""), [])

    def tests(self, path: str, folder: str, files: Mapping[str, str], expected: Collection[str]) -> list[Test]:
        """A package's tests. `files` has the file of each function, and `expected` those that should have run."""
        package = self._packages[path]
        if not package.latest and package.status is Status.FAILED:
            output = "".join(package.lines) + "\n".join(self._plain)
            return [Test(path, folder, path, (Status.FAILED,), output.strip(), Kind.LOAD)]

        def test(name: str, attempts: tuple[Status, ...], output: str) -> Test:
            function = name.partition("/")[0]
            return Test(f"{path}::{name}", files.get(function, ""), function, attempts, output.strip())

        if not package.latest and package.status is Status.PASSED:
            return [test(name, (Status.SKIPPED,), "TestMain ended without running it.") for name in expected]
        outputs = self._outputs(package)
        processes = package.processes or [_Process()]
        unstarted = () if all(process.finished for process in processes) else expected
        tests = [
            test(name, tuple(process.status_of(name) for process in processes), "".join(outputs[name]))
            for name in dict.fromkeys([*package.latest, *unstarted])
        ]
        if package.status is Status.FAILED and not any(each.is_red for t in tests for each in t.attempts):
            # TestMain, or the race detector, failed the package outside any test.
            tests.append(Test(path, folder, path, (Status.FAILED,), "".join(package.lines).strip(), Kind.LOAD))
        return tests

    def was_cut_short(self, path: str) -> bool:
        """Whether tests may be missing, because the package's binary or `go test` ended early."""
        package = self._packages[path]
        if not package.latest:
            return package.status is Status.LOST
        return not all(process.finished for process in package.processes)

    def summary(self) -> str:
        """About what `go test` prints without `-json`."""
        parts = [f"{line}\n" for line in self._plain if line]
        for package in self._packages.values():
            parts += [line for test in package.latest.values() if test.status.is_red for line in test.lines]
            parts += [line for line in package.lines if line not in ("\n", "PASS\n")]
        return "".join(parts)

    @staticmethod
    def _outputs(package: _Package) -> dict[str, list[str]]:
        """What each test printed in the first attempt that did not pass. A function also gets its subtests'."""
        outputs: dict[str, list[str]] = defaultdict(list)
        seen = set()
        for process in package.processes:
            for name, attempts in process.attempts.items():
                lines = next((each.lines for each in attempts if each.status is not Status.PASSED), None)
                if lines is not None and name not in seen:
                    seen.add(name)
                    for owner in {name, name.partition("/")[0]}:
                        outputs[owner] += lines
        return outputs


def _event(line: str) -> dict[str, str]:
    with suppress(ValueError):
        event = json.loads(line)
        if isinstance(event, dict) and isinstance(event.get("Action"), str):
            return {key: value for key, value in event.items() if isinstance(value, str)}
    return {}


class _Arguments:
    """The arguments of `go test` as they were typed, sorted by their meaning."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.flags: list[tuple[str, list[str]]] = []
        self.packages: list[str] = []
        self.for_binary: list[str] = []
        words = iter(arguments)
        for typed in words:
            word = unquoted(typed)
            name, has_value, _ = word.lstrip("-").removeprefix("test.").partition("=")
            if not word.startswith("-"):
                self.packages.append(typed)
            elif name in ("args", ""):
                self.for_binary = [typed, *words]
            else:
                value = [] if has_value or name in _SWITCHES else [next(words, "")]
                self.flags.append((name, [typed, *value]))
        self.names = {name for name, _ in self.flags}

    def typed(self, names: set[str]) -> list[str]:
        return [word for name, words in self.flags if name in names for word in words]


class Go(Adapter):
    suffixes = (".go",)
    cache = "go"
    hooks = True  # Only to give `make test` or `go vet` the build cache.

    @classmethod
    def detect(cls, files: TreeFiles) -> str | None:
        has_tests = files.has("go.mod") and any(name.endswith("_test.go") for name in files.sources)
        return "go test ./..." if has_tests else None

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        if command.program != "go" or command.words[:1] != ["test"] or command.rest:
            return False
        arguments = _Arguments(command.arguments[1:])
        return not arguments.names & _UNSUPPORTED and not any(name.endswith(".go") for name in arguments.packages)

    def environment(self) -> Mapping[str, str]:
        uses_go = self.start.command or self.start.files.has("go.mod", "go.work")
        return {"GOCACHE": str(self.start.site.cache(self.cache))} if uses_go else {}

    def line(self) -> str:
        start, arguments = self.start, self._arguments
        go = " ".join([*self.command.launcher, self.command.executable])
        packages, functions, events = (shlex.quote(str(start.reports / n)) for n in ("packages", "functions", "events"))
        listing = [go, "list -e -f", shlex.quote(_PACKAGES), *arguments.typed(_CHOOSING_FILES), *arguments.packages]
        listed = " ".join(listing)
        targets = arguments.packages
        if start.selection.files:
            folders = start.write("folders", "".join(f"{start.site.path / name}\n" for name in self._folders))
            listed += f" | awk -F'\\t' 'NR == FNR {{wanted[$0]; next}} $2 in wanted' {shlex.quote(str(folders))} -"
            targets = [f"$(cut -f1 {packages})"]
        test = [go, "test", *targets, *arguments.typed(arguments.names), *self._flags(), *arguments.for_binary]
        return f"""set -o pipefail
{listed} >{packages} || exit
[ -s {packages} ] || exit 0
awk -F'\\t' '{{for (i = 3; i <= NF; i++) print $2 "/" $i}}' {packages} | tr '\\n' '\\0' |
  xargs -0 grep -HE '^func (Test|Fuzz|Example)' /dev/null >{functions}
{" ".join(test)} >{events} 2>&1"""

    def _flags(self) -> list[str]:
        repeat = 0 if self.start.warming else self.start.selection.repeat
        flags = ["-json", "-failfast=false", f'-exec=bash "{GUEST / "go_test_binary.sh"}" {repeat}']
        if "count" not in self._arguments.names:  # Or Go may reuse the results of an earlier run.
            flags.append("-count=1")
        if self._functions is not None:
            flags.append(f"-run=^({'|'.join(sorted(self._functions))})$")
        return [shlex.quote(flag) for flag in flags]

    @cached_property
    def _arguments(self) -> _Arguments:
        return _Arguments(self.command.arguments[1:])

    @cached_property
    def _folders(self) -> set[str]:
        """Those of the selected files, and all that hold Go files within a selected folder."""
        sources = (path for path in self.start.files.paths if path.endswith(".go"))
        selected = self.start.selection.files
        return {posixpath.dirname(path) for path in sources if any(is_inside(path, name) for name in selected)}

    @cached_property
    def _functions(self) -> set[str] | None:
        """The test functions to run, or None for all."""
        files, tests = self.start.selection.files, self.start.selection.tests
        if not files or tests is None or "run" in self._arguments.names:
            return None
        names = {test.name for test in tests}
        is_exact = tests and all(test.kind is Kind.TEST for test in tests)
        return names if is_exact and len(names) <= MOST_SELECTED else None

    def parse(self, ran: Ran) -> StepResults:
        start = self.start
        if not start.command:
            return StepResults()
        events = GoEvents(start.read("events"))
        files: dict[str, dict[str, str]] = defaultdict(dict)
        expected: dict[str, list[str]] = defaultdict(list)
        is_filtered = bool(self._arguments.names & {"run", "skip"})
        for path, name, parameters in _FUNCTION.findall(start.read("functions")):
            folder = posixpath.dirname(path)
            files[folder][name] = start.path(path)
            if _TAKES_A_TEST.match(parameters) and not is_filtered and name in (self._functions or {name}):
                expected[folder].append(name)
        rows = [line.split("\t") for line in start.read("packages").splitlines()]
        packages = {row[0]: row[1] for row in rows if len(row) > 1}
        tests = []
        for path, folder in packages.items():
            location = start.path(folder) if folder else start.folder
            tests += events.tests(path, location, files[folder], expected[folder])
        cut_short = [path for path in packages if events.was_cut_short(path)]
        output = start.plain(f"{ran.output}{events.summary()}")
        missing = _MISSING.search(output)
        return StepResults(
            tests,
            problem=f"The tests of {cut_short[0]} ended early." if cut_short else "",
            ran_whole=not start.selection.files,
            missing_tool=missing[0] if missing else "",
            output=output,
        )
