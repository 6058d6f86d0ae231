"""`rollback`: saves the work as salvage.patch, then puts the workspace back to the base."""

from mini_ork.runtime.artifact import SALVAGE
from mini_ork.runtime.handlers import NodeDispatch, register_node_handler
from mini_ork.state.runs import update_run
from mini_ork.workflow.outcome import Outcome, Result


def roll_back(nd: NodeDispatch) -> Outcome:
    call, desk, session = nd.call, nd.call.desk, nd.call.session
    if desk.tree != desk.base_tree:
        session.evidence.write(SALVAGE, desk.diff())
        update_run(session.store, session.row.id, salvaged=desk.tree)
    if script := call.node.verifier:
        from mini_ork.runtime.verifying import examine

        if (outcome := examine(call.run, script, call.node, call.entry)[0]).stops:
            return outcome
    desk.tree = desk.base_tree
    desk.reset()
    return Outcome(Result.PASS, "rolled_back")


register_node_handler("rollback", roll_back, phase="early")
