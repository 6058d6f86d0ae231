"""Lessons: keep what a PROVEN run teaches, choose what a later node is shown, and retire what does not help."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from mini_ork.state.db import Store
from mini_ork.state.lessons import (
    Lesson,
    LessonDraft,
    LessonKind,
    LessonMatch,
    LessonStatus,
    end_lesson,
    find_lesson,
    has_chosen_lessons,
    has_lessons_for,
    lesson_of_memory,
    lessons_seen_in,
    link_memory,
    record_sightings,
    repeats_a_lesson,
    save_lesson,
    set_sighting_outcome,
    texts_shown,
    withdraw_lessons,
)
from mini_ork.state.runs import RunRow
from mini_ork.workflow.outcome import Verdict

MOST_LESSONS, MOST_CHARACTERS = 3, 5_000
LEAST_SCORE = 0.45
LEAST_OWN_WORDS = 0.45
CANDIDATES = 30
_BETWEEN = "\n\n----\n\n"
FAILURES_TO_RETIRE = 2
TASK_CHARACTERS = 4_000


def forget_lesson(store: Store, number: int) -> Lesson:
    """A trigger erases its words. Its row stays, so that its run cannot teach it again."""
    with store.transaction():
        find_lesson(store, number)
        _end(store, number, LessonStatus.FORGOTTEN)
    return find_lesson(store, number)


def namespace_of(recipe: str, node: str) -> str:
    return f"lessons/{recipe}/{node}"


def replace_lessons(store: Store, run: RunRow, task: str, drafts: list[LessonDraft]) -> None:
    """What the run taught before a resume is withdrawn, unless it is among `drafts`."""
    with store.transaction():
        withdraw_lessons(store, run.id)
        # A repeated lesson would come back under a new number, with a clean record.
        kept = [(draft, save_lesson(store, run, draft)) for draft in drafts if not repeats_a_lesson(store, run, draft)]
    for draft, number in kept:  # Outside the transaction: an embedder may be slow.
        if number is not None:
            _remember(store, run, task, draft, number)


def judge_sightings(store: Store, run_id: str, verdict: str | None, failures: Collection[tuple[str, str]]) -> None:
    """`failures` are the run's, by node and signature. A run with no verdict on the work counts for nothing."""
    with store.transaction():
        for seen in lessons_seen_in(store, run_id):
            is_reflection = seen.kind == LessonKind.REFLECTION
            again = verdict == Verdict.REFUTED if is_reflection else (seen.node, seen.signature) in failures
            set_sighting_outcome(store, run_id, seen.id, _outcome(verdict, again))
            lesson = find_lesson(store, seen.id)
            if lesson.status == LessonStatus.ACTIVE and lesson.failed >= max(FAILURES_TO_RETIRE, lesson.held + 1):
                _end(store, lesson.id, LessonStatus.RETIRED)


def lessons_for(store: Store, run: RunRow, node: str, task: str) -> str:
    """The lessons for a node's prompt. They are chosen once in a run, for all its rounds, items and resumes."""
    if not has_chosen_lessons(store, run.id, node):
        record_sightings(store, run.id, node, _best(_matches(store, run, node, task[:TASK_CHARACTERS])))
    return _BETWEEN.join(texts_shown(store, run.id, node))


def alike_in_own_words(one: str, other: str) -> bool:
    """Two tasks written on one template score high whatever they ask, so the lines that differ must be alike too."""
    from mini_ork.memory.search import telling_stems

    ours, theirs = ({line.strip() for line in text.splitlines()} - {""} for text in (one, other))
    first, second = (set(telling_stems("\n".join(lines))) for lines in (ours - theirs, theirs - ours))
    return not ours & theirs or len(first & second) >= LEAST_OWN_WORDS * min(len(first), len(second))


def _matches(store: Store, run: RunRow, node: str, task: str) -> Iterator[LessonMatch]:
    if not has_lessons_for(store, run, node):
        return
    from mini_ork.memory.semantic import Memory

    for each in Memory(store).recall(namespace_of(run.recipe, node), task, CANDIDATES):
        alike = each.score >= LEAST_SCORE and alike_in_own_words(task, each.text)
        if alike and (lesson := lesson_of_memory(store, run, node, each.id)):
            yield LessonMatch(lesson.id, lesson.signature, each.score, f"Earlier task: {lesson.task}\n\n{lesson.text}")


def _best(matches: Iterator[LessonMatch]) -> list[LessonMatch]:
    """One for each failure, and whole ones only."""
    chosen: dict[str, LessonMatch] = {}
    room = MOST_CHARACTERS
    for match in matches:
        if len(chosen) < MOST_LESSONS and match.signature not in chosen and len(match.text) <= room:
            chosen[match.signature] = match
            room -= len(match.text) + len(_BETWEEN)
    return list(chosen.values())


def _outcome(verdict: str | None, failed_again: bool) -> str | None:
    if failed_again and verdict in (Verdict.PROVEN, Verdict.REFUTED):
        return "failed"
    return "held" if verdict == Verdict.PROVEN else None


def _remember(store: Store, run: RunRow, task: str, draft: LessonDraft, number: int) -> None:
    """File a lesson under its task's text: before anything has failed, a later run has only its task to match."""
    from mini_ork.memory.semantic import Memory, Origin

    origin, namespace = Origin(run.id, draft.node, draft.model), namespace_of(run.recipe, draft.node)
    entry = Memory(store).remember(namespace, task[:TASK_CHARACTERS], origin, {"lesson": number})
    link_memory(store, number, entry)


def _end(store: Store, number: int, status: LessonStatus) -> None:
    from mini_ork.memory.semantic import Memory

    memory = Memory(store)  # First, since it has SQLite overwrite what is erased.
    entry = end_lesson(store, number, status)
    if entry is not None:
        memory.forget(entry)
