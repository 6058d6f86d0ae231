"""How `learning_governed` ranks lanes. It draws no random number, so the same history gives the same choice."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from mini_ork.learning.advantage import COST_WEIGHT, LaneRecord, Tally, relative_cost, reward
from mini_ork.wording import dollars

LAST_CHANCE_COST_WEIGHT = 0.02  # With no revise round, a failed round is a failed run.
OPTIMISM = 0.6
PRIOR_REVISIONS = 3
OWN_SHARE = 0.5
UNEXAMINED = ("planner", "reviewer")


class Ranking(NamedTuple):
    lanes: list[str]
    reason: str


def rank_first_round(
    group: Mapping[str, LaneRecord], as_implementer: Mapping[str, LaneRecord], *, revises: bool, explores: bool
) -> Ranking:
    """By success net of cost. Thin or faded evidence gets the benefit of the doubt, which is all the exploring.

    No verifier examines a plan or a review, so their outcomes say little: the lanes' work as implementers counts too.
    """
    weight = COST_WEIGHT if revises else LAST_CHANCE_COST_WEIGHT
    proxy = {lane: as_implementer.get(lane, LaneRecord()).first for lane in group}
    borrows = all(tally.trials for tally in proxy.values())

    def net(lane: str, success: float) -> float:
        skill = OWN_SHARE * success + proxy[lane].likely if borrows else success
        return reward(skill, relative_cost(group[lane], group.values()), weight)

    known = _best_first({lane: net(lane, x.first.likely) if x.first.trials else -1 for lane, x in group.items()})
    order = _best_first({lane: net(lane, _hoped(x.first)) for lane, x in group.items()}) if explores else known
    lead = "best success net of cost" if order[0] == known[0] else f"exploring, though {known[0]} leads"
    notes = {lane: f", {proxy[lane].success:.0%} as implementer" * borrows for lane in group}
    return Ranking(order, f"{lead}: {'; '.join(_figures(lane, group[lane].first) + notes[lane] for lane in order)}")


def rank_revision(group: Mapping[str, LaneRecord]) -> Ranking:
    """A revision is what saves a run, so it goes to the dearest lane unless another is clearly better at it."""

    def chance(its: LaneRecord) -> float:
        prior = _hoped(its.first) if its.both.trials else 0
        return (its.revised.wins + PRIOR_REVISIONS * prior) / (its.revised.weight + PRIOR_REVISIONS)

    order = _best_first({lane: chance(x) * (1 + relative_cost(x, group.values())) for lane, x in group.items()})
    figures = "; ".join(_figures(lane, group[lane].revised) for lane in order)
    return Ranking(order, f"strongest for a revision, by price and earlier revisions: {figures}")


def _hoped(tally: Tally) -> float:
    return min(1.0, tally.likely + OPTIMISM / math.sqrt(tally.weight + 1))


def _best_first(scores: Mapping[str, float]) -> list[str]:
    """A tie goes to the lane that is written first."""
    return sorted(scores, key=lambda lane: -scores[lane])


def _figures(lane: str, tally: Tally) -> str:
    cost = "an unknown price" if tally.cost_usd is None else dollars(tally.cost_usd)
    return f"{lane} {tally.success:.0%} of {tally.trials} at {cost}" if tally.trials else f"{lane} untried"
