"""Play a scenario: the module's own functions on the real machine, with a script where the world would be."""

from collections.abc import Sequence

from mini_ork.compiler.part import Part
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.suggest import quote
from mini_ork.operations.scenarios.script import Cue, Script
from mini_ork.runtime.conditions import apply_conditions
from mini_ork.verify.chain import conclude
from mini_ork.workflow.ending import ending
from mini_ork.workflow.machine import Machine, Start
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, Result, RunStatus
from mini_ork.workflow.plan import ACCEPT, Condition, Contract, Gate, Node, Plan, StepFunction, Verifier
from mini_ork.workflow.rehearsal import rehearse


class Performance:
    """The `Run` of every step of one scenario. `chain` is the contract's verifiers, bound as for a live run."""

    def __init__(self, plan: Plan, chain: Sequence[Verifier], scenario: Part) -> None:
        self.machine = Machine(plan)
        self.script = Script(scenario)
        self.path: list[str] = []
        self._chain = chain
        self._scenario = scenario
        self._cue: Cue | None = None  # That of the step in hand.
        self._unread: dict[tuple[str | int, ...], Part] = {}  # Outputs that no condition has looked at.
        self._results: dict[str, Outcome] = {}  # Each verifier's last, as a node.
        self._current: set[str] = set()  # The verifiers that have seen the last edit.

    def play(self) -> None:
        rehearse(self.machine, self._enter)
        while (end := ending(self.machine)).status is RunStatus.ESCALATED and end.step:
            if not (answer := self.script.next(self._scenario["answers"][end.step], repeat=False)):
                return
            self.machine.answer(end.step, answer.word == "approve", "")
            rehearse(self.machine, self._enter)

    def unused(self) -> list[Finding]:
        message, fix = "no edge's condition reads this output", "remove it; `result` says whether the node passes"
        return [*self.script.unused(), *(at.error("unused-outcome", message, fix) for at in self._unread.values())]

    def _enter(self, start: Start) -> "Performance":
        self.path.append(start.step.name)
        self._cue = None
        return self

    def gate(self, gate: Gate) -> Outcome | None:
        return _objection(self.script.next(self._scenario["gates"][self.path[-1]][gate.type]), gate.type)

    def dispatch(self, node: Node) -> Outcome:
        entry, verifier = self._scenario["nodes"][node.name], node.verifier.name if node.verifier else ""
        cue = self._cue = self.script.next(entry if entry.present else self._scenario["verifiers"][verifier])
        outcome = cue.outcome(verifier) if cue else SUCCEEDED._replace(source=verifier)
        if cue and cue.at["output"].present:
            self._unread[cue.at.path] = cue.at["output"]
        if node.edits:
            self._current.clear()
        if verifier:
            self._results[verifier] = outcome
            self._current.add(verifier)
        return outcome

    def branch(self, outcome: Outcome, *conditions: Condition) -> Outcome:
        if self._cue and self._unread.pop(self._cue.at.path, None):
            return apply_conditions(self._cue, outcome, conditions)
        if outcome.stops:
            return outcome
        name = self.path[-1]
        message = f"an edge's condition reads the output of {quote(name)}, and this scenario gives none"
        fix = f"under nodes, write `{name}: {{output: ...}}`, or a list with an output for each round"
        raise FindingsError([Finding(self._scenario.key_span, "missing-output", message, fix)])

    def each(self, node: Node, body: StepFunction) -> Outcome:
        return body(self)

    def race(self, node: Node, body: StepFunction, *verifiers: Verifier) -> Outcome:
        return body(self)

    def collect(self, contract: Contract) -> Outcome | None:
        return _objection(self.script.next(self._scenario["nodes"][ACCEPT]))

    def verify(self, verifier: Verifier) -> Outcome:
        """As in a live run, its node's result stands unless something was edited since."""
        name, earlier = verifier.name, self._results.get(verifier.name)
        if earlier and not earlier.stops and name in self._current:
            return earlier
        entry = self._scenario["verifiers"][name]
        if cue := self.script.next(entry):
            return cue.outcome(name)
        return earlier if earlier and not earlier.stops and not entry.present else SUCCEEDED._replace(source=name)

    def conclude(self, *results: Outcome) -> Outcome:
        return conclude(list(zip(self._chain, results, strict=True)))


def _objection(cue: Cue | None, source: str = "") -> Outcome | None:
    return cue.outcome(source) if cue and cue.outcome().result is not Result.PASS else None
