"""The `opencode-native` kind: OpenCode."""

import json
import re
import shutil
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from mini_ork.dispatch.agents.logins import OpenCodeLogin, users_folder
from mini_ork.dispatch.agents.runner import Agent, CliInvocation, Job, failed
from mini_ork.dispatch.agents.stream import Event, Spent, Stream
from mini_ork.dispatch.agents.tools import SERVER, TOKEN_VARIABLE, WEB
from mini_ork.dispatch.lanes import SettingError
from mini_ork.dispatch.providers import (
    DispatchResult,
    Failure,
    ProviderSpec,
    Report,
    ToolEnded,
    ToolStarted,
    Usage,
    register_provider_kind,
)

_NAME = "mini-ork"
_KEY = "MINI_ORK_LANE_KEY"  # Each of its providers has a variable of its own, so the configuration names this one.
_FOLDERS = {
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
}
# The user's files that it starts with: providers and the files that they name, the last model used, and prices.
_SETTINGS = {"XDG_CONFIG_HOME": "*", "XDG_STATE_HOME": "model.json", "XDG_CACHE_HOME": "models.json"}
_DATABASE = ".local/share/opencode/opencode.db"
_SESSION_TABLES = re.compile(r"session(?!_share).*|message|part|todo|event.*|project.*|workspace|.*migrations?")
_OFF = {"lsp": False, "formatter": False, "snapshot": False, "autoupdate": False, "share": "disabled"}


def build(name: str, cfg: Mapping[str, Any], *, home: Path, **_: Any) -> ProviderSpec:
    model, own_server = cfg.get("model", ""), "base_url" in cfg
    if own_server and not model:
        raise SettingError("base_url", "a lane with base_url needs a model", "add `model`, as that server names it")
    if not own_server and "/" not in model and (model or "api_key_env" in cfg):
        fix = "write `model: PROVIDER/MODEL`, as `opencode models` lists it"
        raise SettingError("model" if model else "api_key_env", "OpenCode needs the model's provider too", fix)
    return _AGENT.lane(name, cfg, home)._replace(reports_cost=not own_server and "price" not in cfg)


def _invoke(job: Job) -> CliInvocation:
    spec = job.spec
    model = f"{_NAME}/{spec.model}" if spec.base_url else spec.model
    arguments = ["run", "--format", "json", "--pure", "--agent", _NAME, "--title", _NAME]
    arguments += [f"--session={job.session}"] if job.session else []
    env = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "OPENCODE_CONFIG_CONTENT": json.dumps(_config(job))}
    folders = {name: job.folder / usual for name, usual in _FOLDERS.items()}
    own = {name: folder / "opencode" for name, folder in folders.items()}
    for folder in own.values():
        folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(own["XDG_STATE_HOME"] / "locks", ignore_errors=True)  # It would wait a minute for a stopped run's.
    if not spec.base_url:  # Settings can hold keys, and another server needs none of them.
        for name, pattern in _SETTINGS.items():
            for file in filter(Path.is_file, users_folder(name, _FOLDERS[name]).glob(f"opencode/{pattern}")):
                shutil.copy(file, own[name])
    login = job.link_login(OpenCodeLogin(), own["XDG_DATA_HOME"])
    return CliInvocation([*arguments, *([f"--model={model}"] if model else [])], env, folders, login)


def _config(job: Job) -> dict[str, Any]:
    """An agent's own rules come after the user's, and the last rule that matches wins."""
    headers = {"Authorization": f"Bearer {{env:{TOKEN_VARIABLE}}}"}
    server = {"type": "remote", "url": job.tool_url, "headers": headers, "timeout": int(job.request.timeout * 1000)}
    # Its own file tools stay denied: they check a path as it is written, and then follow any link in it.
    allowed = [f"{SERVER}_*", *(tool.lower() for tool in job.access.tools if tool in WEB)]
    return {
        **_OFF,
        "agent": {_NAME: {"mode": "primary", "permission": {"*": "deny", **dict.fromkeys(allowed, "allow")}}},
        "provider": _provider(job.spec),
        "mcp": {SERVER: server} if job.tool_url else {},
    }


def _provider(spec: ProviderSpec) -> dict[str, Any]:
    key = {"apiKey": f"{{env:{_KEY}}}"} if spec.api_key_env else {}
    if spec.base_url:
        options = {"baseURL": spec.base_url, **key}
        return {_NAME: {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {spec.model: {}}}}
    return {spec.model.partition("/")[0]: {"options": key}} if key else {}


class _Stream(Stream):
    def start(self, session: str) -> None:
        super().start(session)
        self._reply = ""
        self._owes_usage = False  # It says what a step used only after the step's tools have run.

    @property
    def can_stop(self) -> bool:
        return super().can_stop and not self._owes_usage

    def report(self, report: Report) -> None:
        self._owes_usage |= isinstance(report, ToolStarted)
        super().report(report)

    def read(self, event: Event) -> None:
        self.opened(event.get("sessionID", ""))
        match event:
            case {"type": "text", "part": {"text": text}}:
                self._reply = text
            case {"type": "tool_use", "part": part} if not part["tool"].startswith(f"{SERVER}_"):
                state = part["state"]  # It tells of a call only once that has ended.
                self.report(ToolStarted(part["callID"], part["tool"], state["input"]))
                self.report(ToolEnded(part["callID"], state.get("output") or state.get("error", ""), "error" in state))
            case {"type": "step_finish", "part": step}:
                self.spend(step["id"], Spent(_usage(step["tokens"]), cost_usd=step["cost"]))
                self._owes_usage = False
                self._end_step(step["reason"])
            case {"type": "error", "error": error}:
                data = error.get("data", {})
                # It says no more than this of a model that it does not know, or whose provider it has no login for.
                unknown = error["name"] == "UnknownError"
                advice = "check the model, or log in with `opencode auth login`: " if unknown else ""
                message = f"{advice}{error['name']}: {data.get('message', '')}"
                self.ending = failed(DispatchResult(), message, data.get("statusCode"))

    def _end_step(self, reason: str) -> None:
        if reason == "length":
            self.ending = DispatchResult(self._reply, Failure.LENGTH, "the reply reached the model's limit")
        elif reason == "stop":
            self.ending = DispatchResult(self._reply)
        elif not self.ending.error:
            self.ending = DispatchResult(failure=Failure.CUT_OFF)


def _drop_login(folder: Path) -> None:
    """Its sessions share a database with tables for logins. All but those that a session needs are emptied."""
    with closing(sqlite3.connect(folder / _DATABASE, isolation_level=None)) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if not _SESSION_TABLES.fullmatch(table):
                quoted = table.replace('"', '""')
                database.execute(f'DELETE FROM "{quoted}"')
        database.execute("VACUUM")


def _usage(tokens: Mapping[str, Any]) -> Usage:
    cache = tokens["cache"]
    return Usage(tokens["input"], tokens["output"] + tokens["reasoning"], cache["read"], cache["write"])


_AGENT = Agent(
    kind="opencode-native",
    package="opencode-ai",
    login="opencode auth login",
    key_variable=_KEY,
    addresses=(),
    instructions=("AGENTS.md", "CLAUDE.md"),
    invoke=_invoke,
    stream=_Stream,
    session_files=f"{_DATABASE}*",
    drop_login=_drop_login,
)
register_provider_kind(_AGENT.kind, build)
