"""The CLIs' saved logins, and how calls in the sandbox share one.

A CLI refreshes its tokens under a lock in its own folder and saves them by renaming a file there, so one file cannot be
granted. Nor can the whole folder, which holds the hooks and plugins of the user's own sessions. Calls therefore share a
folder with a copy of the login. A refresh token works once, so newer tokens are carried either way while a call runs.
"""

import fcntl
import getpass
import hashlib
import json
import shlex
import shutil
import sys
import threading
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mini_ork import context
from mini_ork.folders import Folder
from mini_ork.process.command import Command, Finished, base_environment, run_process

Json = dict[str, Any]
_SYNC_SECONDS = 1.0
_KEYCHAIN_SECONDS = 600  # It may be waiting for the user to allow access.
_LONGEST_LINE = 4000  # That `security -i` reads whole.


def users_folder(variable: str, usual: str) -> Path:
    """Where the user's own sessions keep something: what the variable names, else its usual place in the home."""
    return Path(context.getenv(variable) or Path(context.getenv("HOME") or Path.home(), usual)).absolute()


class Login(ABC):
    """The file in which a CLI keeps the user's login."""

    def __init__(self, file: Path) -> None:
        self.name = file.name
        self._file = file.resolve()
        self._store = file.parent.resolve() / "mini-ork-login"

    def load(self) -> Json:
        """Empty when the user is not logged in."""
        return _read(self._file)

    def _save(self, login: Json) -> None:
        Folder(self._file.parent).write(self._file.name, json.dumps(login).encode())

    @abstractmethod
    def _newer_tokens(self, saved: Json, copy: Json) -> Json:
        """The entries of the copy that a refresh has changed. Nothing else ever reaches the user's login."""

    @contextmanager
    def shared(self) -> Iterator[Path]:
        """The folder with the copy. The last call to end deletes it; after a crash, the next one saves it first."""
        self._store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._store.with_suffix(".calls").open("a") as calls:  # Claude Code takes the name with ".lock".
            fcntl.flock(calls, fcntl.LOCK_SH)
            self._store.mkdir(mode=0o700, exist_ok=True)
            self._sync()
            ended = threading.Event()
            watcher = threading.Thread(target=self._keep_in_sync, args=(ended,), daemon=True)
            watcher.start()
            try:
                yield self._store
            finally:
                ended.set()
                watcher.join()
                with suppress(OSError):  # The copy stays if it could not be saved, or if another call uses it.
                    self._sync()
                    fcntl.flock(calls, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(self._store)

    def _keep_in_sync(self, ended: threading.Event) -> None:
        while not ended.wait(_SYNC_SECONDS):
            with suppress(OSError):
                self._sync()

    def _sync(self) -> None:
        store, saved = Folder(self._store), self.load()
        content = store.read(self.name)
        copy = _object(content or b"")
        if not saved or (content is not None and not copy):  # Logged out, or one of the two is half written.
            return
        if newer := self._newer_tokens(saved, copy):
            saved |= newer
            self._save(saved)
        if saved != copy:
            store.write(self.name, json.dumps(saved).encode())


class CodexLogin(Login):
    def __init__(self) -> None:
        super().__init__(users_folder("CODEX_HOME", ".codex") / "auth.json")

    def _newer_tokens(self, saved: Json, copy: Json) -> Json:
        is_newer = (copy.get("last_refresh") or "") > (saved.get("last_refresh") or "")  # Both are RFC 3339, in UTC.
        refreshed = is_newer and saved.get("tokens") and copy.get("tokens")
        return {key: copy[key] for key in ("tokens", "last_refresh")} if refreshed else {}


class OpenCodeLogin(Login):
    def __init__(self) -> None:
        super().__init__(users_folder("XDG_DATA_HOME", ".local/share") / "opencode" / "auth.json")

    def _newer_tokens(self, saved: Json, copy: Json) -> Json:
        return {
            provider: copy[provider]
            for provider in saved.keys() & copy.keys()
            if saved[provider].get("type") == copy[provider].get("type") == "oauth"
            and copy[provider]["expires"] > saved[provider]["expires"]
        }


class ClaudeLogin(Login):
    """In a file, or on macOS in the Keychain. The logins to MCP servers that lie beside it are not shared."""

    _TOKENS = "claudeAiOauth"
    _FOLDER = "CLAUDE_CONFIG_DIR"

    def __init__(self) -> None:
        super().__init__(users_folder(self._FOLDER, ".claude") / ".credentials.json")

    def console_key(self) -> str:
        """The API key that a login through the Console leaves."""
        settings = _read(users_folder(self._FOLDER, "") / ".claude.json")
        return self._in_keychain("Claude Code").decode() or str(settings.get("primaryApiKey") or "")

    def load(self) -> Json:
        tokens = (self._keychain_login() or super().load()).get(self._TOKENS)
        return {self._TOKENS: tokens} if tokens else {}

    def _newer_tokens(self, saved: Json, copy: Json) -> Json:
        old, new = saved[self._TOKENS], copy.get(self._TOKENS) or {}
        is_newer = new.get("refreshToken") and (new.get("expiresAt") or 0) > (old.get("expiresAt") or 0)
        return {self._TOKENS: new} if is_newer else {}

    def _save(self, login: Json) -> None:
        if not (before := self._keychain_login()):
            super()._save(super().load() | login)
            return
        secret = json.dumps(before | login).encode().hex()
        words = ["add-generic-password", "-U", *self._item("Claude Code-credentials"), "-X", secret]
        line = f"{shlex.join(words)}\n"  # On stdin where it fits, since other users can read a command line.
        done = _security(["-i"], line) if len(line) < _LONGEST_LINE else _security(words)
        if done.code:
            raise OSError("the Keychain refused the refreshed login")

    def _keychain_login(self) -> Json:
        return _object(self._in_keychain("Claude Code-credentials"))

    def _in_keychain(self, service: str) -> bytes:
        if sys.platform == "darwin":
            return _security(["find-generic-password", *self._item(service), "-w"]).stdout.strip().encode()
        return b""

    def _item(self, service: str) -> list[str]:
        if folder := unicodedata.normalize("NFC", context.getenv(self._FOLDER) or ""):
            service += f"-{hashlib.sha256(folder.encode()).hexdigest()[:8]}"
        return ["-a", context.getenv("USER") or getpass.getuser(), "-s", service]


def _security(arguments: list[str], stdin: str = "") -> Finished:
    """Run macOS's Keychain tool."""
    return run_process(Command(["security", *arguments], Path("/"), base_environment(), _KEYCHAIN_SECONDS, stdin))


def _read(file: Path) -> Json:
    return _object(file.read_bytes()) if file.is_file() else {}


def _object(content: bytes) -> Json:
    with suppress(ValueError):
        if isinstance(found := json.loads(content), dict):
            return found
    return {}
