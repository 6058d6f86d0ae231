"""What runs teach: the `gradients` of their failures, the `lessons` drawn from them, and who was shown each."""

import json
import os
import time
from enum import StrEnum
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow

_OFFERED = "FROM lessons WHERE recipe = ? AND node = ? AND project = ? AND run_id != ? AND status = 'active'"


class LessonStatus(StrEnum):
    ACTIVE = "active"
    RETIRED = "retired"
    WITHDRAWN = "withdrawn"  # Its run was sent back, and no longer bears it out.
    FORGOTTEN = "forgotten"


class LessonKind(StrEnum):
    FIX = "fix"
    REFLECTION = "reflection"


class Gradient(NamedTuple):
    """A failure in a run, its evidence, and the change that then fixed it."""

    node: str  # Whose work failed.
    source: str  # The verifier, gate, reviewer or person that said so.
    signature: str
    summary: str
    evidence: str
    fix: str = ""  # Only from a PROVEN run.
    note: str = ""
    by_hand: bool = False
    lane: str = ""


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
    """A lesson being shown to a node of a run."""

    run_id: str
    node: str
    score: float
    outcome: str | None
    at: float


class RepeatedFailure(NamedTuple):
    recipe: str
    node: str
    source: str
    signature: str
    summary: str
    runs: int
    fixed_runs: int
    lanes: tuple[str, ...]


class LessonMatch(NamedTuple):
    lesson_id: int
    signature: str
    score: float
    text: str  # As it is shown.


_SELECT = f"""
SELECT {", ".join(f"l.{name}" for name in Lesson._fields[:-3])}, COUNT(s.id),
       COUNT(*) FILTER (WHERE outcome = 'held'), COUNT(*) FILTER (WHERE outcome = 'failed')
FROM lessons l LEFT JOIN lesson_sightings s ON s.lesson_id = l.id
"""


def replace_gradients(store: Store, run_id: str, recipe: str, gradients: list[Gradient]) -> None:
    with store.transaction():
        store.execute("DELETE FROM gradients WHERE run_id = ?", [run_id])
        for each in gradients:
            store.insert("gradients", {"run_id": run_id, "recipe": recipe, **each._asdict(), "at": time.time()})
        # Forgetting them again erases their words from the new rows too.
        store.execute("UPDATE lessons SET status = status WHERE run_id = ? AND status = 'forgotten'", [run_id])


def repeated_failures(store: Store, recipe: str | None, least_runs: int) -> list[RepeatedFailure]:
    """The most frequent first."""
    rows = store.execute(
        """SELECT recipe, node, source, signature, MAX(summary), COUNT(*) AS runs, SUM(fix != ''),
                  json_group_array(DISTINCT lane) AS lanes, MAX(at) AS last
           FROM gradients WHERE ?1 IS NULL OR recipe = ?1
           GROUP BY recipe, node, signature HAVING runs >= ?2 ORDER BY runs DESC, last DESC""",
        (recipe, least_runs),
    )
    return [
        RepeatedFailure(*row[:-1])._replace(lanes=tuple(sorted(filter(None, json.loads(row["lanes"]))))) for row in rows
    ]


def list_lessons(
    store: Store, limit: int, recipe: str | None = None, everything: bool = False, offset: int = 0
) -> list[Lesson]:
    """The active ones, newest first; then, with `everything`, the others."""
    where = "WHERE (?1 IS NULL OR recipe = ?1) AND (?2 OR status = 'active')"
    order = "ORDER BY status != 'active', l.id DESC"
    page = f"SELECT id FROM lessons l {where} {order} LIMIT ?3 OFFSET ?4"
    rows = store.execute(f"{_SELECT} WHERE l.id IN ({page}) GROUP BY l.id {order}", (recipe, everything, limit, offset))
    return [Lesson(*row) for row in rows]


def find_lesson(store: Store, number: int) -> Lesson:
    if (row := store.one(f"{_SELECT} WHERE l.id = ? GROUP BY l.id", [str(number)])) is None:
        raise MiniOrkError(f"there is no lesson {number}", "`mini-ork lessons list --all` lists them")
    return Lesson(*row)


def sightings_of(store: Store, number: int) -> list[Sighting]:
    query = f"SELECT {', '.join(Sighting._fields)} FROM lesson_sightings WHERE lesson_id = ? ORDER BY id"
    return [Sighting(*row) for row in store.execute(query, [number])]


def newest_lesson_about(store: Store, recipe: str, node: str, signature: str) -> tuple[int, str] | None:
    """The number and text of the newest active one."""
    where = "recipe = ? AND node = ? AND signature = ? AND status = 'active'"
    row = store.one(f"SELECT id, text FROM lessons WHERE {where} ORDER BY id DESC LIMIT 1", (recipe, node, signature))
    return (row["id"], row["text"]) if row else None


def withdraw_lessons(store: Store, run_id: str) -> None:
    store.execute("UPDATE lessons SET status = 'withdrawn' WHERE run_id = ? AND status = 'active'", [run_id])


def repeats_a_lesson(store: Store, run: RunRow, draft: LessonDraft) -> bool:
    """Whether another run taught the same words, in a lesson that is retired or that this run was shown."""
    same = "recipe = ? AND node = ? AND signature = ? AND text = ? AND run_id != ?5"
    seen = "id IN (SELECT lesson_id FROM lesson_sightings WHERE run_id = ?5)"
    query = f"SELECT 1 FROM lessons WHERE {same} AND (status = 'retired' OR {seen})"
    return store.one(query, (run.recipe, draft.node, draft.signature, draft.text, run.id)) is not None


def save_lesson(store: Store, run: RunRow, draft: LessonDraft) -> int | None:
    """Returns its number, if it is active and memory does not hold it yet."""
    words = (draft.node, draft.kind, draft.signature, draft.summary, draft.text)
    row = store.one(
        "INSERT INTO lessons (run_id, recipe, task, project, created_at, node, kind, signature, summary, text, status)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'active') ON CONFLICT (run_id, node, signature) DO UPDATE"
        " SET status = 'active', summary = excluded.summary, text = excluded.text WHERE status = 'withdrawn'"
        " RETURNING id, memory_id",
        (run.id, run.recipe, run.title, _project_of(store, run), time.time(), *words),
    )
    return row["id"] if row and row["memory_id"] is None else None


def link_memory(store: Store, number: int, memory_id: int) -> None:
    store.execute("UPDATE lessons SET memory_id = ? WHERE id = ?", (memory_id, number))


def end_lesson(store: Store, number: int, status: LessonStatus) -> int | None:
    """Returns the memory entry that led to it, for the caller to forget."""
    memory_id: int | None = store.execute("SELECT memory_id FROM lessons WHERE id = ?", [number])[0][0]
    store.execute("UPDATE lessons SET status = ?, memory_id = NULL WHERE id = ?", (status, number))
    return memory_id


def has_lessons_for(store: Store, run: RunRow, node: str) -> bool:
    """Whether other runs of this recipe in this project have an active lesson for the node."""
    return bool(store.one(f"SELECT 1 {_OFFERED} LIMIT 1", (run.recipe, node, _project_of(store, run), run.id)))


def lesson_of_memory(store: Store, run: RunRow, node: str, memory_id: int) -> Lesson | None:
    """The lesson that a memory entry leads to, if the node may be shown it."""
    values = (run.recipe, node, _project_of(store, run), run.id, memory_id)
    row = store.one(f"SELECT id {_OFFERED} AND memory_id = ?", values)
    return find_lesson(store, row["id"]) if row else None


def record_sightings(store: Store, run_id: str, node: str, matches: list[LessonMatch]) -> None:
    """The items of a node choose side by side, and only the first choice is recorded."""
    with store.transaction():
        if store.execute("INSERT OR IGNORE INTO lesson_recalls VALUES (?, ?) RETURNING 1", (run_id, node)):
            for each in matches:
                row = {"lesson_id": each.lesson_id, "score": each.score, "text": each.text, "at": time.time()}
                store.insert("lesson_sightings", {"run_id": run_id, "node": node, **row})


def has_chosen_lessons(store: Store, run_id: str, node: str) -> bool:
    return bool(store.one("SELECT 1 FROM lesson_recalls WHERE run_id = ? AND node = ?", (run_id, node)))


def texts_shown(store: Store, run_id: str, node: str) -> list[str]:
    """Without those of lessons that have been forgotten since."""
    query = "SELECT text FROM lesson_sightings WHERE run_id = ? AND node = ? AND text != '' ORDER BY id"
    return [text for (text,) in store.execute(query, (run_id, node))]


def lessons_seen_in(store: Store, run_id: str) -> list[Lesson]:
    rows = store.execute("SELECT lesson_id FROM lesson_sightings WHERE run_id = ?", [run_id])
    return [find_lesson(store, number) for (number,) in rows]


def set_sighting_outcome(store: Store, run_id: str, number: int, outcome: str | None) -> None:
    query = "UPDATE lesson_sightings SET outcome = ? WHERE run_id = ? AND lesson_id = ?"
    store.execute(query, (outcome, run_id, number))


def _project_of(store: Store, run: RunRow) -> str:
    return os.path.relpath(run.project_dir, store.path.parent)
