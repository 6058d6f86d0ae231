"""Drive a run on a worker. It is started and reopened here like any other, and then is away until it rests."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mini_ork.checkpoints.trace import replay
from mini_ork.errors import MiniOrkError
from mini_ork.fleet import rows
from mini_ork.fleet.follow import Dispatcher, Follower, Ticket
from mini_ork.fleet.run_ref import Line
from mini_ork.fleet.settings import Settings, load_settings, require_temporal
from mini_ork.fleet.sync import adds_a_key, is_unpushed_with_a_key
from mini_ork.operations.discard import remove_worktree
from mini_ork.runtime.finish import VERDICT, deliver_artifact
from mini_ork.runtime.lifecycle import open_folders, workspace_of
from mini_ork.runtime.options import Event, Options, context_for, for_run, open_existing
from mini_ork.runtime.result import RunResult, describe
from mini_ork.runtime.resume.reopen import bind
from mini_ork.runtime.session import Session
from mini_ork.runtime.workspace import WorktreeDesk
from mini_ork.state import inbox
from mini_ork.state.locks import lease, mark_away
from mini_ork.state.runs import RunRow, find_run, update_run
from mini_ork.vcs.refs import Refs
from mini_ork.vcs.repository import find_repository
from mini_ork.workflow.ending import Ending
from mini_ork.workflow.outcome import RunStatus

# Leave a run that has come back as if it had been driven here: its branch, worktree, artifact and result.


def settle(left: Session) -> RunResult:
    """`left` is the session from before the handover."""
    row = find_run(left.store, left.row.id)
    session = Session(left.plan, left.context, left.store, row, left.options, left.bindings)
    machine = replay(session.store, row.id, session.plan)
    status = RunStatus.INTERRUPTED if row.status == RunStatus.RUNNING else RunStatus(row.status)
    end = Ending(status, None)
    facts = {"run_id": row.id, "run_dir": str(session.run_dir), "cost_usd": row.cost_usd, "recipe": row.recipe}
    result = RunResult(json.loads(row.result)) if row.result else describe(machine, end, session.checks, None, **facts)
    _take_branch(session, row)
    desk = _desk(session, row, status)
    result["artifact"] = deliver_artifact(session, machine, end)
    if desk and status is RunStatus.PUBLISHED:
        desk.workspace.remove()
    result["worktree"] = str(desk.path) if desk and status is not RunStatus.PUBLISHED else None
    result["inbox"] = [item.id for item in inbox.open_under(session.store, row.id)]
    session.evidence.write(VERDICT, text := json.dumps(result, indent=2) + "\n")
    update_run(session.store, row.id, status=status, result=text)
    return result


def _take_branch(session: Session, row: RunRow) -> None:
    if row.branch and row.commit_id and row.base_commit:
        Refs(find_repository(session.project_dir), row.id, row.base_commit).adopt(row.commit_id)


def _desk(session: Session, row: RunRow, status: RunStatus) -> WorktreeDesk | None:
    """A worktree, where a person may want to look at the work or the artifact is read from one."""
    in_tree = any(each.in_repository for each in session.plan.contract.outputs)
    wanted = in_tree if status is RunStatus.PUBLISHED else status is not RunStatus.ROLLED_BACK and session.plan.edits
    if not (wanted and row.tree):
        return None
    workspace = workspace_of(row, session.context.home, session.bindings.project)
    workspace.open(row.tree)
    session.desk = desk = WorktreeDesk(workspace, row.tree)
    return desk


# Drive a run on a worker. It is started and reopened here like any other, and then is away until it rests.

Connect = Callable[[Settings, Path], Dispatcher]


def temporal(settings: Settings, home: Path) -> Dispatcher:
    require_temporal()
    from mini_ork.fleet.temporal import Temporal

    return Temporal(settings, home)


def reach_fleet(home: Path, project: Path, connect: Connect = temporal) -> tuple[Settings, Dispatcher]:
    """Both the server and the remote have answered once this returns."""
    dispatcher = connect(settings := load_settings(home), home)
    dispatcher.has_workers()
    Line(project, settings.remote, "none").there("HEAD")
    return settings, dispatcher


def on_a_worker(options: Options, connect: Connect = temporal) -> Options:
    """Options with which `execute` and `resume` send their run away."""
    reached = reach_fleet(context_for(options).home, options.cwd or Path.cwd(), connect)
    return options._replace(driver=partial(_send, *reached))


def rejoin(run_id: str, options: Options, connect: Connect = temporal) -> RunResult:
    """Follow a run that is away, after its last follower died."""
    context = context_for(options)
    with open_existing(context) as store, lease(context.home, run_id, following=True):
        row, ticket = find_run(store, run_id), Ticket.read(context.home, run_id)
        dispatcher = connect(ticket.settings, context.home)
        options = options._replace(driver=partial(_send, ticket.settings, dispatcher))
        bindings = bind(row, row.pin, context, options)
        options.tell(Event("run", text=run_id))
        session = Session(bindings.plan, for_run(context, row), store, row, options, bindings)
        (follower := Follower(session, ticket, dispatcher)).hand_over()
        return _see_out(session, follower)


def _send(settings: Settings, dispatcher: Dispatcher, session: Session, notes: list[str]) -> RunResult:
    home, row = session.context.home, session.row
    session.store.clean = session.bindings.redactor.clean
    (ticket := Ticket(row.id, os.urandom(6).hex(), settings)).write(home)
    session.options.tell(Event("run", text=row.id))
    for note in notes:
        session.say(note)
    open_folders(session)
    follower = Follower(session, ticket, dispatcher)
    _require_no_key(session, follower.line)
    for each in rows.family(session.store, row.id):  # They would fall behind, and then pass for edits by hand.
        remove_worktree(home, each.id)
    follower.hand_over()  # No worker hears of it before it is marked, so a failure here leaves the run at home.
    mark_away(home, row.id, True)
    return _see_out(session, follower)


def _require_no_key(session: Session, line: Line) -> None:
    row, project, redactor = session.row, session.project_dir, session.bindings.redactor
    if not redactor.knows_a_secret:
        return
    head, base, holds = row.head_commit or "", row.base_commit or "", "the value of a key, and would go to the remote"
    if adds_a_key(project, redactor, head, base):
        raise MiniOrkError(f"your uncommitted changes hold {holds}", "take the key out, and start a new run")
    if is_unpushed_with_a_key(project, redactor, head, line.there("HEAD")):
        raise MiniOrkError(f"an unpushed commit holds {holds}", "take the key out of that commit, and start a new run")
    if row.tree and adds_a_key(project, redactor, base, row.tree):
        raise MiniOrkError(f"the run's worktree holds {holds}", "take the key out there, and resume with --keep-edits")


def _see_out(session: Session, follower: Follower) -> RunResult:
    run_id, standing = session.row.id, follower.follow()
    result = settle(session)
    mark_away(session.context.home, run_id, False)
    follower.line.delete()
    again = f"`mini-ork run --resume {run_id}`"
    if standing.refusal:
        words = f"worker {standing.worker} cannot drive the run: {standing.refusal}\n  Then: {again}"
        raise MiniOrkError("".join(each for each in words if each.isprintable() or each == "\n"))
    if result.status == RunStatus.INTERRUPTED and follower.gave_up:
        fix = f"see what the workers printed, and that they use this project's remote; then {again}"
        raise MiniOrkError(f"no worker brought run {run_id} to an end", fix)
    return result
