"""Secrets by name: from the environment, else an owner-only file in the home, else the system keyring."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from functools import cache, cached_property
from pathlib import Path
from typing import Any, AnyStr, NamedTuple

from mini_ork import context
from mini_ork.dispatch.calls import DispatchResult, ProviderSpec, ToolCall
from mini_ork.errors import MiniOrkError

# Secrets by name: from the environment, else an owner-only file in the home, else the system keyring.

STRUCK = "[key]"
# Local servers take placeholders such as "dummy" or "EMPTY". Striking those from a reply would corrupt its code.
SHORTEST_SECRET = 8
KEYRING_SERVICE = "mini-ork"
# A lane at its vendor's own address need not name its key.
_IMPLIED = {
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai-chat": ("https://api.openai.com", "OPENAI_API_KEY"),
}
_LOGIN_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"  # An agent CLI is handed it, though no lane names it.

Stored = dict[str, str | None]  # None marks a name that is in the keyring, which cannot be listed.


class Source(StrEnum):
    ENVIRONMENT = "environment"
    FILE = "file"
    KEYRING = "keyring"


class Secret(NamedTuple):
    source: Source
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
        return Secret(Source.ENVIRONMENT, value)
    if home and (kept := read_private(home).get(name)):
        return Secret(Source.FILE, kept)
    return Secret(Source.KEYRING, held) if (held := from_keyring(name)) else None


def read_private(home: Path) -> Stored:
    file = vault_file(home)
    if file.exists() and file.stat().st_mode & 0o077:
        raise MiniOrkError(f"{file} holds secrets, and other users may open it", f"chmod 600 {shlex.quote(str(file))}")
    return _read(file)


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


@cache  # A keyring may ask the user each time.
def from_keyring(name: str) -> str | None:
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


class Redactor:
    """Strikes every secret that a home's lanes and vault know. It reads them once, when first used."""

    def __init__(self, home: Path) -> None:
        self._home = home

    @property
    def knows_a_secret(self) -> bool:
        return bool(self._forms)

    def clean(self, data: AnyStr) -> AnyStr:
        if isinstance(data, str):
            for form in self._forms:
                data = data.replace(form, STRUCK)
        else:
            for encoded, struck in self._encoded_forms.items():
                data = data.replace(encoded, struck)
        return data

    def count(self, data: bytes) -> Counter[bytes]:
        """How often each secret occurs."""
        return +Counter({encoded: data.count(encoded) for encoded in self._encoded_forms})

    @cached_property
    def _encoded_forms(self) -> dict[bytes, bytes]:
        """Each with its replacement. Windows tools write text as UTF-16."""
        narrow = {os.fsencode(form): STRUCK.encode() for form in self._forms}
        wide = ((form, codec) for codec in ("utf-16-le", "utf-16-be") for form in self._forms)
        return narrow | {form.encode(codec, "replace"): STRUCK.encode(codec) for form, codec in wide}

    @cached_property
    def _forms(self) -> list[str]:
        """The longest first, since one secret may hold another."""
        secrets = {value for value in self._values() if value and len(value) >= SHORTEST_SECRET}
        return sorted({form for secret in secrets for form in spellings(secret)}, key=len, reverse=True)

    def _values(self) -> Iterator[str | None]:
        """A stored value that the environment overrides is a secret too."""
        stored = _read(vault_file(self._home))
        yield _exported(_LOGIN_TOKEN)
        for name in {*stored, *self._lane_keys(), *self._fleet_keys()}:
            values = (_exported(name), stored.get(name))
            yield from values
            if not any(values) or stored.get(name, "") is None:
                yield from_keyring(name)

    def _lane_keys(self) -> list[str]:
        try:
            return list(lanes_by_key(self._home))
        except MiniOrkError:  # A run that needs a lane reports this itself, and one that needs none may go on.
            return []

    def _fleet_keys(self) -> list[str]:
        if not (file := self._home / "config" / "fleet.yaml").exists():
            return []
        from mini_ork.config.schema import load_checked

        try:
            settings = load_checked(file, "fleet").data
        except MiniOrkError:  # Whoever uses the fleet reports it.
            return []
        return [settings[key] for key in ("api_key_env", "tls_key_env") if settings.get(key)]


def spellings(secret: str) -> set[str]:
    """As it is, and as a server would echo it in JSON or a URL."""
    from urllib.parse import quote

    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, escaped.replace("/", "\\/"), quote(os.fsencode(secret), safe="")}


# A lane's key: read at the moment it is needed, and struck from whatever comes back.


def lane_key(spec: ProviderSpec) -> str:
    return (resolve(spec.api_key_env, spec.home) or "") if spec.api_key_env else ""


def without_key(result: DispatchResult, spec: ProviderSpec) -> DispatchResult:
    if not (key := lane_key(spec)):
        return result
    if len(key) < SHORTEST_SECRET:
        return result._replace(error=re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", STRUCK, result.error))
    pattern = re.compile("|".join(map(re.escape, sorted(spellings(key), key=len, reverse=True))))
    text, error, model = (pattern.sub(STRUCK, part) for part in (result.text, result.error, result.model))
    calls = tuple(ToolCall(*(pattern.sub(STRUCK, part) for part in call)) for call in result.tool_calls)
    return result._replace(text=text, error=error, model=model, tool_calls=calls)
