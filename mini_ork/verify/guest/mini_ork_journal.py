# ruff: noqa: PTH118, PTH123, SIM115
"""What the hooks for pytest and unittest share. Runs in the project's Python, 3.8 or later.

MINI_ORK_TESTS names the plan: the selection, and a folder for journals. Each session of a runner writes a journal as
it goes, so that a crash leaves what was known until then. A line is a JSON list:

    ["session", repetition]
    ["due", id, file, name]         collected, and to be run
    ["listed", id, file, name]      collected, and left out by the selection
    ["unloaded", file, output]      a file or folder could not be collected
    ["started", id]
    ["retried", id, output]         it failed, and the runner tried again
    ["ended", id, status, output]
    ["finished", problem]
"""

from __future__ import annotations

import atexit
import os
import random
import re
import sys
import threading
import time
from json import dumps, load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLAN = "MINI_ORK_TESTS"
SHARED_JOURNAL = "MINI_ORK_JOURNAL"  # Set for a runner's worker processes.
PYTEST_PLUGIN = "mini_ork_pytest_plugin"
# The options for a pytest that no guest reaches.
_FALLBACK = r"--maxfail=0 --continue-on-collection-errors -o junit_family=xunit1 .*fallback\.xml'?"
_SUBTEST = " [subtest "
_LONGEST_OUTPUT = 20_000
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class RunnerSession:
    """One run of a runner. While it lasts the plan is hidden, so a runner that a test starts is left alone."""

    current: RunnerSession | None = None

    @classmethod
    def begin(cls, can_wait: bool = False) -> RunnerSession | None:
        """None inside another session. It returns once for each repetition, all but the last in a forked process.

        If the runner `can_wait`, the plan may put the forks off until it calls `repeat_from_here`.
        """
        if cls.current or PLAN not in os.environ:
            return None
        cls.current = cls(can_wait)
        return cls.current

    def __init__(self, can_wait: bool) -> None:
        self.plan_file = os.environ.pop(PLAN)
        with open(self.plan_file, encoding="utf-8") as file:
            self.plan = plan = load(file)
        self.root, self.folder = plan["root"], os.path.realpath(os.curdir)
        self.files: list[str] = plan["files"]
        self.ids = set(plan["tests"] or ())
        self.ids |= {name.partition(_SUBTEST)[0] for name in self.ids}
        self.is_whole = not self.files and plan["tests"] is None
        self.only_lists = plan["tests"] == [] and not plan["loads"]
        self.has_collected = self._is_forked = False
        self._hide_from_pytest()
        if not self.is_whole:
            _stop_coverage()
        shared = os.environ.pop(SHARED_JOURNAL, "")
        self.is_worker = bool(shared)
        self._waits = can_wait and plan["forks_late"]
        self._open(0 if shared or self._waits else self._repeat(plan["repeat"]), shared)

    def _open(self, repetition: int, shared: str = "") -> None:
        self.repetition = repetition
        self.journal = shared or os.path.join(self.plan["reports"], f"{time.time_ns()}-{os.getpid()}.jsonl")
        self._file = open(self.journal, "ab", buffering=0)
        if not shared:
            self.write("session", repetition)
        worker = os.environ.get("PYTEST_XDIST_WORKER", "") if shared else ""
        random.seed(f"{self.plan['seed']} {repetition} {worker}")

    def repeat_from_here(self) -> None:
        """Threads do not survive a fork, so with any the tests run once and the engine starts the runner again."""
        if self._waits and not self.is_worker and threading.active_count() == 1:
            repetition = self._repeat(self.plan["repeat"])
            if self._is_forked:
                self._open(repetition + 1)

    @property
    def is_late_fork(self) -> bool:
        """Then the runner's set-up is shared with the parent, and must not be torn down here."""
        return self._waits and self._is_forked

    def _hide_from_pytest(self) -> None:
        self._plugins = os.environ.get("PYTEST_PLUGINS", "")
        _remove("PYTEST_PLUGINS", f",?{PYTEST_PLUGIN}")
        _remove("PYTEST_ADDOPTS", _FALLBACK)

    def _repeat(self, times: int) -> int:
        for repetition in range(times - 1):
            _flush()
            child = os.fork()
            if not child:
                self._is_forked = True
                atexit._clear()  # What was registered so far is the parent's to run.
                return repetition
            os.waitpid(child, 0)
        return max(times - 1, 0)

    def finish(self, problem: str = "") -> None:
        if not self.is_worker:
            self.write("finished", problem)
        self._file.close()
        if self._is_forked:
            atexit._run_exitfuncs()
            _flush()
            os._exit(0)
        RunnerSession.current = None
        os.environ[PLAN] = self.plan_file
        if self._plugins:
            os.environ["PYTEST_PLUGINS"] = self._plugins

    def write(self, *event: Any) -> None:
        self._file.write(f"{dumps(event)}\n".encode())

    def relative(self, path: Any) -> str:
        """From the repository's root. Empty for a path outside it."""
        full = os.path.normpath(os.path.join(self.folder, str(path)))
        return "." if full == self.root else full[len(self.root) + 1 :] if is_inside(full, self.root) else ""

    def steady(self, name: str) -> str:
        return name.replace(f"{self.root}/", "").replace(self.root, ".")

    def loads(self, path: str) -> bool:
        """Whether the file is selected, or the folder holds or lies in one that is."""
        return not self.files or not path or any(is_inside(path, each) or is_inside(each, path) for each in self.files)

    def collect(self, name: str, file: str, function: str, number: str = "") -> bool:
        """Records a test, and says whether it is to run."""
        is_named = self.plan["tests"] is None or name in self.ids
        is_due = (is_named or any(is_inside(file, each) for each in self.plan["loads"])) and self.loads(file)
        self.write("due" if is_due else "listed", name + number, file, function)
        return is_due

    def unloaded(self, file: str, output: str) -> None:
        self.write("unloaded", file or ".", _clipped(output))

    def ended(self, name: str, status: str, output: str = "") -> None:
        self.write("ended", name, status, _clipped(output))

    def subtest_ended(self, test: tuple[str, str, str], description: str, status: str, output: str) -> None:
        """`test` is the id, file and name of its test. One that passes is recorded only for comparison."""
        name = f"{test[0]}{_SUBTEST}{_ADDRESS.sub('', self.steady(description))}]"
        if status == "failed" or name in self.ids or self.plan["repeat"] > 1:
            self.write("due", name, *test[1:])
            self.ended(name, status, output)


def hook_pytest(_module: Any) -> None:
    """Names the plugin here, where it is known to be importable."""
    _remove("PYTEST_ADDOPTS", _FALLBACK)
    os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, (os.environ.get("PYTEST_PLUGINS"), PYTEST_PLUGIN)))


def is_inside(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


def _remove(variable: str, pattern: str) -> None:
    rest = re.sub(pattern, "", os.environ.pop(variable, "")).strip()
    if rest:
        os.environ[variable] = rest


def _stop_coverage() -> None:
    """That of `coverage run`."""
    current = getattr(getattr(sys.modules.get("coverage"), "Coverage", None), "current", None)
    if current and current():
        current().stop()


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _clipped(text: str) -> str:
    half = _LONGEST_OUTPUT // 2
    return text if len(text) <= _LONGEST_OUTPUT else f"{text[:half]}\n[...]\n{text[-half:]}"
