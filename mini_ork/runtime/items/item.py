"""The context in which one item runs: in the run's workspace, or apart with checks and rounds of its own."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mini_ork.checkpoints.journal import Entry
from mini_ork.runtime.fanout import (
    Body,
    FanOutPart,
    pinner,
    recorded_under,
)
from mini_ork.runtime.resume.skip_finished import unless_finished
from mini_ork.runtime.step_context import StepContext
from mini_ork.runtime.verifiers import examine, record
from mini_ork.runtime.workspace import ScratchWorkspace, WorktreeWorkspace
from mini_ork.state.evidence import digest_of
from mini_ork.workflow.items import is_trouble, item_label, item_verdict, run_rounds
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import Input, Node, Verifier


class Item(FanOutPart):
    """One item of a partitioned node."""

    def __init__(self, whole: StepContext, number: int, key: str, value: Any) -> None:
        self.key = value[key] if isinstance(value, dict) and key in value else value
        self.label = item_label(key, value)
        super().__init__(whole, number, f"item {number} ({' '.join(self.label.split())[:60]})", {})
        self.value = value
        self.variables["MINI_ORK_ITEM"] = self.label

    def begin_round(self, round: int, findings: tuple[Outcome, ...]) -> None:
        """From here on, its calls belong to that round and see those findings."""
        self.start = self.start._replace(round=round, findings=findings, would_retry=lambda _: False)
        self.round = round
        self.journal = self.session.journal.enter(self.name, round, self.item)

    def prepare(self, node: Node) -> Node:
        path = self.evidence_path("item.json")
        self.variables["MINI_ORK_ITEM_FILE"] = str(self.session.run_dir / path)
        self.evidence.write(path, json.dumps(self.value))
        self.evidence.folder.make_parents(self.place("output"))
        return super().prepare(node)

    def outputs(self) -> dict[str, str]:
        """The digest of each file that it has written, by the path that the node declares."""
        prefix, records = f"{self.folder}/", self.evidence.records().items()
        return {path.removeprefix(prefix): record.digest for path, record in records if path.startswith(prefix)}


class SeparateItem(Item):
    """An item that stands alone. One that edits has its own checkout, and changes the run's work only by a merge."""

    def __init__(self, whole: StepContext, number: int, node: Node, value: Any) -> None:
        super().__init__(whole, number, node.partition_key or "", value)
        self.node = node
        self.has_worked = False
        self.before = ""  # The tree that its work started from.

    def write_patch(self) -> None:
        """The run's patch shows an item's work only once that is merged."""

    def record(self, entry: Entry, value: object) -> None:
        """Journal the value and the item's tree, which does not become the run's checkpoint."""
        with self.session.store.transaction():
            entry.record(value)
            self.journal.named("tree").record(self.workspace.tree)

    def digest(self) -> str:
        """Of this item's work alone, so that what other items do meanwhile makes no difference."""
        return digest_of(json.dumps([self.workspace.tree, self.outputs()], sort_keys=True).encode())

    def work(self, body: Body, tree: str, first_round: int, findings: tuple[Outcome, ...]) -> Outcome:
        """Do the item's rounds, starting from that tree."""
        self.begin_round(first_round, findings)
        self.has_worked = True
        start = self.journal.named("start")
        self.before = start.recorded or tree
        start.record(self.before)

        def attempt(earlier: int, findings: tuple[Outcome, ...]) -> Outcome:
            self.begin_round(first_round + earlier, findings)
            if self.workspace is not self.whole.workspace:
                self.workspace.tree = self.journal.named("tree").recorded or self.workspace.tree
                self.workspace.reset()
            return unless_finished(self, lambda entry: self._attempt(body, entry), name="round")

        with self._own_checkout():
            return run_rounds(self.node, attempt, findings)

    def check_on(self, tree: str, round: int) -> Outcome:
        """Run its verifiers on a tree that holds other work besides its own."""
        self.begin_round(round, ())
        if isinstance(self.workspace, WorktreeWorkspace):
            self.workspace = WorktreeWorkspace(self.workspace.worktree, tree)
        return self._check(self.journal.named(f"on {tree}"))

    def _attempt(self, body: Body, entry: Entry) -> Outcome:
        outcome = body(self)
        if not outcome.stops and (checked := self._check(entry)).stops:
            outcome = checked
        return outcome._replace(digest=self.digest(), source=outcome.source or self.name)

    def _check(self, entry: Entry) -> Outcome:
        node, results = self.prepare(self.node), []
        shown = (output for output in node.outputs if output.visibility != "system_only")
        inputs = tuple(Input(output.name, node.name, output.path) for output in shown)
        host = Node(node.name, "verifier", env=node.env, inputs=inputs)
        for verifier in node.item_verifiers:
            outcome = self._examined(verifier, host, entry.named(verifier.name))
            results.append((self.session.bindings.bound(verifier).contract, outcome))
            if outcome.stops:
                break
        return item_verdict(results)

    def _examined(self, verifier: Verifier, host: Node, entry: Entry) -> Outcome:
        if entry.recorded:
            return Outcome.from_json(entry.recorded)
        # What the contract will find again on the whole is put to a person then, once.
        self.asks_people = verifier not in self.session.plan.contract.verifiers
        outcome = record(self, verifier, *examine(self, verifier, host, entry))
        self.evidence.require_intact(recorded_under(self.evidence, self.folder))
        if not is_trouble(outcome):
            entry.record(outcome.to_json())
        return outcome

    @contextmanager
    def _own_checkout(self) -> Iterator[None]:
        main = self.whole.workspace
        if not (self.node.edits and isinstance(main, WorktreeWorkspace)):
            yield
            return
        pin = pinner(self)
        pin(self.before)
        with main.worktree.scratch(self.before) as checkout:
            self.workspace = ScratchWorkspace(main.worktree, checkout, pin)
            yield
