"""Choose the lessons that a node is shown, once in a run."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from mini_ork.learning.lessons import TASK_CHARACTERS, namespace_of, project_of
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow

MOST_LESSONS, MOST_CHARACTERS = 3, 5_000
LEAST_SCORE = 0.45
LEAST_OWN_WORDS = 0.45
CANDIDATES = 30
_BETWEEN = "\n\n----\n\n"
_OFFERED = "FROM lessons WHERE recipe = ? AND node = ? AND project = ? AND run_id != ? AND status = 'active'"


class _Match(NamedTuple):
    lesson_id: int
    signature: str
    score: float
    text: str


def lessons_for(store: Store, run: RunRow, node: str, task: str) -> str:
    """Later rounds, other items and resumes get the same ones, less any that a person has forgotten since."""
    place = (run.id, node)
    if not store.one("SELECT 1 FROM lesson_recalls WHERE run_id = ? AND node = ?", place):
        _record(store, place, _best(_matches(store, run, node, task[:TASK_CHARACTERS])))
    rows = store.execute("SELECT text FROM lesson_sightings WHERE run_id = ? AND node = ? ORDER BY id", place)
    return _BETWEEN.join(text for (text,) in rows if text)


def alike_in_own_words(one: str, other: str) -> bool:
    """Two tasks written on one template score high whatever they ask, so the lines that differ must be alike too."""
    from mini_ork.memory.terms import telling_stems

    ours, theirs = ({line.strip() for line in text.splitlines()} - {""} for text in (one, other))
    first, second = (set(telling_stems("\n".join(lines))) for lines in (ours - theirs, theirs - ours))
    return not ours & theirs or len(first & second) >= LEAST_OWN_WORDS * min(len(first), len(second))


def _matches(store: Store, run: RunRow, node: str, task: str) -> Iterator[_Match]:
    offered = (run.recipe, node, project_of(store, run), run.id)
    if not store.one(f"SELECT 1 {_OFFERED} LIMIT 1", offered):
        return
    from mini_ork.memory.semantic import Memory

    for each in Memory(store).recall(namespace_of(run.recipe, node), task, CANDIDATES):
        alike = each.score >= LEAST_SCORE and alike_in_own_words(task, each.text)
        query = f"SELECT id, signature, task, text {_OFFERED} AND memory_id = ?"
        if alike and (row := store.one(query, (*offered, each.id))):
            yield _Match(row["id"], row["signature"], each.score, f"Earlier task: {row['task']}\n\n{row['text']}")


def _best(matches: Iterator[_Match]) -> list[_Match]:
    """One for each failure, and whole ones only."""
    chosen: dict[str, _Match] = {}
    room = MOST_CHARACTERS
    for match in matches:
        if len(chosen) < MOST_LESSONS and match.signature not in chosen and len(match.text) <= room:
            chosen[match.signature] = match
            room -= len(match.text) + len(_BETWEEN)
    return list(chosen.values())


def _record(store: Store, place: tuple[str, str], matches: list[_Match]) -> None:
    """The items of a node choose side by side, and the first to get here stands."""
    with store.transaction():
        if store.execute("INSERT OR IGNORE INTO lesson_recalls VALUES (?, ?) RETURNING 1", place):
            for each in matches:
                row = {"lesson_id": each.lesson_id, "score": each.score, "text": each.text, "at": time.time()}
                store.insert("lesson_sightings", {"run_id": place[0], "node": place[1], **row})
