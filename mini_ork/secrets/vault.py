"""Secrets by name: from the environment, else an owner-only file in the home, else the system keyring."""

import json
import shlex
from collections.abc import Iterator
from enum import StrEnum
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork import context
from mini_ork.errors import MiniOrkError

KEYRING_SERVICE = "mini-ork"
# A lane at its vendor's own address need not name its key.
_IMPLIED = {
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai-chat": ("https://api.openai.com", "OPENAI_API_KEY"),
    "openai-responses": ("https://api.openai.com", "OPENAI_API_KEY"),
}
_LOGIN_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"  # An agent CLI is handed it, though no lane names it.
Stored = dict[str, str | None]  # None marks a name that is in the keyring, which cannot be listed.


class SecretSource(StrEnum):
    ENVIRONMENT = "environment"
    FILE = "file"
    KEYRING = "keyring"


class Secret(NamedTuple):
    source: SecretSource
    value: str

    def __repr__(self) -> str:
        return f"Secret({self.source})"


def vault_file(home: Path) -> Path:
    return home / "secrets" / "vault.json"


def resolve(name: str, home: Path | None) -> str | None:
    secret = find(name, home)
    return secret.value if secret else None


def find(name: str, home: Path | None) -> Secret | None:
    if value := _exported(name):
        return Secret(SecretSource.ENVIRONMENT, value)
    stored = read_private(home) if home else {}
    if kept := stored.get(name):
        return Secret(SecretSource.FILE, kept)
    if name in stored and stored[name] is None:
        require_keyring(name)
    return Secret(SecretSource.KEYRING, held) if (held := from_keyring(name)) else None


def read_private(home: Path) -> Stored:
    """The vault's contents. Raises if other users may open its file."""
    file = vault_file(home)
    if file.exists() and file.stat().st_mode & 0o077:
        raise MiniOrkError(f"{file} holds secrets, and other users may open it", f"chmod 600 {shlex.quote(str(file))}")
    return _read(file)


def require_keyring(name: str) -> None:
    if not find_spec("keyring"):
        fix = "install mini-ork again with its keyring extra; in a clone, pip install '.[keyring]'"
        raise MiniOrkError(f"{name} needs the system keyring, and the keyring package is not installed", fix)


@cache  # A keyring may ask the user each time.
def from_keyring(name: str) -> str | None:
    if not find_spec("keyring"):
        return None
    import keyring

    try:
        return keyring.get_password(KEYRING_SERVICE, name)
    except keyring.errors.KeyringError:  # Servers and containers have none.
        return None


def provider_entries(home: Path) -> dict[str, dict[str, Any]]:
    """providers.yaml as written. No lane is built, so no key is needed."""
    file = home / "config" / "providers.yaml"
    if not file.exists():
        return {}
    from mini_ork.config.schema import load_checked

    entries = load_checked(file, "providers").data.get("providers", {})
    return {lane: entry for lane, entry in entries.items() if not lane.startswith("x-")}


def lanes_by_key(home: Path) -> dict[str, list[str]]:
    """The name of each secret in providers.yaml, with the lanes that use it."""
    users: dict[str, list[str]] = {}
    for lane, entry in provider_entries(home).items():
        address, usual = _IMPLIED.get(entry["kind"], ("", ""))
        implied = usual if entry.get("base_url", address).startswith(address) else ""
        if name := entry.get("api_key_env", implied):
            users.setdefault(name, []).append(lane)
    return users


def known_secrets(home: Path) -> Iterator[str | None]:
    """Every secret that the home's lanes, fleet and vault know, even one that the environment overrides."""
    stored = _read(vault_file(home))
    yield _exported(_LOGIN_TOKEN)
    for name in {*stored, *_lane_keys(home), *_fleet_keys(home), *_mcp_keys(home)}:
        values = (_exported(name), stored.get(name))
        yield from values
        if not any(values) or stored.get(name, "") is None:
            yield from_keyring(name)


def _read(file: Path) -> Stored:
    try:
        stored = json.loads(file.read_bytes() or "{}")
        return {name: None if value is None else value.strip() for name, value in stored.items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, AttributeError):  # The parser's own message could quote a secret.
        fix = "mend it, or delete it and store each secret again with `mini-ork vault set NAME`"
        raise MiniOrkError(f"{file} is not a JSON object of names and secrets", fix) from None


def _exported(name: str) -> str:
    return (context.getenv(name) or "").strip()


def _lane_keys(home: Path) -> list[str]:
    try:
        return list(lanes_by_key(home))
    except MiniOrkError:  # A run that needs a lane reports this itself, and one that needs none may go on.
        return []


def _mcp_keys(home: Path) -> list[str]:
    from mini_ork.config.project import load_project

    try:
        return [name for server in load_project(home).mcp for name in server.keys]
    except MiniOrkError:  # Whoever uses the project's settings reports it.
        return []


def _fleet_keys(home: Path) -> list[str]:
    if not (file := home / "config" / "fleet.yaml").exists():
        return []
    from mini_ork.config.schema import load_checked

    try:
        settings = load_checked(file, "fleet").data
    except MiniOrkError:  # Whoever uses the fleet reports it.
        return []
    return [settings[key] for key in ("api_key_env", "tls_key_env") if settings.get(key)]
