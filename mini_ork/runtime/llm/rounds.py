"""Carry an editing node's conversation from one round into the next.

The earlier turns go out again unchanged, so the provider's cache holds and no file is read twice. One message is added,
with what the model does not know yet. Where the conversation cannot be continued, the round starts a new one, whose
prompt holds the findings and the change so far.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any, NamedTuple

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.providers import DispatchRequest, ProviderSpec
from mini_ork.errors import MiniOrkError
from mini_ork.runtime.llm.history import History
from mini_ork.runtime.llm.opening import Opening
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.notes import notes_text
from mini_ork.runtime.prompts import brief, finding_sections, input_sections, section
from mini_ork.runtime.workspace import WorktreeWorkspace
from mini_ork.state.traces import calls_of_earlier_rounds

DIFF_BYTES = 20_000  # After a larger change by others, too much of what the model has read is out of date.
_SENT_BACK = "Your work was sent back. Your edits are still in the files. Deal with what follows, then answer again."
_TOOLS_AGAIN = "You can call your tools again."


class Resumed(NamedTuple):
    """An earlier round's conversation, and the message that starts this round."""

    opening: Opening  # With the tree that this round starts from.
    history: History
    message: str


class _Kept(NamedTuple):
    """A conversation as a round left it."""

    setting: str  # A digest of what must stay the same: the lane, the model, the tools and the task.
    opening: list[Any]
    history: dict[str, Any]
    tree: str
    inputs: list[str]  # A digest of each section that the model has been shown.
    notes: list[float]  # When each note that it has heard was given.


class Rounds:
    """The conversations of one node, or of one of its items or copies. `entry` is that of this round's lane."""

    def __init__(self, call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest) -> None:
        self._call = call
        self._entry = entry
        self._spec = spec
        self._request = request
        self._kept = call.step.journal.named("conversation")

    def resume(self) -> Resumed | None:
        """The conversation to go on with. The choice is journalled, since a resume finds other files."""
        choice = self._entry.named("continues")
        chosen = choice.recorded
        if chosen is None and self._may_continue() and (chosen := self._choose()):
            choice.record(chosen)
        if not chosen:
            return None
        round, message, tree = chosen
        kept = self._earlier()[round]
        history = History.from_json(kept.history, self._spec.context_tokens)
        return Resumed(Opening(*kept.opening)._replace(tree=tree), history, message)

    def follow_up(self) -> tuple[int, str] | None:
        """For an agent CLI, which holds the conversation itself: the round to go on from, and this round's message."""
        chosen = self._choose() if self._may_continue() else None
        return chosen[:2] if chosen else None

    def keep(self, opening: Opening, history: History | None) -> None:
        call = self._call
        if call.node.edits:
            inputs = [_digest(each) for each in input_sections(call.step, call.node)]
            notes = [note.at for note in call.notes.heard]
            self._kept.record(
                _Kept(
                    self._setting(),
                    list(opening),
                    history.to_json() if history else {},
                    call.workspace.tree,
                    inputs,
                    notes,
                )
            )

    def _may_continue(self) -> bool:
        """Not once this round has opened a conversation of its own, nor when the node asks again in the same round."""
        call = self._call
        first_question = self._entry.position.startswith(f"{call.entry.position}.1.")
        return bool(call.node.edits and call.step.start.findings and first_question and not self._entry.begun)

    def _choose(self) -> tuple[int, str, str] | None:
        call, tree = self._call, self._call.workspace.tree
        standing = _not_undone(self._earlier(), tree)
        if not standing:
            return None
        kept = standing[round := max(standing)]
        if kept.setting != self._setting() or (changes := self._changes_since(kept.tree)) is None:
            return None
        message = call.redact(self._message(kept, changes))
        fits = not kept.history or History.from_json(kept.history, self._spec.context_tokens).has_room(message)
        return (round, message, tree) if fits else None

    def _message(self, kept: _Kept, changes: str) -> str:
        call = self._call
        parts = [
            f"{_SENT_BACK} {_TOOLS_AGAIN}" if self._request.toolset else _SENT_BACK,
            section("Changes that others have made to the files since your answer", changes) if changes else "",
            *(each for each in input_sections(call.step, call.node) if _digest(each) not in kept.inputs),
            *finding_sections(call.step, call.node),
            notes_text(note for note in call.notes.in_prompt if note.at not in kept.notes),
        ]
        return "\n\n".join(filter(None, parts))

    def _changes_since(self, tree: str) -> str | None:
        """The diff from that tree to the files as they are. None if it is too large, or git no longer has the tree."""
        workspace = self._call.workspace
        if tree == workspace.tree or not isinstance(workspace, WorktreeWorkspace):
            return ""
        try:
            diff = workspace.worktree.diff(workspace.tree, tree)
        except MiniOrkError:
            return None
        return diff.decode(errors="replace") if len(diff) <= DIFF_BYTES else None

    def _earlier(self) -> dict[int, _Kept]:
        call, step = self._call, self._call.step
        place = (step.name, step.round, step.item)
        found = calls_of_earlier_rounds(call.store, call.run.id, place, self._kept.position)
        return {round: _Kept(*value) for round, value in found.items()}

    def _setting(self) -> str:
        spec, request, call = self._spec, self._request, self._call
        same = [spec.name, spec.kind, spec.base_url, spec.model, request.toolset, brief(call.step, call.node)]
        return _digest(json.dumps(same, default=dict))


def _not_undone(rounds: dict[int, _Kept], tree: str) -> dict[int, _Kept]:
    """Where the files are back to how a round found them, as after `--from`, it and later ones count no more."""
    if rounds and rounds[max(rounds)].tree == tree:
        return rounds
    undone = [round for round, kept in rounds.items() if Opening(*kept.opening).tree == tree != kept.tree]
    return {round: kept for round, kept in rounds.items() if not undone or round < min(undone)}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
