"""The `anthropic-native` kind: Claude Code."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mini_ork import context
from mini_ork.dispatch.agents.logins import ClaudeLogin
from mini_ork.dispatch.agents.runner import Agent, CliInvocation, Job, failed
from mini_ork.dispatch.agents.stream import Event, Spent, Stream
from mini_ork.dispatch.agents.tools import RUN, SERVER, TOKEN_VARIABLE, WEB
from mini_ork.dispatch.providers import (
    DispatchResult,
    ProviderSpec,
    ToolEnded,
    ToolStarted,
    Usage,
    register_provider_kind,
)

_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_TOTALS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_KEY, _TOKEN = "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"
_ENVIRONMENT = {
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # Both read whatever file an @path names, in CLAUDE.md or in the prompt, and a model may have written either.
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
}


def build(name: str, cfg: Mapping[str, Any], *, home: Path, **_: Any) -> ProviderSpec:
    return _AGENT.lane(name, cfg, home)._replace(vendor="anthropic")


def _invoke(job: Job) -> CliInvocation:
    request, spec = job.request, job.spec
    arguments = [
        *(
            "-p",
            "--output-format",
            "stream-json",
            "--verbose",
            "--include-partial-messages",
            "--disable-slash-commands",
        ),
        *((f"--resume={job.session}",) if job.session else ()),
        *("--restricted", "--strict-mcp-config", "--permission-mode", "dontAsk"),
        *("--tools", ",".join(job.access.tools), "--settings", json.dumps({"permissions": _permissions(job)})),
        *("--add-dir", str(request.workspace), str(request.run_dir)),
        *(("--mcp-config", _servers(job.tool_url)) if job.tool_url else ()),
        *((f"--model={spec.model}",) if spec.model else ()),
    ]
    address = {"ANTHROPIC_BASE_URL": spec.base_url.rstrip("/").removesuffix("/v1")} if spec.base_url else {}
    env = {**_ENVIRONMENT, **address, "MCP_TOOL_TIMEOUT": f"{request.timeout * 1000:.0f}"}
    call = CliInvocation(arguments, env, {"CLAUDE_CONFIG_DIR": job.folder / "config", "CLAUDE_CODE_TMPDIR": job.folder})
    return _with_login(call, job) if job.uses_login else call


def _with_login(call: CliInvocation, job: Job) -> CliInvocation:
    if token := context.getenv(_TOKEN):
        return call._replace(env={**call.env, _TOKEN: token})
    saved = ClaudeLogin()
    if saved.load():
        store = job.cleanup.enter_context(saved.shared())
        return call._replace(folders={**call.folders, "CLAUDE_SECURESTORAGE_CONFIG_DIR": store}, login=(store,))
    key = saved.console_key()
    return call._replace(env={**call.env, _KEY: key}) if key else call


def _permissions(job: Job) -> dict[str, list[str]]:
    """In dontAsk mode, whatever is not allowed here is denied, except reading the working folders."""
    allow = [tool for tool in job.access.tools if tool in WEB]
    allow += [f"Edit({_pattern(job.request.workspace.resolve())}/**)"] if job.access.edits else []
    allow += [f"mcp__{SERVER}__{RUN}"] if job.tool_url else []
    allow += [f"mcp__{SERVER}__{tool.name}" for tool in job.request.mcp_tools]
    return {"allow": allow, "deny": [f"Read({_pattern(path)})" for path in _engine_files(job)]}


def _engine_files(job: Job) -> list[Path]:
    """What a sandbox would hide, for a run with none. A denial beats a grant, so what the node needs is left."""
    needed = (job.request.workspace.resolve(), job.request.run_dir.resolve())
    entries = sorted(job.spec.home.resolve().glob("*")) if job.spec.home else []
    others = [entry for entry in entries if not any(path.is_relative_to(entry) for path in needed)]
    hidden = (*job.request.hidden, "evidence") if job.request.hidden else ()  # Evidence may quote a hidden output.
    return [*others, *(job.request.run_dir.resolve() / name for name in hidden)]


def _pattern(path: Path) -> str:
    """Rules are gitignore patterns, in which two slashes start an absolute path."""
    return "/" + re.sub(r"[][*?\\]", r"\\\g<0>", str(path))


def _servers(url: str) -> str:
    server = {"type": "http", "url": url, "headers": {"Authorization": f"Bearer ${{{TOKEN_VARIABLE}}}"}}
    return json.dumps({"mcpServers": {SERVER: server}})


class _Stream(Stream):
    """Its `total_cost_usd` is left alone: it is wrong for a model that the CLI does not know."""

    _message: Event  # The reply that is arriving.

    def read(self, event: Event) -> None:
        match event:
            case {"type": "system", "subtype": "init"}:
                self.opened(event["session_id"])
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                self._message = message
                self._count(message.get("usage") or {})
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": dict(usage)}}:
                self._count(usage)
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._read_block(block)
            case {"type": "result"}:
                self._end(event)

    def _count(self, usage: Event) -> None:
        message = self._message
        message["usage"] = (message.get("usage") or {}) | {name: count for name, count in usage.items() if count}
        self.spend(message["id"], Spent(_usage(message["usage"], _COUNTS), message.get("model", "")))

    def _read_block(self, block: Event) -> None:
        if block["type"] == "tool_use" and not block["name"].startswith(f"mcp__{SERVER}__"):
            self.report(ToolStarted(block["id"], block["name"], block["input"]))
        elif block["type"] == "tool_result":
            said = block.get("content", "")
            text = said if isinstance(said, str) else "\n".join(part.get("text", "") for part in said)
            self.report(ToolEnded(block["tool_use_id"], text, bool(block.get("is_error"))))

    def _end(self, event: Event) -> None:
        """Only the totals by model hold compaction and side requests. `modelUsage` also holds a session's past."""
        totals = event.get("model_usage_since_last_result", None if self.resumed else event.get("modelUsage"))
        self.spend_rest({model: _usage(counts, _TOTALS) for model, counts in (totals or {}).items()})
        self.ending = DispatchResult(event.get("result") or "")
        if event.get("is_error"):
            message = self.ending.text or "; ".join(event.get("errors", ())) or event["subtype"]
            self.ending = failed(self.ending, message, event.get("api_error_status"))


def _usage(counts: Event, names: tuple[str, ...]) -> Usage:
    return Usage(*(counts.get(name) or 0 for name in names))


_AGENT = Agent(
    kind="anthropic-native",
    package="@anthropic-ai/claude-code",
    login="claude auth login",
    key_variable=_KEY,
    addresses=("https://api.anthropic.com",),
    instructions=("CLAUDE.md", ".claude/CLAUDE.md"),
    invoke=_invoke,
    stream=_Stream,
    session_files="config/projects/*/*.jsonl",
    own_file_tools=True,
)
register_provider_kind(_AGENT.kind, build)
