"""How a resume skips finished work.

A step that was cut short runs its function again from the top. Each call that the function makes passes through
`unless_finished`, which answers from the journal if an earlier process completed that call. Steps that had ended do not
start again at all: checkpoints/trace.py replays their outcomes into the state machine.
"""

from collections.abc import Callable

from mini_ork.checkpoints.journal import Entry
from mini_ork.runtime.step_context import StepContext
from mini_ork.workflow.outcome import Outcome, Result


def unless_finished(step: StepContext, call: Callable[[Entry], Outcome], name: str = "") -> Outcome:
    """The recorded outcome of the step's next call. Without one, make the call and record how it ended.

    A call with a name takes no position, so it moves none of the calls that a stored run has recorded.
    """
    step.session.journal.flush(step.name)
    entry = step.journal.named(name) if name else step.journal.next()
    recorded = entry.recorded
    if recorded is not None:
        return Outcome.from_json(recorded)
    outcome = call(entry)
    if outcome.result not in (Result.UNVERIFIED, Result.BLOCKED):  # A resume must try those again.
        if entry.opens_step and not step.edits:  # Most steps end here, and one commit then holds both.
            entry.record_later(outcome.to_json())
        else:
            step.record(entry, outcome.to_json())
    return outcome
