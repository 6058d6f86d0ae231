"""The `codex-native` kind: the Codex CLI."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mini_ork.dispatch.agents.logins import CodexLogin
from mini_ork.dispatch.agents.runner import Agent, CliInvocation, Job, failed
from mini_ork.dispatch.agents.stream import Event, Spent, Stream, parse_event
from mini_ork.dispatch.agents.tools import SERVER, TOKEN_VARIABLE
from mini_ork.dispatch.providers import (
    DispatchResult,
    ProviderSpec,
    ToolEnded,
    ToolStarted,
    Usage,
    register_provider_kind,
)

_NAME = "mini-ork"
_KEY = "CODEX_API_KEY"
# Each runs commands or reads files beside the login, saves the environment with its key, or retries for ever.
_OFF = (
    *("apps", "plugins", "hooks", "multi_agent", "browser_use", "computer_use", "image_generation"),
    *("shell_tool", "view_image", "shell_snapshot", "daemon_auto_start", "unbounded_connection_retries"),
)
_ROLLOUTS = "codex/sessions/*/*/*/rollout-*.jsonl"
_STATUS = re.compile(r"status:? (\d{3})\b")


def build(name: str, cfg: Mapping[str, Any], *, home: Path, **_: Any) -> ProviderSpec:
    return _AGENT.lane(name, cfg, home)._replace(vendor="openai")


def _invoke(job: Job) -> CliInvocation:
    flags = ["--json", "--skip-git-repo-check", "--ignore-user-config", "--ignore-rules"]
    settings = [word for key, value in _settings(job).items() for word in ("-c", f"{key}={_toml(value)}")]
    arguments = ["exec", *flags, *settings, *([f"--model={job.spec.model}"] if job.spec.model else [])]
    arguments += ["resume", job.session, "-"] if job.session else ["-"]
    home = job.folder / "codex"
    home.mkdir(exist_ok=True)
    login = job.link_login(CodexLogin(), home)
    return CliInvocation(arguments, {}, {"CODEX_HOME": home}, login)


def _settings(job: Job) -> dict[str, Any]:
    return {
        "approval_policy": "never",
        # Its apply_patch tool cannot be turned off, so it is allowed no file.
        "default_permissions": _NAME,
        f"permissions.{_NAME}.filesystem": {":minimal": "read"},
        # These would tell the model that it is in an empty folder and may not write.
        "include_permissions_instructions": False,
        "include_environment_context": False,
        "project_doc_max_bytes": 0,  # It would look for AGENTS.md in a sandbox of its own, which cannot start in ours.
        "web_search": "live" if "WebSearch" in job.access.tools else "disabled",
        "features": dict.fromkeys(_OFF, False),
        "cli_auth_credentials_store": "file" if job.uses_login else "ephemeral",
        "model_provider": _NAME,
        f"model_providers.{_NAME}": _provider(job),
        **({f"mcp_servers.{SERVER}": _server(job)} if job.tool_url else {}),
    }


def _provider(job: Job) -> dict[str, Any]:
    """One of our own, since the retries of the built-in provider cannot be set."""
    address = {"name": _NAME, "base_url": job.spec.base_url} if job.spec.base_url else {"name": "OpenAI"}
    login = {"requires_openai_auth": True} if job.uses_login else {"env_key": _KEY}
    return {**address, **login, "wire_api": "responses", "request_max_retries": 0, "stream_max_retries": 0}


def _server(job: Job) -> dict[str, Any]:
    use = {"required": True, "default_tools_approval_mode": "approve", "tool_timeout_sec": job.request.timeout}
    return {"url": job.tool_url, "bearer_token_env_var": TOKEN_VARIABLE, **use}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


class _Stream(Stream):
    """Its output has one total, and only after a good turn. Its session's file has what each request used."""

    def start(self, session: str) -> None:
        super().start(session)
        self._reply = ""
        self._read_to = {file: file.stat().st_size for file in self.folder.glob(_ROLLOUTS)}

    def poll(self) -> None:
        for file in self.folder.glob(_ROLLOUTS):
            with file.open("rb") as rollout:
                at = rollout.seek(self._read_to.get(file, 0))
                for line in rollout:
                    if line.endswith(b"\n"):
                        at = self._read_to[file] = at + len(line)
                        if (record := parse_event(line)).get("type") == "token_usage_record":
                            self.spend(f"{file.name} {at}", Spent(_usage(record["payload"]["usage"])))

    def read(self, event: Event) -> None:
        """Only the turn's end says how it went: `error` items appear in good runs too."""
        match event:
            case {"type": "thread.started"}:
                self.opened(event["thread_id"])
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self._reply = text
            case {"type": "item.completed", "item": {"type": "web_search" | "file_change" as name} as item}:
                self.report(ToolStarted(item["id"], name, item.get("query", "")))
                self.report(ToolEnded(item["id"], failed=item.get("status") == "failed"))
            case {"type": "turn.failed", "error": {"message": message}}:
                status = _STATUS.search(message)
                self.ending = failed(DispatchResult(), message, int(status[1]) if status else None)
            case {"type": "turn.completed"}:
                self.poll()
                if not self.resumed:  # Or the total holds the session's past too.
                    self.spend_rest({"": _usage(event["usage"])})
                self.ending = DispatchResult(self._reply)


def _usage(counts: Event) -> Usage:
    read, written = counts.get("cached_input_tokens", 0), counts.get("cache_write_input_tokens", 0)
    return Usage(counts["input_tokens"] - read - written, counts["output_tokens"], read, written)


_AGENT = Agent(
    kind="codex-native",
    package="@openai/codex",
    login="codex login",
    key_variable=_KEY,
    addresses=("https://api.openai.com", "https://chatgpt.com/backend-api/codex"),
    instructions=("AGENTS.override.md", "AGENTS.md"),
    invoke=_invoke,
    stream=_Stream,
    session_files=_ROLLOUTS,
    needs_shell=True,
)
register_provider_kind(_AGENT.kind, build)
