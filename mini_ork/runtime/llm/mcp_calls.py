"""A node's calls to MCP servers. They can act on the world, so each is journalled before it is made and after."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.backends.http import encodable
from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, ProviderSpec, ToolCall
from mini_ork.dispatch.tools.display import clipped
from mini_ork.dispatch.tools.mcp import Connection, McpError, connect
from mini_ork.runtime.node_call import NodeCall

_INTERRUPTED = "Error: this call was interrupted, and may or may not have taken effect. Check before you repeat it."


class McpCalls:
    """The tools of the servers that one node names."""

    def __init__(self, call: NodeCall, entry: Entry, connections: Sequence[Connection]) -> None:
        self._call = call
        self._entry = entry
        self._tools = tuple(tool for connection in connections for tool in connection.tools)
        self._owners = {tool.name: connection for connection in connections for tool in connection.tools}
        self._answers: dict[str, str] = {}  # The journal knows only those of earlier processes.
        self._trouble: McpError | None = None

    def added_to(self, request: DispatchRequest) -> DispatchRequest:
        return request._replace(mcp_tools=self._tools, call_mcp=self._answer)

    def unless_lost(self, result: DispatchResult) -> DispatchResult:
        """An agent CLI goes on when a server dies. What it then answers must not count."""
        if self._trouble:
            raise self._trouble
        return result

    def _answer(self, asked: ToolCall, key: str) -> str:
        entry = self._entry.named(sha256(key.encode()).hexdigest()[:16])
        if (answer := self._answers.get(key, entry.recorded)) is None:
            if self._trouble:
                raise self._trouble
            entry.record(_INTERRUPTED)
            try:
                said = self._owners[asked.name].call(asked)
            except McpError as error:
                self._trouble = error
                raise
            answer = self._answers[key] = clipped(encodable(self._call.redact(said)))
            entry.record(answer)
        return str(answer)


@contextmanager
def mcp_calls(call: NodeCall, entry: Entry, spec: ProviderSpec) -> Iterator[McpCalls]:
    """The node's servers, which run for as long as the block."""
    entry = entry.named("mcp")
    if call.node.mcp and not spec.takes_mcp:
        call.say(f"{call.node.name}: lane {spec.name} calls no tools, so it works without {', '.join(call.node.mcp)}")
    if not (call.node.mcp and spec.takes_mcp):
        yield McpCalls(call, entry, ())
        return
    with connect(call.mcp_servers(), call.home, call.project_dir, call.workspace.path, call.step.cancel) as connections:
        yield McpCalls(call, entry, connections)
