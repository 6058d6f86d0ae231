"""Add, cancel and retry epics."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.kickoff import Kickoff
from mini_ork.context import RunContext, git_root
from mini_ork.errors import MiniOrkError
from mini_ork.operations.epics_placement import LocalPlacement, Placement
from mini_ork.operations.publish import publish
from mini_ork.operations.run import choose_recipe, plan_for
from mini_ork.runtime.options import Options, context_for, project_folder
from mini_ork.runtime.start import require_task, title_of
from mini_ork.secrets.redaction import Redactor
from mini_ork.state import epics, inbox
from mini_ork.state.db import Store, open_to_read
from mini_ork.state.epics import Epic, Record, Status, parents_of
from mini_ork.state.home import private_folder
from mini_ork.state.locks import locked
from mini_ork.state.runs import RunRow, run_by_id
from mini_ork.vcs import branches
from mini_ork.vcs.branches import commit_of_run, has_change
from mini_ork.vcs.repository import Repository, find_repository
from mini_ork.vcs.trees import Conflict
from mini_ork.wording import first_few
from mini_ork.workflow.ending import FINAL
from mini_ork.workflow.outcome import RunStatus, Verdict

# Bring each epic's status into line with its run. Nothing is started here.

MAX_DEATHS = 10
REASON_CHARACTERS = 400
_DAILY_CAP = "USD for the day"
_PROVEN = (RunStatus.ACCEPTED, RunStatus.PUBLISHED)
_DIED = "its process died"


class _State(NamedTuple):
    status: Status
    reason: str = ""


def reconcile(store: Store, placement: Placement) -> list[int]:
    """The epics whose status changed. The caller has the queue's turn."""
    return [epic.id for epic in epics.in_motion(store) if _update(store, placement, epic)]


def _update(store: Store, placement: Placement, epic: Record) -> bool:
    run_id = epic.run_id or ""
    if epic.status == Status.RUNNING and placement.is_live(run_id):
        return False
    with store.transaction():  # No run moves meanwhile, so no change is lost with the mark.
        epic = epics.record_of(store, epic.id)
        epics.update_epic(store, epic.id, stale=0)
        if epic.status == Status.CANCELLED or not epic.run_id:
            return False
        if (now := _state_from_run(store, placement, epic, run_id)) == (epic.status, epic.reason):
            return False
        resumed = now.status is Status.RUNNING and epic.status == Status.STOPPED
        stopped = epic.stopped and now.status in (Status.RUNNING, Status.STOPPED) and not resumed
        epics.move(store, epic, *now, deaths=epic.deaths + (now.reason == _DIED), stopped=stopped)
    return True


def _state_from_run(store: Store, placement: Placement, epic: Record, run_id: str) -> _State:
    if epic.removed_as:
        return _State(Status.DONE) if epic.removed_as in _PROVEN else _State(Status.FAILED, "its run was discarded")
    if placement.is_live(run_id):
        return _State(Status.RUNNING)
    row = run_by_id(store, run_id)
    if row and row.status in _PROVEN:
        return _State(Status.DONE)
    unfinished = not row or row.status in (RunStatus.RUNNING, RunStatus.INTERRUPTED)
    if unfinished and epic.stopped:
        return _State(Status.STOPPED, f"`mini-ork epics retry {epic.id}` goes on with it")
    if refused := placement.refusal(run_id):
        return _State(Status.FAILED, refused[:REASON_CHARACTERS])
    if row and not unfinished:
        return _state_of_stopped_run(store, epic, row)
    if epic.deaths + 1 >= MAX_DEATHS:
        return _State(Status.FAILED, f"{_DIED} {MAX_DEATHS} times; see spawned/{run_id}.log in the home")
    return _State(Status.QUEUED, _DIED)


def _state_of_stopped_run(store: Store, epic: Record, row: RunRow) -> _State:
    if row.status not in (RunStatus.BLOCKED, RunStatus.ESCALATED):
        cause = json.loads(row.result or "{}").get("cause") or {}
        words = (f"its run is {row.verdict}", cause.get("source"), cause.get("detail") or cause.get("reason"))
        return _State(Status.FAILED, ": ".join(filter(None, words))[:REASON_CHARACTERS])
    if inbox.answered_since(store, row.id, epic.started_at or 0):
        return _State(Status.QUEUED, "its question is answered")
    items = inbox.open_under(store, row.id)
    if any(item.cap and item.cap[0] == _DAILY_CAP for item in items):
        return _State(Status.HELD, "the daily budget is spent")
    advice = f"mini-ork inbox show {items[0].id}" if items else f"mini-ork recover {row.id}"
    return _State(Status.WAITING, f"see `{advice}`")


# The commit that a dependent epic starts from: the work of its parents, merged.

PATHS_NAMED = 20


def base_of(store: Store, home: Path, epic: Record) -> tuple[str, str] | None:
    """HEAD and the commit. None where no parent worked on a commit: the project as it is will do."""
    runs = [(parent, run_by_id(store, parent.run_id or "")) for parent in parents_of(store, epic.id)]
    if not (runs := [(parent, row) for parent, row in runs if (row.base_commit if row else parent.had_base)]):
        return None
    repository = find_repository(Path(epic.project_dir))
    head, base = repository.resolve("HEAD"), ""
    for parent, row in runs:
        tip = (
            _tip(repository, head, row, _commit(store, repository, home, row))
            if row
            else _tip_of_removed(repository, head, parent)
        )
        try:
            base = branches.join(repository, base, tip, f"Merge the work of epic {parent.id}") if base else tip
        except Conflict as conflict:
            raise _conflict(epic, parent, conflict.paths) from conflict
    return head, base


def _tip(repository: Repository, head: str, row: RunRow, commit: str) -> str:
    """The user's branch stands for work that it has merged, and has not reverted."""
    if not has_change(repository, head, row.base_commit or commit, commit, row.id):
        return commit
    return commit if any(branches.runs_lacking(repository, head, commit)) else branches.absorb(repository, head, commit)


def _commit(store: Store, repository: Repository, home: Path, row: RunRow) -> str:
    """A run that changed nothing hands its base on. One whose recipe has no publisher gets its branch now."""
    if row.verdict != Verdict.PROVEN:
        raise MiniOrkError(f"run {row.id}, which it builds on, is no longer PROVEN", "retry the epic once it is")
    if row.commit_id:
        return row.commit_id
    if row.base_commit and row.tree == repository.resolve(f"{row.base_commit}^{{tree}}"):
        return row.base_commit
    return publish(row.id, options=Options(cwd=repository.root, home=home, db=store.path)).commit or ""


def _tip_of_removed(repository: Repository, head: str, parent: Record) -> str:
    commit = commit_of_run(repository, parent.run_id or "", head)
    if commit and has_change(repository, head, f"{commit}^", commit, parent.run_id or ""):
        return head
    message = f"the run of epic {parent.id} was discarded, and its work is not on the current branch"
    raise MiniOrkError(message, "add both epics again")


def _conflict(epic: Record, parent: Record, paths: list[str]) -> MiniOrkError:
    named = first_few(paths, PATHS_NAMED)
    fix = f"`git merge` the parents' branches into your own, then `mini-ork epics retry {epic.id}`"
    return MiniOrkError(f"the work of epic {parent.id} conflicts with that of the other parents in {named}", fix)


# Add, cancel and retry epics.


@contextmanager
def queue_lock(home: Path) -> Iterator[None]:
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
        with queue_lock(context.home):
            reconcile(store, placement)
            yield store


def catch_up(store: Store, home: Path) -> None:
    """For those who only look, and so take the queue's turn only if a run has moved."""
    place = LocalPlacement(home)
    if any(epic.status != Status.RUNNING or not place.is_live(epic.run_id or "") for epic in epics.in_motion(store)):
        with queue_lock(home):
            reconcile(store, place)


def add_epic(recipe: str | None, kickoff: Kickoff, after: Sequence[int], priority: int, options: Options) -> Epic:
    """Of the options, those that a run remembers go to the epic's run."""
    require_task(kickoff)
    context, folder = context_for(options), choose_recipe(recipe, kickoff, options)
    plan_for(folder, context.home)
    if options.lane:
        from mini_ork.dispatch.lanes import load_lanes

        load_lanes(context.home, options.lane).chain(options.lane)
    project = str(git_root(project_folder(options)) or project_folder(options))
    with queue_lock(context.home), Store(context.db) as store:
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
