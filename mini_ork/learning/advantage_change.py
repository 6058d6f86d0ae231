"""Notice that a lane has changed, sooner than its old record would fade."""

import math
from collections.abc import Sequence
from itertools import accumulate

EVIDENCE = 7.0  # The log of how much likelier two success rates must be than one.


def since_change(outcomes: Sequence[bool]) -> int:
    """How many of the outcomes, newest first, follow the likeliest change of rate. All of them, if there is none."""
    count, wins = len(outcomes), sum(outcomes)
    splits = enumerate(accumulate(outcomes[:-1], initial=0))
    fit, recent = max((_fit(won, size) + _fit(wins - won, count - size), size) for size, won in splits)
    return recent if fit - _fit(wins, count) > EVIDENCE else count


def _fit(wins: int, count: int) -> float:
    return sum(part * math.log(part / count) for part in (wins, count - wins) if part)
