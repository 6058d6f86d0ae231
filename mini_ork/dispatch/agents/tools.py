"""The tools that a node allows its agent. The engine runs them, away from the CLI's login, and serves them by MCP."""

import json
import secrets
import shlex
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.dispatch.backends.http import encodable
from mini_ork.dispatch.providers import DispatchRequest, Tool, ToolCall, ToolEnded, ToolStarted
from mini_ork.dispatch.tools.display import clipped
from mini_ork.dispatch.tools.run_files import RunFiles
from mini_ork.dispatch.tools.toolset import (
    RUNNING_TYPES,
    Actions,
    FileEditor,
    FileReader,
    perform,
    toolset_for,
)
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.process.command import Command, shell
from mini_ork.secrets.redaction import Redactor

READING = ("Read", "Grep", "Glob")
EDITING = ("Edit", "Write")
WEB = ("WebFetch", "WebSearch")
RUN = "run"
_SHELL = Tool(
    "shell",
    "Run a bash command in the project's root.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)
SERVER = "project"
TOKEN_VARIABLE = "MINI_ORK_TOOL_TOKEN"


class ToolAccess(NamedTuple):
    """The tools that a node allows its agent, and whether it may run commands."""

    tools: tuple[str, ...]  # Never a shell: the engine runs the commands.
    runs: bool

    @property
    def edits(self) -> bool:
        return any(tool in EDITING for tool in self.tools)


def access_for(request: DispatchRequest) -> ToolAccess:
    """A node's `tools` narrow what its type allows. The web is there only for a node that names it."""
    usual: tuple[str, ...] = (*READING, *EDITING, "Bash") if request.edits else READING
    if not request.edits and request.launch_apart and request.node_type in RUNNING_TYPES:
        usual = (*READING, "Bash")
    named = {tool.lower() for tool in (usual if request.tools is None else request.tools)}
    tools = [tool for tool in (*usual, *WEB) if tool.lower() in named]
    return ToolAccess(tuple(tool for tool in tools if tool != "Bash"), "Bash" in tools)


class Toolbox:
    """The project's commands, and for a CLI that needs them the tool loop's file tools and a shell."""

    def __init__(self, request: DispatchRequest, home: Path, *, files: bool = False, any_command: bool = False) -> None:
        access = access_for(request)
        self._request = request._replace(tools=access.tools, outputs=())
        self._redactor = Redactor(home)
        self._ends_at = time.monotonic() + request.timeout
        self._ended = threading.Event()
        self._busy = threading.Lock()  # One call at a time, so that no command swaps a file for a link in mid-read.
        self._run_files = RunFiles(request)
        self._reader = FileReader(request.workspace, home, self._run_files)
        self._editor = FileEditor(self._reader, self._request)
        self._mcp_calls: Counter[str] = Counter()
        self.commands = request.commands if access.runs else ()
        self.tools = (
            *request.mcp_tools,
            *(toolset_for(self._request) if files else ()),
            *([_run_tool(self.commands)] if self.commands else ()),
            *([_SHELL] if any_command and access.runs and (access.edits or not request.edits) else ()),
        )

    def call(self, name: str, arguments: object) -> str:
        """Reported from here, since some CLIs tell of a call only once it has ended."""
        id, said = secrets.token_hex(8), "Error"
        self._request.report(ToolStarted(id, name, arguments if isinstance(arguments, dict) else str(arguments)))
        try:
            said = self._perform(name, arguments)
        finally:
            self._request.report(ToolEnded(id, said, failed=said.startswith(("Error", "Not run"))))
        return said

    def _perform(self, name: str, arguments: object) -> str:
        actions: Actions = {
            "read": self._editor.read,
            "list": self._reader.list,
            "search": self._reader.search,
            "edit": self._editor.edit,
            "write": self._editor.write,
            RUN: self._run,
            _SHELL.name: self._shell,
        }
        try:
            with self._busy:
                if self._ended.is_set():
                    raise Cancelled
                call = ToolCall("", name, json.dumps(arguments, sort_keys=True))
                said = self._call_mcp(call) or perform(call, self.tools, actions)
        except (Cancelled, MiniOrkError) as error:
            said = f"Not run to its end. {error}"
        return clipped(encodable(self._redactor.clean(said)))

    def close(self) -> None:
        """Ends the command that is running, and waits for it. Later calls do nothing."""
        self._ended.set()
        with self._busy:
            pass

    def _call_mcp(self, call: ToolCall) -> str | None:
        """None for any other tool. A CLI that starts over has no fixed order, so a call is known by its content."""
        request, content = self._request, f"{call.name} {call.arguments}"
        if not (request.call_mcp and any(tool.name == call.name for tool in request.mcp_tools)):
            return None
        self._mcp_calls[content] += 1
        return request.call_mcp(call, f"{self._mcp_calls[content]} {content}")

    def _run(self, command: str, arguments: tuple[str, ...] = ()) -> str:
        return self._shell(f"{command.rstrip()} {shlex.join(arguments)}")

    def _shell(self, command: str) -> str:
        request, seconds = self._request, self._ends_at - time.monotonic()
        plain = Command(shell(command), request.workspace, request.env, seconds, cancel=self._ended)
        readable = (*self._run_files.readable(), *request.readable)
        launch = request.launch if request.edits else request.launch_apart
        assert launch
        finished = launch(plain._replace(readable=readable, writable=(request.workspace,)))
        self._reader.refresh()
        return f"exit code {finished.code}\n{finished.stdout}{finished.stderr}"


@contextmanager
def serve_tools(toolbox: Toolbox) -> Iterator[tuple[str, dict[str, str]]]:
    """Gives the server's address and the variable that holds its token. No command or edit outlives the block."""
    if not toolbox.tools:
        yield "", {}
        return
    with _Server(toolbox) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.url, {TOKEN_VARIABLE: server.token}
        finally:
            toolbox.close()
            server.shutdown()


def _run_tool(commands: tuple[str, ...]) -> Tool:
    command = {"type": "string", "enum": list(commands)}
    arguments = {"type": "array", "items": {"type": "string"}, "description": "Added to it, such as a test's path."}
    schema = {"type": "object", "properties": {"command": command, "arguments": arguments}, "required": ["command"]}
    return Tool(RUN, "Run one of the project's test, lint or typecheck commands in the workspace.", schema)


class _Server(ThreadingHTTPServer):
    """An MCP server on loopback, through which an agent CLI calls the engine's tools."""

    def __init__(self, toolbox: Toolbox) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.token = secrets.token_urlsafe()
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self._toolbox = toolbox

    def answer(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        match method:
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": SERVER, "version": "1"}}
                return {"result": {"protocolVersion": "2025-06-18", **about}}
            case "ping":
                return {"result": {}}
            case "tools/list":
                tools = [
                    {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}
                    for tool in self._toolbox.tools
                ]
                return {"result": {"tools": tools}}
            case "tools/call":
                said = self._toolbox.call(params["name"], params.get("arguments") or {})
                return {"result": {"content": [{"type": "text", "text": said}]}}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def handle_error(self, *_: Any) -> None:
        """A CLI that was ended hangs up in mid-call. That is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        if not secrets.compare_digest(self.headers.get("Authorization", ""), f"Bearer {self.server.token}"):
            return self._send(HTTPStatus.FORBIDDEN)
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "id" not in message:
            return self._send(HTTPStatus.ACCEPTED)
        answer = self.server.answer(message["method"], message.get("params") or {})
        return self._send(HTTPStatus.OK, json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}).encode())

    def do_GET(self) -> None:
        self._send(HTTPStatus.METHOD_NOT_ALLOWED)  # How MCP says that the server has no stream of its own.

    def _send(self, status: HTTPStatus, body: bytes = b"") -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
