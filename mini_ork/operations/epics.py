"""Add, cancel and retry epics."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mini_ork.config.kickoff import Kickoff
from mini_ork.context import RunContext, git_root
from mini_ork.dispatch.vault import Redactor
from mini_ork.errors import MiniOrkError
from mini_ork.operations.epics_placement import Local, Placement
from mini_ork.operations.epics_stock import take_stock
from mini_ork.operations.running import choose_recipe, plan_for
from mini_ork.runtime.launch import require_task, title_of
from mini_ork.runtime.options import Options
from mini_ork.runtime.places import context_for, project_folder
from mini_ork.state import epics, inbox
from mini_ork.state.db import Store, open_to_read
from mini_ork.state.epics import Epic, Status
from mini_ork.state.home import private_folder
from mini_ork.state.locks import locked
from mini_ork.state.runs import run_by_id
from mini_ork.workflow.ending import FINAL
from mini_ork.workflow.outcome import Verdict


@contextmanager
def turn(home: Path) -> Iterator[None]:
    """One process at a time moves the queue."""
    with locked(private_folder(home, "locks") / "queue"):
        yield


@contextmanager
def up_to_date(context: RunContext, placement: Placement) -> Iterator[Store]:
    """The queue as its runs have left it, whether or not a scheduler is running."""
    with open_to_read(context.db) as store:
        if not context.db.exists():
            yield store
            return
        with turn(context.home):
            take_stock(store, placement)
            yield store


def catch_up(store: Store, home: Path) -> None:
    """For those who only look, and so take the queue's turn only if a run has moved."""
    place = Local(home)
    if any(epic.status != Status.RUNNING or not place.is_live(epic.run_id or "") for epic in epics.in_motion(store)):
        with turn(home):
            take_stock(store, place)


def add_epic(recipe: str | None, kickoff: Kickoff, after: Sequence[int], priority: int, options: Options) -> Epic:
    """Of the options, those that a run remembers go to the epic's run."""
    require_task(kickoff)
    context, folder = context_for(options), choose_recipe(recipe, kickoff, options)
    plan_for(folder, context.home)
    if options.lane:
        from mini_ork.dispatch.lanes import load_lanes

        load_lanes(context.home, options.lane).chain(options.lane)
    project = str(git_root(project_folder(options)) or project_folder(options))
    with turn(context.home), Store(context.db) as store:
        store.clean = Redactor(context.home).clean
        if strangers := [each for each in after if epics.record_of(store, each).project_dir != project]:
            raise MiniOrkError(f"epic {strangers[0]} belongs to another project", "name parents in this one")
        text = kickoff.text.encode(errors="replace").decode()
        what = {"title": title_of(kickoff), "kickoff": text, "recipe": folder.name, "recipe_dir": str(folder)}
        how = {"project_dir": project, "priority": priority, "choices": json.dumps(options.remembered())}
        return epics.create_epic(store, list(after), **what, **how, created_at=time.time())


def cancel_epic(context: RunContext, placement: Placement, number: int) -> Epic:
    with up_to_date(context, placement) as store:
        if (epic := epics.record_of(store, number)).status == Status.DONE:
            raise MiniOrkError(f"epic {number} is done", f"`mini-ork discard {epic.run_id}` drops its work")
        epics.move(store, epic, Status.CANCELLED)
        cancelled = epics.find_epic(store, number)
    if epic.run_id:
        placement.stop(epic.run_id)
        _withdraw_questions(context, epic.run_id)
    return cancelled


def _withdraw_questions(context: RunContext, run_id: str) -> None:
    """An answer would set the cancelled work going. A retry asks again."""
    with Store(context.db) as store:
        for asker in {item.run_id for item in inbox.open_under(store, run_id)}:
            inbox.supersede_all_but(store, asker, [])


def retry_epic(context: RunContext, placement: Placement, number: int) -> Epic:
    """A run that can go on is resumed. Where it has ended or is gone, the epic gets a new one."""
    with up_to_date(context, placement) as store:
        if (epic := epics.record_of(store, number)).status not in (*epics.DEAD_ENDS, Status.STOPPED):
            raise MiniOrkError(f"epic {number} is {epic.status}", "retry a failed, blocked, stopped or cancelled one")
        row = run_by_id(store, epic.run_id or "")
        goes_on = row and (row.status not in FINAL or row.verdict == Verdict.PROVEN)
        run_id = epic.run_id if epic.run_id and (goes_on or placement.is_live(epic.run_id)) else None
        epics.move(store, epic, Status.QUEUED, run_id=run_id, deaths=0, stopped=0, removed_as=None)
        return epics.find_epic(store, number)
