"""The tools of MCP servers, reached through the official SDK over stdio or streamable HTTP."""

from __future__ import annotations

import json
import logging
import re
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from mini_ork.config.project import McpServer
from mini_ork.dispatch.providers import Tool, ToolCall
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.secrets.redaction import Redactor
from mini_ork.secrets.vault import resolve

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal
    from mcp import Client
    from mcp.types import CallToolResult

WORKSPACE = "${MINI_ORK_WORKSPACE}"
_LONGEST_NAME = 50  # Vendors allow 64 characters, and an agent CLI adds a prefix.
_POLL_SECONDS = 0.1


class McpError(MiniOrkError):
    """A server cannot be used. That says nothing about the work."""

    reason = "mcp_server"


def servers_named(node: str, names: Sequence[str], declared: Mapping[str, McpServer], home: Path) -> list[McpServer]:
    """The node's servers. Raises if one is not declared, or lacks its keys or the SDK."""
    for name in names:
        if name not in declared:
            fix = f"declare it under `mcp` in {home / 'config/project.yaml'}, or take it out of the node's `tools.mcp`"
            raise McpError(f'{node} needs the MCP server "{name}", which is not declared', fix)
        _keys(declared[name], home)
    if names and not find_spec("mcp"):
        fix = "install mini-ork again with its mcp extra; in a clone, pip install '.[mcp]'"
        raise McpError(f"{node} needs an MCP server, and the mcp package is not installed", fix)
    return [declared[name] for name in names]


class Connection:
    """One running server. The SDK is asynchronous, so its work is done on `portal`'s thread."""

    def __init__(
        self,
        server: McpServer,
        portal: BlockingPortal,
        cleanup: ExitStack,
        home: Path,
        project: Path,
        workspace: Path,
        cancel: threading.Event,
    ) -> None:
        self._server = server
        self._portal = portal
        self._home = home
        self._cancel = cancel
        self._log: TextIO = cleanup.enter_context(tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace"))  # noqa: SIM115
        ready: Future[tuple[Client, list[Any]]] = Future()
        self._session = portal.start_task_soon(self._hold, _keys(server, home), project, workspace, ready)
        cleanup.callback(self._session.cancel)
        self._client, offered = self._result(ready)
        if absent := set(server.tools) - {tool.name for tool in offered}:
            raise self._trouble(f"has no tool named {', '.join(sorted(absent))}")
        chosen = [tool for tool in offered if tool.name in server.tools or not server.tools]
        self._names = {_tool_name(server.name, tool.name): tool.name for tool in chosen}
        self.tools = tuple(
            Tool(_tool_name(server.name, tool.name), tool.description or "", {"properties": {}, **tool.input_schema})
            for tool in chosen
        )

    def call(self, call: ToolCall) -> str:
        """The tool's answer or its complaint, for the model. Raises McpError if the server is gone or silent."""
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        try:
            arguments = json.loads(call.arguments or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return "Error: the arguments must be a JSON object."
        pending = self._portal.start_task_soon(partial(self._client.call_tool, self._names[call.name], arguments))
        try:
            return _text(self._result(pending))
        except McpError as trouble:
            if isinstance(error := trouble.__cause__, MCPError) and error.code != CONNECTION_CLOSED:
                return f"Error: {error.message}"
            raise
        finally:
            pending.cancel()

    async def _hold(self, keys: dict[str, str], project: Path, workspace: Path, ready: Future[Any]) -> None:
        """Connect, list the tools, and stay connected until cancelled."""
        import anyio
        from mcp import Client

        transport = self._http(keys) if self._server.url else self._stdio(keys, project, workspace)
        async with Client(transport, validate_tool_results=False) as client:
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
            ready.set_result((client, tools))
            await anyio.sleep_forever()

    def _stdio(self, keys: dict[str, str], project: Path, workspace: Path) -> Any:
        """It starts in the user's project. In the workspace, it could load code that a model wrote, with no sandbox."""
        from mcp import StdioServerParameters, stdio_client

        program, *arguments = (word.replace(WORKSPACE, str(workspace)) for word in self._server.command)
        env = {name: value.replace(WORKSPACE, str(workspace)) for name, value in self._server.env.items()}
        settings = StdioServerParameters(command=program, args=arguments, env={**env, **keys}, cwd=project)
        return stdio_client(settings, self._log)

    @asynccontextmanager
    async def _http(self, keys: dict[str, str]) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        headers = {"Authorization": f"Bearer {keys[self._server.keys[0]]}"} if keys else {}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None) as http,
            streamable_http_client(self._server.url, http_client=http) as streams,
        ):
            yield streams

    def _result(self, pending: Future[Any]) -> Any:
        ends_at = time.monotonic() + self._server.seconds
        while not (done := wait([pending, self._session], _POLL_SECONDS, FIRST_COMPLETED).done):
            if self._cancel.is_set():
                raise Cancelled
            if time.monotonic() > ends_at:
                raise self._trouble(f"gave no answer in {self._server.seconds:g} s (`timeout_seconds`)")
        try:
            return (pending if pending in done else self._session).result()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            raise self._trouble(f"failed: {cause or type(cause).__name__}") from cause

    def _trouble(self, what: str) -> McpError:
        self._log.seek(0)
        clean = Redactor(self._home).clean
        said = clean(self._log.read()).strip()[-1000:]
        message = clean(f'the MCP server "{self._server.name}" {what}') + (f"\n{said}" if said else "")
        return McpError(message, f"check `mcp.{self._server.name}` in config/project.yaml and the server, then resume")


@contextmanager
def connect(
    servers: Sequence[McpServer], home: Path, project: Path, workspace: Path, cancel: threading.Event
) -> Iterator[list[Connection]]:
    """No server that this starts outlives the block."""
    from anyio.from_thread import start_blocking_portal

    if not (logger := logging.getLogger("mcp")).handlers:  # Or Python would print the SDK's tracebacks.
        logger.addHandler(logging.NullHandler())
    with start_blocking_portal() as portal, ExitStack() as cleanup:
        yield [Connection(server, portal, cleanup, home, project, workspace, cancel) for server in servers]


def _keys(server: McpServer, home: Path) -> dict[str, str]:
    keys = {name: resolve(name, home) or "" for name in server.keys}
    for name, key in keys.items():
        if not key:
            fix = f"export it, or run `mini-ork vault set {name}`"
            raise McpError(f'the MCP server "{server.name}" needs the key {name}, which is not set', fix)
    return keys


def _tool_name(server: str, tool: str) -> str:
    """A name that every vendor takes. One that had to change ends in a digest, so that no two become alike."""
    name = f"{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{plain[: _LONGEST_NAME - 7]}_{sha256(name.encode()).hexdigest()[:6]}"


def _text(result: CallToolResult) -> str:
    parts = (getattr(getattr(part, "resource", part), "text", f"[{part.type} left out]") for part in result.content)
    text = "\n".join(parts) or ("Done." if result.structured_content is None else json.dumps(result.structured_content))
    return f"Error: {text}" if result.is_error else text
