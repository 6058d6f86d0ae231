"""What the engine hands a shipped verifier, on its stdin, where no patch can reach it."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.config.project import Task
from mini_ork.errors import INTERNAL
from mini_ork.verify.report import Report
from mini_ork.workflow.outcome import Result


class Job(NamedTuple):
    head: Path  # The checkout with the patch.
    base: Path  # A disposable checkout without it.
    repo: Path  # The user's checkout.
    changed: Sequence[str]
    test: Sequence[Task] = ()
    typecheck: Sequence[Task] = ()
    relations: Sequence[Mapping[str, Any]] = ()
    outdated_tests: Sequence[str] = ()
    baselines: str = ""  # What the base gave in earlier rounds and runs, as `baselines.pack` wrote it.
    base_limit: float = 3600.0  # Seconds for a suite on the base.
    grace: float = 60.0  # Seconds that any later run gets on top of a multiple of the base's.
    idle: Sequence[str] = ()  # The tests to run again, for `rerun.py`.

    def moved(self) -> set[str]:
        """The files that only one side has. A renamed one is here under both of its names."""
        return {path for path in self.changed if (self.base / path).exists() != (self.head / path).exists()}

    def to_json(self) -> str:
        return json.dumps(self._replace(relations=[dict(each) for each in self.relations])._asdict(), default=str)

    @classmethod
    def from_json(cls, text: str) -> Job:
        data = json.loads(text)
        folders = {name: Path(data[name]).resolve() for name in ("head", "base", "repo")}
        tasks = {name: [Task(*task) for task in data[name]] for name in ("test", "typecheck")}
        return cls(**{**data, **folders, **tasks})


def serve(check: Callable[[Job], Report]) -> int:
    """A shipped verifier's main function. Only the report goes to stdout, so no test's output can speak for it."""
    try:
        report = check(Job.from_json(sys.stdin.read()))
    except Exception:  # Exit code 1 would blame the patch for a fault of the verifier.
        import traceback

        report = Report(Result.UNVERIFIED, f"{INTERNAL}:\n{traceback.format_exc()}")
    print(json.dumps(report.to_json(), indent=2))
    return int(report.verdict is Result.FAIL)
