"""Store, list and remove the secrets of a home."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.atomic import write_atomically
from mini_ork.config.secrets import holds_key
from mini_ork.errors import MiniOrkError
from mini_ork.folders import private_folder
from mini_ork.secrets import vault


class SecretListing(NamedTuple):
    name: str
    source: vault.SecretSource | None  # None: it is not set.
    lanes: list[str]


def check_name(name: str) -> None:
    """Reject a bad name without repeating it, since it may be the key itself."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or holds_key(name, ""):
        fix = "give only a name, such as OPENAI_API_KEY; the value comes from a prompt or stdin"
        raise MiniOrkError("a secret's name is letters, digits and underscores", fix)


def store(home: Path, name: str, value: str, *, in_keyring: bool) -> None:
    if not (value and value.isascii() and value.isprintable()):
        raise MiniOrkError(f"the value for {name} is not one line of ASCII text", "give the key alone")
    with _editing(home) as stored:
        if in_keyring:
            _put_in_keyring(name, value)
        elif stored.get(name, "") is None:
            _drop_from_keyring(name)
        stored[name] = None if in_keyring else value


def remove(home: Path, name: str) -> None:
    if name not in vault.read_private(home) and not vault.from_keyring(name):
        raise MiniOrkError(f"the vault does not hold {name}", "`mini-ork vault list` shows where each secret is")
    with _editing(home) as stored:
        if stored.pop(name, None) is None:
            _drop_from_keyring(name)


def listing(home: Path) -> list[SecretListing]:
    lanes = vault.lanes_by_key(home)
    found = {name: vault.find(name, home) for name in sorted({*lanes, *vault.read_private(home)})}
    return [
        SecretListing(name, secret.source if secret else None, lanes.get(name, [])) for name, secret in found.items()
    ]


@contextmanager
def _editing(home: Path) -> Iterator[vault.Stored]:
    import fcntl

    file = vault.vault_file(home)
    with (private_folder(home, file.parent.name) / ".gitignore").open("w") as ignore:
        fcntl.flock(ignore, fcntl.LOCK_EX)  # Two at once would lose one's secret.
        print("*", file=ignore, flush=True)  # The home's own .gitignore is the user's to change.
        stored = vault.read_private(home)
        yield stored
        if not file.exists():
            file.touch(0o600)
        write_atomically(file, json.dumps(stored, indent=2).encode())


def _put_in_keyring(name: str, value: str) -> None:
    vault.require_keyring(name)
    import keyring

    with suppress(keyring.errors.KeyringError):
        keyring.set_password(vault.KEYRING_SERVICE, name, value)
    vault.from_keyring.cache_clear()
    if vault.from_keyring(name) != value:
        raise MiniOrkError("no system keyring took the secret", "unlock the keyring, or leave out --keyring")


def _drop_from_keyring(name: str) -> None:
    vault.require_keyring(name)
    import keyring

    try:
        if keyring.get_password(vault.KEYRING_SERVICE, name):
            keyring.delete_password(vault.KEYRING_SERVICE, name)
    except keyring.errors.KeyringError as error:
        raise MiniOrkError(f"cannot remove {name} from the system keyring: {error}", "unlock the keyring") from None
