"""The `codex-native` kind: the Codex CLI."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mini_ork.dispatch.agents.access import READING
from mini_ork.dispatch.agents.command_tool import SERVER, TOKEN_VARIABLE
from mini_ork.dispatch.agents.runner import Agent, Event, Invocation, Job, failed, installation
from mini_ork.dispatch.providers import DispatchResult, Failure, ProviderSpec, Usage, register_provider_kind

_NAME = "mini-ork"
_KEY = "CODEX_API_KEY"
# Each reaches past the sandbox, saves the environment with its key, or retries for ever.
_OFF = (
    *("apps", "plugins", "hooks", "multi_agent", "browser_use", "computer_use", "image_generation"),
    *("shell_snapshot", "daemon_auto_start", "unbounded_connection_retries"),
)
_STATUS = re.compile(r"status:? (\d{3})\b")


def build(name: str, cfg: Mapping[str, Any], *, home: Path, **_: Any) -> ProviderSpec:
    return _AGENT.lane(name, cfg, home)._replace(vendor="openai")


def _invoke(job: Job) -> Invocation:
    """Without the user's config.toml no project is trusted, so the repository's .codex folder is not loaded."""
    flags = ["--json", "--ephemeral", "--skip-git-repo-check", "--ignore-user-config", "--ignore-rules"]
    settings = [word for key, value in _settings(job).items() for word in ("-c", f"{key}={_toml(value)}")]
    return Invocation(["exec", *flags, *settings, *([f"--model={job.spec.model}"] if job.spec.model else []), "-"], {})


def _settings(job: Job) -> dict[str, Any]:
    tools = job.access.tools
    return {
        "approval_policy": "never",
        "default_permissions": _NAME,
        f"permissions.{_NAME}.filesystem": _filesystem(job),
        "shell_environment_policy.inherit": "core",
        "allow_login_shell": False,
        "web_search": "live" if "WebSearch" in tools else "disabled",
        "features": {**dict.fromkeys(_OFF, False), "shell_tool": any(tool in READING for tool in tools)},
        "cli_auth_credentials_store": "ephemeral" if job.spec.api_key_env else "auto",
        "model_provider": _NAME,
        f"model_providers.{_NAME}": _provider(job.spec),
        **({f"mcp_servers.{SERVER}": _server(job)} if job.tool_url else {}),
    }


def _filesystem(job: Job) -> dict[str, str]:
    """Codex reads files through its shell, so that stays, in a sandbox that shows only the node's own folders."""
    request, workspace = job.request, job.request.workspace.resolve()
    return {
        **dict.fromkeys(map(str, (":minimal", installation(job.spec), request.run_dir, *request.readable)), "read"),
        str(workspace): "write" if job.access.edits else "read",
        **{str(path): "deny" for path in job.access.hidden if path.is_relative_to(workspace)},
    }


def _provider(spec: ProviderSpec) -> dict[str, Any]:
    """One of our own, since the retries of the built-in provider cannot be set."""
    address = {"name": _NAME, "base_url": spec.base_url} if spec.base_url else {"name": "OpenAI"}
    login = {"env_key": _KEY} if spec.api_key_env else {"requires_openai_auth": True}
    return {**address, **login, "wire_api": "responses", "request_max_retries": 0, "stream_max_retries": 0}


def _server(job: Job) -> dict[str, Any]:
    use = {"required": True, "default_tools_approval_mode": "approve", "tool_timeout_sec": job.request.timeout}
    return {"url": job.tool_url, "bearer_token_env_var": TOKEN_VARIABLE, **use}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _read(events: list[Event]) -> DispatchResult:
    """Only the turn's end counts: `error` items appear in good runs too."""
    last = {event.get("type"): event for event in events}
    if end := last.get("turn.failed"):
        status = _STATUS.search(message := end["error"]["message"])
        return failed(DispatchResult(), message, int(status[1]) if status else None)
    if not (end := last.get("turn.completed")):
        return DispatchResult(failure=Failure.CUT_OFF)
    items = [event["item"] for event in events if event.get("type") == "item.completed"]
    text = next((item["text"] for item in reversed(items) if item["type"] == "agent_message"), "")
    usage = end["usage"]
    read, written = usage.get("cached_input_tokens", 0), usage.get("cache_write_input_tokens", 0)
    return DispatchResult(
        text, usage=Usage(usage["input_tokens"] - read - written, usage["output_tokens"], read, written)
    )


_AGENT = Agent(
    kind="codex-native",
    package="@openai/codex",
    login="codex login",
    key_variable=_KEY,
    variables=("CODEX_HOME", "CODEX_CA_CERTIFICATE"),
    login_tokens=(),
    invoke=_invoke,
    read=_read,
)
register_provider_kind(_AGENT.kind, build)
