"""What routing keeps: each lane's recent failures, the choice for each round, and how each lane's work was judged."""

import json
import time
from typing import NamedTuple

from mini_ork.state.db import Store

_GROUP = "task_class = ? AND node_type = ?"


class RouteRow(NamedTuple):
    step: str
    round: int
    policy: str
    lane: str
    among: list[str]
    reason: str
    need: str  # JSON: what the node asked for.
    basis: str  # JSON: the settings behind the choice.


class LaneWork(NamedTuple):
    """One lane's calls in one round of a step."""

    node_type: str
    step: str
    round: int
    lane: str
    need: str
    failure: str | None  # Of its last call.
    cost_usd: float | None


class LaneTrial(NamedTuple):
    """One round of work by one lane, and whether that work stood."""

    node_type: str
    step: str
    round: int
    lane: str
    need: str
    success: bool
    cost_usd: float | None


def record_lane_failure(store: Store, lane: str, error: str | None) -> None:
    store.execute(
        "INSERT INTO lane_health VALUES (?1, 1, ?2, ?3)"
        " ON CONFLICT (lane) DO UPDATE SET failures = failures + 1, last_error = ?2, failed_at = ?3",
        [lane, error, time.time()],
    )


def clear_lane_failures(store: Store, lane: str) -> None:
    store.execute("DELETE FROM lane_health WHERE lane = ?", [lane])


def failing_lanes(store: Store, failures: int, since: float) -> set[str]:
    """Those with at least so many failures in a row, the last of them after `since`."""
    query = "SELECT lane FROM lane_health WHERE failures >= ? AND failed_at > ?"
    return {lane for (lane,) in store.execute(query, [failures, since])}


def save_route(store: Store, run_id: str, route: RouteRow) -> None:
    row = {"run_id": run_id, **route._asdict(), "among": json.dumps(route.among), "at": time.time()}
    store.insert("route_choices", row, verb="REPLACE")


def saved_route(store: Store, run_id: str, step: str, round: int, basis: str) -> RouteRow | None:
    found = _routes(store, "run_id = ? AND step = ? AND round = ? AND basis = ?", run_id, step, round, basis)
    return found[0] if found else None


def routes_of(store: Store, run_id: str) -> list[RouteRow]:
    return _routes(store, "run_id = ? ORDER BY at", run_id)


def _routes(store: Store, where: str, *values: object) -> list[RouteRow]:
    rows = store.execute(f"SELECT {', '.join(RouteRow._fields)} FROM route_choices WHERE {where}", values)
    return [RouteRow(*row)._replace(among=json.loads(row["among"])) for row in rows]


def lane_work(store: Store, root_id: str, run_id: str) -> list[LaneWork]:
    """A verifier's judge has no recorded choice, so it is left out."""
    rows = store.execute(
        "SELECT node_type, step, round, costs.lane, need, failure,"
        " CASE WHEN count(cost_usd) = count(*) THEN total(cost_usd) END, max(id)"
        " FROM costs JOIN route_choices USING (run_id, step, round)"
        " WHERE root_id = ? AND run_id = ? AND failure IS NOT 'interrupted' GROUP BY step, round, costs.lane",
        [root_id, run_id],
    )
    return [LaneWork(*row[:-1]) for row in rows]


def replace_lane_trials(store: Store, run_id: str, task_class: str, trials: list[LaneTrial], window: int) -> None:
    """The run takes the next turn in each group, a task class and a node type. A group keeps `window` turns."""
    with store.transaction():
        store.execute("DELETE FROM lane_trials WHERE run_id = ?", [run_id])
        turns = {}
        for node_type in {trial.node_type for trial in trials}:
            group = (task_class, node_type)
            last = store.execute(f"SELECT max(turn) FROM lane_trials WHERE {_GROUP}", group)[0][0]
            turns[node_type] = (last or 0) + 1
            store.execute(f"DELETE FROM lane_trials WHERE {_GROUP} AND turn <= ?", [*group, turns[node_type] - window])
        for trial in trials:
            place = {"task_class": task_class, "turn": turns[trial.node_type], "run_id": run_id}
            store.insert("lane_trials", {**place, **trial._asdict()})


def lane_trials(store: Store, task_class: str, node_type: str) -> list[tuple[int, LaneTrial]]:
    """Each with its turn, the newest first."""
    query = f"SELECT turn, {', '.join(LaneTrial._fields)} FROM lane_trials WHERE {_GROUP} ORDER BY turn DESC"
    return [(row[0], LaneTrial(*row[1:])) for row in store.execute(query, [task_class, node_type])]


def needs_seen(store: Store, task_class: str | None) -> list[tuple[str, str, str]]:
    """Each task class, node type and need that has trials."""
    query = "SELECT DISTINCT task_class, node_type, need FROM lane_trials WHERE ?1 IS NULL OR task_class = ?1"
    return [tuple(row) for row in store.execute(query, [task_class])]


def success_by_round(store: Store, run_id: str) -> dict[tuple[str, int], bool]:
    """By step and round, for those that were judged."""
    query = "SELECT step, round, max(success) FROM lane_trials WHERE run_id = ? GROUP BY 1, 2"
    return {(step, round): bool(won) for step, round, won in store.execute(query, [run_id])}
