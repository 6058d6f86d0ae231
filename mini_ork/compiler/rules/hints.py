"""Suggestions for a name that is unknown."""

from collections.abc import Collection

from mini_ork.registry import did_you_mean


class Hints:
    """Each suggestion compares every choice, so past a budget the plain fix stands in and the time stays linear."""

    def __init__(self) -> None:
        self._comparisons = 100_000

    def nearest(self, word: str, choices: Collection[str], otherwise: str) -> str:
        self._comparisons -= len(choices)
        return (self._comparisons >= 0 and did_you_mean(word, choices)) or otherwise
