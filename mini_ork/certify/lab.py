"""Records the tests' calls in one checkout, and replays programs in either, with the project's own Python."""

from __future__ import annotations

import json
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.certify.programs import Program, from_recording, source
from mini_ork.config.project import Task
from mini_ork.verify.discovery import TEST_PATH, unittest_command
from mini_ork.verify.suite import Side, Suite
from mini_ork.verify.toolchain import Toolchain

GUEST = Path(__file__).with_name("guest")
TEST_SECONDS = 60
_RECORDING_SECONDS = 20
_REPLAY_SECONDS = 20
_FLOAT = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")
Recorded = list[tuple[Program, set[str]]]


class Seen(NamedTuple):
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


class Played(NamedTuple):
    steps: tuple[Seen, ...] = (Seen("skip"),)  # One more than the program has: its variables at the end.
    lines: frozenset[tuple[str, int]] = frozenset()
    seconds: float = 0.0


class Lab(NamedTuple):
    checkout: Path
    repo: Path
    folder: str = "."

    def test(self, files: Sequence[str], may_quit: bool = False) -> tuple[Side, Recorded]:
        """Run these test files, given from the checkout's root. With `may_quit`, only until enough is recorded."""
        with self._asking(test_path=TEST_PATH.pattern, seconds=_RECORDING_SECONDS, may_quit=may_quit) as (
            request,
            folder,
        ):
            recorder = shlex.join(["python3", str(GUEST / "mini_ork_record.py"), str(request)])
            line = f"{recorder} {self.runner(files)}"
            side = Suite(Task(self.folder, line), self.repo).run(self.checkout, limit=TEST_SECONDS)
            answer = folder / "answer"
            return side, list(from_recording(json.loads(answer.read_bytes()) if answer.exists() else []))

    def runner(self, files: Sequence[str]) -> str:
        """The module that runs them, with its arguments."""
        cwd = self.checkout / self.folder
        inside = [Path(file).relative_to(self.folder) for file in files if Path(file).is_relative_to(self.folder)]
        if not all(unittest_command(cwd, [file]) for file in inside):
            return shlex.join(["pytest", "-q", "-p", "no:cacheprovider", *(f"./{file}" for file in inside)])
        if len(inside) == 1 and not (cwd / inside[0].parent / "__init__.py").exists():
            return shlex.join(["unittest", "discover", "-s", str(inside[0].parent), "-p", inside[0].name])
        return shlex.join(["unittest", *map(str, inside)])

    def replay(
        self, programs: Sequence[Program], files: Sequence[str], hidden: Sequence[str], *versions: Mapping[str, str]
    ) -> list[list[Played]]:
        """For the checkout as it is, then with each version's files in place of its own. `files` are traced."""
        lines = [[source(step) for step in program] for program in programs]
        modules = sorted({name for each in lines for name in re.findall(r"module\('([\w.]+)'\)", "".join(each))})
        asked = {"programs": lines, "modules": modules, "versions": [{}, *versions], "seconds": _REPLAY_SECONDS}
        with self._asking(files=files, hidden=hidden, **asked) as (request, folder):
            line = shlex.join(["python3", str(GUEST / "mini_ork_replay.py"), str(request)])
            Toolchain(self.checkout, self.repo, self.folder).run(line, {"PYTHONHASHSEED": "0"}, 2 * _REPLAY_SECONDS)
            return [self._read(folder / f"{number}.jsonl", len(programs)) for number in range(len(versions) + 1)]

    def _read(self, file: Path, count: int) -> list[Played]:
        whole = file.read_text(encoding="utf-8").replace(str(self.checkout), "") if file.exists() else ""
        played = [_played(json.loads(line)) for line in whole.split("\n")[:-1]]
        return played + [Played()] * (count - len(played))

    @contextmanager
    def _asking(self, **request: Any) -> Iterator[tuple[Path, Path]]:
        with tempfile.TemporaryDirectory(prefix="mini-ork-lab-", ignore_cleanup_errors=True) as name:
            folder = Path(name).resolve()
            places = {"root": str(self.checkout), "folder": str(folder), "answer": str(folder / "answer")}
            (folder / "request").write_text(json.dumps({**request, **places}), encoding="utf-8")
            yield folder / "request", folder


def _played(data: Mapping[str, Any]) -> Played:
    lines = frozenset((path, line) for path, line in data["lines"])
    return Played(tuple(Seen(*step) for step in data["steps"]), lines, data["seconds"])
