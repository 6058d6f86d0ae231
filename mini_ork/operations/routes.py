"""What routing would choose now, and what it chose in a run."""

from collections.abc import Iterator
from typing import NamedTuple

from mini_ork.context import RunContext
from mini_ork.dispatch.health import Need
from mini_ork.dispatch.lanes import Lanes
from mini_ork.dispatch.routing import RoutingContext, route
from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store


class RoutePreview(NamedTuple):
    task_class: str  # Empty, as is the node type, for a role with no history.
    node_type: str
    role: str
    round: int
    lane: str | None
    reason: str


class RouteTaken(NamedTuple):
    node: str
    round: int
    policy: str
    lane: str
    reason: str
    answered: list[str]
    stood: bool | None  # None if the round taught nothing.


def preview_routes(
    store: Store, context: RunContext, lanes: Lanes, task_class: str | None = None
) -> list[RoutePreview]:
    query = "SELECT DISTINCT task_class, node_type, need FROM lane_trials WHERE ?1 IS NULL OR task_class = ?1"
    seen = [(each[0], each[1], Need.from_json(each[2])) for each in store.execute(query, [task_class])]
    new = [("", "", Need(role, (), False)) for role in lanes.choosing() if all(role != n.role for *_, n in seen)]
    found = (each for asked in (*sorted(seen), *new) for each in _previews(store, context, lanes, *asked))
    return list(dict.fromkeys(found))


def _previews(
    store: Store, context: RunContext, lanes: Lanes, task_class: str, node_type: str, need: Need
) -> Iterator[RoutePreview]:
    for round in (1, 2) if need.revises and lanes.choices(need.role) else (1,):
        place = (node_type, need.role, str(context.root), task_class, "", round, context.db, lanes, store)
        try:
            choice = route(RoutingContext(*place, need.capabilities, need.revises, failures=round - 1), lanes)
            yield RoutePreview(task_class, node_type, need.role, round, str(choice), choice.reason)
        except MiniOrkError as error:  # A policy from a recipe's register.py, say: the standings are still wanted.
            yield RoutePreview(task_class, node_type, need.role, round, None, error.message)


def routes_taken(store: Store, run_id: str, root_id: str) -> list[RouteTaken]:
    query = "SELECT step, round, max(success) FROM lane_trials WHERE run_id = ? GROUP BY 1, 2"
    stood = {(step, round): bool(won) for step, round, won in store.execute(query, [run_id])}
    answered: dict[tuple[str, int], list[str]] = {}
    query = "SELECT DISTINCT step, round, lane FROM costs WHERE root_id = ? AND run_id = ? AND failure IS NULL"
    for step, round, lane in store.execute(query, [root_id, run_id]):
        answered.setdefault((step, round), []).append(lane)
    query = "SELECT step, round, policy, lane, reason FROM route_choices WHERE run_id = ? ORDER BY at"
    return [
        RouteTaken(step, round, policy, lane, reason, answered.get((step, round), []), stood.get((step, round)))
        for step, round, policy, lane, reason in store.execute(query, [run_id])
    ]
