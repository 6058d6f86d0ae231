"""A circuit breaker for each lane, shared by all runs of a home."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mini_ork.dispatch.lanes import Lanes
from mini_ork.dispatch.providers import DispatchResult, Failure, ProviderSpec
from mini_ork.dispatch.routing import Choice, RoutingContext, policy_name, route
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

# A circuit breaker for each lane, shared by all runs of a home.

FAILURES_TO_OPEN = 3
REST_SECONDS = 60.0
_THE_REQUESTS_FAULT = (Failure.LENGTH, Failure.BAD_REQUEST, Failure.REFUSED)


def note_health(store: Store, lane: str, result: DispatchResult) -> None:
    if result.failure is None:
        clear_lane_failures(store, lane)
    elif result.failure not in _THE_REQUESTS_FAULT:
        record_lane_failure(store, lane, result.error)


def resting(store: Store) -> set[str]:
    """Lanes whose breaker is open. After its rest a lane is tried again, and one more failure opens it again."""
    return failing_lanes(store, FAILURES_TO_OPEN, since=time.time() - REST_SECONDS)


def healthy_first(store: Store, chain: Sequence[ProviderSpec]) -> list[ProviderSpec]:
    """A resting lane is the last resort, so an open breaker alone never stops a run."""
    down = resting(store) if len(chain) > 1 else set()
    return sorted(chain, key=lambda spec: spec.name in down)


# The `route_choices` table: a node's round is routed once, and the reason is kept.


class Need(NamedTuple):
    """What a node asks of routing, beside its type and task class."""

    role: str
    capabilities: tuple[str, ...]
    revises: bool

    @classmethod
    def from_json(cls, text: str) -> "Need":
        role, capabilities, revises = json.loads(text)
        return cls(role, tuple(capabilities), revises)


def route_in_run(ctx: RoutingContext, lanes: Lanes, store: Store, run_id: str) -> Choice:
    """A resume, and each item or copy of a node, gets the recorded choice, unless the user has changed its settings."""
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
