"""Read a run module of plan format 1 as a current plan, so that runs stored by 0.1.0 still open and resume.

The stored file is left as it is, since its digest names the run's recipe snapshot. It is executed without its imports,
and the names that it imported are bound to constructors that add what format 1 lacked.
"""

import ast
from pathlib import Path
from typing import Any, cast

from mini_ork.workflow import plan as current
from mini_ork.workflow.derive import complete, with_traits
from mini_ork.workflow.narrowing import accept_alone, as_child
from mini_ork.workflow.outcome import SUCCEEDED, Outcome
from mini_ork.workflow.plan import Condition, Contract, Gate, Node, Plan, Role, Run, Step, StepFunction, Verifier


def load_format_1(source: bytes, file: Path) -> Plan:
    module = ast.parse(source, file)
    module.body = [statement for statement in module.body if not isinstance(statement, ast.ImportFrom)]
    names: dict[str, Any] = {
        **vars(current),
        "__file__": str(file),
        "require_format": lambda number: None,
        "Node": lambda *args, **fields: with_traits(Node(*args, **fields)),
        "Step": lambda function, waits=0, **fields: Step(function, **fields),  # `after` takes the place of `waits`.
        "Plan": _plan,
        "as_child": as_child,
        "accept_alone": accept_alone,
    }
    exec(compile(module, file, "exec", dont_inherit=True), names)
    return cast(Plan, names["PLAN"])


def _plan(**fields: Any) -> Plan:
    old = Plan(**fields)
    plan = complete(old, {step.name: _calls_of(step) for step in old.steps})
    return plan._replace(steps=tuple(_accept(step) if step.role is Role.ACCEPT else step for step in plan.steps))


def _accept(step: Step) -> Step:
    return step._replace(function=lambda run: step.function(cast(Run, _AcceptRun(run))))


class _AcceptRun:
    """The run as `accept` knew it in format 1: `collect` also scans for secrets, and `conclude` checks the plan."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.gate = run.gate
        self.verify = run.verify

    def collect(self, contract: Contract) -> Outcome | None:
        return self._run.collect(contract) or self._run.scan_for_secrets()

    def conclude(self, *results: Outcome) -> Outcome:
        return self._run.check_plan(self._run.conclude(*results))


def _calls_of(step: Step) -> list[object]:
    recorder = _Recorder()
    step.function(cast(Run, recorder))
    return recorder.calls


class _Recorder:
    """Lists a step's calls as the compiler does. An unchanged step thus keeps its digest, and `--refresh` its work."""

    def __init__(self) -> None:
        self.calls: list[object] = []

    def gate(self, gate: Gate) -> None:
        self.calls.append(gate)

    def dispatch(self, node: Node) -> Outcome:
        self.calls.append(node)
        return SUCCEEDED

    def branch(self, outcome: Outcome, *conditions: Condition) -> Outcome:
        self.calls += conditions
        return outcome

    def each(self, node: Node, body: StepFunction) -> Outcome:
        self.calls.append("partitioned")
        return body(cast(Run, self))

    def race(self, node: Node, body: StepFunction, *verifiers: Verifier) -> Outcome:
        self.calls += ["speculative", *verifiers]
        return body(cast(Run, self))

    def collect(self, contract: Contract) -> None:
        self.calls.append(contract)

    def verify(self, verifier: Verifier) -> Outcome:
        return SUCCEEDED

    def conclude(self, *results: Outcome) -> Outcome:
        return SUCCEEDED
