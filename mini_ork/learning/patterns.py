"""Patterns: one node of one recipe failing in the same way in several runs."""

import hashlib
import json
from typing import NamedTuple

from mini_ork.state.db import Store

LEAST_RUNS = 2
_PATTERNS = """
SELECT recipe, node, source, signature, MAX(summary), COUNT(*) AS runs, SUM(fix != ''),
       json_group_array(DISTINCT lane), MAX(at) AS last
FROM gradients WHERE ?1 IS NULL OR recipe = ?1
GROUP BY recipe, node, signature HAVING runs >= ?2 ORDER BY runs DESC, last DESC
"""


class Pattern(NamedTuple):
    id: str
    recipe: str
    node: str
    source: str
    signature: str
    summary: str
    runs: int
    fixed_runs: int
    lanes: tuple[str, ...]  # Those whose work failed.
    lesson_id: int | None
    lesson: str | None  # The text of the newest active lesson about it.


def list_patterns(store: Store, recipe: str | None = None) -> list[Pattern]:
    """The most frequent first."""
    return [_pattern(store, *row[:-1]) for row in store.execute(_PATTERNS, (recipe, LEAST_RUNS))]


def _pattern(
    store: Store, recipe: str, node: str, source: str, signature: str, summary: str, runs: int, fixed: int, lanes: str
) -> Pattern:
    place = (recipe, node, signature)
    lesson = store.one(
        "SELECT id, text FROM lessons WHERE recipe = ? AND node = ? AND signature = ? AND status = 'active'"
        " ORDER BY id DESC LIMIT 1",
        place,
    )
    name = hashlib.sha256(json.dumps(place).encode()).hexdigest()[:8]
    used = tuple(sorted(filter(None, json.loads(lanes))))
    lesson_id, text = lesson or (None, None)
    return Pattern(name, recipe, node, source, signature, summary, runs, fixed, used, lesson_id, text)
