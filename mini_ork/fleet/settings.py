"""config/fleet.yaml in the home: the Temporal server and the git remote that submitters and workers share."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.schema import load_checked
from mini_ork.errors import MiniOrkError


class Settings(NamedTuple):
    address: str
    namespace: str = "default"
    task_queue: str = "mini-ork"
    remote: str = "origin"
    heartbeat_seconds: float = 60
    tls: bool = False
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key_env: str | None = None
    api_key_env: str | None = None


def load_settings(home: Path) -> Settings:
    if not (file := home / "config" / "fleet.yaml").exists():
        raise MiniOrkError(f"{file} is missing", "write `address: HOST:PORT` in it, naming your Temporal server")
    data = load_checked(file, "fleet").data
    return Settings(**{key: value for key, value in data.items() if key in Settings._fields})


def require_temporal() -> None:
    if not find_spec("temporalio"):
        raise MiniOrkError("workers need Temporal's SDK, which is not installed", "install `mini-ork[temporal]`")
