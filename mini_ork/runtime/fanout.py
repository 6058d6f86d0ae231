"""Nodes that run more than once in a round.

A `partitioned` node runs once for each item of a list, and its outputs are gathered into one. A `speculative` node runs
several copies apart, and the first whose work passes the verifiers is kept.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from mini_ork.checkpoints.journal import Entry
from mini_ork.errors import Cancelled
from mini_ork.planning.form import in_order, lists_in
from mini_ork.runtime.artifact import PATCH
from mini_ork.runtime.outputs import is_json
from mini_ork.runtime.resume.skip_finished import unless_finished
from mini_ork.runtime.step_context import StepContext
from mini_ork.runtime.verifiers import examine_outside_node, record
from mini_ork.runtime.workspace import ScratchWorkspace, WorktreeWorkspace
from mini_ork.state.checks import Check
from mini_ork.state.evidence import Evidence
from mini_ork.vcs.branches import Refs
from mini_ork.vcs.repository import find_repository
from mini_ork.verify.answers import conclude
from mini_ork.workflow.outcome import Outcome, Result, failed, unverified
from mini_ork.workflow.parameters import parameter_named
from mini_ork.workflow.plan import Node, Output, Verifier

Body = Callable[[StepContext], Outcome]  # What each part runs.
_POLL_SECONDS = 0.05
_WORST_FIRST = (Result.UNVERIFIED, Result.BLOCKED, Result.FAIL, Result.VACUOUS, Result.PASS)
MAX_ITEMS = 1000
MAX_NAME_BYTES = 32_000  # A name travels in a variable, whose size the system limits.


class LinkedEvent(threading.Event):
    """An event that is also set when its parent is. Setting it leaves the parent alone."""

    def __init__(self, parent: threading.Event) -> None:
        super().__init__()
        self._parent = parent

    def is_set(self) -> bool:
        return super().is_set() or self._parent.is_set()

    def wait(self, timeout: float | None = None) -> bool:
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.is_set() and (left := end - time.monotonic()) > 0:
            super().wait(min(left, _POLL_SECONDS))
        return self.is_set()


class FanOutPart(StepContext):
    """One item or copy. It has its own journal, outputs and cancel event."""

    def __init__(self, whole: StepContext, number: int, title: str, variables: Mapping[str, str]) -> None:
        super().__init__(whole.session, whole.start, str(number))
        self.whole = whole
        self.title = title
        self.cancel = LinkedEvent(whole.cancel)
        self.folder = f"{parts_folder(whole)}/{number}"
        self.variables = {**variables, "MINI_ORK_OUTPUT_DIR": str(self.session.run_dir / self.folder)}

    def prepare(self, node: Node) -> Node:
        outputs = tuple(output._replace(path=self.place(output.path)) for output in node.outputs)
        return node._replace(outputs=outputs, env={**node.env, **self.variables})

    def place(self, path: str) -> str:
        """Where this part keeps the node's output of that path."""
        return f"{self.folder}/{path}"

    def run(self, body: Body) -> Outcome:
        with self.session.bindings.part_slots:
            return self.unless_stopped(lambda: body(self))

    def unless_stopped(self, work: Callable[[], Outcome]) -> Outcome:
        """Do the work. Cancelled is raised only if the whole step was cancelled, and not this part alone."""
        try:
            if self.cancel.is_set():
                raise Cancelled
            return self.guarded(work)
        except Cancelled:
            if self.whole.cancel.is_set():
                raise
            return unverified("cancelled", "it was stopped")


P = TypeVar("P", bound=FanOutPart)


class Item(FanOutPart):
    """One item of a partitioned node."""

    def __init__(self, whole: StepContext, number: int, key: str, value: Any) -> None:
        self.key = value[key] if isinstance(value, dict) and key in value else value
        self.label = self.key if isinstance(self.key, str) else json.dumps(self.key, ensure_ascii=False)
        super().__init__(whole, number, f"item {number} ({' '.join(self.label.split())[:60]})", {})
        self.value = value
        self.variables |= {
            "MINI_ORK_ITEM": self.label,
            "MINI_ORK_ITEM_FILE": str(self.session.run_dir / self.evidence_path("item.json")),
        }

    def prepare(self, node: Node) -> Node:
        self.evidence.write(self.evidence_path("item.json"), json.dumps(self.value))
        self.evidence.folder.make_parents(self.place("output"))
        return super().prepare(node)


class Copy(FanOutPart):
    """One copy of a speculative node.

    Copies are judged one at a time, each with its outputs at the node's own paths, where verifiers look for them.
    """

    asks_people = False  # Changed expectations wait until a copy has won, and its work is judged as the run's.

    def __init__(self, whole: StepContext, number: int, node: Node) -> None:
        super().__init__(whole, number, f"copy {number}", {"MINI_ORK_COPY": str(number)})
        self.node = node
        self.passed = -1  # How many verifiers its work got past.
        self._tree = self.journal.named("tree")
        self._judgement = self.journal.named("judgement")

    @property
    def won(self) -> bool:
        """Whether it passed in an earlier process, which died before it could keep the work."""
        return bool(self._judgement.recorded == Result.PASS)

    def open_scratch(self, stack: ExitStack, main: WorktreeWorkspace, pin: Callable[[str], bool]) -> None:
        checkout = stack.enter_context(main.worktree.scratch(self._tree.recorded or main.tree))
        self.workspace = ScratchWorkspace(main.worktree, checkout, pin)

    def write_patch(self) -> None:
        """The run's patch shows a copy's work only while that is judged."""

    def record(self, entry: Entry, value: object) -> None:
        """Journal the value and the copy's tree, which does not become the run's checkpoint."""
        with self.session.store.transaction():
            entry.record(value)
            self._tree.record(self.workspace.tree)

    def present(self) -> None:
        """Put this copy's outputs and patch where the node's own belong."""
        for output in self.node.outputs:
            copy_output(self.evidence, self.place(output.path), output.path, self.name)
        if self.node.edits:
            self.evidence.write(PATCH, self.workspace.diff())

    def judge(self, verifiers: tuple[Verifier, ...]) -> Outcome:
        self.present()
        results = []
        for verifier in verifiers:
            outcome = self._examined(verifier)
            results.append((self.session.bindings.bound(verifier).contract, outcome))
            if outcome.stops:
                break
        self.passed = sum(not outcome.stops for _, outcome in results)
        verdict = conclude(results)
        self._judgement.record(verdict.result)
        return verdict._replace(source="")

    def _examined(self, verifier: Verifier) -> Outcome:
        return unless_finished(self, lambda entry: record(self, verifier, *examine_outside_node(self, verifier, entry)))


def parts_folder(step: StepContext) -> str:
    return f"{step.evidence_folder}/parts"


@contextmanager
def in_parallel(parts: Sequence[P], body: Body) -> Iterator[dict[Future[Outcome], P]]:
    """Start the parts. Leaving the block stops those still at work, and waits until their calls are charged."""
    with ThreadPoolExecutor(parts[0].session.bindings.jobs) as pool:
        try:
            yield {pool.submit(copy_context().run, part.run, body): part for part in parts}
        finally:
            for part in parts:
                part.cancel.set()


def combined(outcomes: Mapping[P, Outcome]) -> Outcome:
    """The worst outcome, with the findings of all. UNVERIFIED outranks FAIL, so that a resume finishes the round."""
    worst = min(outcomes.values(), key=lambda outcome: _WORST_FIRST.index(outcome.result))
    unpassed = {part.title: each for part, each in outcomes.items() if each.result is not Result.PASS}
    return worst._replace(
        detail="\n\n".join(f"{title}: {each.detail or each.reason}" for title, each in unpassed.items()), digest=""
    )


def recorded_under(evidence: Evidence, name: str) -> list[str]:
    """The recorded file of that name, or those in the folder of that name."""
    if evidence.record_of(name):
        return [name]
    return sorted(path for path in evidence.records() if path.startswith(f"{name.rstrip('/')}/"))


def drop_under(evidence: Evidence, name: str) -> None:
    for path in recorded_under(evidence, name):
        evidence.drop(path)


def copy_output(evidence: Evidence, source: str, target: str, author: str) -> None:
    drop_under(evidence, target)
    for path in recorded_under(evidence, source):
        evidence.write(target.rstrip("/") + path.removeprefix(source.rstrip("/")), evidence.read(path) or b"", author)


def run_each(step: StepContext, entry: Entry, node: Node, body: Body) -> Outcome:
    """Run a partitioned node. Its list is journalled, so that a resume works on the same items."""
    key = parameter_named(node.partition_key) or node.partition_key or ""
    listed = entry.named("items")
    values = listed.recorded
    if values is None:
        values = next(_lists(step, node, key), None)
        if values is None:
            return failed("missing_list", f'neither the inputs of {node.name} nor the plan hold a list under "{key}"')
        if len(values) > MAX_ITEMS:
            return failed("too_many_items", f'"{key}" has {len(values):,} items, and the limit is {MAX_ITEMS:,}')
        listed.record(values)
    items = [Item(step, number, key, value) for number, value in enumerate(values, 1)]
    bad = [x for x in items if "\0" in x.label or len(x.label.encode(errors="replace")) > MAX_NAME_BYTES]
    if bad:
        return failed("bad_item", f'item {bad[0].item} of "{key}" holds a NUL or more than {MAX_NAME_BYTES:,} bytes')
    _drop_surplus(step, len(items))
    outcomes = _in_turn(items, body) if node.edits or not items else _at_once(items, body)
    outcome = combined(outcomes) if items else _empty(node, key)
    if outcome.result not in (Result.UNVERIFIED, Result.BLOCKED):
        for output in node.outputs:
            _gather(step, key, output, outcomes)
        if node.verifier:  # With no digest, so `accept` never takes it for a check of the whole artifact.
            step.session.add_check(Check(step.name, step.round, "", node.verifier.name, outcome, {}))
    return outcome


def run_race(step: StepContext, entry: Entry, node: Node, body: Body, verifiers: tuple[Verifier, ...]) -> Outcome:
    """Run a speculative node, and keep the first copy that passes, or else the one that got furthest."""
    copies = [Copy(step, number, node) for number in range(1, node.copies + 1)]
    copies = [copy for copy in copies if copy.won] or copies
    begun = entry.named("begun")
    if not begun.recorded:
        _seed_outputs(step, node, copies)
        begun.record(True)
    with ExitStack() as stack:
        if node.edits and isinstance(step.workspace, WorktreeWorkspace):
            stack.callback(step.write_patch)
            pin = _pinner(step)
            for copy in copies:
                copy.open_scratch(stack, step.workspace, pin)
        return _keep_best(step, node, _first_to_pass(copies, body, verifiers))


def clear_copies(step: StepContext) -> None:
    """Remove the copies' outputs once the race is recorded. Their prompts, replies and results stay as evidence."""
    drop_under(step.evidence, parts_folder(step))


def _empty(node: Node, key: str) -> Outcome:
    return Outcome(Result.VACUOUS if node.checks else Result.PASS, "no_items", f'the list under "{key}" is empty')


def _lists(step: StepContext, node: Node, key: str) -> Iterator[list[Any]]:
    session = step.session
    if parameter_named(node.partition_key):
        if isinstance(given := session.options.parameters.get(key), list):
            yield given
        return
    names = (*(each.path for each in node.inputs), session.plan_name)
    for name in names:
        if name not in (output.path for output in node.outputs) and not (node.prompt and session.bindings.hides(name)):
            document = _parsed(session.evidence.text(name) or "")
            yield from lists_in(in_order(document) if name == session.plan_name else document, key)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _drop_surplus(step: StepContext, count: int) -> None:
    """Remove the outputs left by an earlier round that had more items."""
    evidence, folder = step.evidence, parts_folder(step)
    for path in recorded_under(evidence, folder):
        if int(path.removeprefix(f"{folder}/").partition("/")[0]) > count:
            evidence.drop(path)


def _in_turn(items: list[Item], body: Body) -> dict[Item, Outcome]:
    """Run items one by one. Each builds on the tree before it, so none starts after one that a resume must finish."""
    outcomes = {}
    for item in items:
        outcomes[item] = item.run(body)
        if outcomes[item].result in (Result.UNVERIFIED, Result.BLOCKED):
            break
    return outcomes


def _at_once(items: list[Item], body: Body) -> dict[Item, Outcome]:
    with in_parallel(items, body) as running:
        return {item: future.result() for future, item in running.items()}


def _gather(step: StepContext, key: str, output: Output, outcomes: dict[Item, Outcome]) -> None:
    evidence = step.evidence
    texts = {item: evidence.text(item.place(output.path)) for item in outcomes}
    drop_under(evidence, output.path)
    if any(text is None and recorded_under(evidence, item.place(output.path)) for item, text in texts.items()):
        for item in outcomes:
            copy_output(evidence, item.place(output.path), f"{output.path.rstrip('/')}/{item.item}", step.name)
    elif is_json(output):
        rows = [
            {"result": outcomes[x].result, "output": text and _parsed(text), key: x.key} for x, text in texts.items()
        ]
        evidence.write(output.path, json.dumps({"items": rows}, indent=2, ensure_ascii=False) + "\n", step.name)
    else:
        sections = (f"## {item.title}\n\n{(text or '').strip()}\n" for item, text in texts.items())
        evidence.write(output.path, "\n".join(sections), step.name)


def _seed_outputs(step: StepContext, node: Node, copies: list[Copy]) -> None:
    """Give each copy the outputs that the last round kept."""
    for copy in copies:
        step.evidence.folder.make_parents(copy.place("output"))
        for output in node.outputs:
            copy_output(step.evidence, output.path, copy.place(output.path), step.name)


def _pinner(step: StepContext) -> Callable[[str], bool]:
    """Keeps the copies' trees from git's garbage collection while the run waits for a resume."""
    row, turn = step.session.row, threading.Lock()
    refs = Refs(find_repository(step.session.project_dir), row.id, row.base_commit or "")

    def pin(tree: str) -> bool:
        with turn:
            refs.pin(tree)
        return True

    return pin


def _first_to_pass(copies: list[Copy], body: Body, verifiers: tuple[Verifier, ...]) -> dict[Copy, Outcome]:
    """The winner alone, or else every copy, in order."""
    outcomes = {}
    with in_parallel(copies, body) as running:
        for future in as_completed(running):
            copy, made = running[future], future.result()
            outcomes[copy] = made if made.stops else _judged(copy, verifiers)
            if outcomes[copy].result is Result.PASS:
                return {copy: made._replace(detail=f"kept {copy.title}", digest="")}
    return {copy: outcomes[copy] for copy in copies}


def _judged(copy: Copy, verifiers: tuple[Verifier, ...]) -> Outcome:
    return copy.unless_stopped(lambda: copy.judge(verifiers))


def _keep_best(step: StepContext, node: Node, outcomes: dict[Copy, Outcome]) -> Outcome:
    best = max(outcomes, key=lambda copy: (not outcomes[copy].stops, copy.passed))
    outcome = combined(outcomes) if outcomes[best].stops else outcomes[best]
    if outcome.result in (Result.UNVERIFIED, Result.BLOCKED):
        return outcome
    best.present()
    if node.edits:
        step.take_tree(best.workspace.tree)
    if outcome.stops:
        return outcome._replace(detail=f"No copy passed; {best.title} is kept.\n\n{outcome.detail}")
    return outcome
