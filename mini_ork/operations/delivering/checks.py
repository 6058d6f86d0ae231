"""What stands between a PROVEN run and its delivery: a second acceptance on another tree, and a person's approval."""

from collections.abc import Callable
from pathlib import Path

from mini_ork.config.project import load_project
from mini_ork.operations.delivering.work import Accepted
from mini_ork.operations.removal import remove_run, remove_worktree
from mini_ork.runtime.artifact import PATCH
from mini_ork.runtime.hand_edits import edited_tree, set_edits_aside
from mini_ork.runtime.opening import workspace_of
from mini_ork.runtime.options import Options
from mini_ork.runtime.reaccepting import create_recheck, recheck_id
from mini_ork.runtime.resuming import resume
from mini_ork.state import inbox
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence
from mini_ork.state.locks import lease
from mini_ork.state.runs import RunRow, find_run, run_by_id
from mini_ork.workflow.ending import FINAL
from mini_ork.workflow.outcome import Verdict

NEEDS_APPROVAL = ("high", "critical")
STEP = "publish"

Confirm = Callable[[inbox.Item], bool]


def accept_again(store: Store, home: Path, parent: RunRow, base: str, tree: str, options: Options) -> RunRow:
    """A pass on this base and tree stands, and one that waits goes on. A failure is tried afresh."""
    run_id = recheck_id(parent, base, tree)
    with lease(home, run_id):
        earlier = run_by_id(store, run_id)
        if earlier and earlier.status in FINAL and earlier.verdict != Verdict.PROVEN:
            _keep_hand_edits(store, home, parent, earlier)
            remove_run(store, home, earlier)
            earlier = None
        if not earlier:
            create_recheck(store, home, parent, base, tree)
    if resume(run_id, options).verdict == Verdict.PROVEN:
        remove_worktree(home, run_id)
    return find_run(store, run_id)


def _keep_hand_edits(store: Store, home: Path, parent: RunRow, child: RunRow) -> None:
    workspace = workspace_of(child, home, load_project(home))
    if child.tree and (edited := edited_tree(workspace, child.tree)):
        set_edits_aside(workspace, Evidence(store, home, parent.id), edited, child.tree)


def approval(store: Store, run: Accepted, judged: Accepted, action: str, confirm: Confirm | None) -> inbox.Item:
    """The item that asks about this action on this very artifact. Any earlier question of the run is withdrawn."""
    summary = f'{action}: "{run.row.title}" has risk_class {run.plan.risk_class}'
    patch = str(judged.evidence.folder.path / PATCH)
    question = inbox.Question(run.row.id, STEP, inbox.Kind.HUMAN, action, judged.digest, summary, patch)
    item = inbox.ask(store, question)
    inbox.supersede_all_but(store, run.row.id, [item.id])
    if item.status == inbox.Status.OPEN and confirm and confirm(item):
        inbox.answer(store, item.id, inbox.Status.APPROVED, "confirmed at a terminal")
    return inbox.ask(store, question)
