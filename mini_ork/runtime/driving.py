"""Take a run from its record to its next rest. The caller holds its lease."""

from mini_ork.checkpoints.trace import TracedMachine
from mini_ork.context import scoped_environ
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.runtime.closing import close_run, escalation
from mini_ork.runtime.internal_errors import TRACEBACK, internal_error
from mini_ork.runtime.loop import Loop
from mini_ork.runtime.opening import open_run
from mini_ork.runtime.options import Event
from mini_ork.runtime.result import RunResult
from mini_ork.runtime.session import Session
from mini_ork.runtime.stopping import stoppable
from mini_ork.state import inbox
from mini_ork.state.costs import write_off_lost_calls
from mini_ork.workflow.ending import Ending, ending
from mini_ork.workflow.machine import State
from mini_ork.workflow.outcome import RunStatus, Verdict, unverified


def drive(session: Session, notes: list[str]) -> RunResult:
    session.store.clean = session.bindings.redactor.clean
    write_off_lost_calls(session.store, session.row.id)
    traced = TracedMachine(session.store, session.row.id, session.plan)
    session.options.tell(Event("run", text=session.row.id))
    for note in notes:
        traced.note("note", data=note)
        session.say(note)
    with scoped_environ(session.variables, private=not session.options.owns_process):
        try:
            with stoppable(session.context.home, session.row.id, session.cancel):
                end = _run_to_rest(session, traced)
            return close_run(session, traced.machine, end)
        except (MiniOrkError, OSError):
            raise
        except Exception:
            import traceback

            cause = internal_error(session.evidence, f"evidence/{TRACEBACK}", traceback.format_exc())
            return close_run(session, traced.machine, Ending(RunStatus.UNVERIFIED, Verdict.UNVERIFIED, None, cause))


def _run_to_rest(session: Session, traced: TracedMachine) -> Ending:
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
        if item.status != inbox.Status.OPEN and slot.state is State.ASKING:
            traced.tell("answer", slot.name, {"approved": item.status == inbox.Status.APPROVED, "note": item.note})
    if Loop(session, traced).drive():
        return ending(traced.machine)
    return Ending(RunStatus.PLANNED if session.paused_at_plan else RunStatus.INTERRUPTED, None)
