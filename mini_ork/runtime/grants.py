"""Decide whether a command may have its node's sandbox grants, from what has really happened in the run.

The compiler refuses the recipes in which a model plainly comes first. This covers the rest: a base that other runs
built, an item that is redone on merged work, and work that changed after it was approved.
"""

from __future__ import annotations

import math
from pathlib import Path

from mini_ork.runtime.artifact import Artifact
from mini_ork.runtime.gates import ask_gate
from mini_ork.runtime.recipe_modules import load_plan
from mini_ork.runtime.recipe_snapshot import pinned_folder
from mini_ork.runtime.step_context import StepContext
from mini_ork.runtime.workspace import RunWorkspace
from mini_ork.state import inbox
from mini_ork.state.evidence import Evidence
from mini_ork.state.runs import RunRow, family_ids, find_run
from mini_ork.state.traces import traces_of
from mini_ork.vcs.base import is_users_own
from mini_ork.vcs.repository import find_repository
from mini_ork.workflow.outcome import Outcome, Result, Verdict
from mini_ork.workflow.plan import ACCEPT, CORE_TYPES, MODULE, Gate, Node, Plan


def withheld_grant(step: StepContext, node: Node) -> Outcome | None:
    """None if the command may run. After a model's work, that takes a person's approval of the work as it now is."""
    session = step.session
    history = _History(step)
    session.artifact.require_intact(session.in_flight)  # The digest is of the files as they were recorded.
    # A model that ran after the approval may have left files that are no part of the artifact.
    approved_at = inbox.approved_at(session.store, session.row.id, step.digest())
    if approved_at and not history.model_worked(session.row, edits_only=False, since=approved_at):
        return None
    if not history.model_worked(session.row, edits_only=False) and not history.inherits_edits(session.row):
        return None
    granted = ", ".join(node.sandbox.in_words())
    outcome = ask_gate(step, Gate("human_gate", f"before {node.name} runs on it with {granted}, in round {step.round}"))
    return None if outcome.result is Result.PASS else outcome


class _History:
    """What the runs of one family have done, as the store records it."""

    def __init__(self, step: StepContext) -> None:
        self._store, self._home = step.session.store, step.session.context.home
        self._plans = {step.session.row.pin: step.session.plan}

    def model_worked(self, row: RunRow, edits_only: bool, since: float = 0, until: float = math.inf) -> bool:
        """Whether a model has written in that run, or in a child whose work it took."""
        nodes = {node.name: node for node in self._plan(row).nodes}
        starts = traces_of(self._store, row.id, kind="start")
        started = {each.step for each in starts if since < each.at < until} - {ACCEPT}
        # A name that is unknown was removed by --refresh, and may have been a model's.
        if any(name not in nodes or _is_model(nodes[name], edits_only) for name in started):
            return True
        family = (find_run(self._store, each) for each in family_ids(self._store, row.root_id))
        children = (each for each in family if each.parent_id == row.id and each.created_at < until)
        taken = (child for child in children if child.verdict == Verdict.PROVEN or not edits_only)
        return any(self.model_worked(child, edits_only, since) for child in taken)

    def inherits_edits(self, row: RunRow) -> bool:
        """Whether the run's base can hold edits that a model made and no person approved."""
        project = Path(row.project_dir)
        if not row.base_commit or not row.head_commit:
            return False
        parent = find_run(self._store, row.parent_id) if row.parent_id else None
        if not parent or not parent.base_commit:
            return not is_users_own(project, row.head_commit, row.base_commit)
        base = RunWorkspace(project)
        base.tree = find_repository(project).resolve(f"{row.base_commit}^{{tree}}")
        digest = Artifact(self._plan(parent), Evidence(self._store, self._home, parent.id)).digest(base)
        if inbox.approved_at(self._store, parent.id, digest):
            return False
        # What was done after the parent first had this tree, such as by another item, is not in it.
        seen = (each.at for each in traces_of(self._store, parent.id, kind="start") if each.data == base.tree)
        until = min(seen, default=row.created_at)
        return self.model_worked(parent, edits_only=True, until=until) or self.inherits_edits(parent)

    def _plan(self, row: RunRow) -> Plan:
        if row.pin not in self._plans:
            self._plans[row.pin] = load_plan(pinned_folder(self._home, row.pin) / MODULE)
        return self._plans[row.pin]


def _is_model(node: Node, edits_only: bool) -> bool:
    """A type that register.py adds may ask a model, and a challenge's tests join the work."""
    if node.verifier and node.verifier.name == "challenge":
        return True
    return (node.calls_model or node.type not in CORE_TYPES) and (node.edits or not edits_only)
