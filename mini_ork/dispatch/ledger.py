"""Charging model calls and enforcing spending caps. A call in flight counts at its estimated cost."""

import math
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mini_ork.dispatch.providers import ProviderSpec, Usage
from mini_ork.errors import Cancelled, CapReached
from mini_ork.locks import is_leased
from mini_ork.state import inbox
from mini_ork.state.costs import (
    CallInFlight,
    Charge,
    begin_call,
    calls_in_flight,
    end_call,
    highest_recent_cost,
    lane_use,
    spent,
    spent_in_iteration,
    spent_today,
    write_off_dead_runs,
)
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow

SUBSCRIPTION_CALLS = 40
SUBSCRIPTION_MINUTES = 240.0
_POLL_SECONDS = 0.05
_ONE = Usage(1, 1, 1, 1)


class Caps(NamedTuple):
    """USD. Infinity is no cap."""

    run: float = 10.0
    day: float = 50.0
    iteration: float = math.inf


class _Limit(NamedTuple):
    name: str
    size: float
    used: float
    in_flight: float
    fix: str


class Ledger:
    """One run's spending, checked against its caps."""

    def __init__(self, store: Store, home: Path, run: RunRow, caps: Caps, spent_at_home: float | None = None) -> None:
        """On a worker, the day is that of the run's own home, whose other runs have spent `spent_at_home`."""
        self._spent_at_home = spent_at_home
        self._store = store
        self._home = home
        self._run = run
        self._caps = caps
        self._approved = set(inbox.approved_subjects(store, run.root_id, inbox.InboxKind.BUDGET))
        self.run_cap = self._size("USD for the run", caps.run)
        self.run_subject = f"USD for the run: {self.run_cap:g}"

    def admit(self, spec: ProviderSpec, estimate: float, if_lost: Charge, cancel: threading.Event) -> int:
        """Reserve a call and return its ticket. Waits while calls in flight might use up a cap, or fill the lane."""
        while True:
            write_off_dead_runs(self._store, self._home)
            with self._store.transaction():
                if self._has_room(spec, if_lost.iteration):
                    # An agent's cost cannot be told from its prompt, so the lane's last calls count too.
                    reserved = max(estimate, highest_recent_cost(self._store, spec.name))
                    call = CallInFlight(self._run.id, self._run.root_id, spec.name, reserved)
                    return begin_call(self._store, call, if_lost)
            if cancel.wait(_POLL_SECONDS):
                raise Cancelled

    def settle(self, ticket: int, charge: Charge) -> None:
        """Charge the call that `admit` gave the ticket for."""
        end_call(self._store, ticket, charge)

    def _has_room(self, spec: ProviderSpec, iteration: int) -> bool:
        calls = calls_in_flight(self._store)
        live = {run_id for run_id in {call.run_id for call in calls} if is_leased(self._home, run_id)}
        flights = [call for call in calls if call.run_id in live]
        limits = list(self._limits(spec, iteration, flights))
        for limit in limits:
            if limit.used >= limit.size:
                message = f"the cap of {limit.size:g} {limit.name} is reached: {limit.used:.4g} used"
                raise CapReached(f"{limit.name}: {limit.size:g}", message, limit.fix)
        on_lane = sum(flight.lane == spec.name for flight in flights)
        if spec.max_concurrent and on_lane >= spec.max_concurrent:
            return False
        return all(each.used + each.in_flight < each.size for each in limits)

    def _limits(self, spec: ProviderSpec, iteration: int, flights: list[CallInFlight]) -> Iterator[_Limit]:
        ours = [flight for flight in flights if flight.root_id == self._run.root_id]
        if not _is_free(spec):
            reserved, more = sum(flight.reserved_usd for flight in ours), "resume with a higher --budget"
            yield self._limit("USD for the run", self._caps.run, self._run_spend(), reserved, more)
            used = spent_in_iteration(self._store, self._run, iteration)
            yield self._limit("USD for an iteration", self._caps.iteration, used, reserved, more)
            everyone, more = sum(flight.reserved_usd for flight in flights), "resume tomorrow, or with --daily-budget"
            yield self._limit(inbox.DAILY_CAP, self._caps.day, self._day_spend(), everyone, more)
        calls = spec.max_calls or (SUBSCRIPTION_CALLS if spec.subscription else math.inf)
        minutes = spec.max_minutes or (SUBSCRIPTION_MINUTES if spec.subscription else math.inf)
        running, more = sum(flight.lane == spec.name for flight in ours), "raise the lane's {} in providers.yaml"
        used_calls, used_minutes = lane_use(self._store, self._run.root_id, spec.name)
        yield self._limit(f"calls on {spec.name}", calls, used_calls, running, more.format("max_calls"))
        yield self._limit(f"minutes on {spec.name}", minutes, used_minutes, 0, more.format("max_minutes"))

    def _limit(self, name: str, size: float, used: float, in_flight: float, fix: str) -> _Limit:
        return _Limit(name, self._size(name, size), used, in_flight, fix)

    def _size(self, name: str, size: float) -> float:
        """The cap, raised by as much again for each approval in the inbox. One given at another cap does not count."""
        allowed = size
        while size and f"{name}: {allowed:g}" in self._approved:
            allowed += size
        return allowed

    def _day_spend(self) -> float:
        if self._spent_at_home is None:
            return spent_today(self._store)
        return self._spent_at_home + spent_today(self._store, self._run.root_id)

    def _run_spend(self) -> float:
        cost = spent(self._store, self._run.root_id)
        if cost is None and math.isfinite(self._caps.run):
            message = "a call had no known price, so nobody can tell whether the run is within its cap"
            raise CapReached("an unknown spend", message, "resume with --budget none")
        return cost or 0.0


def _is_free(spec: ProviderSpec) -> bool:
    """A cap on money never stops a call that is known to cost none."""
    return spec.subscription or (not spec.reports_cost and spec.price is not None and spec.price.of(_ONE) == 0)
