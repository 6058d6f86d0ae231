"""What a partitioned node remembers from one round to the next, so that finished items are not run again."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mini_ork.checkpoints.journal import Entry
from mini_ork.runtime.fanout import (
    drop_under,
)
from mini_ork.runtime.items.item import Item
from mini_ork.runtime.step_context import StepContext
from mini_ork.runtime.workspace import WorktreeWorkspace
from mini_ork.state.evidence import digest_of
from mini_ork.state.notes import NOTE
from mini_ork.state.traces import calls_of_earlier_rounds
from mini_ork.vcs.trees import Conflict, carry
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import Node


class ItemState(NamedTuple):
    """How an item ended."""

    outcome: Outcome
    outputs: dict[str, str]  # Each file's digest.
    merges: Sequence[Sequence[str]] = ()  # The trees before and after each merge of its edits, oldest first.
    stands: bool = False  # It need not run in this round.

    def to_json(self) -> list[Any]:
        return [self.outcome.to_json(), *self[1:]]

    @classmethod
    def from_json(cls, data: list[Any]) -> "ItemState":
        return cls(Outcome.from_json(data[0]), *data[1:])


class History:
    """The states of a node's items. An item is known by its value, since its place in the list may change."""

    def __init__(self, step: StepContext, entry: Entry, node: Node, items: Sequence[Item]) -> None:
        self._step = step
        self._entry = entry
        self._node = node
        self._ended = step.journal.named("item states")
        self._items = dict(zip(_identities(items), items, strict=True))

    def recall(self) -> dict[str, ItemState]:
        """By item number, the states that still apply. The choice is journalled, since a resume finds other files."""
        if self._step.round == 1:
            return {}
        choice = self._entry.named("recalled")
        if choice.recorded is not None:
            return {number: ItemState.from_json(state) for number, state in choice.recorded.items()}
        earlier = self._earlier()
        states = {item.item: earlier[name] for name, item in self._items.items() if name in earlier}
        if self._node.items_stand_alone:
            for item in self._items.values():
                self._restore(item, states[item.item].outputs if item.item in states else {})
        choice.record({number: state.to_json() for number, state in states.items()})
        return states

    def keep(self, states: Mapping[str, ItemState], outcome: Outcome) -> None:
        named = {name: states[item.item].to_json() for name, item in self._items.items()}
        self._ended.record({"basis": self._basis(), "failed": outcome.stops, "states": named})

    def _earlier(self) -> dict[str, ItemState]:
        step, findings = self._step, self._step.start.findings
        place = (step.name, step.round, "")
        rounds = calls_of_earlier_rounds(step.session.store, step.session.row.id, place, self._ended.position)
        if not rounds:
            return {}
        last = rounds[max(rounds)]
        by_a_person = step.start.by_hand or any(each.reason == NOTE for each in findings)
        holds = bool(findings) and not by_a_person and last["basis"] == self._basis()
        if not (self._node.items_stand_alone or (holds and last["failed"] and self._retries_itself())):
            return {}
        states = {}
        for name, data in last["states"].items():
            state = ItemState.from_json(data)
            merges = [merge for merge in state.merges if not self._was_undone(*merge)]
            holds &= len(merges) == len(state.merges)
            states[name] = state._replace(merges=merges)
        # The items that made the node fail run again. Those that `keep_others` left out stay out.
        due = {name for name, state in states.items() if not holds or (last["failed"] and state.outcome.stops)}
        return {name: state._replace(stands=name not in due) for name, state in states.items()}

    def _retries_itself(self) -> bool:
        start = self._step.start
        return len(start.findings) == 1 and {loop.target for loop in start.step.on_failure.retries} == {self._step.name}

    def _basis(self) -> str:
        """A digest of what the items worked from, besides their own values."""
        step, node = self._step, self._node
        if node.items_stand_alone and node.edits:  # Its work is in the tree, where it is checked again.
            return ""
        authors = step.session.plan.upstream([step.name]) - {step.name}
        files = {path: each.digest for path, each in step.evidence.records().items() if each.author in authors}
        return digest_of(json.dumps([step.workspace.tree, files], sort_keys=True).encode())

    def _was_undone(self, before: str, after: str) -> bool:
        """Whether that change is gone from the tree, as after `--from`."""
        workspace = self._step.workspace
        if not isinstance(workspace, WorktreeWorkspace):
            return False
        try:
            again = carry(workspace.worktree.repository, before, after, workspace.tree, "", "")
        except Conflict:  # Later work has changed the same lines.
            return False
        return again != workspace.tree

    def _restore(self, item: Item, outputs: Mapping[str, str]) -> None:
        if item.outputs() != outputs:
            drop_under(item.evidence, item.folder)
            for path, digest in outputs.items():
                if (content := item.evidence.copy_of(digest)) is not None:
                    item.evidence.write(item.place(path), content, item.name)


def _identities(items: Sequence[Item]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for item in items:
        digest = digest_of(json.dumps(item.value, sort_keys=True).encode())
        seen[digest] += 1
        yield f"{digest} {seen[digest]}"
