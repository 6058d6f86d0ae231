"""`speculative`: copies of a node work apart, and the first whose work passes the verifiers is kept.

They are judged one at a time, each with its outputs in the node's own places, where verifiers look for them.
"""

import threading
from collections.abc import Callable
from concurrent.futures import as_completed
from contextlib import ExitStack

from mini_ork.checkpoints.journal import Entry
from mini_ork.runtime.artifact import PATCH
from mini_ork.runtime.desk import ScratchDesk, WorktreeDesk
from mini_ork.runtime.live import LiveRun
from mini_ork.runtime.parts import Part, copy_output, drop_under, parts_folder, side_by_side, together
from mini_ork.runtime.verifying import examine_aside, record
from mini_ork.vcs.refs import Refs
from mini_ork.vcs.repository import find_repository
from mini_ork.verify.chain import conclude
from mini_ork.workflow.outcome import Outcome, Result
from mini_ork.workflow.plan import Node, StepFunction, Verifier


class Copy(Part):
    asks_people = False  # Changed expectations wait until a copy has won, and its work is judged as the run's.

    def __init__(self, whole: LiveRun, number: int, node: Node) -> None:
        super().__init__(whole, number, f"copy {number}", {"MINI_ORK_COPY": str(number)})
        self.node = node
        self.passed = -1  # How many verifiers its work got past.
        self._tree = self._calls.named("tree")
        self._judgement = self._calls.named("judgement")

    @property
    def won(self) -> bool:
        """In an earlier process, which died before it could keep the work."""
        return bool(self._judgement.recorded == Result.PASS)

    def set_apart(self, stack: ExitStack, main: WorktreeDesk, pin: Callable[[str], bool]) -> None:
        checkout = stack.enter_context(main.workspace.scratch(self._tree.recorded or main.tree))
        self.desk = ScratchDesk(main.workspace, checkout, pin)

    def write_patch(self) -> None:
        """The run's patch shows a copy's work only while that is judged."""

    def record(self, entry: Entry, value: object) -> None:
        """Its tree is no checkpoint of the run."""
        with self.session.store.transaction():
            entry.record(value)
            self._tree.record(self.desk.tree)

    def present(self) -> None:
        for output in self.node.outputs:
            copy_output(self.session.evidence, self.place(output.path), output.path, self.name)
        if self.node.edits:
            self.session.evidence.write(PATCH, self.desk.diff())

    def judge(self, verifiers: tuple[Verifier, ...]) -> Outcome:
        self.present()
        results = []
        for verifier in verifiers:
            results.append((self.session.bindings.bound(verifier).contract, outcome := self._examined(verifier)))
            if outcome.stops:
                break
        self.passed = sum(not outcome.stops for _, outcome in results)
        self._judgement.record((verdict := conclude(results)).result)
        return verdict._replace(source="")

    def _examined(self, verifier: Verifier) -> Outcome:
        return self._journalled(lambda entry: record(self, verifier, *examine_aside(self, verifier, entry)))


def run_race(run: LiveRun, entry: Entry, node: Node, body: StepFunction, verifiers: tuple[Verifier, ...]) -> Outcome:
    copies = [Copy(run, number, node) for number in range(1, node.copies + 1)]
    copies = [copy for copy in copies if copy.won] or copies
    if not (begun := entry.named("begun")).recorded:
        _hand_out(run, node, copies)
        begun.record(True)
    with ExitStack() as stack:
        if node.edits and isinstance(run.desk, WorktreeDesk):
            stack.callback(run.write_patch)
            pin = _pinner(run)
            for copy in copies:
                copy.set_apart(stack, run.desk, pin)
        return _keep_best(run, node, _first_to_pass(copies, body, verifiers))


def clear_copies(run: LiveRun) -> None:
    """Once the race is on record. Their prompts, replies and results stay as evidence."""
    drop_under(run.session.evidence, parts_folder(run))


def _hand_out(run: LiveRun, node: Node, copies: list[Copy]) -> None:
    """Each starts from the attempt that the last round kept."""
    for copy in copies:
        run.session.evidence.folder.make_parents(copy.place("output"))
        for output in node.outputs:
            copy_output(run.session.evidence, output.path, copy.place(output.path), run.name)


def _pinner(run: LiveRun) -> Callable[[str], bool]:
    """Keeps the copies' trees from git's garbage collection while the run waits for a resume."""
    row, turn = run.session.row, threading.Lock()
    refs = Refs(find_repository(run.session.project_dir), row.id, row.base_commit or "")

    def pin(tree: str) -> bool:
        with turn:
            refs.pin(tree)
        return True

    return pin


def _first_to_pass(copies: list[Copy], body: StepFunction, verifiers: tuple[Verifier, ...]) -> dict[Copy, Outcome]:
    """The winner alone, or else every copy, in order."""
    outcomes = {}
    with side_by_side(copies, body) as playing:
        for future in as_completed(playing):
            copy, made = playing[future], future.result()
            outcomes[copy] = made if made.stops else _judged(copy, verifiers)
            if outcomes[copy].result is Result.PASS:
                return {copy: made._replace(detail=f"kept {copy.title}", digest="")}
    return {copy: outcomes[copy] for copy in copies}


def _judged(copy: Copy, verifiers: tuple[Verifier, ...]) -> Outcome:
    return copy.unless_stopped(lambda: copy.judge(verifiers))


def _keep_best(run: LiveRun, node: Node, outcomes: dict[Copy, Outcome]) -> Outcome:
    best = max(outcomes, key=lambda copy: (not outcomes[copy].stops, copy.passed))
    outcome = together(outcomes) if outcomes[best].stops else outcomes[best]
    if outcome.result in (Result.UNVERIFIED, Result.BLOCKED):
        return outcome
    best.present()
    if node.edits:
        run.take_tree(best.desk.tree)
    if outcome.stops:
        return outcome._replace(detail=f"No copy passed; {best.title} is kept.\n\n{outcome.detail}")
    return outcome
