"""Lessons: what PROVEN runs teach, who saw each, and whether it helped."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow
from mini_ork.workflow.outcome import Verdict

# Lessons: what PROVEN runs teach, who saw each, and whether it helped.

FAILURES_TO_RETIRE = 2
TASK_CHARACTERS = 4_000


class LessonStatus(StrEnum):
    ACTIVE = "active"
    RETIRED = "retired"
    WITHDRAWN = "withdrawn"  # Its run was sent back, and no longer bears it out.
    FORGOTTEN = "forgotten"


class LessonKind(StrEnum):
    FIX = "fix"
    REFLECTION = "reflection"


class LessonDraft(NamedTuple):
    node: str
    kind: LessonKind
    signature: str
    summary: str
    text: str
    model: str = ""


class Lesson(NamedTuple):
    id: int
    status: str
    kind: str
    recipe: str
    node: str
    run_id: str
    task: str
    summary: str
    text: str
    signature: str
    created_at: float
    seen: int
    held: int  # PROVEN runs that saw it and did not repeat its failure.
    failed: int


class Sighting(NamedTuple):
    run_id: str
    node: str
    score: float
    outcome: str | None
    at: float


_SELECT = f"""
SELECT {", ".join(f"l.{name}" for name in Lesson._fields[:-3])}, COUNT(s.id),
       COUNT(*) FILTER (WHERE outcome = 'held'), COUNT(*) FILTER (WHERE outcome = 'failed')
FROM lessons l LEFT JOIN lesson_sightings s ON s.lesson_id = l.id
"""


def list_lessons(store: Store, limit: int, recipe: str | None = None, everything: bool = False) -> list[Lesson]:
    """Newest first; only the active ones, unless `everything`."""
    where = "WHERE (?1 IS NULL OR recipe = ?1) AND (?2 OR status = 'active')"
    rows = store.execute(f"{_SELECT} {where} GROUP BY l.id ORDER BY l.id DESC LIMIT ?3", (recipe, everything, limit))
    return [Lesson(*row) for row in rows]


def find_lesson(store: Store, number: int) -> Lesson:
    if (row := store.one(f"{_SELECT} WHERE l.id = ? GROUP BY l.id", [str(number)])) is None:
        raise MiniOrkError(f"there is no lesson {number}", "`mini-ork lessons list --all` lists them")
    return Lesson(*row)


def sightings_of(store: Store, number: int) -> list[Sighting]:
    query = f"SELECT {', '.join(Sighting._fields)} FROM lesson_sightings WHERE lesson_id = ? ORDER BY id"
    return [Sighting(*row) for row in store.execute(query, [number])]


def forget_lesson(store: Store, number: int) -> Lesson:
    """A trigger erases its words. Its row stays, so that its run cannot teach it again."""
    with store.transaction():
        find_lesson(store, number)
        _end(store, number, LessonStatus.FORGOTTEN)
    return find_lesson(store, number)


def namespace_of(recipe: str, node: str) -> str:
    return f"lessons/{recipe}/{node}"


def project_of(store: Store, run: RunRow) -> str:
    return os.path.relpath(run.project_dir, store.path.parent)


def replace_lessons(store: Store, run: RunRow, task: str, drafts: list[LessonDraft]) -> None:
    """What the run taught at an earlier rest is withdrawn, unless it is among `drafts`."""
    with store.transaction():
        store.execute("UPDATE lessons SET status = 'withdrawn' WHERE run_id = ? AND status = 'active'", [run.id])
        kept = [(draft, _keep(store, run, draft)) for draft in drafts if not _was_no_help(store, run, draft)]
    for draft, number in kept:  # Outside the transaction: an embedder may be slow.
        if number is not None:
            _remember(store, run, task, draft, number)


def judge_sightings(store: Store, run_id: str, verdict: str | None, failures: Collection[tuple[str, str]]) -> None:
    """`failures` are the run's, by node and signature. A run with no verdict on the work counts for nothing."""
    query = "SELECT l.id, l.node, signature, kind FROM lesson_sightings s JOIN lessons l ON l.id = lesson_id"
    with store.transaction():
        for number, node, signature, kind in store.execute(f"{query} WHERE s.run_id = ?", [run_id]):
            again = verdict == Verdict.REFUTED if kind == LessonKind.REFLECTION else (node, signature) in failures
            update = "UPDATE lesson_sightings SET outcome = ? WHERE run_id = ? AND lesson_id = ?"
            store.execute(update, (_outcome(verdict, again), run_id, number))
            lesson = find_lesson(store, number)
            if lesson.status == LessonStatus.ACTIVE and lesson.failed >= max(FAILURES_TO_RETIRE, lesson.held + 1):
                _end(store, number, LessonStatus.RETIRED)


def _outcome(verdict: str | None, failed_again: bool) -> str | None:
    if failed_again and verdict in (Verdict.PROVEN, Verdict.REFUTED):
        return "failed"
    return "held" if verdict == Verdict.PROVEN else None


def _was_no_help(store: Store, run: RunRow, draft: LessonDraft) -> bool:
    """The same words would come back under a new number, with a clean record."""
    same = "recipe = ? AND node = ? AND signature = ? AND text = ? AND run_id != ?5"
    seen = "id IN (SELECT lesson_id FROM lesson_sightings WHERE run_id = ?5)"
    query = f"SELECT 1 FROM lessons WHERE {same} AND (status = 'retired' OR {seen})"
    return store.one(query, (run.recipe, draft.node, draft.signature, draft.text, run.id)) is not None


def _keep(store: Store, run: RunRow, draft: LessonDraft) -> int | None:
    """Its number, if it is active and memory does not hold it yet."""
    words = (draft.node, draft.kind, draft.signature, draft.summary, draft.text)
    row = store.one(
        "INSERT INTO lessons (run_id, recipe, task, project, created_at, node, kind, signature, summary, text, status)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'active') ON CONFLICT (run_id, node, signature) DO UPDATE"
        " SET status = 'active', summary = excluded.summary, text = excluded.text WHERE status = 'withdrawn'"
        " RETURNING id, memory_id",
        (run.id, run.recipe, run.title, project_of(store, run), time.time(), *words),
    )
    return row["id"] if row and row["memory_id"] is None else None


def _remember(store: Store, run: RunRow, task: str, draft: LessonDraft, number: int) -> None:
    """Under its task, since a later task is all that there is to match before anything has failed."""
    from mini_ork.memory.semantic import Memory, Origin

    origin, namespace = Origin(run.id, draft.node, draft.model), namespace_of(run.recipe, draft.node)
    entry = Memory(store).remember(namespace, task[:TASK_CHARACTERS], origin, {"lesson": number})
    store.execute("UPDATE lessons SET memory_id = ? WHERE id = ?", (entry, number))


def _end(store: Store, number: int, status: LessonStatus) -> None:
    from mini_ork.memory.semantic import Memory

    entry = store.execute("SELECT memory_id FROM lessons WHERE id = ?", [number])[0][0]
    memory = Memory(store)
    store.execute("UPDATE lessons SET status = ?, memory_id = NULL WHERE id = ?", (status, number))
    if entry is not None:
        memory.forget(entry)


# Choose the lessons that a node is shown, once in a run.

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
    from mini_ork.memory.entries import telling_stems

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
