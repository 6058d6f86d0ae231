"""Run one step of a plan: call its compiled function with a `Run` that does each call for real."""

from __future__ import annotations

from collections.abc import Callable

from mini_ork.checkpoints.journal import Entry
from mini_ork.errors import Cancelled
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.resume.skip_finished import unless_finished
from mini_ork.runtime.session import Session, WatchedCall
from mini_ork.runtime.step_context import StepContext
from mini_ork.secrets.redaction import files_adding_keys
from mini_ork.wording import first_few
from mini_ork.workflow.machine import Start
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, Result, failed
from mini_ork.workflow.plan import Condition, Contract, Gate, Node, StepFunction, Verifier


def perform(session: Session, start: Start, overdue: WatchedCall | None = None) -> Outcome:
    """Run a step's function, and redact secrets from its outcome. It raises only Cancelled and LeftBehind.

    `overdue` is the step's first call, if another thread made it and never came back.
    """
    step = StepContext(session, start)
    session.in_flight[step.name] = step.cancel
    try:
        if session.stopping.is_set():
            raise Cancelled
        outcome = step.guarded(lambda: _with_digest(step, start.step.function(LiveRun(step, overdue))))
    finally:
        if session.in_flight.get(step.name) is step.cancel:
            del session.in_flight[step.name]
    redact = session.bindings.redactor.clean
    return outcome._replace(reason=redact(outcome.reason), detail=redact(outcome.detail))


class LiveRun:
    """The `Run` of a real step. Most calls import their module on first use, so a run loads only what it needs."""

    def __init__(self, step: StepContext, overdue: WatchedCall | None = None) -> None:
        self._overdue = overdue
        self.step = step
        self.session = step.session

    def gate(self, gate: Gate) -> Outcome | None:
        from mini_ork.runtime.gates import ask_gate

        return _unless_passed(unless_finished(self.step, lambda _: ask_gate(self.step, gate)))

    def dispatch(self, node: Node) -> Outcome:
        node = self.step.prepare(node)
        if self.step.start.by_hand:
            return unless_finished(self.step, lambda _: SUCCEEDED._replace(detail="edited by hand"))
        return unless_finished(self.step, lambda entry: self._dispatch(node, entry))

    def branch(self, outcome: Outcome, *conditions: Condition) -> Outcome:
        from mini_ork.runtime.conditions import apply_conditions

        evidence, parameters = self.session.evidence, self.session.options.parameters
        return unless_finished(self.step, lambda _: apply_conditions(evidence, outcome, conditions, parameters))

    def each(self, node: Node, body: StepFunction) -> Outcome:
        from mini_ork.runtime.items.partition import run_each

        return unless_finished(self.step, lambda entry: run_each(self.step, entry, node, _for_each_part(body)))

    def race(self, node: Node, body: StepFunction, *verifiers: Verifier) -> Outcome:
        from mini_ork.runtime.copies import clear_copies, run_race

        if self.step.start.by_hand:
            return unless_finished(
                self.step, lambda _: body(LiveRun(StepContext(self.session, self.step.start, "by-hand")))
            )
        outcome = unless_finished(
            self.step, lambda entry: run_race(self.step, entry, node, _for_each_part(body), verifiers)
        )
        if outcome.result not in (Result.UNVERIFIED, Result.BLOCKED):
            clear_copies(self.step)
        return outcome

    def collect(self, contract: Contract) -> Outcome | None:
        return _unless_passed(unless_finished(self.step, lambda _: self._collect()))

    def scan_for_secrets(self) -> Outcome | None:
        return _unless_passed(unless_finished(self.step, lambda _: self._scan_for_secrets(), name="secret scan"))

    def verify(self, verifier: Verifier) -> Outcome:
        from mini_ork.runtime.verifiers import verify_for_acceptance

        return unless_finished(self.step, lambda entry: verify_for_acceptance(self.step, verifier, entry))

    def conclude(self, *results: Outcome) -> Outcome:
        return unless_finished(self.step, lambda _: self._conclude(results))

    def check_plan(self, outcome: Outcome) -> Outcome:
        if outcome.result is not Result.PASS or not self.session.evidence.record_of(self.session.plan_name):
            return outcome
        return unless_finished(self.step, lambda _: self._check_plan(outcome), name="plan checks")

    def _dispatch(self, node: Node, entry: Entry) -> Outcome:
        if any(node.sandbox):
            from mini_ork.runtime.grants import withheld_grant

            if stop := withheld_grant(self.step, node):
                return stop
        if not entry.opens_step:
            return NodeCall(self.step, node, entry).perform()
        if self._overdue:
            return self._overdue.give_up()
        return NodeCall(self.step, node, entry).perform(in_this_thread=True)

    def _collect(self) -> Outcome:
        session = self.session
        session.evidence.require_intact()
        before = self.step.workspace.tree
        session.artifact.place_in_repository(self.step.workspace)
        if self.step.workspace.tree != before:
            session.write_patch()
        return session.artifact.shortfall(self.step.workspace) or SUCCEEDED._replace(digest=self.step.digest())

    def _scan_for_secrets(self) -> Outcome:
        workspace, redactor = self.step.workspace, self.session.bindings.redactor
        if workspace.tree == workspace.base_tree:
            return SUCCEEDED
        files = files_adding_keys(self.session.project_dir, redactor, workspace.base_tree, workspace.tree)
        if not files:
            return SUCCEEDED
        named = first_few([redactor.clean(name) for name in files], 8)
        return failed("secret_in_patch", f"The change holds the value of a key, in {named}. Take it out.")

    def _conclude(self, results: tuple[Outcome, ...]) -> Outcome:
        from mini_ork.verify.answers import conclude

        self.session.evidence.require_intact()
        contracts = [self.session.bindings.bound(each).contract for each in self.session.plan.contract.verifiers]
        outcome = conclude(list(zip(contracts, results, strict=True)))
        if outcome.result is Result.PASS:
            outcome = outcome._replace(evidence=self.step.evidence_path("artifact.json"))
            self.session.evidence.write(outcome.evidence, self.session.artifact.manifest(self.step.workspace))
        return outcome._replace(digest=self.step.digest())

    def _check_plan(self, passed: Outcome) -> Outcome:
        from mini_ork.runtime.plan_checks import plan_veto

        veto = plan_veto(self.step)
        self.session.evidence.require_intact()
        return veto._replace(digest=self.step.digest()) if veto else passed


def _for_each_part(body: StepFunction) -> Callable[[StepContext], Outcome]:
    return lambda part: body(LiveRun(part))


def _with_digest(step: StepContext, outcome: Outcome) -> Outcome:
    """Add the artifact's digest where a loop may follow, so that the machine can tell whether a round changed it."""
    may_loop = outcome.result is Result.FAIL or outcome.revisable or outcome.matched or step.start.step.repeats
    return outcome._replace(digest=step.digest()) if may_loop else outcome


def _unless_passed(outcome: Outcome) -> Outcome | None:
    return None if outcome.result is Result.PASS else outcome
