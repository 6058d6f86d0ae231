"""Estimates with 95% intervals, and an exact test of paired results."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LEVEL = 0.05
_Z = statistics.NormalDist().inv_cdf(1 - LEVEL / 2)
_FIRST_T = (12.706, 4.303, 3.182, 2.776, 2.571)  # The series below is too short for so few degrees of freedom.


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


class Difference(NamedTuple):
    """The candidate less the recipe, pair by pair."""

    pairs: int
    mean: float
    higher: int
    lower: int
    p_value: float
    could_be_chance: bool


def rate(passed: int, trials: int) -> Estimate | None:
    """Wilson's interval, which stays wide at none or all."""
    if not trials:
        return None
    centre = (passed + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(passed * (trials - passed) / trials + _Z**2 / 4) / (trials + _Z**2)
    return Estimate(passed / trials, max(0.0, centre - reach), min(1.0, centre + reach))


def mean(values: Sequence[float]) -> Estimate | None:
    """Student's interval, for amounts that cannot be negative. One value has none."""
    if len(values) < 2:
        return Estimate(values[0]) if values else None
    centre = statistics.fmean(values)
    reach = _t(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(centre, max(0.0, centre - reach), centre + reach)


def difference(pairs: Iterable[tuple[float, float]]) -> Difference | None:
    """The two-sided sign test. It assumes no distribution, so it holds for the few trials that people can afford."""
    if not (gaps := [round(candidate - recipe, 9) for recipe, candidate in pairs]):
        return None
    higher, lower = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    tail = sum(math.comb(higher + lower, count) for count in range(min(higher, lower) + 1))
    p_value = min(1.0, 2 * tail / 2 ** (higher + lower))
    return Difference(len(gaps), statistics.fmean(gaps), higher, lower, p_value, p_value >= LEVEL)


def _t(freedom: int) -> float:
    if freedom <= len(_FIRST_T):
        return _FIRST_T[freedom - 1]
    terms = (_Z, (_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96)
    last = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    return float(sum(term / freedom**power for power, term in enumerate((*terms, last))))
