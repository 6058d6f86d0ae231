"""The state that all steps of one run share while a process executes it."""

from __future__ import annotations

import sys
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mini_ork.checkpoints.journal import Journal
from mini_ork.checkpoints.trace import sent_back
from mini_ork.events import Event
from mini_ork.runtime.artifact import Artifact
from mini_ork.runtime.options import for_run
from mini_ork.runtime.preflight import Bindings
from mini_ork.runtime.recipe_snapshot import pinned_folder
from mini_ork.runtime.workspace import RunWorkspace
from mini_ork.state.checks import Check, checks_of, record_check
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence
from mini_ork.state.runs import RunRow, find_run
from mini_ork.workflow import parameters
from mini_ork.workflow.machine import Start
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.work import PATCH

if TYPE_CHECKING:
    from mini_ork.dispatch.ledger import Ledger


class WatchedCall(Protocol):
    """A node's call whose handler runs in its step's own thread."""

    def is_overdue(self) -> bool: ...

    def give_up(self) -> Outcome: ...


class Session:
    def __init__(self, store: Store, row: RunRow, bindings: Bindings) -> None:
        self.store = store
        self.row = row
        self.bindings = bindings
        self.plan = bindings.plan
        self.context = for_run(bindings.context, row)
        self.options = bindings.options
        self.placement = bindings.placement
        self.recipe = pinned_folder(self.context.home, row.pin)
        self.project_dir = Path(row.project_dir)
        self.evidence = Evidence(store, self.context.home, row.id)
        self.run_dir = self.evidence.folder.path
        self.plan_name = self.plan.plan_path  # Of the planner's output, in the run directory.
        self.plan_path = self.run_dir / self.plan_name
        self.journal = Journal(store, row.id)
        self.artifact = Artifact(self.plan, self.evidence)
        self.checks = checks_of(store, row.id)
        self.sent_back = sent_back(store, row.id)
        self.reusable_from = self.sent_back.checks  # The first check that `accept` may reuse.
        self.workspace = RunWorkspace(self.project_dir)
        self.stopping = threading.Event()
        self.in_flight: dict[str, threading.Event] = {}  # Each step, and the event that tells it to stop.
        self.watched: dict[WatchedCall, Start] = {}  # Whichever thread removes a call goes on with its step.

    @cached_property
    def variables(self) -> dict[str, str]:
        paths = {"MINI_ORK_PLAN_PATH": str(self.plan_path), "ARTIFACT_PATH": str(self.artifact.path)}
        given = parameters.variables(self.options.parameters)
        paths |= {"MINI_ORK_RECIPE_DIR": str(self.recipe), "MINI_ORK_PYTHON": sys.executable}
        return {**self.context.as_env(), **paths, **given}

    @cached_property
    def ledger(self) -> Ledger:
        from mini_ork.dispatch.ledger import Ledger

        submission = self.placement.submission
        at_home = submission.spent_today if submission else None
        return Ledger(self.store, self.context.home, self.row, self.bindings.caps, at_home)

    def reload(self) -> None:
        """Take up the run's record as a resume would find it, with its last checkpoint and any cap that was raised."""
        self.row = find_run(self.store, self.row.id)
        self.journal = Journal(self.store, self.row.id)
        vars(self).pop("ledger", None)

    def write_patch(self) -> None:
        self.evidence.write(PATCH, self.workspace.diff())

    def add_check(self, check: Check) -> None:
        record_check(self.store, self.row.id, check)
        self.checks.append(check)

    def say(self, text: str) -> None:
        self.options.tell(Event("note", text=text, run_id=self.row.id))

    def cancel(self) -> None:
        self.stopping.set()
        for event in list(self.in_flight.values()):
            event.set()
