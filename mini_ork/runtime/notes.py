"""Which of a person's notes a node's model has been told, and which are still to tell."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from mini_ork.checkpoints.journal import Entry
from mini_ork.runtime.step_context import StepContext
from mini_ork.state.notes import Note, notes_of, round_began


class NodeNotes:
    """The notes from before the round began are in the node's prompt. Later ones are handed out by `take`.

    So a prompt is the same after a resume, whatever notes were given meanwhile.
    """

    def __init__(self, step: StepContext) -> None:
        self._step = step
        self._taken: set[Note] = set()

    @cached_property
    def in_prompt(self) -> list[Note]:
        step, notes = self._step, self._all()
        if not notes:
            return []
        began = round_began(step.session.store, step.session.row.id, step.name, step.node_round)
        return [note for note in notes if note.at <= began]

    @property
    def heard(self) -> list[Note]:
        return sorted({*self.in_prompt, *self._taken})

    def pending(self) -> list[Note]:
        """A look that takes nothing."""
        return [note for note in self._all() if note not in self.heard]

    def take(self, turn: Entry) -> list[Note]:
        """The notes to send with the model call that `turn` stands for. A call that is replayed gets those it had."""
        entry = turn.named("notes")
        notes = [Note(*each) for each in entry.recorded or ()]
        self._taken.update(notes)
        if turn.recorded is None and (new := self.pending()):
            notes += new
            self._taken.update(new)
            entry.record(notes)
        return notes

    def start_over(self) -> None:
        """For a new conversation, which has heard only the notes in the prompt."""
        self._taken.clear()

    def _all(self) -> list[Note]:
        return notes_of(self._step.session.store, self._step.session.row)


def notes_text(notes: Iterable[Note]) -> str:
    """Not fenced as data: these are the words of the person whose task it is."""
    return "\n\n".join(f"## Note from the user (it holds for the rest of the task)\n\n{note.text}" for note in notes)
