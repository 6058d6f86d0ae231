"""The state machine of a run. Outcomes go in and steps to start come out; it does no I/O and keeps no clock.

The same calls in the same order give the same state, which is how a run resumes. It keeps these invariants:

- A step starts only when each parent that it waits for has settled, unless an `escalates_to` edge called it.
- Loops are the only way back, all but one spend a round of their target, and a step is called once between loops.
- `accept` starts only when nothing else can and nothing has failed, and only its pass releases the publisher.
- A finish whose edge is taken holds back all that follows its parents, and then starts in place of `accept`.
"""

import re
from collections.abc import Callable, Iterable
from copy import copy
from enum import Enum, auto
from functools import partial
from heapq import heappop, heappush
from typing import NamedTuple

from mini_ork.workflow.outcome import Outcome, Result
from mini_ork.workflow.plan import ACCEPT, Edge, Flow, Loop, Plan, Role, Route, Step

SAME_FAILURES = 4
_VARIES = re.compile(r"\d+\.\d+|0x[0-9a-f]+")  # Timings and addresses.


class Breaker:
    """The circuit breaker of revise loops: it refuses a round when the last ones made no progress."""

    def __init__(self) -> None:
        self.tripped: str | None = None  # Why it last refused a round.
        self._judged: set[tuple[str, str]] = set()
        self._streaks: dict[str, tuple[str, int]] = {}

    def allows(self, target: str, digest: str, findings: list[Outcome]) -> bool:
        """Without a digest there is no artifact to compare, as in a dry run."""
        if digest and (target, digest) in self._judged:
            self.tripped = f"another round of {target} gave work that had been judged already"
        elif digest and findings and self._streak(target, findings) >= SAME_FAILURES:
            self.tripped = f"{SAME_FAILURES} rounds of {target} in a row failed in the same way"
        else:
            return True
        return False

    def note(self, target: str, digest: str, findings: list[Outcome]) -> None:
        self.tripped = None
        self._judged.add((target, digest))
        self._streaks[target] = (_signature(findings), self._streak(target, findings))

    def _streak(self, target: str, findings: list[Outcome]) -> int:
        signature, count = self._streaks.get(target, ("", 0))
        return count + 1 if signature == _signature(findings) else 1


class State(Enum):
    DORMANT = auto()  # On standby: nobody waits for it.
    PENDING = auto()
    RUNNING = auto()
    HELD = auto()  # Stopped by trouble or by a gate. A resume enters it again, in the same round.
    ASKING = auto()  # Failed, and a person decides where that leads.
    SUCCEEDED = auto()
    FAILED = auto()
    SKIPPED = auto()


class TakenEdge(NamedTuple):
    """An edge that the run took."""

    source: str
    target: str
    flow: Flow
    when: str | None = None


class Start(NamedTuple):
    """One round of a step that is about to run."""

    step: Step
    round: int
    findings: tuple[Outcome, ...]
    iteration: int  # How often a recursive edge has fired.
    by_hand: bool = False  # A person's edits are this round's work, so only its gates are left to ask.
    would_retry: Callable[[Outcome], bool] = lambda _: False  # Whether this failure would get the work another round.


class Carried(NamedTuple):
    """The progress that `--refresh` carries over to a corrected plan."""

    rounds: dict[str, int]
    spent: dict[str, int]
    iteration: int
    done: dict[str, Outcome]  # Parents before their children.
    begun: list[str]
    findings: dict[str, list[Outcome]]


def from_a_person(note: str | None) -> list[Outcome]:
    """A person's note as findings."""
    return [Outcome(Result.FAIL, "note", note, "a person")] if note else []


class Slot:
    """One step's place in the run."""

    def __init__(self, index: int, step: Step, waiting: int) -> None:
        self.index = index
        self.step = step
        self.name = step.name
        self.state = State.DORMANT if step.standby else State.PENDING
        self.waiting = waiting  # How many steps must settle before it may start.
        self.settled: dict[str, bool] = {}  # Parent to whether its edge was taken.
        self.round = 0
        self.reenter = False
        self.called = False  # A failure edge asked for it, so it is not skipped.
        self.holds_up: list[Slot] = []  # Loop targets that will redo it, and wait for it to end first.
        self.findings: list[Outcome] = []
        self.outcome: Outcome | None = None


class Machine:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        standby = {step.name for step in plan.steps if step.standby}
        self._order = [Slot(index, step, len(set(step.after) - standby)) for index, step in enumerate(plan.steps)]
        self.slots = {slot.name: slot for slot in self._order}
        self.running: dict[str, Slot] = {}
        self.stopped: dict[str, Slot] = {}  # Held, asking or failed, in the order that they stopped.
        self.doomed = False  # A failure had nowhere to go, or went to a rollback.
        self.only: frozenset[str] | None = None  # If set, no other step is offered.
        self.iteration = 0
        self.taken_edges: set[TakenEdge] = set()  # A record for scenarios. No decision reads it.
        self._spent: dict[str, int] = {}
        self._free_round_taken = False
        self._by_hand: tuple[str, int] | None = None  # A step and its round.
        self.breaker = Breaker()
        self._escalated: dict[str, Slot] = {}
        self._serial: list[int] = []
        self._exclusive: list[int] = []
        self._parallel: list[int] = []
        finishes = (step for step in plan.steps if step.role is Role.FINISH)
        self._cut_off_by = {step.name: plan.downstream(step.after) for step in finishes}
        self._held_back: list[Slot] = []
        self._unmended: dict[str, Outcome] = {}  # The failures of steps that have not passed since.
        self._offer(self._order)

    def next(self) -> str | None:
        """A step that may start now."""
        if self._halted() or any(slot.step.exclusive for slot in self.running.values()):
            return None
        held_back, self._held_back = self._held_back, []  # A loop may have withdrawn the finish.
        self._offer(held_back)
        queues = [self._parallel, self._exclusive]
        if not any(slot.step.serial for slot in self.running.values()):
            queues.append(self._serial)
        heads = [slot for queue in queues if (slot := self._head(queue))]
        if free := [slot for slot in heads if not (slot.step.exclusive and self.running)]:
            return min(free, key=lambda slot: slot.index).name
        name = None if self.running else self._last_resort()
        return name if self._allows(name) else None

    def start(self, name: str) -> Start:
        slot = self.running[name] = self.slots[name]
        if not slot.reenter:
            slot.round += 1
        slot.state, slot.reenter, slot.outcome = State.RUNNING, False, None
        by_hand, would_retry = self._by_hand == (name, slot.round), partial(self._would_retry, slot)
        return Start(slot.step, slot.round, tuple(slot.findings), self.iteration, by_hand, would_retry)

    def finish(self, name: str, outcome: Outcome) -> None:
        slot = self.running.pop(name)
        slot.outcome = outcome = outcome._replace(source=outcome.source or name)
        if outcome.result is Result.FAIL and slot.step.role is not Role.FINISH:
            self._unmended[name] = outcome
        elif not outcome.stops:
            self._unmended.pop(name, None)
        if slot.step.role is Role.FINISH and self._unmended and outcome.result is not Result.BLOCKED:
            slot.outcome = outcome = next(iter(self._unmended.values()))  # Giving up does not mend a failure.
        if slot.holds_up:
            self._supersede(slot)
        elif outcome.result in (Result.UNVERIFIED, Result.BLOCKED):
            self._stop(slot, State.HELD)
        elif outcome.result is Result.FAIL:
            self._fail(slot, outcome)
        else:
            self._succeed(slot, outcome)

    def resume(self) -> None:
        """Steps that were in flight or held will be entered again, in the round that they had reached."""
        for slot in list(self.running.values()):
            del self.running[slot.name]
            if slot.holds_up:
                self._supersede(slot)
            else:
                self._stop(slot, State.HELD)
        for slot in [slot for slot in self.stopped.values() if slot.state is State.HELD]:
            del self.stopped[slot.name]
            slot.state, slot.reenter = State.PENDING, True
            self._offer([slot])

    def answer(self, name: str, approved: bool, note: str) -> None:
        """A person's answer to an escalation. Failed work is never accepted: approval buys it one more round."""
        slot = self.slots[name]
        assert slot.outcome
        findings = [slot.outcome, *from_a_person(note)]
        if approved:
            self.rewind([name, self.plan.producer or name], findings)
        else:
            self._escalate(slot, self._route(slot, slot.outcome), findings)

    def rewind(self, names: Iterable[str], findings: list[Outcome], by_hand: str | None = None) -> None:
        """Run these steps and what follows them again. A person asked for it, so no limit on rounds applies."""
        self.doomed = False
        self.breaker.tripped = None
        self._by_hand = (by_hand, self.slots[by_hand].round + 1) if by_hand else None
        for slot in self._escalated.values():
            if slot.state is State.PENDING and slot.step.role is Role.ROLLBACK:  # Called, and now not wanted.
                self._retire(slot)
        self._escalated.clear()
        for slot in map(self.slots.__getitem__, names):
            self._reopen(slot, findings)
            slot.findings = findings or slot.findings
        self._offer(self._order)

    def carried(self) -> Carried:
        rounds = {name: slot.round for name, slot in self.slots.items() if slot.round}
        return Carried(rounds, dict(self._spent), self.iteration, {}, [], {})

    def take_over(self, carried: Carried) -> None:
        """Start a new machine from earlier progress. A step's work is kept only if that of all its parents is."""
        self._spent, self.iteration = carried.spent, carried.iteration
        for name, slot in self.slots.items():
            slot.round, slot.findings = carried.rounds.get(name, 0), carried.findings.get(name, [])
        for name, outcome in carried.done.items():
            if (slot := self.slots[name]).state is State.PENDING and not slot.waiting:
                slot.state, slot.outcome = State.SUCCEEDED, outcome
                self._offer(self._settle(slot, outcome))
        for slot in map(self.slots.__getitem__, carried.begun):
            slot.reenter = not slot.waiting

    # Choosing

    def _allows(self, name: str | None) -> bool:
        return self.only is None or name in self.only

    def _halted(self) -> bool:
        return any(
            slot.state is State.HELD and slot.outcome and slot.outcome.result is Result.UNVERIFIED
            for slot in self.stopped.values()
        )

    def _head(self, queue: list[int]) -> Slot | None:
        while queue:
            slot = self._order[queue[0]]
            wanted = not self.doomed or slot.step.standby or slot.name in self._escalated
            if slot.state is State.PENDING and not slot.waiting and wanted and self._allows(slot.name):
                if slot.step.standby or not any(slot.name in self._cut_off_by[each.name] for each in self._finishes()):
                    return slot
                self._held_back.append(slot)
            heappop(queue)
        return None

    def _finishes(self) -> list[Slot]:
        """The finish steps that the run has come to."""
        slots = map(self.slots.__getitem__, self._cut_off_by)
        return [slot for slot in slots if not slot.waiting and slot.state not in (State.SKIPPED, State.DORMANT)]

    def _last_resort(self) -> str | None:
        """With nothing else to do: a called step whose parents will never settle, else a finish, else `accept`."""
        if all(slot.state is State.FAILED for slot in self.stopped.values()):
            for slot in self._escalated.values():
                if slot.state is State.PENDING and slot.called:
                    return slot.name
        last = next(iter(self._finishes()), self.slots[ACCEPT])
        ready = last.state is State.PENDING and not last.waiting
        return last.name if ready and not self.stopped and not self.doomed else None

    def _offer(self, slots: Iterable[Slot]) -> None:
        """Queue those that wait for nothing, and skip those whose edges were all skipped."""
        todo = list(slots)
        while todo:
            slot = todo.pop()
            if slot.state is not State.PENDING or slot.waiting or slot.step.role is Role.ACCEPT:
                continue
            if slot.settled and not slot.called and not any(slot.settled.values()):
                slot.state, slot.outcome = State.SKIPPED, None
                todo += self._settle(slot, None)
            elif slot.step.role is Role.FINISH:
                continue
            elif slot.step.serial:
                heappush(self._serial, slot.index)
            else:
                heappush(self._exclusive if slot.step.exclusive else self._parallel, slot.index)

    # Going forward

    def _succeed(self, slot: Slot, outcome: Outcome) -> None:
        route = self._route(slot, outcome)
        if asked := [loop for loop in route.retries if loop.when in outcome.matched]:
            slot.outcome = outcome._replace(result=Result.FAIL, reason="changes_requested")
            self._unmended[slot.name] = slot.outcome
            return self._fail(slot, slot.outcome, asked)
        if outcome.revisable and self._loop(slot, route.retries, outcome, [outcome]):
            return None
        if outcome.result is Result.VACUOUS and slot.step.role is Role.ACCEPT:
            return self._stop(slot, State.FAILED)
        if not self._loop(slot, slot.step.repeats, outcome, slot.findings, Flow.REPEAT):
            slot.state, slot.called = State.SUCCEEDED, False
            self._offer(self._settle(slot, outcome))
        return None

    def _settle(self, slot: Slot, outcome: Outcome | None) -> list[Slot]:
        children = []
        for edge in slot.step.then:
            child = self._target(edge)
            if child.state is not State.PENDING:  # It was called early, and now has this parent's work to see.
                self._reopen(child, child.findings)
            child.settled[slot.name] = outcome is not None and _taken(edge, outcome)
            if outcome and child.settled[slot.name]:
                self.taken_edges |= {
                    TakenEdge(slot.name, child.name, Flow.FORWARD, c) for c in (None, *outcome.matched)
                }
            child.waiting -= 1
            children.append(child)
        return children

    def _target(self, edge: str | Edge) -> Slot:
        return self.slots[edge if isinstance(edge, str) else edge.to]

    # Going back

    def _route(self, slot: Slot, outcome: Outcome) -> Route:
        return slot.step.by_verifier.get(outcome.source, slot.step.on_failure)

    def _fail(self, slot: Slot, outcome: Outcome, loops: list[Loop] | None = None) -> None:
        route = self._route(slot, outcome)
        if self._loop(slot, loops or route.retries, outcome, [outcome]):
            return
        if route.ask and not self.doomed:
            self._stop(slot, State.ASKING)
        else:
            self._escalate(slot, route, [outcome])

    def _stop(self, slot: Slot, state: State) -> None:
        slot.state = state
        slot.called &= state is State.HELD
        self.stopped[slot.name] = slot

    def _loop(
        self, source: Slot, loops: Iterable[Loop], outcome: Outcome, findings: list[Outcome], flow: Flow = Flow.RETRY
    ) -> bool:
        """Fire each loop that has a round left. False if none has."""
        open_loops = [loop for loop in loops if self._has_round(loop, outcome, findings, self.breaker)]
        self.taken_edges |= {TakenEdge(source.name, loop.target, flow, loop.when) for loop in open_loops}
        firing = {loop.target: loop for loop in open_loops}
        if not firing:
            return False
        findings = list(findings)
        source.state, source.called = State.PENDING, False
        if not outcome.free_round and any(loop.recursive for loop in firing.values()):
            self.iteration += 1
        self._free_round_taken |= outcome.free_round
        self._escalated.clear()
        for name in firing:
            if not outcome.free_round:
                self._spent[name] = self._spent.get(name, 0) + 1
                self.breaker.note(name, "" if outcome.disputable else outcome.digest, findings)
            self._call(self.slots[name], findings)
        if source.step.standby and not source.waiting and source.name not in firing:
            self._retire(source)
        self._offer([source, *(self.slots[name] for name in firing)])
        return True

    def _retire(self, slot: Slot) -> None:
        """A standby step that closed a loop is done: it runs again only when a failure calls for it."""
        slot.state = State.SUCCEEDED
        self._offer(self._settle(slot, None))

    def _would_retry(self, slot: Slot, outcome: Outcome) -> bool:
        breaker = copy(self.breaker)  # A question must not trip it.
        return any(self._has_round(loop, outcome, [outcome], breaker) for loop in self._route(slot, outcome).retries)

    def _has_round(self, loop: Loop, outcome: Outcome, findings: list[Outcome], breaker: Breaker) -> bool:
        skipped = self.slots[loop.target].state is State.SKIPPED  # A condition ruled it out, and still does.
        applies = not skipped and (loop.when is None or loop.when in outcome.matched)
        if outcome.free_round:
            return applies and not self.doomed and not self._free_round_taken
        left = applies and not self.doomed and self._spent.get(loop.target, 0) < loop.rounds
        return left and breaker.allows(loop.target, outcome.digest, findings)

    def _escalate(self, slot: Slot, route: Route, findings: list[Outcome]) -> None:
        self._stop(slot, State.FAILED)
        targets = [self.slots[name] for name in route.escalates_to]
        self.taken_edges |= {TakenEdge(slot.name, name, Flow.ESCALATE) for name in route.escalates_to}
        if all(target.step.role is Role.ROLLBACK for target in targets):
            self.doomed = True
        for target in targets:
            if target.name not in self._escalated:
                self._escalated[target.name] = target
                self._call(target, findings)
            elif target.state is State.PENDING:
                target.findings += findings
            self.doomed |= target.step.role is Role.ROLLBACK
        self._offer(targets)

    def _call(self, target: Slot, findings: list[Outcome]) -> None:
        self._reopen(target, findings)
        target.called, target.findings = True, findings

    def _reopen(self, root: Slot, findings: list[Outcome]) -> None:
        """Withdraw the edges that `root` settled, and so on downstream: only as far as the run had come."""
        todo = [root]
        while todo:
            slot = todo.pop()
            if slot.state is State.RUNNING and root not in slot.holds_up:
                slot.holds_up.append(root)
                root.waiting += 1
            if slot.state in (State.RUNNING, State.PENDING):
                slot.reenter = False
                continue
            for child in map(self._target, slot.step.then):
                if slot.state is State.DORMANT or child.settled.pop(slot.name, None) is not None:
                    child.waiting += 1
                todo.append(child)
            self.stopped.pop(slot.name, None)
            slot.state, slot.findings = State.PENDING, findings

    def _supersede(self, slot: Slot) -> None:
        """A step ended that a loop will redo: its findings join that round, and it spends none of its own."""
        targets, slot.holds_up = slot.holds_up, []
        slot.state = State.PENDING
        for target in targets:
            target.waiting -= 1
            if slot.outcome and (slot.outcome.result is Result.FAIL or slot.outcome.revisable):
                target.findings.append(slot.outcome)
        self._offer([slot, *targets])


def _signature(findings: list[Outcome]) -> str:
    return _VARIES.sub("", repr([(each.source, each.reason, each.detail) for each in findings]))


def _taken(edge: str | Edge, outcome: Outcome) -> bool:
    if isinstance(edge, str):
        return True
    return not edge.order_only and (not edge.when or any(name in outcome.matched for name in edge.when))
