"""Walk a plan without doing any work: the real state machine and step functions, on scripted answers."""

from collections.abc import Callable

from mini_ork.workflow.machine import Machine, Start
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, Result
from mini_ork.workflow.plan import Condition, Contract, Gate, Node, Run, StepFunction, Verifier


class DryRun:
    """Everything passes, and notes what was asked of it."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.calls: list[str] = []

    def gate(self, gate: Gate) -> Outcome | None:
        self.calls.append(gate.type)
        return None

    def dispatch(self, node: Node) -> Outcome:
        self.calls.append(node.type + (f" on lane {node.lane}" if node.lane and node.prompt else ""))
        return SUCCEEDED

    def branch(self, outcome: Outcome, *conditions: Condition) -> Outcome:
        """Take every forward edge, and no way back."""
        step = self.start.step
        back = {loop.when for loop in (*step.on_failure.retries, *step.repeats)}
        return outcome._replace(matched=tuple(each.name for each in conditions if each.name not in back))

    def each(self, node: Node, body: StepFunction) -> Outcome:
        self.calls.append(f"for each of {node.partition_key}")
        return body(self)

    def race(self, node: Node, body: StepFunction, *verifiers: Verifier) -> Outcome:
        self.calls.append(f"{node.copies} copies")
        return body(self)

    def collect(self, contract: Contract) -> Outcome | None:
        return None

    def scan_for_secrets(self) -> Outcome | None:
        return None

    def verify(self, verifier: Verifier) -> Outcome:
        self.calls.append(verifier.name)
        return Outcome(Result.PASS, "passed", source=verifier.name)

    def conclude(self, *results: Outcome) -> Outcome:
        return SUCCEEDED

    def check_plan(self, outcome: Outcome) -> Outcome:
        return outcome


def run_to_end(machine: Machine, run_for: Callable[[Start], Run]) -> None:
    """Drive the machine until it has nothing to start, one step at a time."""
    while name := machine.next():
        start = machine.start(name)
        machine.finish(name, start.step.function(run_for(start)))
