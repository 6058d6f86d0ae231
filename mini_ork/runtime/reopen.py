"""Resume a stopped run: as it was, or with a person's note, edits or corrected recipe."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.checkpoints.trace import SentBack, TracedMachine, sent_back
from mini_ork.config.kickoff import NO_KICKOFF, stored_kickoff
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.events import Event
from mini_ork.locks import lease, require_here
from mini_ork.runtime.finish import VERDICT
from mini_ork.runtime.lifecycle import drive, workspace_of
from mini_ork.runtime.options import Options, context_for, open_existing
from mini_ork.runtime.placement import LOCAL, RunPlacement
from mini_ork.runtime.preflight import Bindings
from mini_ork.runtime.recipe_modules import load_plan, load_register
from mini_ork.runtime.recipe_snapshot import PlanFor, compiled_plan, pin_family, pinned_folder
from mini_ork.runtime.result import RunResult
from mini_ork.runtime.resume import send_back
from mini_ork.runtime.resume.refresh import refresh
from mini_ork.runtime.resume.restore import restore_evidence, restore_recipe
from mini_ork.runtime.session import Session
from mini_ork.runtime.start import class_slot, with_parameters
from mini_ork.secrets.redaction import Redactor
from mini_ork.state.checks import checks_of
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence, forget_files
from mini_ork.state.runs import RunRow, attempts_of, find_run, update_run
from mini_ork.workflow.outcome import FINAL, RunStatus, Verdict
from mini_ork.workflow.plan import ACCEPT, MODULE


class Again(NamedTuple):
    """What a person asks of a resume. The fields are the options of `run --resume`."""

    from_node: str | None = None
    note: str | None = None
    keep_edits: bool = False
    refresh: bool = False
    discard_edits: bool = False

    @property
    def sends_back(self) -> bool:
        return bool(self.from_node or self.note or self.keep_edits or self.refresh)


def resume(
    run_id: str,
    options: Options | None = None,
    again: Again | None = None,
    plan_for: PlanFor = compiled_plan,
    placement: RunPlacement = LOCAL,
) -> RunResult:
    """Go on from the last recorded call, with the recipe as the run began with it unless `again` refreshes it."""
    options, again = options or Options(), again or Again()
    context = context_for(options)
    with open_existing(context) as store, lease(context.home, run_id := find_run(store, run_id).id):
        row = find_run(store, run_id)
        require_here(context.home, row.root_id)
        if row.is_verification and again.sends_back:
            raise MiniOrkError(f"run {row.id} only judged a change", "edit your checkout, and run `mini-ork verify`")
        earlier = json.loads(row.options)
        if options.parameters and (not again.refresh or options.parameters.keys() & earlier.get("parameters", {})):
            raise MiniOrkError(f"run {row.id} keeps the parameters that it began with", "start a new run to change one")
        if row.status in FINAL and row.result and not again.sends_back:
            _restore_finished(store, context.home, row, options, plan_for)
            return RunResult.parse(row.result)
        outdated = list(dict.fromkeys([*earlier.get("outdated_tests", ()), *options.outdated_tests]))
        chosen = {**earlier, **options.remembered(), "outdated_tests": outdated}
        added = options.parameters
        chosen["parameters"] = earlier.get("parameters", {})
        options = options._replace(cwd=_project(row), **chosen)
        restore_recipe(row, context.home, plan_for, refreshing=again.refresh)
        pin = _pin_again(row, context, plan_for) if again.refresh else row.pin
        if again.refresh:
            options = _refreshed_parameters(options, added, row, pin, context.home)
        bindings = bind(row, pin, context, options, placement)
        with class_slot(context.home, bindings.plan, options, run_id):
            notes = _Reopening(store, context, row, bindings, again).record(pin)
            row = find_run(store, run_id)
            session = Session(store, row, bindings)
            if again.sends_back or (placement.submission and placement.submission.sent_back):
                session.reusable_from = len(session.checks)
            return (placement.send or drive)(session, notes)


def _refreshed_parameters(options: Options, added: Mapping[str, Any], row: RunRow, pin: str, home: Path) -> Options:
    """The run's values for the parameters that the corrected recipe still has, and `added` for its new ones."""
    plan = load_plan(pinned_folder(home, pin) / MODULE)
    kept = {name: value for name, value in options.parameters.items() if name in plan.parameters}
    return with_parameters(options._replace(parameters={**kept, **added}), plan, NO_KICKOFF, row.recipe, home)


def _project(row: RunRow) -> Path:
    if row.delivered_at:
        raise MiniOrkError(f"run {row.id} has been delivered", "start a new run for more work")
    if not (project := Path(row.project_dir)).is_dir():
        raise MiniOrkError(f"the run's project, {project}, is gone", "put it back, then resume")
    return project


def _restore_finished(store: Store, home: Path, row: RunRow, options: Options, plan_for: PlanFor) -> None:
    """Nothing is left to run, but delivery needs the evidence and the plan."""
    store.clean = Redactor(home).clean
    evidence = Evidence(store, home, row.id)
    restore_evidence(evidence, home, row.id, lambda text: options.tell(Event("note", text=text)))
    if not evidence.record_of(VERDICT):
        evidence.write(VERDICT, row.result or "")
    if not row.delivered_at:
        restore_recipe(row, home, plan_for)


def _pin_again(row: RunRow, context: RunContext, plan_for: PlanFor) -> str:
    recipe = Path(row.recipe_dir)
    plan = plan_for(recipe, context.home)
    if plan.edits != load_plan(pinned_folder(context.home, row.pin) / MODULE).edits:
        raise MiniOrkError("the recipe has changed whether it edits the repository", "start a new run")
    return pin_family(plan, recipe, context.home, plan_for, depth=int(bool(row.parent_id)))


def bind(row: RunRow, pin: str, context: RunContext, options: Options, placement: RunPlacement = LOCAL) -> Bindings:
    """Load a stored run's recipe snapshot, and check that it can run here."""
    recipe = pinned_folder(context.home, pin)
    plan = load_plan(recipe / MODULE)
    load_register(recipe)
    judged_from = row.base_commit if row.is_verification else None
    kickoff = stored_kickoff(row.kickoff)
    return Bindings(plan, recipe, context, kickoff, options, row.recipe, placement, judged_from).checked()


class _Reopening:
    """The changes that a resume makes to a run's record. They share one transaction, so a kill leaves all or none."""

    def __init__(self, store: Store, context: RunContext, row: RunRow, bindings: Bindings, again: Again) -> None:
        self.store = store
        self.home = context.home
        self.row = row
        self.bindings = bindings
        self.again = again
        self.evidence = Evidence(store, self.home, row.id)
        self.notes: list[str] = []
        self.stale: list[str] = []  # NodeOutputs of nodes that a refresh redoes.
        self.tree = row.tree

    def record(self, pin: str) -> list[str]:
        self.store.clean = self.bindings.redactor.clean
        edited = self._hand_edits() if self.row.base_commit else None
        with self.store.transaction():
            if self.again.sends_back:
                self._send_back()
            changes = {"verdict": None, "result": None, "options": json.dumps(self.bindings.options.remembered())}
            update_run(self.store, self.row.id, status=RunStatus.RUNNING, pin=pin, tree=edited or self.tree, **changes)
        for path in self.stale:
            self.evidence.folder.remove(path)
        return self.notes

    def _hand_edits(self) -> str | None:
        """The edited tree, if it is to be kept.

        What a killed run left cannot be told from a person's edits, so that is set aside without asking.
        """
        row, worktree = self.row, workspace_of(self.row, self.home, self.bindings.project)
        # A run that stopped at its plan, a verification and a run on the fleet keep no worktree while they wait.
        keeps_one = self.bindings.placement.is_local and row.status != RunStatus.PLANNED and not row.is_verification
        lost = not worktree.whole and attempts_of(self.store, row.id)  # Before its first step, it had none.
        if lost and row.tree and row.status not in FINAL and keeps_one:
            self.notes.append("the worktree was lost, and is rebuilt from the last checkpoint")
        edited = send_back.edited_tree(worktree, row.tree)
        if self.again.keep_edits and not edited:
            tree = self._last_work()
            worktree.open(tree)
            update_run(self.store, row.id, tree=tree)
            raise send_back.nothing_to_keep(worktree.path)
        if edited and row.tree and not self.again.keep_edits:
            if row.status != RunStatus.RUNNING and not self.again.discard_edits:
                raise send_back.unexpected_edits(worktree, edited, row.tree)
            self.notes.append(send_back.set_edits_aside(worktree, self.evidence, edited, row.tree))
        return edited if self.again.keep_edits else None

    def _last_work(self) -> str | None:
        return self.row.salvaged if self.row.status == RunStatus.ROLLED_BACK and self.row.salvaged else self.row.tree

    def _send_back(self) -> None:
        again, self.tree = self.again, self._last_work()
        old_folder = pinned_folder(self.home, self.row.pin)
        traced = TracedMachine(self.store, self.row.id, load_plan(old_folder / MODULE))
        traced.tell("resume")
        since = SentBack(len(checks_of(self.store, self.row.id)), sent_back(self.store, self.row.id).proven_tree)
        if again.refresh:
            self._refresh(traced, old_folder)
        if again.keep_edits:
            judged_again = send_back.after_hand_edits(traced.machine, traced.starts(), self.tree)
            traced.tell("rewind", data={**judged_again.to_json(), **since._replace(by_hand=True)._asdict()})
        if again.from_node or again.note:
            rewind = (
                send_back.from_node(traced.machine, traced.starts(), again.from_node, again.note)
                if again.from_node
                else send_back.one_more_round(traced.machine, again.note or "")
            )
            asks_for_more = again.note and (rewind.tree or not again.from_node)  # Else no node will edit again.
            if asks_for_more and self.row.verdict == Verdict.PROVEN:
                since = since._replace(proven_tree=self.row.tree or "")
            traced.tell("rewind", data={**rewind.to_json(), **since._asdict()})
            self.tree = rewind.tree or self.tree
            for path, record in self.evidence.records().items():
                if (record.author or ACCEPT) == again.from_node and self.evidence.lost(path):
                    self.evidence.drop(path)
        update_run(self.store, self.row.id, salvaged=None, branch=None, commit_id=None)

    def _refresh(self, traced: TracedMachine, old_folder: Path) -> None:
        plan = self.bindings.plan
        moved = refresh(traced.machine, old_folder, plan, self.bindings.recipe, traced.starts())
        traced.move_to(plan, moved.carried)
        self.tree = moved.tree or self.tree
        self.stale = [path for path, record in self.evidence.records().items() if record.author in moved.redone]
        forget_files(self.store, self.row.id, self.stale)
        self.notes.append(f"reusing the work of {', '.join(moved.carried.done) or 'no node'}")
