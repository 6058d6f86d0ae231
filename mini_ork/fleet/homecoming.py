"""Leave a run that has come back as if it had been driven here: its branch, worktree, artifact and result."""

import json

from mini_ork.checkpoints.trace import replay
from mini_ork.runtime.closing import VERDICT, deliver_artifact
from mini_ork.runtime.desk import WorktreeDesk
from mini_ork.runtime.opening import workspace_of
from mini_ork.runtime.result import RunResult, describe
from mini_ork.runtime.session import Session
from mini_ork.state import inbox
from mini_ork.state.runs import RunRow, find_run, update_run
from mini_ork.vcs.refs import Refs
from mini_ork.vcs.repository import find_repository
from mini_ork.workflow.ending import Ending
from mini_ork.workflow.outcome import RunStatus


def settle(left: Session) -> RunResult:
    """`left` is the session from before the handover."""
    row = find_run(left.store, left.row.id)
    session = Session(left.plan, left.context, left.store, row, left.options, left.bindings)
    machine = replay(session.store, row.id, session.plan)
    status = RunStatus.INTERRUPTED if row.status == RunStatus.RUNNING else RunStatus(row.status)
    end = Ending(status, None)
    facts = {"run_id": row.id, "run_dir": str(session.run_dir), "cost_usd": row.cost_usd, "recipe": row.recipe}
    result = RunResult(json.loads(row.result)) if row.result else describe(machine, end, session.checks, None, **facts)
    _take_branch(session, row)
    desk = _desk(session, row, status)
    result["artifact"] = deliver_artifact(session, machine, end)
    if desk and status is RunStatus.PUBLISHED:
        desk.workspace.remove()
    result["worktree"] = str(desk.path) if desk and status is not RunStatus.PUBLISHED else None
    result["inbox"] = [item.id for item in inbox.open_under(session.store, row.id)]
    session.evidence.write(VERDICT, text := json.dumps(result, indent=2) + "\n")
    update_run(session.store, row.id, status=status, result=text)
    return result


def _take_branch(session: Session, row: RunRow) -> None:
    if row.branch and row.commit_id and row.base_commit:
        Refs(find_repository(session.project_dir), row.id, row.base_commit).adopt(row.commit_id)


def _desk(session: Session, row: RunRow, status: RunStatus) -> WorktreeDesk | None:
    """A worktree, where a person may want to look at the work or the artifact is read from one."""
    in_tree = any(each.in_repository for each in session.plan.contract.outputs)
    wanted = in_tree if status is RunStatus.PUBLISHED else status is not RunStatus.ROLLED_BACK and session.plan.edits
    if not (wanted and row.tree):
        return None
    workspace = workspace_of(row, session.context.home, session.bindings.project)
    workspace.open(row.tree)
    session.desk = desk = WorktreeDesk(workspace, row.tree)
    return desk
