"""The interface through which the queue starts, watches and stops the runs of epics."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from mini_ork.errors import MiniOrkError
from mini_ork.locks import is_away
from mini_ork.operations import background
from mini_ork.process.command import Process


class RunRequest(NamedTuple):
    run_id: str
    project: Path
    recipe: Path
    kickoff: str
    base: tuple[str, str] | None
    choices: Mapping[str, object]  # Options of `mini-ork run`.


class Placement(Protocol):
    def start(self, start: RunRequest) -> None:
        """The run is live once this returns. Starting an id twice makes one run."""

    def resume(self, run_id: str, project: Path, choices: Mapping[str, object]) -> None: ...

    def is_live(self, run_id: str) -> bool:
        """Whether the run is live, whoever started it."""

    def refusal(self, run_id: str) -> str | None:
        """Why the last start or resume was refused. None if its process was killed."""

    def stop(self, run_id: str) -> None:
        """Stop the run and wait for it. A run that has already stopped is no error."""


class LocalPlacement:
    """A `mini-ork run` process on this machine. With a `placement`, it follows the run on a worker."""

    def __init__(self, home: Path, placement: str | None = None) -> None:
        self._home = home
        self._where = {"placement": placement}
        self._children: list[Process] = []

    def start(self, start: RunRequest) -> None:
        choices = {**start.choices, **self._where, "base": start.base and ":".join(start.base)}
        child = background.spawn_run(self._home, start.project, start.recipe, start.kickoff, start.run_id, **choices)
        self._children.append(child)

    def resume(self, run_id: str, project: Path, choices: Mapping[str, object]) -> None:
        self._children.append(background.spawn_resume(self._home, project, run_id, None, **choices, **self._where))

    def is_live(self, run_id: str) -> bool:
        self._children = [child for child in self._children if child.poll() is None]
        return background.is_live(self._home, run_id)

    def refusal(self, run_id: str) -> str | None:
        return background.refusal(self._home, run_id)

    def stop(self, run_id: str) -> None:
        try:
            background.stop_run(self._home, run_id)
        except MiniOrkError:
            if self.is_live(run_id) or is_away(self._home, run_id):
                raise
