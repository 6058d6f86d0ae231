"""Where a run is executed: on this machine, or on a worker of the fleet."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from mini_ork.runtime.result import RunResult


class Submission(NamedTuple):
    """What a run brings to a worker from the home that submitted it. It overrides the worker's own settings."""

    settings: Path  # Holds config/project.yaml and verifiers/.
    caps: Mapping[str, float]  # As in agents.yaml.
    spent_today: float  # By the other runs of the submitting home.
    sent_back: bool  # A person asked for more work, so no earlier verifier result is reused.
    push: Callable[[], None]  # Copies the run's record to the fleet's remote.


class RunPlacement(NamedTuple):
    """The submitting machine sets `send`, the worker sets `submission`, and a local run has neither."""

    send: Callable[..., RunResult] | None = None  # Called in place of `lifecycle.drive`, with the same arguments.
    submission: Submission | None = None

    @property
    def is_local(self) -> bool:
        return self.send is None and self.submission is None

    def push(self) -> None:
        """On a worker, make what is recorded safe from the loss of the machine. Never call it in a transaction."""
        if self.submission:
            self.submission.push()


LOCAL = RunPlacement()
