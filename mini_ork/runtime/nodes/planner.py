"""`planner`: turns the kickoff into the plan that later nodes are given."""

from mini_ork.runtime.handlers import NodeDispatch, register_node_handler
from mini_ork.runtime.replies import write_up
from mini_ork.workflow.outcome import Outcome

GUIDE = 'Reply with one JSON object: {"objective": "...", "steps": [], "files": [], "risks": [], "checks": []}.'


def plan(nd: NodeDispatch) -> Outcome:
    return write_up(nd, GUIDE if list(nd.outputs.values()) == [nd.plan_path] else "")


register_node_handler("planner", plan)
