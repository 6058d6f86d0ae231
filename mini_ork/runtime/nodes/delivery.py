"""The `publisher`, `rollback` and `finish` nodes, which commit a run's work, undo it, or end a run that has none."""

from mini_ork.runtime.artifact import SALVAGE
from mini_ork.runtime.items.left_out import left_out_paragraph
from mini_ork.runtime.node_call import NodeCall, add_built_in_handler
from mini_ork.runtime.workspace import WorktreeWorkspace
from mini_ork.state.runs import update_run
from mini_ork.workflow.outcome import Outcome, Result, unverified
from mini_ork.workflow.work import at_finish


def publish(call: NodeCall) -> Outcome:
    """Commit the tree that was accepted, and no other."""
    workspace = call.workspace
    call.evidence.require_intact()
    judged = [check.outcome.digest for check in call.acceptance_checks()]
    if judged[-1:] != [call.step.digest()]:
        return unverified("artifact_changed", "the artifact is no longer the one that was accepted")
    if isinstance(workspace, WorktreeWorkspace) and workspace.tree != workspace.base_tree:
        commit = workspace.worktree.commit(workspace.tree, _commit_message(call))
        update_run(call.store, call.run.id, branch=workspace.worktree.branch, commit_id=commit)
    return Outcome(Result.PASS, "published")


def _commit_message(call: NodeCall) -> str:
    results = {check.verifier: check.outcome.result for check in call.acceptance_checks()}
    verified = ", ".join(f"{name} ({result})" for name, result in results.items())
    row = call.run
    trailers = f"Mini-Ork-Recipe: {row.recipe}\nMini-Ork-Run: {row.id}\n"
    paragraphs = (row.title, left_out_paragraph(call.evidence), f"Verified by {verified}.", trailers)
    return "\n\n".join(filter(None, paragraphs))


def roll_back(call: NodeCall) -> Outcome:
    """Save the work as salvage.patch, then put the workspace back to the base."""
    workspace = call.workspace
    if workspace.tree != workspace.base_tree:
        call.evidence.write(SALVAGE, workspace.diff())
        update_run(call.store, call.run.id, salvaged=workspace.tree)
    if script := call.node.verifier:
        from mini_ork.runtime.verifiers import examine

        if (outcome := examine(call.step, script, call.node, call.entry)[0]).stops:
            return outcome
    workspace.tree = workspace.base_tree
    workspace.reset()
    return Outcome(Result.PASS, "rolled_back")


def finish(call: NodeCall) -> Outcome:
    return at_finish(call.workspace.changed())


add_built_in_handler("finish", finish, phase="early")
add_built_in_handler("publisher", publish, phase="early")
add_built_in_handler("rollback", roll_back, phase="early")
