"""What a node lets its agent do, and the tools that the engine carries out for it, away from the CLI and its login."""

import json
import os
import shlex
import threading
import time
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from mini_ork.dispatch.calls import DispatchRequest, Tool, ToolCall
from mini_ork.dispatch.process import Command, shell
from mini_ork.dispatch.tools.catalog import Actions, ToolError, clipped, perform, toolset_for
from mini_ork.dispatch.tools.editor import Editor
from mini_ork.dispatch.tools.view import View, numbered
from mini_ork.dispatch.vault import Redactor
from mini_ork.dispatch.wire import encodable
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.state.folder import Folder

READING = ("Read", "Grep", "Glob")
EDITING = ("Edit", "Write")
WEB = ("WebFetch", "WebSearch")
RUN = "run"
_SHELL = Tool(
    "shell",
    "Run a bash command in the project's root.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)


class Access(NamedTuple):
    tools: tuple[str, ...]  # Never a shell: the engine runs the commands.
    runs: bool

    @property
    def edits(self) -> bool:
        return any(tool in EDITING for tool in self.tools)


def access_for(request: DispatchRequest) -> Access:
    """A node's `tools` narrow what its type allows. The web is there only for a node that names it."""
    usual = (*READING, *EDITING, "Bash") if request.edits else READING
    named = {tool.lower() for tool in (usual if request.tools is None else request.tools)}
    tools = [tool for tool in (*usual, *WEB) if tool.lower() in named]
    return Access(tuple(tool for tool in tools if tool != "Bash"), "Bash" in tools)


class Toolbox:
    """The project's commands, and for a CLI that needs them the tool loop's file tools and a shell."""

    def __init__(self, request: DispatchRequest, home: Path, *, files: bool = False, any_command: bool = False) -> None:
        access = access_for(request)
        self._request = request._replace(tools=access.tools, outputs=())
        self._redactor = Redactor(home)
        self._ends_at = time.monotonic() + request.timeout
        self._ended = threading.Event()
        self._busy = threading.Lock()  # One call at a time, so that no command swaps a file for a link in mid-read.
        self._view = View(request.workspace, home)
        self._editor = Editor(self._view, self._request)
        self.commands = request.commands if access.runs else ()
        self.tools = (
            *(toolset_for(self._request) if files else ()),
            *([_run_tool(self.commands)] if self.commands else ()),
            *([_SHELL] if any_command and access.runs and access.edits else ()),
        )

    def call(self, name: str, arguments: object) -> str:
        actions: Actions = {
            "read": self._read,
            "list": self._list,
            "search": self._view.search,
            "edit": self._editor.edit,
            "write": self._editor.write,
            RUN: self._run,
            _SHELL.name: self._shell,
        }
        try:
            with self._busy:
                if self._ended.is_set():
                    raise Cancelled
                said = perform(ToolCall("", name, json.dumps(arguments)), self.tools, actions)
        except (Cancelled, MiniOrkError) as error:
            said = f"Not run to its end. {error}"
        return clipped(encodable(self._redactor.clean(said)))

    def close(self) -> None:
        """Ends the command that is running, and waits for it. Later calls do nothing."""
        self._ended.set()
        with self._busy:
            pass

    def _in_run_dir(self, path: str) -> str | None:
        run_dir = self._request.run_dir
        return Path(path).relative_to(run_dir).as_posix() if Path(path).is_relative_to(run_dir) else None

    def _read(self, path: str, start: int = 1, lines: int | None = None) -> str:
        if not (name := self._in_run_dir(path)):
            return self._editor.read(path, start, lines)
        if (content := Folder(self._request.run_dir).read(name)) is None:
            raise ToolError(f"{path} is not a file.")
        return numbered(content, path, start, lines)

    def _list(self, glob: str = "") -> str:
        if not self._in_run_dir(glob):
            return self._view.list(glob)
        files = (Path(folder, name) for folder, _, names in os.walk(self._request.run_dir) for name in names)
        found = sorted(str(file) for file in files if file.is_relative_to(glob) or fnmatch(str(file), glob))
        return "\n".join(found) or "No file matches."

    def _run(self, command: str, arguments: tuple[str, ...] = ()) -> str:
        return self._shell(f"{command.rstrip()} {shlex.join(arguments)}")

    def _shell(self, command: str) -> str:
        request, seconds = self._request, self._ends_at - time.monotonic()
        plain = Command(shell(command), request.workspace, request.env, seconds, cancel=self._ended)
        readable = (request.run_dir, *request.readable)
        finished = request.launch(plain._replace(readable=readable, writable=(request.workspace,)))
        self._view.refresh()
        return f"exit code {finished.code}\n{finished.stdout}{finished.stderr}"


def _run_tool(commands: tuple[str, ...]) -> Tool:
    command = {"type": "string", "enum": list(commands)}
    arguments = {"type": "array", "items": {"type": "string"}, "description": "Added to it, such as a test's path."}
    schema = {"type": "object", "properties": {"command": command, "arguments": arguments}, "required": ["command"]}
    return Tool(RUN, "Run one of the project's test, lint or typecheck commands in the workspace.", schema)
