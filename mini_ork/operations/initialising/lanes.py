"""The lanes that this user can have, found by the names of keys and programs. Nothing is called."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mini_ork.dispatch.vault import resolve
from mini_ork.errors import MiniOrkError


class Lane(NamedTuple):
    name: str
    settings: dict[str, Any]
    why: str = ""


def _chat(name: str, key: str, base_url: str, model: str) -> Lane:
    return Lane(name, {"kind": "openai-chat", "base_url": base_url, "model": model, "api_key_env": key})


VENDORS = (
    Lane("anthropic", {"kind": "anthropic", "model": "claude-sonnet-4-6", "api_key_env": "ANTHROPIC_API_KEY"}),
    _chat("openai", "OPENAI_API_KEY", "https://api.openai.com/v1", "gpt-5.2"),
    _chat("openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.6"),
    _chat("deepseek", "DEEPSEEK_API_KEY", "https://api.deepseek.com/v1", "deepseek-chat"),
    _chat("groq", "GROQ_API_KEY", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
)


def find_lanes(home: Path) -> list[Lane]:
    """Agent CLIs come first, since a subscription costs nothing more."""
    from mini_ork.dispatch.agents.programs import PROGRAMS

    lanes = [
        Lane(program, {"kind": kind}, f"{program} is on PATH, and uses its own login")
        for kind, program in PROGRAMS.items()
        if shutil.which(program)
    ]
    keyed = [(lane, lane.settings["api_key_env"]) for lane in VENDORS]
    return lanes + [lane._replace(why=f"{key} is set") for lane, key in keyed if resolve(key, home)]


def server_lane(base_url: str, model: str, key: str | None = None) -> Lane:
    """Only a server on this machine is taken to be free."""
    settings: dict[str, Any] = {"kind": "openai-chat", "base_url": base_url.rstrip("/"), "model": model}
    settings |= {"api_key_env": key} if key else {}
    if _host(base_url) in ("localhost", "127.0.0.1", "::1"):
        return Lane("local", {**settings, "price": {"input": 0, "output": 0}}, "a server on this machine")
    return Lane("server", settings, "give it a price, unless its model is a well-known one")


def _host(url: str) -> str:
    refusal = MiniOrkError(
        "--base-url is not an http(s) address free of a login and a query",
        "write it as http://127.0.0.1:8080/v1, and name any key with --api-key-env",
    )
    try:
        parts = urlsplit(url)
    except ValueError:
        raise refusal from None
    if parts.scheme not in ("http", "https") or not parts.hostname or set(url) & set("@?# \t\r\n"):
        raise refusal
    return parts.hostname
