"""The submitter's side of a run: hand it to a worker, copy its progress into the home, and import its result."""

import json
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from mini_ork.checkpoints.trace import replay
from mini_ork.errors import MiniOrkError
from mini_ork.events import Event, child_name
from mini_ork.fleet.dispatcher import (
    Dispatcher,
    FleetSettings,
    Handover,
    HandoverPhase,
    ServerUnreachable,
    load_settings,
    require_temporal,
)
from mini_ork.fleet.run_ref import DamagedRun, Fenced, Ownership, RemoteUnreachable, RunRef
from mini_ork.fleet.sync import RunSync, pack_inputs, pins_of
from mini_ork.locks import STOP, is_shared, lease, mark_away
from mini_ork.operations.discard import remove_worktree
from mini_ork.runtime.finish import VERDICT, deliver_artifact
from mini_ork.runtime.lifecycle import open_folders, workspace_of
from mini_ork.runtime.options import Options, context_for, open_existing
from mini_ork.runtime.placement import RunPlacement
from mini_ork.runtime.reopen import bind
from mini_ork.runtime.result import RunResult, describe
from mini_ork.runtime.session import Session
from mini_ork.runtime.workspace import WorktreeWorkspace
from mini_ork.secrets.redaction import files_adding_keys, unpushed_commits_add_keys
from mini_ork.state import inbox
from mini_ork.state.runs import RunRow, find_run, update_run
from mini_ork.state.traces import traces_under
from mini_ork.state.transfer import family
from mini_ork.vcs.branches import Refs
from mini_ork.vcs.repository import find_repository
from mini_ork.workflow.ending import Ending
from mini_ork.workflow.outcome import WITHOUT_WORKTREE, RunStatus

POLL_SECONDS = 1.0
SLOWEST_COPY_SECONDS = 10.0  # A long run's progress is fetched less often, to spare the remote.
RECALL_SECONDS = 20.0  # For a worker to stop by itself. Less than `mini-ork stop` waits.
Connect = Callable[[FleetSettings, Path], Dispatcher]


def temporal(settings: FleetSettings, home: Path) -> Dispatcher:
    require_temporal()
    from mini_ork.fleet.temporal import TemporalDispatcher

    return TemporalDispatcher(settings, home)


def on_a_worker(options: Options, connect: Connect = temporal) -> RunPlacement:
    """The placement with which `execute` and `resume` send their run to the fleet."""
    reached = connect_fleet(context_for(options).home, options.cwd or Path.cwd(), connect)
    return RunPlacement(send=partial(_send, *reached))


def rejoin(run_id: str, options: Options, connect: Connect = temporal) -> RunResult:
    """Follow a run that is on a worker, after the process that followed it has died."""
    context = context_for(options)
    with open_existing(context) as store, lease(context.home, run_id, following=True):
        row, ticket = find_run(store, run_id), Handover.read(context.home, run_id)
        dispatcher = connect(ticket.settings, context.home)
        placement = RunPlacement(send=partial(_send, ticket.settings, dispatcher))
        bindings = bind(row, row.pin, context, options, placement)
        options.tell(Event("run", text=run_id))
        session = Session(store, row, bindings)
        follower = Follower(session, ticket, dispatcher)
        follower.hand_over()
        return _follow_to_end(session, follower)


def connect_fleet(home: Path, project: Path, connect: Connect = temporal) -> tuple[FleetSettings, Dispatcher]:
    """Connect to the server, and check that both it and the git remote answer."""
    settings = load_settings(home)
    dispatcher = connect(settings, home)
    dispatcher.has_workers()
    RunRef(project, settings.remote, "none").remote_tip("HEAD")
    return settings, dispatcher


class Follower:
    """Copies a run's progress from the remote, and recalls the run when it is stopped."""

    def __init__(self, session: Session, ticket: Handover, dispatcher: Dispatcher) -> None:
        self._session, self._ticket, self._dispatcher = session, ticket, dispatcher
        self.ref = RunRef(session.project_dir, ticket.settings.remote, ticket.run_id)
        self._sync = RunSync(session.store, session.context.home, self.ref)
        self._pins = pins_of(session)
        self._ownership = Ownership(ticket.handover)
        self._copied = ""
        self._began = self._copied_at = time.monotonic()
        self._last_trace = max((row.id for row in traces_under(session.store, ticket.run_id)), default=0)
        self._said: set[str] = set()
        self._stop = session.options.stop or threading.Event()
        self._recall_at: float | None = None
        self.gave_up = False  # The run came back unfinished, though nobody stopped it.

    @property
    def _stopping(self) -> bool:
        return self._recall_at is not None

    def hand_over(self) -> None:
        """Push the run to the remote, unless this handover is already there."""
        if (found := self.ref.fetch()) and found.handover == self._ticket.handover:
            return
        inputs, payload = pack_inputs(self._session), self._sync.pack()
        payload = payload._replace(files={**inputs, **payload.files})
        self.ref.push(self.ref.commit(self._ownership, payload, afresh=True))

    def follow(self) -> Ownership:
        """Follow the run until it is handed back. An outage of the server or the remote is waited out."""
        with _interruptible(self._stop):
            self._copy()
            while not self._ownership.resting:
                try:
                    self._poll()
                except RemoteUnreachable as error:
                    if self._recall_at and time.monotonic() > self._recall_at:
                        raise
                    self._say_once(f"{error.message}; trying again")
                time.sleep(0 if self._ownership.resting else POLL_SECONDS)
        return self._ownership

    def _poll(self) -> None:
        asked = self._stop.is_set() or is_shared(self._session.context.home, self._ticket.run_id, STOP)
        if asked and not self._recall_at:
            self._recall_at = time.monotonic() + RECALL_SECONDS
            self._session.say("stopping the run")
        phase = self._dispatch()
        pause = min((self._copied_at - self._began) / 10, SLOWEST_COPY_SECONDS)
        closed = phase is HandoverPhase.CLOSED
        if asked or closed or (phase is HandoverPhase.TAKEN and time.monotonic() > self._copied_at + pause):
            self._copy()
        if closed or (self._recall_at and (phase is HandoverPhase.QUEUED or time.monotonic() > self._recall_at)):
            self._recall()

    def _dispatch(self) -> HandoverPhase:
        try:
            phase = self._dispatcher.phase(self._ticket)
            if self._stopping and phase in (HandoverPhase.QUEUED, HandoverPhase.TAKEN):
                self._dispatcher.cancel(self._ticket)
            elif phase is HandoverPhase.UNKNOWN and not self._stopping:
                self._start()
        except ServerUnreachable as error:
            self._say_once(f"{error.message}; trying again")
            return HandoverPhase.CLOSED if self._stopping else HandoverPhase.TAKEN
        return HandoverPhase.QUEUED if phase is HandoverPhase.UNKNOWN else phase

    def _start(self) -> None:
        if self._ownership.attempt:  # The server has lost it, and would count its attempts from 1 again.
            self._recall()
            return
        self._dispatcher.start(self._ticket)
        if not self._dispatcher.has_workers():
            queue = self._ticket.settings.task_queue
            self._say_once(f'no worker serves the task queue "{queue}"; the run waits for a `mini-ork worker`')

    def _recall(self) -> None:
        """Take the run back. This is the same push as a worker's claim, so it fences out the current worker."""
        while not self._ownership.resting:
            with suppress(Fenced):
                self.ref.push(self.ref.commit(self._ownership._replace(resting=True)))
                self.gave_up = not self._stopping
            self._copy()

    def _copy(self) -> None:
        found, self._copied_at = self.ref.fetch(), time.monotonic()
        if not found or found.handover != self._ticket.handover:
            raise DamagedRun("it is gone")
        if self.ref.tip != self._copied:
            if found.attempt != self._ownership.attempt:
                self._session.say(f"worker {found.worker} has {'taken over ' if found.attempt > 1 else ''}the run")
            self._sync.unpack(self._pins)
            self._copied, self._ownership = self.ref.tip, found
            self._report_steps()

    def _report_steps(self) -> None:
        for row in traces_under(self._session.store, self._ticket.run_id, after=self._last_trace):
            self._last_trace = row.id
            if event := row.event():
                within = () if row.run_id == self._ticket.run_id else (child_name(row.run_id),)
                self._session.options.tell(event._replace(within=within))

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._session.say(text)


@contextmanager
def _interruptible(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C stops the run. A second one, or a closed terminal, leaves it running on its worker."""

    def first(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.default_int_handler)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, first) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _import_result(left: Session) -> RunResult:
    """Recreate the branch, worktree, artifact and result of a returned run. `left` predates the handover."""
    row = find_run(left.store, left.row.id)
    session = Session(left.store, row, left.bindings)
    machine = replay(session.store, row.id, session.plan)
    status = RunStatus.INTERRUPTED if row.status == RunStatus.RUNNING else RunStatus(row.status)
    end = Ending(status, None)
    if row.result:
        result = RunResult.parse(row.result)
    else:
        result = describe(machine, end, session.checks)
        result.add(run_id=row.id, run_dir=str(session.run_dir), cost_usd=row.cost_usd, recipe=row.recipe)
    _take_branch(session, row)
    workspace = _open_workspace(session, row, status)
    result.add(artifact=deliver_artifact(session, machine, end))
    if workspace and status is RunStatus.PUBLISHED:
        workspace.worktree.remove()
    result.add(worktree=str(workspace.path) if workspace and status is not RunStatus.PUBLISHED else None)
    result.add(inbox=[item.id for item in inbox.open_under(session.store, row.id)])
    session.evidence.write(VERDICT, text := json.dumps(result, indent=2) + "\n")
    update_run(session.store, row.id, status=status, result=text)
    return result


def _take_branch(session: Session, row: RunRow) -> None:
    if row.branch and row.commit_id and row.base_commit:
        Refs(find_repository(session.project_dir), row.id, row.base_commit).adopt(row.commit_id)


def _open_workspace(session: Session, row: RunRow, status: RunStatus) -> WorktreeWorkspace | None:
    """A worktree, where a person may want to look at the work or the artifact is read from one."""
    in_tree = any(each.in_repository for each in session.plan.contract.outputs)
    wanted = in_tree if status is RunStatus.PUBLISHED else status not in WITHOUT_WORKTREE and session.plan.edits
    if not (wanted and row.tree):
        return None
    worktree = workspace_of(row, session.context.home, session.bindings.project)
    worktree.open(row.tree)
    session.workspace = workspace = WorktreeWorkspace(worktree, row.tree)
    return workspace


def _send(settings: FleetSettings, dispatcher: Dispatcher, session: Session, notes: list[str]) -> RunResult:
    home, row = session.context.home, session.row
    session.store.clean = session.bindings.redactor.clean
    ticket = Handover(row.id, os.urandom(6).hex(), settings)
    ticket.write(home)
    session.options.tell(Event("run", text=row.id))
    for note in notes:
        session.say(note)
    open_folders(session)
    follower = Follower(session, ticket, dispatcher)
    _require_no_key(session, follower.ref)
    for each in family(session.store, row.id):  # Stale worktrees would later look like edits by hand.
        remove_worktree(home, each.id)
    follower.hand_over()  # No worker hears of it before it is marked, so a failure here leaves the run at home.
    mark_away(home, row.id, True)
    return _follow_to_end(session, follower)


def _require_no_key(session: Session, ref: RunRef) -> None:
    row, project, redactor = session.row, session.project_dir, session.bindings.redactor
    if not redactor.knows_a_secret:
        return
    head, base, holds = row.head_commit or "", row.base_commit or "", "the value of a key, and would go to the remote"
    if files_adding_keys(project, redactor, head, base):
        raise MiniOrkError(f"your uncommitted changes hold {holds}", "take the key out, and start a new run")
    if unpushed_commits_add_keys(project, redactor, head, ref.remote_tip("HEAD")):
        raise MiniOrkError(f"an unpushed commit holds {holds}", "take the key out of that commit, and start a new run")
    if row.tree and files_adding_keys(project, redactor, base, row.tree):
        raise MiniOrkError(f"the run's worktree holds {holds}", "take the key out there, and resume with --keep-edits")


def _follow_to_end(session: Session, follower: Follower) -> RunResult:
    run_id, ownership = session.row.id, follower.follow()
    result = _import_result(session)
    mark_away(session.context.home, run_id, False)
    follower.ref.delete()
    again = f"`mini-ork run --resume {run_id}`"
    if ownership.refusal:
        words = f"worker {ownership.worker} cannot drive the run: {ownership.refusal}\n  Then: {again}"
        raise MiniOrkError("".join(each for each in words if each.isprintable() or each == "\n"))
    if result.status == RunStatus.INTERRUPTED and follower.gave_up:
        fix = f"see what the workers printed, and that they use this project's remote; then {again}"
        raise MiniOrkError(f"no worker brought run {run_id} to an end", fix)
    return result
