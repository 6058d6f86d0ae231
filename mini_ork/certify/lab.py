"""Records the tests' calls in one tree, and replays programs in either, with the project's own Python."""

from __future__ import annotations

import json
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.certify.programs import Program, from_recording, source
from mini_ork.config.project import Task
from mini_ork.vcs.trees import edit_tree
from mini_ork.verify.runners.adapter import TreeFiles, read_report
from mini_ork.verify.runners.python_results import unittest_command
from mini_ork.verify.runners.results import Selection, SuiteResult
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.sites import Site
from mini_ork.verify.subject import Subject

GUEST = Path(__file__).with_name("guest")
TEST_SECONDS = 60
_RECORDING_SECONDS = 20
_REPLAY_SECONDS = 20
_TEST_PATH = r"(^|/)(tests?/|test_[^/]*$|(conftest|tests?)\.py$)|_test\.py$"
_FLOAT = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")
Recorded = list[tuple[Program, set[str]]]


class StepOutcome(NamedTuple):
    """What a step gave. `raise` is a raise statement of the project's own, and `crash` any other exception."""

    kind: str  # value, raise, crash, hang, unmade (its arguments could not be built) or skip
    type: str = ""
    text: str = ""
    mutated: str = ""  # The arguments afterwards, if it changed them.

    @property
    def fails(self) -> bool:
        return self.kind in ("raise", "crash")

    @property
    def exact(self) -> tuple[str, ...]:
        return ("error", self.type, self.text * (self.kind == "raise")) if self.fails else self

    @property
    def rough(self) -> tuple[str, ...]:
        """Without messages and the last digits of floats."""
        rounded = _FLOAT.sub(lambda found: f"{round(float(found[0]), 9) + 0.0:.10g}", self.text)
        return (
            ("error", self.type)
            if self.fails
            else (self.kind, self.text if self.type == "str" else rounded, self.mutated)
        )

    def __str__(self) -> str:
        if self.kind != "value":
            return f"raises {self.type}: {self.text}" if self.fails else {"hang": "hangs"}.get(self.kind, "cannot run")
        lead = "leaves" if self.type == "state" else "gives"
        return f"{lead} {self.text}" + (f", changing its arguments to {self.mutated}" if self.mutated else "")


class ProgramRun(NamedTuple):
    steps: tuple[StepOutcome, ...] = (StepOutcome("skip"),)  # One more than the program has: its variables at the end.
    lines: frozenset[tuple[str, int]] = frozenset()
    seconds: float = 0.0


class Lab(NamedTuple):
    subject: Subject
    tree: str
    folder: str = "."

    @property
    def files(self) -> TreeFiles:
        return TreeFiles.of(self.subject.change, self.tree).at(self.folder)

    def with_files(self, written: Mapping[str, bytes]) -> Lab:
        return self._replace(tree=edit_tree(self.subject.change.repository, self.tree, written=written))

    def test(self, files: Sequence[str], may_quit: bool = False) -> tuple[SuiteResult, Recorded]:
        """Run these test files, given from the repository's root. With `may_quit`, only until enough is recorded."""
        with self.subject.sites.at(self.tree) as site:
            folder = Path(tempfile.mkdtemp(prefix=".mini-ork-", dir=site.path))  # A suite can write nowhere else.
            asked = {"test_path": _TEST_PATH, "seconds": _RECORDING_SECONDS, "may_quit": may_quit}
            line = f"{_guest_line('record', site, folder, asked)} {self.runner(files)}"
            result = Suite(Task(self.folder, line), self.subject.change).run(site, Selection(), TEST_SECONDS)
            return result, list(from_recording(json.loads(read_report(folder, "answer") or "[]")))

    def runner(self, files: Sequence[str]) -> str:
        """The module that runs them, with its arguments."""
        inside = [Path(file).relative_to(self.folder) for file in files if Path(file).is_relative_to(self.folder)]
        if not all(unittest_command(self.files, [file]) for file in inside):
            return shlex.join(["pytest", "-q", "-p", "no:cacheprovider", *(f"./{file}" for file in inside)])
        if len(inside) == 1 and not self.files.has(f"{inside[0].parent}/__init__.py"):
            return shlex.join(["unittest", "discover", "-s", str(inside[0].parent), "-p", inside[0].name])
        return shlex.join(["unittest", *map(str, inside)])

    def replay(
        self, programs: Sequence[Program], files: Sequence[str], hidden: Sequence[str], *versions: Mapping[str, str]
    ) -> list[list[ProgramRun]]:
        """For the checkout as it is, then with each version's files in place of its own. `files` are traced."""
        lines = [[source(step) for step in program] for program in programs]
        modules = sorted({name for each in lines for name in re.findall(r"module\('([\w.]+)'\)", "".join(each))})
        asked = {"programs": lines, "modules": modules, "versions": [{}, *versions], "seconds": _REPLAY_SECONDS}
        with (
            self.subject.sites.at(self.tree) as site,
            tempfile.TemporaryDirectory(prefix="mini-ork-lab-", ignore_cleanup_errors=True) as name,
        ):
            folder = Path(name).resolve()
            line = _guest_line("replay", site, folder, {"files": files, "hidden": hidden, **asked})
            site.run(line, self.folder, env={"PYTHONHASHSEED": "0"}, limit=2 * _REPLAY_SECONDS, writable=[folder])
            logs = [read_report(folder, f"{number}.jsonl") for number in range(len(versions) + 1)]
            return [_read(log.replace(str(site.path), ""), len(programs)) for log in logs]


def _guest_line(script: str, site: Site, folder: Path, request: Mapping[str, Any]) -> str:
    places = {"root": str(site.path), "folder": str(folder), "answer": str(folder / "answer")}
    (folder / "request").write_text(json.dumps({**request, **places}), encoding="utf-8")
    return shlex.join(["python3", str(GUEST / f"mini_ork_{script}.py"), str(folder / "request")])


def _read(log: str, count: int) -> list[ProgramRun]:
    played = [_played(json.loads(line)) for line in log.split("\n")[:-1]]
    return played + [ProgramRun()] * (count - len(played))


def _played(data: Mapping[str, Any]) -> ProgramRun:
    lines = frozenset((path, line) for path, line in data["lines"])
    return ProgramRun(tuple(StepOutcome(*step) for step in data["steps"]), lines, data["seconds"])
