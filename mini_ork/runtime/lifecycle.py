"""Execute a run until it ends or waits for a person: open its folders and workspace, run its steps, close it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.checkpoints.trace import TracedMachine
from mini_ork.config.project import Project
from mini_ork.context import scoped_environ
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.events import RUN_END, Event, RunSummary
from mini_ork.locks import STOP, is_shared
from mini_ork.runtime.finish import close_run, escalation, restore_stray_tests
from mini_ork.runtime.loop import StepLoop
from mini_ork.runtime.result import RunResult
from mini_ork.runtime.resume.restore import restore_evidence
from mini_ork.runtime.session import Session
from mini_ork.runtime.step_context import TRACEBACK, internal_error
from mini_ork.runtime.threads import in_background
from mini_ork.runtime.workspace import WorktreeWorkspace
from mini_ork.state import inbox
from mini_ork.state.costs import write_off_lost_calls
from mini_ork.state.runs import RunRow, run_by_id, update_run
from mini_ork.telemetry.export import traced_listener
from mini_ork.workflow.ending import Ending, ending
from mini_ork.workflow.machine import State
from mini_ork.workflow.outcome import WAITING, RunStatus, Verdict, unverified

if TYPE_CHECKING:
    from mini_ork.state.db import Store
    from mini_ork.vcs.workspace import Workspace

SETUP_LOG = "evidence/setup.log"
_POLL_SECONDS = 0.1


def drive(session: Session, notes: list[str]) -> RunResult:
    """Execute a run whose lease the caller holds. `notes` are shown to the user and recorded first."""
    row, options = session.row, session.options
    with nullcontext() if options.relayed else traced_listener(options.tell) as listener:
        session.options = options._replace(listener=listener or options.listener)
        session.options.tell(Event("run", text=row.id, run_id=row.id, run=RunSummary(row.recipe, RunStatus.RUNNING)))
        summary = RunSummary(row.recipe, RunStatus.INTERRUPTED)
        try:
            result = _execute(session, notes)
            summary = RunSummary(row.recipe, result.status, result.verdict, result.cost_usd)
            return result
        finally:
            session.options.tell(Event(RUN_END, run_id=row.id, run=summary))


def _execute(session: Session, notes: list[str]) -> RunResult:
    session.store.clean = session.bindings.redactor.clean
    write_off_lost_calls(session.store, session.row.id)
    traced = TracedMachine(session.store, session.row.id, session.plan)
    for note in notes:
        traced.note("note", data=note)
        session.say(note)
    with scoped_environ(session.variables, private=not session.options.owns_process):
        try:
            return _run_until_closed(session, traced)
        except (MiniOrkError, OSError):
            raise
        except Exception:
            import traceback

            cause = internal_error(session.evidence, f"evidence/{TRACEBACK}", traceback.format_exc())
            return close_run(session, traced.machine, Ending(RunStatus.UNVERIFIED, Verdict.UNVERIFIED, None, cause))


def _run_until_closed(session: Session, traced: TracedMachine) -> RunResult:
    """Run the steps, and run on for as long as answers come in meanwhile.

    The last look at the inbox follows the run's change of status. So whoever answers, and then finds the run still
    running, can leave the answer to this process.
    """
    store, row = session.store, session.row
    while True:
        known = inbox.count_answers(store, row.root_id)
        with stoppable(session.context.home, row.id, session.cancel):
            end = _run_steps(session, traced)
        if not _has_new_answer(session, end, known):
            result = close_run(session, traced.machine, end)
            if not _has_new_answer(session, end, known):
                return result
            update_run(store, row.id, status=RunStatus.RUNNING, verdict=None, result=None)
        session.say("going on with an answer from the inbox")
        session.reload()


def _has_new_answer(session: Session, end: Ending, known: int) -> bool:
    return end.status in WAITING and inbox.count_answers(session.store, session.row.root_id) > known


def workspace_of(row: RunRow, home: Path, project: Project) -> Workspace:
    from mini_ork.vcs.storage import open_storage, worktree_folder
    from mini_ork.vcs.workspace import Workspace

    assert row.base_commit
    open_storage(home)
    folder = worktree_folder(home, row.id)
    return Workspace(Path(row.project_dir), folder, row.id, row.base_commit, project.copy, borrow=not project.setup)


def open_run(session: Session) -> None:
    """Make a run's folders and workspace ready, for its first step or to go on from its last checkpoint."""
    open_folders(session)
    if session.row.base_commit:
        _open_workspace(session)


def open_folders(session: Session) -> None:
    restore_stray_tests(session.run_dir)
    restore_evidence(session.evidence, session.context.home, session.row.id, session.say)
    session.evidence.write("kickoff.md", session.row.kickoff)


@contextmanager
def stoppable(home: Path, run_id: str, cancel: Callable[[], None]) -> Iterator[None]:
    """Call `cancel` when `mini-ork stop` asks. It asks through a lock, and so signals no process."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            if is_shared(home, run_id, STOP):
                cancel()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _checks_types(session: Session) -> bool:
    scripts = (session.bindings.bound(each) for each in session.plan.contract.verifiers)
    return any(each.shipped and each.contract.name == "typecheck" for each in scripts)


def _users_commit(store: Store, row: RunRow) -> str:
    """The latest base that holds no model-written code. A subgraph or a dependent epic builds on other runs' work."""
    from mini_ork.vcs.base import is_users_own

    assert row.head_commit and row.base_commit
    if is_users_own(Path(row.project_dir), row.head_commit, row.base_commit):
        return row.base_commit
    parent = run_by_id(store, row.parent_id or "")
    return _users_commit(store, parent) if parent and parent.base_commit else row.head_commit


def _set_up(session: Session, worktree: Workspace) -> None:
    from mini_ork.runtime.setup import set_up

    bindings, commit = session.bindings, _users_commit(session.store, session.row)
    worktree.keep_base()
    log = set_up(bindings.project, worktree, bindings.home, bindings.launch, commit, session.say, session.stopping)
    if log or not session.evidence.record_of(SETUP_LOG):
        session.evidence.write(SETUP_LOG, log or "An earlier run installed the same, so setup did not run again.\n")


def _open_workspace(session: Session) -> None:
    row, project = session.row, session.bindings.project
    worktree = workspace_of(row, session.context.home, project)
    tree = row.tree or worktree.base_tree
    if project.setup:
        _set_up(session, worktree)
    worktree.open(tree)
    update_run(session.store, row.id, tree=tree)
    session.workspace = WorktreeWorkspace(worktree, tree)
    if tree == worktree.base_tree and _checks_types(session):
        from mini_ork.process.command import base_environment
        from mini_ork.verify.checks.type_checkers import require_checkers

        require_checkers(worktree.path, base_environment(project.env), project.typecheck)
    if any(session.bindings.bound(each).shipped for each in session.plan.contract.verifiers):
        in_background(worktree.warm_up)  # They compare with the base, which can be checked out while models think.
    if tree != worktree.base_tree or not row.salvaged:
        session.write_patch()


def _run_steps(session: Session, traced: TracedMachine) -> Ending:
    try:
        open_run(session)
    except MiniOrkError as error:
        cause = unverified("setup_failed", error.detail)
        return Ending(RunStatus.UNVERIFIED, Verdict.UNVERIFIED, None, cause)
    except (KeyboardInterrupt, Cancelled):
        return Ending(RunStatus.INTERRUPTED, None)
    traced.tell("resume")
    for slot in [slot for slot in traced.machine.stopped.values() if slot.state is State.ASKING]:
        item = escalation(session, slot)
        if item.status != inbox.InboxStatus.OPEN and slot.state is State.ASKING:
            traced.tell("answer", slot.name, {"approved": item.status == inbox.InboxStatus.APPROVED, "note": item.note})
    stopped_early = StepLoop(session, traced).run()
    return Ending(stopped_early, None) if stopped_early else ending(traced.machine)
