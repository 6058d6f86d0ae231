"""What routing would choose now, and what it chose in a run."""

from collections.abc import Iterator
from typing import NamedTuple

from mini_ork.context import RunContext
from mini_ork.dispatch.lanes import Lanes
from mini_ork.dispatch.routing import Need, RoutingContext, route
from mini_ork.errors import MiniOrkError
from mini_ork.state.costs import answers_in
from mini_ork.state.db import Store
from mini_ork.state.routes import needs_seen, routes_of, success_by_round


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
    stood: bool | None  # Whether the round's work was kept; None if that is not known.


def preview_routes(
    store: Store, context: RunContext, lanes: Lanes, task_class: str | None = None
) -> list[RoutePreview]:
    seen = [(name, node_type, Need.from_json(need)) for name, node_type, need in needs_seen(store, task_class)]
    new = [("", "", Need(role, (), False)) for role in lanes.choosing() if all(role != n.role for *_, n in seen)]
    found = (each for asked in (*sorted(seen), *new) for each in _previews(store, context, lanes, *asked))
    return list(dict.fromkeys(found))


def _previews(
    store: Store, context: RunContext, lanes: Lanes, task_class: str, node_type: str, need: Need
) -> Iterator[RoutePreview]:
    for round in (1, 2) if need.revises and lanes.choices(need.role) else (1,):
        routing = RoutingContext(
            node_type,
            current_lane=need.role,
            root=str(context.root),
            task_class=task_class,
            round=round,
            db=context.db,
            lanes=lanes,
            store=store,
            capabilities=need.capabilities,
            revises=need.revises,
            failures=round - 1,
        )
        try:
            choice = route(routing, lanes)
            yield RoutePreview(task_class, node_type, need.role, round, str(choice), choice.reason)
        except MiniOrkError as error:  # A policy from a recipe's register.py, say: the standings are still wanted.
            yield RoutePreview(task_class, node_type, need.role, round, None, error.message)


def routes_taken(store: Store, run_id: str, root_id: str) -> list[RouteTaken]:
    succeeded = success_by_round(store, run_id)
    answered: dict[tuple[str, int], list[str]] = {}
    for answer in answers_in(store, root_id, run_id):
        if not answer.failure:
            answered.setdefault((answer.step, answer.round), []).append(answer.lane)
    found = []
    for row in routes_of(store, run_id):
        place = (row.step, row.round)
        lanes = list(dict.fromkeys(answered.get(place, ())))
        found.append(RouteTaken(row.step, row.round, row.policy, row.lane, row.reason, lanes, succeeded.get(place)))
    return found
