"""The project's commands as an MCP tool that the engine serves, so they run in its sandbox and not beside the login."""

import json
import secrets
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from mini_ork.dispatch.calls import DispatchRequest
from mini_ork.dispatch.process import Command, shell
from mini_ork.dispatch.tools.catalog import clipped
from mini_ork.errors import Cancelled, MiniOrkError

SERVER, TOOL = "project", "run"
TOKEN_VARIABLE = "MINI_ORK_TOOL_TOKEN"
_SHOWN = 20_000  # Characters of a command's output.


class _Server(ThreadingHTTPServer):
    def __init__(self, request: DispatchRequest, commands: tuple[str, ...]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.token = secrets.token_urlsafe()
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.ended = threading.Event()
        self.running = threading.Lock()  # One command at a time, since they share the workspace.
        self._request, self._commands = request, commands
        self._ends_at = time.monotonic() + request.timeout

    def answer(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        match method:
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": SERVER, "version": "1"}}
                return {"result": {"protocolVersion": "2025-06-18", **about}}
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": {"tools": [self._tool()]}}
            case "tools/call":
                return {"result": {"content": [{"type": "text", "text": self._call(params.get("arguments") or {})}]}}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def _tool(self) -> dict[str, Any]:
        command = {"type": "string", "enum": self._commands}
        arguments = {"type": "array", "items": {"type": "string"}, "description": "Added to it, such as a test's path."}
        schema = {"type": "object", "properties": {"command": command, "arguments": arguments}, "required": ["command"]}
        about = "Run one of the project's test, lint or typecheck commands in the workspace."
        return {"name": TOOL, "description": about, "inputSchema": schema}

    def _call(self, given: dict[str, Any]) -> str:
        line, arguments = given.get("command"), given.get("arguments") or []
        if line not in self._commands or not isinstance(arguments, list):
            return f"Not run. `arguments` is a list, and `command` is one of: {json.dumps(self._commands)}"
        try:
            with self.running:
                return self._run(f"{line.rstrip()} {shlex.join(map(str, arguments))}")
        except (Cancelled, MiniOrkError) as error:
            return f"Not run to its end. {error}"

    def _run(self, line: str) -> str:
        request, seconds = self._request, self._ends_at - time.monotonic()
        command = Command(shell(line), request.workspace, request.env, seconds, cancel=self.ended)
        finished = request.launch(command._replace(readable=request.readable, writable=(request.workspace,)))
        return f"exit code {finished.code}\n{clipped(finished.stdout + finished.stderr, _SHOWN)}"

    def handle_error(self, *_: Any) -> None:
        """A CLI that was ended hangs up in mid-call. That is no news for the terminal."""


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


@contextmanager
def serve_commands(request: DispatchRequest, commands: tuple[str, ...]) -> Iterator[tuple[str, dict[str, str]]]:
    """Gives the tool's address and the variable that holds its token. No command outlives the block."""
    if not commands:
        yield "", {}
        return
    with _Server(request, commands) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.url, {TOKEN_VARIABLE: server.token}
        finally:
            server.ended.set()
            with server.running:
                server.shutdown()
