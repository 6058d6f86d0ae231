"""What `learning_governed` routes by: how each lane's work was judged, and the ranking that follows from it.

Lanes are compared within a group, which is a task class and a node type. No random number is drawn, so the same
history gives the same choice.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from mini_ork.state.db import Store
from mini_ork.state.routes import LaneTrial, lane_trials, lane_work, needs_seen, replace_lane_trials
from mini_ork.state.runs import RunRow
from mini_ork.state.traces import traces_of
from mini_ork.wording import dollars
from mini_ork.workflow.outcome import Result, Verdict

HALF_LIFE = 40  # Runs of the group.
WINDOW = 6 * HALF_LIFE  # Older trials are dropped, which bounds the time of a choice.
CONVINCING = 10  # Fewer rounds since a change may be bad luck, so the older record makes up the number.
EVIDENCE = 7.0  # The log of how much likelier two success rates must be than one.
COST_WEIGHT = 0.3  # The share of its successes that the dearest lane's price cancels.
LAST_CHANCE_COST_WEIGHT = 0.02  # With no revise round, a failed round is a failed run.
OPTIMISM = 0.6
PRIOR_REVISIONS = 3
OWN_SHARE = 0.5
UNEXAMINED = ("planner", "reviewer")
_NOT_UP_TO_IT = ("length", "max_turns", "refused")  # Any other failure of a call is an outage.
Place = tuple[str, int]  # A step and its round.


class Tally(NamedTuple):
    """The judged rounds of one lane. In every figure but `trials`, older rounds weigh less."""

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
    """A lane's tallies in a group. Revisions get the tasks that proved hard, so they are counted apart."""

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


class Ranking(NamedTuple):
    lanes: list[str]
    reason: str


class _Faded(NamedTuple):
    weight: float
    round: int
    success: bool
    cost_usd: float | None


def write_back(store: Store, run: RunRow) -> None:
    """Record how each lane's work in the run was judged, in place of what was recorded for it before."""
    with store.transaction():
        replace_lane_trials(store, run.id, run.task_class, list(_trials_of(store, run)), WINDOW)


def records(store: Store, task_class: str, node_type: str) -> dict[str, LaneRecord]:
    """The record of each lane in a group."""
    trials = lane_trials(store, task_class, node_type)
    by_lane = defaultdict(list)
    for turn, trial in trials:
        age = trials[0][0] - turn
        by_lane[trial.lane].append(_Faded(0.5 ** (age / HALF_LIFE), trial.round, trial.success, trial.cost_usd))
    return {lane: _record(rounds) for lane, rounds in by_lane.items()}


def standings(store: Store, task_class: str | None = None) -> list[LaneStanding]:
    """Each group's best lane first."""
    groups = sorted({(name, node_type) for name, node_type, _ in needs_seen(store, task_class)})
    return [each for group in groups for each in _standings(store, *group)]


def rank_first_round(
    group: Mapping[str, LaneRecord], as_implementer: Mapping[str, LaneRecord], *, revises: bool, explores: bool
) -> Ranking:
    """By success net of cost. To explore, a lane with little recent evidence is rated higher than its record.

    No verifier examines a plan or a review, so their outcomes say little: the lanes' work as implementers counts too.
    """
    weight = COST_WEIGHT if revises else LAST_CHANCE_COST_WEIGHT
    proxy = {lane: as_implementer.get(lane, LaneRecord()).first for lane in group}
    borrows = all(tally.trials for tally in proxy.values())

    def net(lane: str, success: float) -> float:
        skill = OWN_SHARE * success + proxy[lane].likely if borrows else success
        return reward(skill, relative_cost(group[lane], group.values()), weight)

    known = _best_first({lane: net(lane, x.first.likely) if x.first.trials else -1 for lane, x in group.items()})
    order = (
        _best_first({lane: net(lane, _optimistic_success(x.first)) for lane, x in group.items()}) if explores else known
    )
    lead = "best success net of cost" if order[0] == known[0] else f"exploring, though {known[0]} leads"
    notes = {lane: f", {proxy[lane].success:.0%} as implementer" if borrows else "" for lane in group}
    return Ranking(order, f"{lead}: {'; '.join(_figures(lane, group[lane].first) + notes[lane] for lane in order)}")


def rank_revision(group: Mapping[str, LaneRecord]) -> Ranking:
    """A revision is what saves a run, so it goes to the dearest lane unless another is clearly better at it."""

    def chance(its: LaneRecord) -> float:
        prior = _optimistic_success(its.first) if its.both.trials else 0
        return (its.revised.wins + PRIOR_REVISIONS * prior) / (its.revised.weight + PRIOR_REVISIONS)

    order = _best_first({lane: chance(x) * (1 + relative_cost(x, group.values())) for lane, x in group.items()})
    figures = "; ".join(_figures(lane, group[lane].revised) for lane in order)
    return Ranking(order, f"strongest for a revision, by price and earlier revisions: {figures}")


def reward(success: float, cost_share: float, cost_weight: float = COST_WEIGHT) -> float:
    return success * (1 - cost_weight * cost_share)


def relative_cost(record: LaneRecord, group: Iterable[LaneRecord]) -> float:
    """As a share of the dearest lane's. An unknown price counts as the dearest, and an untried lane as free."""
    if record.both.cost_usd is None:
        return float(record.both.trials > 0)
    return record.both.cost_usd / (max(each.both.cost_usd or 0 for each in group) or 1)


def since_change(outcomes: Sequence[bool]) -> int:
    """How many of the outcomes, newest first, follow the likeliest change of rate. All of them, if there is none."""
    count, wins = len(outcomes), sum(outcomes)
    splits = enumerate(accumulate(outcomes[:-1], initial=0))
    fit, recent = max((_fit(won, size) + _fit(wins - won, count - size), size) for size, won in splits)
    return recent if fit - _fit(wins, count) > EVIDENCE else count


def _trials_of(store: Store, run: RunRow) -> Iterator[LaneTrial]:
    if run.verdict not in (Verdict.PROVEN, Verdict.REFUTED):
        return
    stood = dict(_judgements(store, run.id, run.verdict == Verdict.PROVEN))
    for work in lane_work(store, run.root_id, run.id):
        if (work.step, work.round) in stood and work.failure in (None, *_NOT_UP_TO_IT):
            success = stood[work.step, work.round] and not work.failure
            yield LaneTrial(work.node_type, work.step, work.round, work.lane, work.need, success, work.cost_usd)


def _judgements(store: Store, run_id: str, proven: bool) -> Iterator[tuple[Place, bool]]:
    """Whether the work of each round stood. A failure counts against the latest round of every step since the last.

    Rounds that no failure follows stand if the run is PROVEN. A reviewer's veto does not count against the reviewer,
    and a round that was redone with no failure was never judged.
    """
    standing: dict[str, int] = {}
    for row in traces_of(store, run_id):
        if row.kind == "start":
            standing.pop(row.step, None)
        if row.kind != "finish":
            continue
        step, round, outcome = row.step, row.round, row.data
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


def _record(rounds: list[_Faded]) -> LaneRecord:
    firsts = [index for index, each in enumerate(rounds) if each.round == 1]
    if (recent := since_change([rounds[index].success for index in firsts])) < len(firsts):
        cut, older = firsts[recent], sum(rounds[index].weight for index in firsts[recent:])
        scale = min(1, max(CONVINCING - recent, 0.01) / older)
        rounds = rounds[:cut] + [each._replace(weight=each.weight * scale) for each in rounds[cut:]]
    first, revised = [each for each in rounds if each.round == 1], [each for each in rounds if each.round > 1]
    return LaneRecord(_tally(first), _tally(revised), _tally(rounds))


def _tally(rounds: Sequence[_Faded]) -> Tally:
    costs = {index: each.cost_usd for index, each in enumerate(rounds) if each.cost_usd is not None}
    cost = fmean(costs.values(), [rounds[index].weight for index in costs]) if costs else None
    return Tally(len(rounds), sum(x.weight for x in rounds), sum(x.weight for x in rounds if x.success), cost)


def _fit(wins: int, count: int) -> float:
    return sum(part * math.log(part / count) for part in (wins, count - wins) if part)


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


def _optimistic_success(tally: Tally) -> float:
    return min(1.0, tally.likely + OPTIMISM / math.sqrt(tally.weight + 1))


def _best_first(scores: Mapping[str, float]) -> list[str]:
    """A tie goes to the lane that is written first."""
    return sorted(scores, key=lambda lane: -scores[lane])


def _figures(lane: str, tally: Tally) -> str:
    cost = "an unknown price" if tally.cost_usd is None else dollars(tally.cost_usd)
    return f"{lane} {tally.success:.0%} of {tally.trials} at {cost}" if tally.trials else f"{lane} untried"
