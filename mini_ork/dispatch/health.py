"""A circuit breaker for each lane, shared by all runs of a home."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mini_ork.dispatch.calls import DispatchResult, Failure, ProviderSpec
from mini_ork.dispatch.lanes import Lanes
from mini_ork.dispatch.routing import Choice, RoutingContext, policy_name, route
from mini_ork.state.db import Store

# A circuit breaker for each lane, shared by all runs of a home.

FAILURES_TO_OPEN = 3
REST_SECONDS = 60.0
_THE_REQUESTS_FAULT = (Failure.LENGTH, Failure.BAD_REQUEST, Failure.REFUSED)


def note_health(store: Store, lane: str, result: DispatchResult) -> None:
    if result.failure is None:
        store.execute("DELETE FROM lane_health WHERE lane = ?", [lane])
    elif result.failure not in _THE_REQUESTS_FAULT:
        store.execute(
            "INSERT INTO lane_health VALUES (?1, 1, ?2, ?3)"
            " ON CONFLICT (lane) DO UPDATE SET failures = failures + 1, last_error = ?2, failed_at = ?3",
            [lane, result.error, time.time()],
        )


def resting(store: Store) -> set[str]:
    """Lanes whose breaker is open. After its rest a lane is tried again, and one more failure opens it again."""
    query = "SELECT lane FROM lane_health WHERE failures >= ? AND failed_at > ?"
    return {lane for (lane,) in store.execute(query, [FAILURES_TO_OPEN, time.time() - REST_SECONDS])}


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
    place = {"run_id": run_id, "step": ctx.node_id, "round": ctx.round}
    need = json.dumps(Need(ctx.current_lane, ctx.capabilities, ctx.revises))
    tiers = [ctx.setting("frontier_lane"), ctx.setting("cheap_lane")]
    basis = json.dumps([policy, need, lanes.override, *tiers, lanes.outline()])
    if kept := _kept(store, *place.values(), basis):
        return kept
    failures = store.execute("SELECT count(*) FROM attempts WHERE run_id = ? AND result = 'fail'", [run_id])[0][0]
    choice = route(replace(ctx, store=store, failures=failures), lanes)
    with store.transaction():  # The policy may be a user's and slow, so it runs outside.
        if kept := _kept(store, *place.values(), basis):
            return kept
        made = {"policy": policy, "lane": str(choice), "among": json.dumps(choice.among), "reason": choice.reason}
        store.insert(
            "route_choices", {**place, **made, "need": need, "basis": basis, "at": time.time()}, verb="REPLACE"
        )
    return choice


def _kept(store: Store, *key: object) -> Choice | None:
    query = "SELECT lane, reason, among FROM route_choices WHERE run_id = ? AND step = ? AND round = ? AND basis = ?"
    row = store.one(query, key)
    return Choice(row["lane"], row["reason"], json.loads(row["among"])) if row else None
