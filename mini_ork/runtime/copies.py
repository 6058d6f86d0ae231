"""A `speculative` node runs several copies apart, and the first whose work passes the verifiers is kept."""

from collections.abc import Callable
from concurrent.futures import as_completed
from contextlib import ExitStack

from mini_ork.checkpoints.journal import Entry
from mini_ork.runtime.fanout import Body, FanOutPart, copy_output, drop_under, in_parallel, parts_folder, pinner
from mini_ork.runtime.resume.skip_finished import unless_finished
from mini_ork.runtime.step_context import StepContext
from mini_ork.runtime.verifiers import examine_outside_node, record
from mini_ork.runtime.workspace import ScratchWorkspace, WorktreeWorkspace
from mini_ork.verify.answers import conclude
from mini_ork.workflow.items import combined
from mini_ork.workflow.outcome import Outcome, Result
from mini_ork.workflow.plan import Node, Verifier
from mini_ork.workflow.work import PATCH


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
            pin = pinner(step)
            for copy in copies:
                copy.open_scratch(stack, step.workspace, pin)
        return _keep_best(step, node, _first_to_pass(copies, body, verifiers))


def clear_copies(step: StepContext) -> None:
    """Remove the copies' outputs once the race is recorded. Their prompts, replies and results stay as evidence."""
    drop_under(step.evidence, parts_folder(step))


def _seed_outputs(step: StepContext, node: Node, copies: list[Copy]) -> None:
    """Give each copy the outputs that the last round kept."""
    for copy in copies:
        step.evidence.folder.make_parents(copy.place("output"))
        for output in node.outputs:
            copy_output(step.evidence, output.path, copy.place(output.path), step.name)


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
    outcome = (
        combined({copy.title: each for copy, each in outcomes.items()}) if outcomes[best].stops else outcomes[best]
    )
    if outcome.result in (Result.UNVERIFIED, Result.BLOCKED):
        return outcome
    best.present()
    if node.edits:
        step.take_tree(best.workspace.tree)
    if outcome.stops:
        return outcome._replace(detail=f"No copy passed; {best.title} is kept.\n\n{outcome.detail}")
    return outcome
