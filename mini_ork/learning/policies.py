"""How `learning_governed` ranks lanes. It draws no random number, so the same history gives the same choice."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from mini_ork.learning.advantage import COST_WEIGHT, Record, Tally, relative_cost

LAST_CHANCE_COST_WEIGHT = 0.02  # With no revise round, a failed round is a failed run.
OPTIMISM = 0.8
PRIOR_REVISIONS = 3


class Ranking(NamedTuple):
    lanes: list[str]
    reason: str


def rank_first_round(group: Mapping[str, Record], *, revises: bool, explores: bool) -> Ranking:
    """By success net of cost. Thin or faded evidence gets the benefit of the doubt, which is all the exploring."""
    weight = COST_WEIGHT if revises else LAST_CHANCE_COST_WEIGHT

    def net(success: Callable[[Tally], float]) -> dict[str, float]:
        return {lane: success(its.first) - weight * relative_cost(its, group.values()) for lane, its in group.items()}

    known = net(lambda tally: _likely(tally) if tally.trials else -1)
    order, leader = _best_first(net(_hoped) if explores else known), _best_first(known)[0]
    lead = "best success net of cost" if order[0] == leader else f"exploring, though {leader} leads"
    return Ranking(order, f"{lead}: {'; '.join(_figures(lane, group[lane].first) for lane in order)}")


def rank_revision(group: Mapping[str, Record]) -> Ranking:
    """By the chance of mending the work, whatever it costs. Price stands for strength until revisions say more."""

    def chance(its: Record) -> float:
        prior = _likely(its.first) * (0.5 + 0.4 * relative_cost(its, group.values()))
        return (its.revised.wins + PRIOR_REVISIONS * prior) / (its.revised.weight + PRIOR_REVISIONS)

    order = _best_first(chances := {lane: chance(its) for lane, its in group.items()})
    figures = "; ".join(f"{lane} {chances[lane]:.0%}" for lane in order)
    return Ranking(order, f"likeliest to succeed in a revision: {figures}")


def _likely(tally: Tally) -> float:
    return (tally.wins + 0.5) / (tally.weight + 1)


def _hoped(tally: Tally) -> float:
    return min(1.0, _likely(tally) + OPTIMISM / math.sqrt(tally.weight + 1))


def _best_first(scores: Mapping[str, float]) -> list[str]:
    """A tie goes to the lane that is written first."""
    return sorted(scores, key=lambda lane: -scores[lane])


def _figures(lane: str, tally: Tally) -> str:
    cost = "an unknown price" if tally.cost_usd is None else f"${tally.cost_usd:.3g}"
    return f"{lane} {tally.success:.0%} of {tally.trials} at {cost}" if tally.trials else f"{lane} untried"
