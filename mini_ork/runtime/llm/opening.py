"""What a model is sent before its first turn."""

from __future__ import annotations

from typing import NamedTuple

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.providers import DispatchRequest, ProviderSpec
from mini_ork.dispatch.tools.edits import EDIT_FORMS
from mini_ork.dispatch.tools.excerpt import RepositoryExcerpt, excerpt_room, select_excerpt
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.prompts import section


class Opening(NamedTuple):
    """The first prompt. It is journalled, since on a resume the workspace already shows the node's own edits."""

    excerpt: str
    shown: tuple[str, ...]
    task: str
    tree: str


def open_conversation(call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest) -> Opening:
    if (recorded := entry.recorded) is not None:
        return Opening(*recorded)
    excerpt = RepositoryExcerpt("", ())
    if "repository" in call.node.sees:  # Half the usual, since most models fetch what they need.
        excerpt = select_excerpt(request.workspace, request.prompt, excerpt_room(spec.context_tokens) // 2)
    clean = call.redact
    task = clean(_guidance(request) + request.prompt)
    opening = Opening(clean(excerpt.text), excerpt.shown, task, call.workspace.tree)
    call.step.record(entry, opening)
    return opening


def _guidance(request: DispatchRequest) -> str:
    names, parts = {tool.name for tool in request.toolset}, []
    if request.edits:
        lead = "Change files with your tools. If you cannot call tools, put" if names & {"edit", "write"} else "Put"
        parts.append(f"{lead} your edits in your reply, and they will be applied.\n\n{EDIT_FORMS}")
        parts.append("Now do the task. If you call no tool, reply with the corrected code only, in one of these forms.")
    if "run" in names and request.commands:
        parts.append(section("The project's checks, which you can run", "\n".join(request.commands)))
    if "write" in names and request.outputs and not request.edits:
        parts.append(f"The only files that you may write: {', '.join(map(str, request.outputs))}")
    return "".join(f"{part.rstrip()}\n\n" for part in parts)
