"""Reads the events that `go test -json` prints."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from mini_ork.verify.runners.results import Kind, Status, Test

_START = "mini-ork: start of the test binary\n"  # From guest/go_test_binary.sh.
_ENDS = {"pass": Status.PASSED, "fail": Status.FAILED, "skip": Status.SKIPPED}
_FRAMING = re.compile(r"=== (?:RUN|PAUSE|CONT|NAME) |\s*--- (?:PASS|SKIP): ")
_NOT_BUILT = re.compile(r"FAIL\t(\S+) \[(?:build|setup) failed\]")  # Plain text before Go 1.24.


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
