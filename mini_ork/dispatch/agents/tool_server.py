"""An MCP server on loopback, through which an agent CLI calls the engine's tools."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from mini_ork.dispatch.agents.toolbox import Toolbox

SERVER = "project"
TOKEN_VARIABLE = "MINI_ORK_TOOL_TOKEN"


class _Server(ThreadingHTTPServer):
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
