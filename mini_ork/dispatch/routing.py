"""Which lane a node goes to: the routing policies, and the circuit breaker that passes over failing lanes."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.context import getenv
from mini_ork.dispatch.providers import DispatchResult, Failure, ProviderSpec
from mini_ork.errors import MiniOrkError
from mini_ork.registry import Registry
from mini_ork.state.db import Store
from mini_ork.state.routes import (
    RouteRow,
    clear_lane_failures,
    failing_lanes,
    record_lane_failure,
    save_route,
    saved_route,
)
from mini_ork.state.traces import count_failed_attempts

if TYPE_CHECKING:
    from mini_ork.dispatch.lanes import Lanes
    from mini_ork.state.db import Store

FAILURES_TO_OPEN = 3
COOLDOWN_SECONDS = 60.0
_THE_REQUESTS_FAULT = (Failure.LENGTH, Failure.BAD_REQUEST, Failure.REFUSED, Failure.OVERFLOW, Failure.UNSUPPORTED)
DEFAULT_POLICY = "learning_governed"


def note_health(store: Store, lane: str, result: DispatchResult) -> None:
    """Count a call's result towards the lane's circuit breaker, which all runs of a home share."""
    if result.failure is None:
        clear_lane_failures(store, lane)
    elif result.failure not in _THE_REQUESTS_FAULT:
        record_lane_failure(store, lane, result.error)


def lanes_down(store: Store) -> set[str]:
    """Lanes whose circuit breaker is open. After a cooldown a lane is tried again, and one more failure reopens it."""
    return failing_lanes(store, FAILURES_TO_OPEN, since=time.time() - COOLDOWN_SECONDS)


def healthy_first(store: Store, chain: Sequence[ProviderSpec]) -> list[ProviderSpec]:
    """Lanes that are down go last but stay in the chain, so that an open breaker alone never stops a run."""
    down = lanes_down(store) if len(chain) > 1 else set()
    return sorted(chain, key=lambda spec: spec.name in down)


@dataclass(frozen=True)
class RoutingContext:
    node_type: str
    current_lane: str = ""  # As the recipe names it.
    root: str = ""
    task_class: str = ""
    node_id: str = ""
    round: int = 1
    db: Path | None = None
    lanes: Lanes | None = field(default=None, repr=False, compare=False)
    store: Store | None = field(default=None, repr=False, compare=False)  # None until the run has begun.
    capabilities: tuple[str, ...] = ()
    revises: bool = False  # The recipe sends failed work back for another round.
    explores: bool = True
    failures: int = 0  # Steps of this run that have failed so far.

    def setting(self, key: str) -> str | None:
        """MO_KEY in the environment, else `key` in agents.yaml."""
        return getenv(f"MO_{key.upper()}") or (self.lanes.setting(key) if self.lanes else None)


class Choice(str):
    """A lane's name, with the reason for it. `among` is every provider to try, in order, if not just that lane's."""

    reason: str
    among: tuple[str, ...]

    def __new__(cls, lane: str, reason: str = "", among: Sequence[str] = ()) -> Choice:
        choice = super().__new__(cls, lane)
        choice.reason, choice.among = reason, tuple(among)
        return choice


class Need(NamedTuple):
    """What a node asks of routing, beside its type and task class."""

    role: str
    capabilities: tuple[str, ...]
    revises: bool

    @classmethod
    def from_json(cls, text: str) -> Need:
        role, capabilities, revises = json.loads(text)
        return cls(role, tuple(capabilities), revises)


Policy = Callable[[RoutingContext], str]
POLICIES: Registry[Policy] = Registry("routing policy")


def register_policy(name: str, fn: Policy) -> None:
    POLICIES.register(name, fn)


def policy_name(lanes: Lanes) -> str:
    return getenv("MO_ROUTING_POLICY") or lanes.setting("policy") or DEFAULT_POLICY


def route(ctx: RoutingContext, lanes: Lanes) -> Choice:
    """Ask the policy for a lane. One other than the recipe's must exist by name, so `default_lane` hides no typo."""
    if lanes.override:
        return Choice(lanes.override, "given for the whole run")
    name = policy_name(lanes)
    policy = POLICIES[name]
    try:
        lane = policy(ctx)
        if lane != ctx.current_lane and not (isinstance(lane, Choice) and lane.among):
            lanes.named(str(lane))
    except MiniOrkError as error:
        error.message = f'routing policy "{name}": {error.message}'
        raise
    except Exception as error:
        raise MiniOrkError(f'routing policy "{name}" raised {error!r}', "mend it, or choose another") from error
    return lane if isinstance(lane, Choice) else Choice(lane, "the policy's answer")


def route_in_run(ctx: RoutingContext, lanes: Lanes, store: Store, run_id: str) -> Choice:
    """Route a node's round once and record it. A resume or a copy reuses that, unless the settings have changed."""
    policy = "--lane" if lanes.override else policy_name(lanes)
    need = json.dumps(Need(ctx.current_lane, ctx.capabilities, ctx.revises))
    tiers = [ctx.setting("frontier_lane"), ctx.setting("cheap_lane")]
    basis = json.dumps([policy, need, lanes.override, *tiers, lanes.outline()])
    saved = saved_route(store, run_id, ctx.node_id, ctx.round, basis)
    if not saved:
        choice = route(replace(ctx, store=store, failures=count_failed_attempts(store, run_id)), lanes)
        with store.transaction():  # The policy may be a user's and slow, so it runs outside.
            saved = saved_route(store, run_id, ctx.node_id, ctx.round, basis)
            if not saved:
                row = RouteRow(
                    ctx.node_id, ctx.round, policy, str(choice), list(choice.among), choice.reason, need, basis
                )
                save_route(store, run_id, row)
                return choice
    return Choice(saved.lane, saved.reason, saved.among)


def as_written(ctx: RoutingContext) -> Choice:
    return Choice(ctx.current_lane, "the lane that the recipe names")


def tier(ctx: RoutingContext, key: str) -> Choice:
    if lane := ctx.setting(key):
        return Choice(lane, f"the {key}")
    raise MiniOrkError(f"no {key} is set", f"set MO_{key.upper()}, or `{key}` in agents.yaml")


def static_hybrid(ctx: RoutingContext) -> str:
    """The strong lane plans and judges, and the cheap one does the rest."""
    return tier(ctx, "frontier_lane" if ctx.node_type in ("planner", "reviewer") else "cheap_lane")


def trace_governed(ctx: RoutingContext) -> str:
    """Cheap until a step of the run has failed. Either lane stands in for the other, so both are checked at once."""
    tiers = [tier(ctx, "cheap_lane"), tier(ctx, "frontier_lane")]
    if ctx.failures:
        tiers.reverse()
    if not ctx.lanes:
        return tiers[0]
    names = list(dict.fromkeys(spec.name for lane in tiers for spec in ctx.lanes.named(lane)))
    ready, spare, passed_over = _sift(ctx, names)
    steps = "steps" if ctx.failures > 1 else "step"
    reason = f"{tiers[0].reason}, as {ctx.failures or 'no'} {steps} of the run failed"
    return Choice(ready[0], reason + passed_over, [*ready, *spare])


def learning_governed(ctx: RoutingContext) -> str:
    """The best of a role's `choose` lanes, by what verified runs have shown."""
    if not (ctx.lanes and ctx.store and (names := ctx.lanes.choices(ctx.current_lane))):
        return as_written(ctx)
    from mini_ork.learning.advantage import UNEXAMINED, LaneRecord, Ranking, rank_first_round, rank_revision, records

    ready, spare, passed_over = _sift(ctx, names)
    known = records(ctx.store, ctx.task_class, ctx.node_type)
    group = {name: known.get(name, LaneRecord()) for name in ready}
    if not known.keys() & group:
        ranking = Ranking(ready, "no history, so the order as written")
    elif ctx.round > 1:
        ranking = rank_revision(group)
    else:
        proxy = records(ctx.store, ctx.task_class, "implementer") if ctx.node_type in UNEXAMINED else {}
        ranking = rank_first_round(group, proxy, revises=ctx.revises, explores=ctx.explores)
    return Choice(ranking.lanes[0], ranking.reason + passed_over, [*ranking.lanes, *spare])


def _sift(ctx: RoutingContext, names: list[str]) -> tuple[list[str], list[str], str]:
    """The providers that can take the work now, the others, and why those cannot. If none can, none is set aside."""
    down = lanes_down(ctx.store) if ctx.store else ()
    specs = ctx.lanes.providers(names) if ctx.lanes and ctx.capabilities else ()
    unable = {spec.name for spec in specs if not set(ctx.capabilities) <= set(spec.capabilities)}
    able = [name for name in names if name not in unable] or names
    ready = [name for name in able if name not in down] or able
    spare = [name for name in names if name not in ready]
    reasons = (f"; {name} {'lacks a capability' if name in unable else 'is resting'}" for name in spare)
    return ready, spare, "".join(reasons)


register_policy("workflow_default", as_written)
register_policy("learning_governed", learning_governed)
register_policy("trace_governed", trace_governed)
register_policy("frontier_only", lambda ctx: tier(ctx, "frontier_lane"))
register_policy("cheap_only", lambda ctx: tier(ctx, "cheap_lane"))
register_policy("static_hybrid", static_hybrid)
