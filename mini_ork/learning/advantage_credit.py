"""Which lane answered in each round of a run, and whether that work stood."""

import json
from collections.abc import Iterator
from sqlite3 import Row
from typing import NamedTuple

from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow
from mini_ork.workflow.outcome import Result, Verdict

Place = tuple[str, int]  # A step and its round.
_NOT_UP_TO_IT = ("length", "max_turns", "refused")  # Any other failure of a call is an outage.


class Trial(NamedTuple):
    node_type: str
    step: str
    round: int
    lane: str
    need: str
    success: bool
    cost_usd: float | None


def trials_of(store: Store, run: RunRow) -> list[Trial]:
    if run.verdict not in (Verdict.PROVEN, Verdict.REFUTED):
        return []
    stood = dict(_judgements(store, run.id, run.verdict == Verdict.PROVEN))
    trials = []
    for node_type, step, round, lane, need, failure, cost, _ in _work(store, run.root_id, run.id):
        if (step, round) in stood and failure in (None, *_NOT_UP_TO_IT):
            trials.append(Trial(node_type, step, round, lane, need, stood[step, round] and not failure, cost))
    return trials


def _work(store: Store, root_id: str, run_id: str) -> list[Row]:
    """Each lane's cost in a round, and the failure of its last call. A verifier's judge has no recorded choice."""
    return store.execute(
        "SELECT node_type, step, round, costs.lane, need, failure,"
        " CASE WHEN count(cost_usd) = count(*) THEN total(cost_usd) END, max(id)"
        " FROM costs JOIN route_choices USING (run_id, step, round)"
        " WHERE root_id = ? AND run_id = ? AND failure IS NOT 'interrupted' GROUP BY step, round, costs.lane",
        [root_id, run_id],
    )


def _judgements(store: Store, run_id: str, proven: bool) -> Iterator[tuple[Place, bool]]:
    """A round is refuted by the first failure while it is its step's latest. What is left stands if PROVEN.

    A veto is not the reviewer's own failure, and a round that was redone with no failure was never judged.
    """
    standing: dict[str, int] = {}
    query = "SELECT kind, step, round, data FROM traces WHERE run_id = ? AND kind IN ('start', 'finish') ORDER BY id"
    for kind, step, round, data in store.execute(query, [run_id]):
        if kind == "start":
            standing.pop(step, None)
            continue
        outcome = json.loads(data)
        standing[step] = round
        if outcome["result"] == Result.FAIL:
            if outcome.get("reason") == "changes_requested":
                yield (step, standing.pop(step)), proven
            yield from ((place, False) for place in standing.items())
            standing.clear()
        elif outcome["result"] in (Result.UNVERIFIED, Result.BLOCKED):
            del standing[step]
    if proven:
        yield from ((place, True) for place in standing.items())
