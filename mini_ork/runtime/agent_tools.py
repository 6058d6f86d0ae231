"""A node's tools, bound to its workspace. Each batch of results is journalled with the files that it left."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.calls import DispatchRequest, Message, ToolCall
from mini_ork.dispatch.footing import require_footing, standing
from mini_ork.dispatch.process import Command, shell
from mini_ork.dispatch.tools.catalog import Actions, ToolError, clipped, perform, toolset_for
from mini_ork.dispatch.tools.editor import Editor
from mini_ork.dispatch.tools.view import View
from mini_ork.dispatch.wire import encodable
from mini_ork.errors import Cancelled
from mini_ork.verify.environment import GUEST, plain, project_environment

if TYPE_CHECKING:
    from mini_ork.runtime.call import NodeCall


class Workbench:
    def __init__(self, call: NodeCall, request: DispatchRequest) -> None:
        self.toolset = toolset_for(request)
        self._call = call
        self._request = request
        self._view = view = View(request.workspace, call.session.context.home)
        editor = Editor(view, request)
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
            require_footing(self._request.workspace)
            with standing(self._request.workspace):
                texts = [self._perform(each) for each in calls]
            require_footing(self._request.workspace)
            self._stop_if_cancelled()
            if any(each.name in ("edit", "write", "run") for each in calls):
                self._keep_work()
            call.run.record(entry, texts)
        return [Message("tool", text, call_id=each.id) for each, text in zip(calls, texts, strict=True)]

    def _perform(self, call: ToolCall) -> str:
        self._stop_if_cancelled()
        said = perform(call, self.toolset, self._actions)
        return clipped(encodable(self._call.session.bindings.redactor.clean(said)))

    def _stop_if_cancelled(self) -> None:
        """A node whose time ran out must not go on changing the workspace behind the run's back."""
        if self._call.run.cancel.is_set():
            raise Cancelled

    def _keep_work(self) -> None:
        self._call.outputs.adopt()
        if self._request.edits:
            self._call.run.checkpoint()

    def _run(self, command: str, seconds: int = 300) -> str:
        call, request = self._call, self._request
        if not call.desk.tree and call.session.options.sandbox == "none":
            raise ToolError("commands cannot be run here: without a sandbox they could change the user's files.")
        with nullcontext(request.workspace) if request.edits else call.desk.lease() as workspace:
            done = request.launch(self._command(command, workspace, max(1, min(seconds, call.seconds_left))))
        self._view.refresh()
        ending = "Stopped: its time ran out." if done.timed_out else f"Exit code {done.code}."
        return f"{plain(done.stdout + done.stderr, workspace.resolve())}\n{ending}".lstrip("\n")

    def _environment(self, workspace: Path) -> dict[str, str]:
        """What a verifier's commands get, to find the project's tools and code."""
        checkout, origins = workspace.resolve(), [self._call.session.project_dir]
        env = project_environment(self._request.env, checkout, ".", origins)
        return self._call.desk.environment({**env, "PYTHONDONTWRITEBYTECODE": "1"}, checkout)

    def _command(self, line: str, workspace: Path, seconds: float) -> Command:
        request = self._request
        return Command(
            shell(f"exec 2>&1\n{line}"),
            workspace,
            self._environment(workspace),
            seconds,
            cancel=request.cancel,
            readable=(*request.readable, *self._call.desk.borrowed, GUEST),
            writable=(request.run_dir, *([workspace] if self._call.desk.tree else [])),
        )
