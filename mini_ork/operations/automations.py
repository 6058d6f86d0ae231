"""Add and remove automations."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from mini_ork import resources
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.schedule import Schedule
from mini_ork.context import RunContext, getenv, git_root
from mini_ork.errors import MiniOrkError
from mini_ork.folders import private_folder
from mini_ork.locks import locked
from mini_ork.operations.recipes import find_recipe
from mini_ork.operations.run import plan_for
from mini_ork.registry import did_you_mean
from mini_ork.runtime import Options, execute
from mini_ork.runtime.preflight import Bindings
from mini_ork.runtime.start import with_parameters
from mini_ork.secrets.redaction import Redactor
from mini_ork.state.automations import AutomationRow, add_automation_row, automation_rows, delete_automation
from mini_ork.state.db import Store, open_to_read

_NAME = re.compile(r"\w[\w.-]{0,63}")


def automations_lock(home: Path) -> AbstractContextManager[object]:
    """Held by ticks, additions and removals, so that they never overlap."""
    return locked(private_folder(home, "locks") / "automations.lock")


def add_automation(
    context: RunContext, name: str, schedule: Schedule, recipe: str, kickoff: Kickoff, now: float, **choices: Any
) -> None:
    """Store an automation, provided that its run could start now. `choices` are options of `run`."""
    if not _NAME.fullmatch(name):
        raise MiniOrkError(f'"{name}" cannot name an automation', "use up to 64 letters, digits, _, . and -")
    due_at, home = next(schedule.after(now)), context.home
    project = git_root(Path.cwd()) or Path.cwd()
    folder, parameters = _preflight(recipe, kickoff, context, Options(**choices))
    # Only those given here. A later change to a default takes effect.
    choices["parameters"] = {name: parameters[name] for name in choices.get("parameters", ())} or None
    row = AutomationRow(
        name=name,
        cron=schedule.cron,
        zone=schedule.zone,
        recipe=_reference(folder, project),
        kickoff=Redactor(home).clean(kickoff.text),
        project_dir=os.path.relpath(project, home) if home.is_relative_to(project) else str(project),
        choices=json.dumps({option: value for option, value in choices.items() if value is not None}),
        search_path=getenv("PATH") or "",
        due_at=due_at,
        created_at=now,
    )
    with automations_lock(home), Store(context.db) as store:
        add_automation_row(store, row)


def remove_automation(context: RunContext, name: str) -> None:
    """Remove an automation. Its runs are kept, and one that is running goes on."""
    with open_to_read(context.db) as store:
        rows = {row.name: row for row in automation_rows(store)}
        if name not in rows:
            raise MiniOrkError(f'no automation is named "{name}"', did_you_mean(name, rows))
        with automations_lock(context.home):
            delete_automation(store, rows[name])


def _preflight(recipe: str, kickoff: Kickoff, context: RunContext, options: Options) -> tuple[Path, Mapping[str, Any]]:
    """Do a dry run, then check the lanes, keys and sandbox that a live run needs.

    Returns the recipe's folder and its checked parameters.
    """
    folder = find_recipe(recipe, context.home)
    plan = plan_for(folder, context.home)
    execute(plan, kickoff, options._replace(dry_run=True, recipe_dir=folder), plan_for)
    Bindings(plan, folder, context, kickoff, options, folder.name).checked()
    return folder, with_parameters(options, plan, kickoff, folder.name, context.home).parameters


def _reference(recipe: Path, project: Path) -> str:
    """A name for the recipe that survives an upgrade of mini-ork or a move of the project."""
    if recipe.parent == resources.RECIPES.resolve():
        return recipe.name
    return str(recipe.relative_to(project) if recipe.is_relative_to(project) else recipe)
