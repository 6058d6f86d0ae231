"""The `Run` of a real step: every call is journalled, and one that an earlier process recorded returns at once."""

from __future__ import annotations

import threading
from collections.abc import Callable
from urllib.parse import quote

from mini_ork.checkpoints.journal import Entry
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.runtime.node_call import TRACEBACK, NodeCall, internal_error
from mini_ork.runtime.session import Session
from mini_ork.wording import first_few
from mini_ork.workflow.machine import Start
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, Result, failed, unverified
from mini_ork.workflow.plan import ACCEPT, Condition, Contract, Gate, Node, StepFunction, Verifier


def perform(session: Session, start: Start) -> Outcome:
    """Run a step's function. Only Cancelled comes out as an exception."""
    outcome, clean = _perform(session, start), session.bindings.redactor.clean
    return outcome._replace(reason=clean(outcome.reason), detail=clean(outcome.detail))


def _perform(session: Session, start: Start) -> Outcome:
    run = LiveRun(session, start)
    session.in_flight[run.name] = run.cancel
    try:
        if session.stopping.is_set():
            raise Cancelled
        return run.guarded(lambda: run.judged(start.step.function(run)))
    finally:
        del session.in_flight[run.name]


def evidence_folder(step: str) -> str:
    return "evidence/" + quote(step, safe="").replace(".", "%2E")


class LiveRun:
    value: object = None  # The item, where this is one of a partitioned node's.
    asks_people = True

    def __init__(self, session: Session, start: Start, item: str = "") -> None:
        self.session = session
        self.start = start
        self.item = item
        self.name = start.step.name
        self.desk = session.desk
        self.cancel = threading.Event()
        self._calls = session.journal.enter(self.name, start.round, item)

    def gate(self, gate: Gate) -> Outcome | None:
        from mini_ork.runtime.gates import ask_gate

        return _unless_passed(self._journalled(lambda _: ask_gate(self, gate)))

    def dispatch(self, node: Node) -> Outcome:
        if self.start.by_hand:
            return self._journalled(lambda _: SUCCEEDED._replace(detail="edited by hand"))
        return self._journalled(lambda entry: NodeCall(self, node, entry).perform())

    def branch(self, outcome: Outcome, *conditions: Condition) -> Outcome:
        from mini_ork.runtime.conditions import apply_conditions

        return self._journalled(lambda _: apply_conditions(self.session.evidence, outcome, conditions))

    def each(self, node: Node, body: StepFunction) -> Outcome:
        from mini_ork.runtime.fanout import run_each

        return self._journalled(lambda entry: run_each(self, entry, node, body))

    def race(self, node: Node, body: StepFunction, *verifiers: Verifier) -> Outcome:
        from mini_ork.runtime.fanout import clear_copies, run_race

        if self.start.by_hand:
            return self._journalled(lambda _: body(LiveRun(self.session, self.start, "by-hand")))
        outcome = self._journalled(lambda entry: run_race(self, entry, node, body, verifiers))
        if outcome.result not in (Result.UNVERIFIED, Result.BLOCKED):
            clear_copies(self)
        return outcome

    def collect(self, contract: Contract) -> Outcome | None:
        return _unless_passed(self._journalled(lambda _: self._collect()))

    def scan_for_secrets(self) -> Outcome | None:
        return _unless_passed(self._journalled(lambda _: self._scan_for_secrets(), name="secret scan"))

    def verify(self, verifier: Verifier) -> Outcome:
        from mini_ork.runtime.verifiers import verify_for_acceptance

        return self._journalled(lambda entry: verify_for_acceptance(self, verifier, entry))

    def conclude(self, *results: Outcome) -> Outcome:
        return self._journalled(lambda _: self._conclude(results))

    def check_plan(self, outcome: Outcome) -> Outcome:
        if outcome.result is not Result.PASS or not self.session.evidence.record_of(self.session.plan_name):
            return outcome
        return self._journalled(lambda _: self._check_plan(outcome), name="plan checks")

    # For the handlers

    def guarded(self, work: Callable[[], Outcome]) -> Outcome:
        """Whatever is raised is trouble, which spends no round."""
        try:
            return work()
        except MiniOrkError as error:
            return unverified(error.reason, error.detail)
        except Exception as error:
            import traceback

            outcome = self.internal_error(traceback.format_exc())
            if isinstance(error, OSError):  # The machine's fault, as a rule.
                return outcome._replace(reason="error", detail=f"{type(error).__name__}: {error}")
            return outcome

    def internal_error(self, trace: str) -> Outcome:
        return internal_error(self.session.evidence, self.evidence_path(TRACEBACK), trace)

    def checkpoint(self) -> None:
        before = self.desk.tree
        self.desk.checkpoint()
        if self.desk.tree != before:
            self.write_patch()

    def take_tree(self, tree: str) -> None:
        """Work that was done elsewhere, from this desk's tree, becomes this desk's."""
        self.desk.tree = tree
        self.desk.reset()
        self.write_patch()

    def write_patch(self) -> None:
        self.session.write_patch()

    def digest(self) -> str:
        return self.session.artifact.digest(self.desk)

    @property
    def evidence_folder(self) -> str:
        return evidence_folder(self.name)

    def evidence_path(self, name: str) -> str:
        return f"{self.evidence_folder}/{self.start.round}{f'.{self.item}' if self.item else ''}/{name}"

    def record(self, entry: Entry, value: object) -> None:
        edits = self.start.step.exclusive or self.name == ACCEPT
        entry.record(value, self.desk.tree if edits else None)

    def judged(self, outcome: Outcome) -> Outcome:
        """With the artifact's digest, where the machine may ask whether a round changed anything."""
        step = self.start.step
        may_loop = outcome.result is Result.FAIL or outcome.revisable or outcome.matched or step.repeats
        return outcome._replace(digest=self.digest()) if may_loop else outcome

    def _journalled(self, call: Callable[[Entry], Outcome], name: str = "") -> Outcome:
        """A call with a name takes no position, so it moves none of the calls that a stored run has recorded."""
        entry = self._calls.named(name) if name else self._calls.next()
        if (recorded := entry.recorded) is not None:
            return Outcome.from_json(recorded)
        outcome = call(entry)
        if outcome.result not in (Result.UNVERIFIED, Result.BLOCKED):  # Those are asked again.
            self.record(entry, outcome.to_json())
        return outcome

    def _collect(self) -> Outcome:
        session = self.session
        session.evidence.require_intact()
        before = self.desk.tree
        session.artifact.place_in_repository(self.desk)
        if self.desk.tree != before:
            session.write_patch()
        return session.artifact.shortfall(self.desk) or SUCCEEDED._replace(digest=self.digest())

    def _scan_for_secrets(self) -> Outcome:
        if files := self._files_adding_keys():
            named = first_few(files, 8)
            return failed("secret_in_patch", f"The change holds the value of a key, in {named}. Take it out.")
        return SUCCEEDED

    def _files_adding_keys(self) -> list[str]:
        desk, session = self.desk, self.session
        if desk.tree == desk.base_tree:
            return []
        from mini_ork.secrets.redaction import files_adding_keys

        files = files_adding_keys(session.project_dir, session.bindings.redactor, desk.base_tree, desk.tree)
        return [session.bindings.redactor.clean(name) for name in files]

    def _conclude(self, results: tuple[Outcome, ...]) -> Outcome:
        from mini_ork.verify.answers import conclude

        self.session.evidence.require_intact()
        contracts = [self.session.bindings.bound(each).contract for each in self.session.plan.contract.verifiers]
        outcome = conclude(list(zip(contracts, results, strict=True)))
        if outcome.result is Result.PASS:
            outcome = outcome._replace(evidence=self.evidence_path("artifact.json"))
            self.session.evidence.write(outcome.evidence, self.session.artifact.manifest(self.desk))
        return outcome._replace(digest=self.digest())

    def _check_plan(self, passed: Outcome) -> Outcome:
        from mini_ork.runtime.plan_checks import plan_veto

        veto = plan_veto(self)
        self.session.evidence.require_intact()
        return veto._replace(digest=self.digest()) if veto else passed


def _unless_passed(outcome: Outcome) -> Outcome | None:
    return None if outcome.result is Result.PASS else outcome
