"""`eval`: a model's opinion, kept for people. It is advisory, so neither its answer nor its absence stops a run."""

from mini_ork.runtime.handlers import NodeDispatch, register_node_handler
from mini_ork.runtime.replies import write_up
from mini_ork.workflow.outcome import Outcome, Result


def evaluate(nd: NodeDispatch) -> Outcome:
    outcome = write_up(nd)
    if outcome.result in (Result.FAIL, Result.UNVERIFIED):
        return Outcome(Result.PASS, "unavailable", outcome.detail)
    return outcome


register_node_handler("eval", evaluate)
