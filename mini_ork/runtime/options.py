"""The options of a run, and the home and project that those options select."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.context import RunContext, current_folder, environ
from mini_ork.errors import MiniOrkError
from mini_ork.events import Event, Listener
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow
from mini_ork.workflow.plan import EMPTY

DEFAULT_JOBS = 8
REMEMBERED = (
    "jobs",
    "lane",
    "budget",
    "daily_budget",
    "sandbox",
    "plan",
    "plan_only",
    "branch",
    "remote",
    "revises",
    "issue",
)


class Options(NamedTuple):
    """What the caller of `execute` or `resume` may choose. None keeps the run's earlier choice, or the default."""

    jobs: int | None = None
    lane: str | None = None
    budget: float | None = None  # USD, in place of every other cap on the run. Infinity is no cap.
    daily_budget: float | None = None
    sandbox: str | None = None
    dry_run: bool = False
    cwd: Path | None = None  # Where the project is; the current folder by default.
    home: Path | None = None
    db: Path | None = None  # With `home`, where its state.db lies elsewhere.
    recipe_dir: Path | None = None  # For a module that does not lie beside its recipe.
    run_id: str | None = None
    listener: Listener | None = None  # Gets every event of the run and of its child runs.
    relayed: bool = False  # `listener` hands the events to a parent run, whose trace covers this one.
    stop: threading.Event | None = None  # Set it to interrupt the run, as Ctrl-C would.
    owns_process: bool = False  # The run is all that this process does, so os.environ may show its variables.
    learns: bool = True  # False for a test, demo or trial, which must teach later runs nothing.
    base: tuple[str, str] | None = None  # HEAD and the commit to start from, in place of the project as it is now.
    ceiling: float = math.inf  # USD. It lowers the run's cap, and never raises it.
    plan: str | None = None  # The text of a plan, which stands in for the planner.
    plan_file: Path | None = None  # Where that text came from, for the place of a fault.
    plan_only: bool | None = None  # Stop once there is a plan. A resume then goes on from it.
    outdated_tests: Sequence[str] = ()  # Besides the kickoff's.
    parameters: Mapping[str, Any] = EMPTY  # Values for the recipe's parameters. They outrank the kickoff's.
    branch: str | None = None  # Start from this branch's newest commit. `publish` then adds a commit to it.
    remote: str | None = None  # The remote that has `branch`. By default, a local branch of that name comes first.
    revises: str | None = None  # The id of the run that this one follows up.
    issue: str | None = None  # The address of the issue that the run's pull request closes.

    def remembered(self) -> dict[str, Any]:
        """The choices that a resume carries on with."""
        chosen = {name: getattr(self, name) for name in REMEMBERED if getattr(self, name) is not None}
        if self.outdated_tests:
            chosen["outdated_tests"] = list(self.outdated_tests)
        if self.parameters:
            chosen["parameters"] = dict(self.parameters)
        return chosen if self.learns else {**chosen, "learns": False}

    def tell(self, event: Event) -> None:
        if self.listener:
            self.listener(event)


def context_for(options: Options) -> RunContext:
    """The home and database. A run's own identity is never inherited, so a nested run cannot take its parent's."""
    names = ("MINI_ORK_ROOT", "MINI_ORK_HOME", "MINI_ORK_DB")
    env = {name: value for name, value in environ().items() if name in names}
    if options.home:
        env = {"MINI_ORK_HOME": str(options.home), "MINI_ORK_DB": str(options.db or "")}
    return RunContext.from_env(env, project_folder(options))


def open_existing(context: RunContext) -> Store:
    if not context.db.is_file():
        raise MiniOrkError(f"there are no runs in {context.home}", "go to the run's project, or set MINI_ORK_HOME")
    return Store(context.db)


def project_folder(options: Options) -> Path:
    cwd = (options.cwd or current_folder()).resolve()
    if not cwd.is_dir():
        raise MiniOrkError(f"the project folder {cwd} does not exist", "name a folder that does")
    return cwd


def for_run(context: RunContext, row: RunRow) -> RunContext:
    """The context with this run's identity and directory."""
    run_dir = context.home / "runs" / row.id
    return replace(context, run_id=row.id, run_dir=run_dir, recipe=row.recipe, task_class=row.task_class)
