"""What a call to an agent CLI needs from the run: its last session, the user's notes, and a place to run commands."""

from __future__ import annotations

import json
from functools import partial
from hashlib import sha256

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, KeptSession, ProviderSpec
from mini_ork.process.command import Command, Finished
from mini_ork.runtime.llm.billing import Settle, paid_call
from mini_ork.runtime.llm.opening import Opening, instructions
from mini_ork.runtime.llm.rounds import Rounds
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.notes import notes_text
from mini_ork.runtime.workspace import WorktreeWorkspace
from mini_ork.verify.environment import GUEST


def ask_agent(
    call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest, settle: Settle
) -> DispatchResult:
    rounds = Rounds(call, entry, spec, request)
    opening = Opening(excerpt="", shown=(), task="", tree=call.workspace.tree)  # The CLI keeps the prompt itself.
    request = request._replace(
        session=_session(call, spec, rounds),
        instructions=lambda name: call.redact(instructions(call.workspace, name)),
        notes=lambda: [call.redact(notes_text([note])) for note in call.notes.pending()],
        # Without a sandbox, nothing would keep such a command from the user's files.
        launch_apart=None if call.options.sandbox == "none" else partial(_launch_apart, call),
    )
    result = paid_call(call, entry.next(), spec, request, settle)
    if not result.failure:
        rounds.keep(opening, None)
    return result


def _session(call: NodeCall, spec: ProviderSpec, rounds: Rounds) -> KeptSession | None:
    """An editing node's sessions lie beside the run's checkouts, out of any command's reach, and go with them."""
    workspace, step = call.workspace, call.step
    if not (call.node.edits and isinstance(workspace, WorktreeWorkspace)):
        return None
    owner = sha256(json.dumps([step.name, step.item, spec.name]).encode()).hexdigest()[:16]
    sessions = workspace.worktree.path.parent / "sessions" / owner
    folder = sessions / str(step.round)
    if not (chosen := rounds.follow_up()):
        return KeptSession(folder)
    round, message = chosen
    return KeptSession(folder, sessions / str(round), message)


def _launch_apart(call: NodeCall, command: Command) -> Finished:
    """Run a command in a checkout whose changes are discarded. The user's own checkout it can only read."""
    workspace = call.workspace
    with workspace.lease() as checkout:
        return call.launch(
            command._replace(
                cwd=checkout,
                env=call.step.in_project(call.step.environment(call.node), checkout),
                readable=(*command.readable, *workspace.borrowed, GUEST),
                writable=(checkout,) if workspace.tree else (),
            )
        )
