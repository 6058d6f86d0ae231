"""`publisher`: commits the tree that was accepted, and no other."""

from mini_ork.runtime.artifact import SALVAGE
from mini_ork.runtime.handlers import NodeDispatch, register_node_handler
from mini_ork.runtime.session import Session
from mini_ork.runtime.workspace import WorktreeDesk
from mini_ork.state.runs import update_run
from mini_ork.workflow.outcome import Outcome, Result, unverified
from mini_ork.workflow.plan import ACCEPT

# `publisher`: commits the tree that was accepted, and no other.


def publish(nd: NodeDispatch) -> Outcome:
    session, desk = nd.call.session, nd.call.desk
    session.evidence.require_intact()
    judged = [check.outcome.digest for check in session.checks if check.step == ACCEPT]
    if judged[-1:] != [nd.call.run.digest()]:
        return unverified("artifact_changed", "the artifact is no longer the one that was accepted")
    if isinstance(desk, WorktreeDesk) and desk.tree != desk.base_tree:
        commit = desk.workspace.commit(desk.tree, commit_message(session))
        update_run(session.store, session.row.id, branch=desk.workspace.branch, commit_id=commit)
    return Outcome(Result.PASS, "published")


def commit_message(session: Session) -> str:
    results = {check.verifier: check.outcome.result for check in session.checks if check.step == ACCEPT}
    verified = ", ".join(f"{name} ({result})" for name, result in results.items())
    row = session.row
    return f"{row.title}\n\nVerified by {verified}.\n\nMini-Ork-Recipe: {row.recipe}\nMini-Ork-Run: {row.id}\n"


register_node_handler("publisher", publish, phase="early")


# `rollback`: saves the work as salvage.patch, then puts the workspace back to the base.


def roll_back(nd: NodeDispatch) -> Outcome:
    call, desk, session = nd.call, nd.call.desk, nd.call.session
    if desk.tree != desk.base_tree:
        session.evidence.write(SALVAGE, desk.diff())
        update_run(session.store, session.row.id, salvaged=desk.tree)
    if script := call.node.verifier:
        from mini_ork.runtime.verifiers import examine

        if (outcome := examine(call.run, script, call.node, call.entry)[0]).stops:
            return outcome
    desk.tree = desk.base_tree
    desk.reset()
    return Outcome(Result.PASS, "rolled_back")


register_node_handler("rollback", roll_back, phase="early")
