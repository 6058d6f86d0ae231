"""The queue of epics: add, cancel and retry them, keep their status current, and find the commit each starts from."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.kickoff import Kickoff
from mini_ork.context import RunContext, git_root
from mini_ork.dispatch.lanes import load_lanes
from mini_ork.errors import MiniOrkError
from mini_ork.folders import private_folder
from mini_ork.locks import is_shared, locked, shared
from mini_ork.operations.epics_placement import LocalPlacement, Placement
from mini_ork.operations.publish import publish
from mini_ork.operations.run import choose_recipe, plan_for
from mini_ork.runtime.options import Options, context_for, project_folder
from mini_ork.runtime.start import require_task, title_of, with_parameters
from mini_ork.secrets.redaction import Redactor
from mini_ork.state import epics, inbox
from mini_ork.state.db import Store, open_to_read
from mini_ork.state.epics import Epic, EpicRow, EpicStatus, parents_of
from mini_ork.state.runs import RunRow, run_by_id
from mini_ork.vcs import branches
from mini_ork.vcs.branches import commit_of_run, has_change
from mini_ork.vcs.repository import Repository, find_repository
from mini_ork.vcs.trees import Conflict
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import FINAL, RunStatus, Verdict

MAX_DEATHS = 10
REASON_CHARACTERS = 400
PATHS_NAMED = 20

_DONE = (RunStatus.ACCEPTED, RunStatus.PUBLISHED, RunStatus.NOTHING_TO_DO)
_DIED = "its process died"


class _State(NamedTuple):
    status: EpicStatus
    reason: str = ""


def add_epic(recipe: str | None, kickoff: Kickoff, after: Sequence[int], priority: int, options: Options) -> Epic:
    """Queue an epic. Its run gets those of the options that a run remembers."""
    context, folder = context_for(options), choose_recipe(recipe, kickoff, options)
    plan = plan_for(folder, context.home)
    require_task(kickoff, plan)
    options = with_parameters(options, plan, kickoff, folder.name, context.home)
    if options.lane:
        load_lanes(context.home, options.lane).chain(options.lane)
    project = str(git_root(project_folder(options)) or project_folder(options))
    with queue_lock(context.home), Store(context.db) as store:
        store.clean = Redactor(context.home).clean
        if strangers := [each for each in after if epics.record_of(store, each).project_dir != project]:
            raise MiniOrkError(f"epic {strangers[0]} belongs to another project", "name parents in this one")
        text = kickoff.text.encode(errors="replace").decode()
        title = title_of(kickoff, folder.name, options.parameters)
        what = {"title": title, "kickoff": text, "recipe": folder.name, "recipe_dir": str(folder)}
        how = {"project_dir": project, "priority": priority, "choices": json.dumps(options.remembered())}
        return epics.create_epic(store, list(after), **what, **how, created_at=time.time())


def cancel_epic(context: RunContext, placement: Placement, number: int) -> Epic:
    with up_to_date(context, placement) as store:
        if (epic := epics.record_of(store, number)).status == EpicStatus.DONE:
            raise MiniOrkError(f"epic {number} is done", f"`mini-ork discard {epic.run_id}` drops its work")
        epics.move(store, epic, EpicStatus.CANCELLED)
        cancelled = epics.find_epic(store, number)
    if epic.run_id:
        placement.stop(epic.run_id)
        _withdraw_questions(context, epic.run_id)
    return cancelled


def retry_epic(context: RunContext, placement: Placement, number: int) -> Epic:
    """Queue an epic again. Its run is resumed if it can go on; otherwise the epic gets a new run."""
    with up_to_date(context, placement) as store:
        if (epic := epics.record_of(store, number)).status not in (*epics.DEAD_ENDS, EpicStatus.STOPPED):
            raise MiniOrkError(f"epic {number} is {epic.status}", "retry a failed, blocked, stopped or cancelled one")
        row = run_by_id(store, epic.run_id or "")
        goes_on = row and (row.status not in FINAL or row.status in _DONE)
        run_id = epic.run_id if epic.run_id and (goes_on or placement.is_live(epic.run_id)) else None
        epics.move(store, epic, EpicStatus.QUEUED, run_id=run_id, deaths=0, stopped=0, removed_as=None)
        return epics.find_epic(store, number)


def reconcile(store: Store, placement: Placement) -> list[int]:
    """Update each epic's status from its run, and return those that changed. The caller holds the queue's lock."""
    return [epic.id for epic in epics.running_or_stale(store) if _update(store, placement, epic)]


def base_of(store: Store, home: Path, epic: EpicRow) -> tuple[str, str] | None:
    """HEAD, and a commit that merges the work of the epic's parents. None if no parent worked on a commit."""
    runs = [(parent, run_by_id(store, parent.run_id or "")) for parent in parents_of(store, epic.id)]
    runs = [(parent, row) for parent, row in runs if (row.base_commit if row else parent.had_base)]
    if not runs:
        return None
    repository = find_repository(Path(epic.project_dir))
    head, base = repository.resolve("HEAD"), ""
    for parent, row in runs:
        if row:
            tip = _tip(repository, head, row, _commit(store, repository, home, row))
        elif parent.removed_as == RunStatus.NOTHING_TO_DO:  # It only passed on the work of its own parents.
            inherited = base_of(store, home, parent)
            tip = inherited[1] if inherited else head
        else:
            tip = _tip_of_removed(repository, head, parent)
        try:
            base = branches.join(repository, base, tip, f"Merge the work of epic {parent.id}") if base else tip
        except Conflict as conflict:
            raise _conflict(epic, parent, conflict.paths) from conflict
    return head, base


@contextmanager
def queue_lock(home: Path) -> Iterator[None]:
    """Held by the one process that may change the queue."""
    with locked(private_folder(home, "locks") / "queue"):
        yield


@contextmanager
def up_to_date(context: RunContext, placement: Placement) -> Iterator[Store]:
    """Open the store with each epic's status current, whether or not a scheduler is running."""
    with open_to_read(context.db) as store:
        if not context.db.exists():
            yield store
            return
        with queue_lock(context.home):
            reconcile(store, placement)
            yield store


@contextmanager
def scheduling(home: Path) -> Iterator[None]:
    """Held by each scheduler for as long as it runs."""
    with shared(home, "queue", "scheduler"):
        yield


def has_scheduler(home: Path) -> bool:
    return is_shared(home, "queue", "scheduler")


def catch_up(store: Store, home: Path) -> None:
    """Reconcile the queue for a reader, taking the lock only if some epic may have changed."""
    place = LocalPlacement(home)
    if any(
        epic.status != EpicStatus.RUNNING or not place.is_live(epic.run_id or "")
        for epic in epics.running_or_stale(store)
    ):
        with queue_lock(home):
            reconcile(store, place)


def _update(store: Store, placement: Placement, epic: EpicRow) -> bool:
    run_id = epic.run_id or ""
    if epic.status == EpicStatus.RUNNING and placement.is_live(run_id):
        return False
    with store.transaction():  # No run can change meanwhile, so clearing `stale` loses no update.
        epic = epics.record_of(store, epic.id)
        epics.update_epic(store, epic.id, stale=0)
        if epic.status == EpicStatus.CANCELLED or not epic.run_id:
            return False
        if (now := _state_from_run(store, placement, epic, run_id)) == (epic.status, epic.reason):
            return False
        resumed = now.status is EpicStatus.RUNNING and epic.status == EpicStatus.STOPPED
        stopped = epic.stopped and now.status in (EpicStatus.RUNNING, EpicStatus.STOPPED) and not resumed
        deaths = epic.deaths + 1 if now.reason == _DIED else epic.deaths
        epics.move(store, epic, now.status, now.reason, deaths=deaths, stopped=stopped)
    return True


def _state_from_run(store: Store, placement: Placement, epic: EpicRow, run_id: str) -> _State:
    if epic.removed_as:
        return (
            _State(EpicStatus.DONE) if epic.removed_as in _DONE else _State(EpicStatus.FAILED, "its run was discarded")
        )
    if placement.is_live(run_id):
        return _State(EpicStatus.RUNNING)
    row = run_by_id(store, run_id)
    if row and row.status in _DONE:
        return _State(EpicStatus.DONE)
    unfinished = not row or row.status in (RunStatus.RUNNING, RunStatus.INTERRUPTED)
    if unfinished and epic.stopped:
        return _State(EpicStatus.STOPPED, f"`mini-ork epics retry {epic.id}` goes on with it")
    if refused := placement.refusal(run_id):
        return _State(EpicStatus.FAILED, refused[:REASON_CHARACTERS])
    if row and not unfinished:
        return _state_of_stopped_run(store, epic, row)
    if epic.deaths + 1 >= MAX_DEATHS:
        return _State(EpicStatus.FAILED, f"{_DIED} {MAX_DEATHS} times; see spawned/{run_id}.log in the home")
    return _State(EpicStatus.QUEUED, _DIED)


def _state_of_stopped_run(store: Store, epic: EpicRow, row: RunRow) -> _State:
    if row.status not in (RunStatus.BLOCKED, RunStatus.ESCALATED):
        cause = json.loads(row.result or "{}").get("cause") or {}
        words = (f"its run is {row.verdict}", cause.get("source"), cause.get("detail") or cause.get("reason"))
        return _State(EpicStatus.FAILED, ": ".join(filter(None, words))[:REASON_CHARACTERS])
    if inbox.answered_since(store, row.id, epic.started_at or 0):
        return _State(EpicStatus.QUEUED, "its question is answered")
    items = inbox.open_under(store, row.id)
    if any(item.cap and item.cap[0] == inbox.DAILY_CAP for item in items):
        return _State(EpicStatus.HELD, "the daily budget is spent")
    advice = f"mini-ork inbox show {items[0].id}" if items else f"mini-ork recover {row.id}"
    return _State(EpicStatus.WAITING, f"see `{advice}`")


def _tip(repository: Repository, head: str, row: RunRow, commit: str) -> str:
    """The commit to build on for one parent. It includes HEAD if the user has merged that work and not reverted it."""
    if not has_change(repository, head, row.base_commit or commit, commit, row.id):
        return commit
    return commit if any(branches.runs_lacking(repository, head, commit)) else branches.absorb(repository, head, commit)


def _commit(store: Store, repository: Repository, home: Path, row: RunRow) -> str:
    """The commit with a run's work: its base if it changed nothing, or a new branch if it was never published."""
    if row.verdict != Verdict.PROVEN and row.status != RunStatus.NOTHING_TO_DO:
        raise MiniOrkError(f"run {row.id}, which it builds on, is no longer PROVEN", "retry the epic once it is")
    if row.commit_id:
        return row.commit_id
    if row.base_commit and row.tree == repository.resolve(f"{row.base_commit}^{{tree}}"):
        return row.base_commit
    return publish(row.id, options=Options(cwd=repository.root, home=home, db=store.path)).commit or ""


def _tip_of_removed(repository: Repository, head: str, parent: EpicRow) -> str:
    commit = commit_of_run(repository, parent.run_id or "", head)
    if commit and has_change(repository, head, f"{commit}^", commit, parent.run_id or ""):
        return head
    message = f"the run of epic {parent.id} was discarded, and its work is not on the current branch"
    raise MiniOrkError(message, "add both epics again")


def _conflict(epic: EpicRow, parent: EpicRow, paths: list[str]) -> MiniOrkError:
    named = first_few(paths, PATHS_NAMED)
    fix = f"`git merge` the parents' branches into your own, then `mini-ork epics retry {epic.id}`"
    return MiniOrkError(f"the work of epic {parent.id} conflicts with that of the other parents in {named}", fix)


def _withdraw_questions(context: RunContext, run_id: str) -> None:
    """Withdraw a cancelled run's questions, since an answer would restart it. A retry asks them again."""
    with Store(context.db) as store:
        for asker in {item.run_id for item in inbox.open_under(store, run_id)}:
            inbox.supersede_all_but(store, asker, [])
