"""Record every input to a run's state machine, so that another process can replay them to the same state."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mini_ork.state.db import Store
from mini_ork.state.traces import add_trace, end_attempt, start_attempt, traces_of
from mini_ork.workflow.machine import Carried, Machine, Start
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import Plan

_REPLAY: dict[str, Callable[[Machine, str, Any], object]] = {
    "start": lambda machine, step, _: machine.start(step),
    "finish": lambda machine, step, data: machine.finish(step, Outcome.from_json(data)),
    "resume": lambda machine, *_: machine.resume(),
    "answer": lambda machine, step, data: machine.answer(step, data["approved"], data["note"]),
    "rewind": lambda machine, _, data: machine.rewind(data["steps"], _outcomes(data["findings"]), data.get("mended")),
    "refresh": lambda machine, _, data: machine.take_over(_carried(data)),
}


class StepStart(NamedTuple):
    step: str
    round: int
    tree: str | None  # The workspace as an editing step found it.


class SentBack(NamedTuple):
    """What holds since a person last sent a run back. Each `rewind` in the trace has these fields."""

    checks: int = 0  # How many had been recorded by then. None of them is reused.
    proven_tree: str = ""  # The work that was PROVEN before a note asked for more.
    by_hand: bool = False


class TracedMachine:
    """A run's state machine, which records each input that it is given."""

    def __init__(self, store: Store, run_id: str, plan: Plan) -> None:
        self.store = store
        self.run_id = run_id
        self.machine = replay(store, run_id, plan)

    def starts(self) -> list[StepStart]:
        return [StepStart(row.step, row.round, row.data) for row in traces_of(self.store, self.run_id, kind="start")]

    def move_to(self, plan: Plan, carried: Carried) -> None:
        """Go on under a corrected plan, with the work that is carried over."""
        self.machine = Machine(plan)
        done = {name: outcome.to_json() for name, outcome in carried.done.items()}
        findings = {name: [each.to_json() for each in found] for name, found in carried.findings.items()}
        self.tell("refresh", data={**carried._asdict(), "done": done, "findings": findings})

    def start(self, name: str, tree: str) -> Start:
        start = self.machine.start(name)
        self.note("start", name, start.round, tree if tree and start.step.exclusive else None)
        start_attempt(self.store, self.run_id, name, start.round)
        return start

    def finish(self, start: Start, outcome: Outcome) -> None:
        name = start.step.name
        self.note("finish", name, start.round, outcome.to_json())
        end_attempt(self.store, self.run_id, name, start.round, outcome.result, outcome.reason)
        self.machine.finish(name, outcome)

    def tell(self, kind: str, step: str = "", data: Any = None) -> None:
        """Record and apply an input other than a step's start or end."""
        self.note(kind, step or None, None, data)
        _REPLAY[kind](self.machine, step, data)

    def note(self, kind: str, step: str | None = None, round: int | None = None, data: Any = None) -> None:
        add_trace(self.store, self.run_id, kind, step, round, data)


def sent_back(store: Store, run_id: str) -> SentBack:
    rewinds = traces_of(store, run_id, kind="rewind")
    data = rewinds[-1].data if rewinds else {}
    return SentBack(**{name: data[name] for name in SentBack._fields if name in data})


def replay(store: Store, run_id: str, plan: Plan) -> Machine:
    """The machine in the state that the run's recorded inputs lead to."""
    machine = Machine(plan)
    rows = traces_of(store, run_id)
    since_refresh = max((index for index, row in enumerate(rows) if row.kind == "refresh"), default=0)
    for row in rows[since_refresh:]:
        if row.kind in _REPLAY:
            _REPLAY[row.kind](machine, row.step, row.data)
    return machine


def _outcomes(data: list[dict[str, Any]]) -> list[Outcome]:
    return [Outcome.from_json(each) for each in data]


def _carried(data: dict[str, Any]) -> Carried:
    done = {name: Outcome.from_json(each) for name, each in data["done"].items()}
    return Carried(**data)._replace(
        done=done, findings={name: _outcomes(each) for name, each in data["findings"].items()}
    )
