"""Suggestions for a name that is unknown."""

import json
import os
import posixpath
import re
from collections.abc import Collection
from pathlib import Path

from mini_ork.compiler.part import Part
from mini_ork.config.findings import Finding
from mini_ork.config.scalars import plain_value
from mini_ork.config.suggest import suggestion, sure_match
from mini_ork.registry import did_you_mean


class Hints:
    """Each suggestion compares every choice, so past a budget the plain fix stands in and the time stays linear."""

    def __init__(self) -> None:
        self._comparisons = 100_000

    def _affords(self, choices: Collection[str]) -> bool:
        self._comparisons -= len(choices)
        return self._comparisons >= 0

    def nearest(self, word: str, choices: Collection[str], otherwise: str) -> str:
        return (self._affords(choices) and did_you_mean(word, choices)) or otherwise

    def unknown(self, at: Part, rule: str, message: str, choices: Collection[str], otherwise: str) -> Finding:
        """An error for the name at `at`, which can be mended where it surely misspells one of the choices."""
        sure = sure_match(at.data, choices) if self._affords(choices) else None
        if sure and re.findall(r"\d+", sure) == re.findall(r"\d+", at.data):  # lens_4 is no misspelling of lens_3.
            return at.error(rule, message, f'did you mean "{sure}"?')._replace(replacement=scalar(sure))
        return at.error(rule, message, self.nearest(at.data, choices, otherwise))

    def file(self, written: str, folder: Path) -> str:
        """The fix for a file that is not in `folder`."""
        parent, name = posixpath.split(written)
        beside = os.listdir(folder / parent) if os.access(f"{folder / parent}/", os.R_OK) else []  # noqa: PTH208
        return (self._affords(beside) and suggestion(name, sorted(beside))) or "create it, or correct the path"


def scalar(text: str) -> str:
    """As YAML that reads back as this text, in a block or between braces."""
    plain = re.fullmatch(r"\w[\w.@-]*", text) and not text[0].isdigit() and plain_value(text) == text
    return text if plain else json.dumps(text, ensure_ascii=False)
