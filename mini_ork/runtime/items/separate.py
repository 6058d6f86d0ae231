"""Run items that stand alone: side by side, and then merged in the order of the list.

The merged tree becomes the run's work only when every item has an answer. Until then all is in the items' journals,
so a resume repeats the merges and none of the work.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from mini_ork.checkpoints.journal import Entry
from mini_ork.runtime.fanout import Body, in_parallel, pinner
from mini_ork.runtime.items.history import ItemState
from mini_ork.runtime.items.item import SeparateItem
from mini_ork.runtime.step_context import StepContext
from mini_ork.state.traces import last_rounds_of_items
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.trees import Conflict, carry
from mini_ork.wording import first_few
from mini_ork.workflow.items import CANNOT_UNDO, is_trouble
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, Result
from mini_ork.workflow.plan import Node


class SeparateItems:
    """One round of a node whose items stand alone. `earlier` has the states that the last round left, by number."""

    def __init__(
        self, step: StepContext, entry: Entry, node: Node, body: Body, earlier: Mapping[str, ItemState]
    ) -> None:
        self._step = step
        self._node = node
        self._body = body
        self._earlier = earlier
        self._tree = step.workspace.tree  # With the items that are merged so far.
        rounds = entry.named("rounds")
        self._rounds_used: dict[str, int] = rounds.recorded
        if self._rounds_used is None:
            self._rounds_used = last_rounds_of_items(step.session.store, step.session.row.id, step.name)
            rounds.record(self._rounds_used)

    def run(self, values: list[Any]) -> dict[str, ItemState]:
        """Each item's state, by number. After trouble some are missing, and the run's work is as it was."""
        items = [SeparateItem(self._step, number, self._node, value) for number, value in enumerate(values, 1)]
        free = [item for item in items if not self._builds_on_others(item)]
        outcomes: dict[SeparateItem, Outcome] = {}
        if free:
            with in_parallel(free, self._first_try) as running:
                outcomes = {item: future.result() for future, item in running.items()}
        if any(map(is_trouble, outcomes.values())):
            return {item.item: ItemState(outcome, {}) for item, outcome in outcomes.items()}
        states = {}
        for item in items:
            states[item.item] = self._settle(item, outcomes.get(item))
            if is_trouble(states[item.item].outcome):
                return states
        if self._tree != self._step.workspace.tree:
            self._step.take_tree(self._tree)
        return states

    def _builds_on_others(self, item: SeparateItem) -> bool:
        """A plan's step that depends on earlier ones needs their edits."""
        return self._node.edits and isinstance(item.value, dict) and bool(item.value.get("depends_on"))

    def _first_try(self, item: SeparateItem) -> Outcome:
        earlier, used = self._earlier.get(item.item), self._rounds_used.get(item.item, 0)
        if earlier is None or not earlier.stands:
            # The node's own failure holds the findings of every item, so this one gets its share instead.
            findings = tuple(each for each in self._step.start.findings if each.source != item.name)
            findings += (earlier.outcome,) if earlier and earlier.outcome.stops else ()
        elif earlier.outcome.stops or not earlier.merges or earlier.merges[-1][1] == self._tree:
            return earlier.outcome
        else:
            checked = item.check_on(self._tree, used)
            if checked.result is not Result.FAIL:
                return checked if checked.stops else earlier.outcome
            findings = (checked,)
        return item.work(self._body, self._tree, used + 1, findings)

    def _settle(self, item: SeparateItem, outcome: Outcome | None) -> ItemState:
        """Merge an item that passed. One that conflicts, or fails its checks once merged, is done again on top."""
        before, done = self._tree, item
        # The item's cancel event was set when the items that ran side by side had ended.
        item = SeparateItem(self._step, int(done.item), self._node, done.value)
        if outcome is None:
            outcome, done = item.run(partial(self._first_try, item)), item
        earlier = self._earlier.get(item.item, ItemState(outcome, {}))
        if not done.has_worked:
            return earlier._replace(outcome=outcome)
        if self._node.edits and not outcome.stops:
            outcome = item.run(partial(self._merge, item, done, outcome))
        if outcome.result is Result.FAIL:
            return self._undo(earlier._replace(outcome=outcome, outputs=item.outputs()))
        merged = [(before, self._tree)] if self._tree != before else []
        return ItemState(outcome, item.outputs(), [*earlier.merges, *merged])

    def _undo(self, state: ItemState) -> ItemState:
        """Take out what a failed item had merged in the node's earlier rounds."""
        tree, outcome = self._tree, state.outcome
        try:
            for before, after in reversed(state.merges):
                tree = self._carry(after, before, tree)
        except Conflict as conflict:
            why = f"Its earlier edits cannot be undone: other work builds on them in {first_few(conflict.paths, 3)}."
            return state._replace(outcome=outcome._replace(reason=CANNOT_UNDO, detail=f"{outcome.detail}\n{why}"))
        self._tree = tree
        return state._replace(merges=())

    def _carry(self, old: str, new: str, onto: str) -> str:
        tree = carry(find_repository(self._step.session.project_dir), old, new, onto, "", "")
        pinner(self._step)(tree)
        return tree

    def _merge(self, item: SeparateItem, done: SeparateItem, outcome: Outcome) -> Outcome:
        made = done.workspace.tree
        findings: tuple[Outcome, ...] = ()
        try:
            merged = self._carry(done.before, made, self._tree)
        except Conflict as conflict:
            why = f"conflicts with earlier items in {first_few(conflict.paths, 3)}"
        else:
            checked = SUCCEEDED if merged == made else item.check_on(merged, done.round)
            if is_trouble(checked):
                return checked
            if not checked.stops:
                self._tree = merged
                return outcome
            why, findings = f"fails {checked.source} together with earlier items", (checked,)
        item.session.say(f"{item.name}: {item.title} {why}, and is done again on top of them")
        outcome = item.work(self._body, self._tree, done.round + 1, findings)
        if not outcome.stops:
            self._tree = self._carry(item.before, item.workspace.tree, self._tree)
        return outcome
