"""Walk a plan without doing any work: the real state machine and step functions, on scripted answers."""

from collections.abc import Callable, Container

from mini_ork.workflow.machine import Machine, Start
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, Result
from mini_ork.workflow.plan import Condition, Contract, Gate, Node, Plan, Role, Run, StepFunction, Verifier, reachable


class DryRun:
    """Everything passes, and notes what was asked of it."""

    def __init__(self, start: Start, avoided: Container[str] = ()) -> None:
        self.start = start
        self._avoided = avoided
        self.calls: list[str] = []

    def gate(self, gate: Gate) -> Outcome | None:
        self.calls.append(gate.type)
        return None

    def dispatch(self, node: Node) -> Outcome:
        self.calls.append(node.type + (f" on lane {node.lane}" if node.lane and node.prompt else ""))
        return SUCCEEDED

    def branch(self, outcome: Outcome, *conditions: Condition) -> Outcome:
        """Take every forward edge but those to avoided steps, and no way back."""
        step = self.start.step
        back = {loop.when for loop in (*step.on_failure.retries, *step.repeats)}
        untaken = back.union(*(edge.when for edge in step.edges if edge.to in self._avoided))
        return outcome._replace(matched=tuple(each.name for each in conditions if each.name not in untaken))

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


def bound_to_finish(plan: Plan) -> set[str]:
    """The steps that lead to a finish whatever their output. A dry run avoids them, to show the work."""
    leading: dict[str, list[str]] = {step.name: [] for step in plan.steps}
    for step in plan.steps:
        for edge in step.edges:
            if not edge.when:
                leading[edge.to].append(step.name)
    return reachable((step.name for step in plan.steps if step.role is Role.FINISH), leading)


def run_to_end(machine: Machine, run_for: Callable[[Start], Run], digest: Callable[[], str] = str) -> None:
    """Drive the machine until it has nothing to start, one step at a time. `digest` is the artifact's."""
    while name := machine.next():
        start = machine.start(name)
        machine.finish(name, start.step.function(run_for(start))._replace(digest=digest()))
