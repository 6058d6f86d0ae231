"""The tools of one node, bound to its workspace and its journal."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.backends.http import encodable
from mini_ork.dispatch.providers import DispatchRequest, Message, ToolCall
from mini_ork.dispatch.tools.display import OUTPUT_CHARACTERS, USUAL_CHARACTERS, clipped
from mini_ork.dispatch.tools.run_files import RunFiles
from mini_ork.dispatch.tools.toolset import Actions, FileEditor, FileReader, ToolError, perform, toolset_for
from mini_ork.errors import Cancelled
from mini_ork.process.command import Command, require_usable_folder, shell, watching_folder
from mini_ork.runtime.llm.activity import watched_tool
from mini_ork.runtime.node_call import NodeCall
from mini_ork.verify.environment import GUEST, plain


class NodeTools:
    """A node's tools, bound to its workspace. Each batch of results is journalled with the files that it left."""

    def __init__(self, call: NodeCall, request: DispatchRequest) -> None:
        self.toolset = toolset_for(request)
        if call.options.sandbox == "none" and request.tools is None and not request.edits:
            # Nothing would keep its commands from the user's files, or from a system_only output.
            self.toolset = tuple(tool for tool in self.toolset if tool.name != "run")
        self.toolset += request.mcp_tools
        self._call = call
        self._request = request
        self._run_files = RunFiles(request)
        self._view = view = FileReader(request.workspace, call.home, self._run_files)
        editor = FileEditor(view, request)
        self._actions: Actions = {
            "read": editor.read,
            "edit": editor.edit,
            "write": editor.write,
            "list": view.list,
            "search": view.search,
            "run": self._run,
        }

    def answer(self, entry: Entry, calls: Sequence[ToolCall]) -> list[Message]:
        call = self._call
        if (texts := entry.recorded) is None:
            require_usable_folder(self._request.workspace)
            with watching_folder(self._request.workspace):
                texts = [
                    watched_tool(call, each, partial(self._perform, f"{entry.position} {number}"))
                    for number, each in enumerate(calls)
                ]
            require_usable_folder(self._request.workspace)
            self._stop_if_cancelled()
            if any(each.name in ("edit", "write", "run") for each in calls):
                self._keep_work()
            call.step.record(entry, texts)
        return [Message("tool", text, call_id=each.id) for each, text in zip(calls, texts, strict=True)]

    def _perform(self, place: str, call: ToolCall) -> str:
        self._stop_if_cancelled()
        if self._request.call_mcp and any(tool.name == call.name for tool in self._request.mcp_tools):
            return self._request.call_mcp(call, f"{place} {call.name} {call.arguments}")
        said = perform(call, self.toolset, self._actions)
        return clipped(encodable(self._call.redact(said)))

    def _stop_if_cancelled(self) -> None:
        """A node whose time ran out must not go on changing the workspace behind the run's back."""
        if self._call.step.cancel.is_set():
            raise Cancelled

    def _keep_work(self) -> None:
        self._call.outputs.adopt()
        if self._request.edits:
            self._call.step.checkpoint()

    def _run(self, command: str, seconds: int = 300, chars: int = USUAL_CHARACTERS) -> str:
        call, request = self._call, self._request
        if not call.workspace.tree and call.options.sandbox == "none":
            raise ToolError("commands cannot be run here: without a sandbox they could change the user's files.")
        lease = nullcontext(request.workspace) if request.edits else call.workspace.lease()
        with lease as checkout, self._run_files.writable() as writable:
            launched = self._command(command, checkout, max(1, min(seconds, call.seconds_left)))
            done = request.launch(launched._replace(writable=(*launched.writable, *writable)))
        self._view.refresh()
        ending = "Stopped: its time ran out." if done.timed_out else f"Exit code {done.code}."
        said = call.redact(plain(done.stdout + done.stderr, checkout.resolve()))  # Before a cut can split a key.
        room = min(int(chars), OUTPUT_CHARACTERS - 200)
        return f"{clipped(said, room, '; filter the output or raise `chars`')}\n{ending}".lstrip("\n")

    def _command(self, line: str, checkout: Path, seconds: float) -> Command:
        request = self._request
        caches = self._call.workspace.caches(checkout)
        return Command(
            shell(f"exec 2>&1\n{line}"),
            checkout,
            self._call.step.in_project(request.env, checkout) | {name: str(path) for name, path in caches.items()},
            seconds,
            cancel=request.cancel,
            readable=(*request.readable, *self._call.workspace.borrowed, GUEST, *self._run_files.readable()),
            writable=(checkout, *caches.values()) if self._call.workspace.tree else (),
        )
