"""Write back what a run showed of its lanes, and weigh each lane against its group: a task class and a node type."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from sqlite3 import Row
from statistics import fmean
from typing import NamedTuple

from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow
from mini_ork.workflow.outcome import Result, Verdict

# Notice that a lane has changed, sooner than its old record would fade.

EVIDENCE = 7.0  # The log of how much likelier two success rates must be than one.


def since_change(outcomes: Sequence[bool]) -> int:
    """How many of the outcomes, newest first, follow the likeliest change of rate. All of them, if there is none."""
    count, wins = len(outcomes), sum(outcomes)
    splits = enumerate(accumulate(outcomes[:-1], initial=0))
    fit, recent = max((_fit(won, size) + _fit(wins - won, count - size), size) for size, won in splits)
    return recent if fit - _fit(wins, count) > EVIDENCE else count


def _fit(wins: int, count: int) -> float:
    return sum(part * math.log(part / count) for part in (wins, count - wins) if part)


# Which lane answered in each round of a run, and whether that work stood.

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


# Write back what a run showed of its lanes, and weigh each lane against its group: a task class and a node type.

HALF_LIFE = 40  # Runs of the group.
WINDOW = 6 * HALF_LIFE  # Older trials are dropped, which bounds the time of a choice.
CONVINCING = 10  # Fewer rounds since a change may be bad luck, so the older record makes up the number.
COST_WEIGHT = 0.3  # The share of its successes that the dearest lane's price cancels.
_GROUP = "task_class = ? AND node_type = ?"


class Tally(NamedTuple):
    """Rounds of one lane. All but `trials` fade with age."""

    trials: int = 0
    weight: float = 0.0
    wins: float = 0.0
    cost_usd: float | None = None  # Of a round.

    @property
    def success(self) -> float:
        return self.wins / self.weight if self.weight else 0.0

    @property
    def likely(self) -> float:
        """The success rate, drawn towards a half while there is little evidence."""
        return (self.wins + 0.5) / (self.weight + 1)


class LaneRecord(NamedTuple):
    """Revisions get the tasks that proved hard, so they are not compared with first rounds."""

    first: Tally = Tally()
    revised: Tally = Tally()
    both: Tally = Tally()


class LaneStanding(NamedTuple):
    task_class: str
    node_type: str
    lane: str
    trials: int
    success: float
    cost_usd: float | None
    advantage: float


class _Faded(NamedTuple):
    weight: float
    round: int
    success: bool
    cost_usd: float | None


def write_back(store: Store, run: RunRow) -> None:
    """In place of whatever the run taught before."""
    with store.transaction():
        store.execute("DELETE FROM lane_trials WHERE run_id = ?", [run.id])
        trials = trials_of(store, run)
        turns = {kind: _next_turn(store, run.task_class, kind) for kind in {trial.node_type for trial in trials}}
        for trial in trials:
            place = {"task_class": run.task_class, "turn": turns[trial.node_type], "run_id": run.id}
            store.insert("lane_trials", {**place, **trial._asdict()})


def _next_turn(store: Store, *group: str) -> int:
    turn = 1 + int(store.execute(f"SELECT max(turn) FROM lane_trials WHERE {_GROUP}", group)[0][0] or 0)
    store.execute(f"DELETE FROM lane_trials WHERE {_GROUP} AND turn <= ?", [*group, turn - WINDOW])
    return turn


def records(store: Store, task_class: str, node_type: str) -> dict[str, LaneRecord]:
    query = f"SELECT turn, lane, round, success, cost_usd FROM lane_trials WHERE {_GROUP} ORDER BY turn DESC"
    rows, by_lane = store.execute(query, [task_class, node_type]), defaultdict(list)
    for turn, lane, round, success, cost in rows:
        by_lane[lane].append(_Faded(0.5 ** ((rows[0][0] - turn) / HALF_LIFE), round, success, cost))
    return {lane: _record(rounds) for lane, rounds in by_lane.items()}


def _record(rounds: list[_Faded]) -> LaneRecord:
    firsts = [index for index, each in enumerate(rounds) if each.round == 1]
    if (recent := since_change([rounds[index].success for index in firsts])) < len(firsts):
        cut, older = firsts[recent], sum(rounds[index].weight for index in firsts[recent:])
        scale = min(1, max(CONVINCING - recent, 0.01) / older)
        rounds = rounds[:cut] + [each._replace(weight=each.weight * scale) for each in rounds[cut:]]
    first, revised = [each for each in rounds if each.round == 1], [each for each in rounds if each.round > 1]
    return LaneRecord(_tally(first), _tally(revised), _tally(rounds))


def reward(success: float, cost_share: float, cost_weight: float = COST_WEIGHT) -> float:
    return success * (1 - cost_weight * cost_share)


def _tally(rounds: Sequence[_Faded]) -> Tally:
    costs = {index: each.cost_usd for index, each in enumerate(rounds) if each.cost_usd is not None}
    cost = fmean(costs.values(), [rounds[index].weight for index in costs]) if costs else None
    return Tally(len(rounds), sum(x.weight for x in rounds), sum(x.weight for x in rounds if x.success), cost)


def relative_cost(record: LaneRecord, group: Iterable[LaneRecord]) -> float:
    """As a share of the dearest lane's. An unknown price counts as the dearest, and an untried lane as free."""
    if record.both.cost_usd is None:
        return float(record.both.trials > 0)
    return record.both.cost_usd / (max(each.both.cost_usd or 0 for each in group) or 1)


def standings(store: Store, task_class: str | None = None) -> list[LaneStanding]:
    """Each group's best lane first."""
    query = "SELECT DISTINCT task_class, node_type FROM lane_trials WHERE ?1 IS NULL OR task_class = ?1 ORDER BY 1, 2"
    return [each for group in store.execute(query, [task_class]) for each in _standings(store, *group)]


def _standings(store: Store, task_class: str, node_type: str) -> list[LaneStanding]:
    group = records(store, task_class, node_type)
    rewards = {
        lane: reward((its.first if its.first.trials else its.both).likely, relative_cost(its, group.values()))
        for lane, its in group.items()
    }
    mean = fmean(rewards.values())
    found = [
        LaneStanding(task_class, node_type, lane, both.trials, both.success, both.cost_usd, rewards[lane] - mean)
        for lane, (_, _, both) in group.items()
    ]
    return sorted(found, key=lambda each: -each.advantage)
