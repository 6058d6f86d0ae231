"""Where runs are sent: the settings in config/fleet.yaml, and the interface to the server that assigns workers."""

import json
import re
from enum import Enum, auto
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from mini_ork.config.schema import load_checked
from mini_ork.errors import MiniOrkError
from mini_ork.folders import Folder, private_folder
from mini_ork.operations.background import ticket_file

_LOGIN = re.compile(r"https?://[^/]*@|[\w+]+://[^/]*:[^/]*@", re.IGNORECASE)  # Over HTTP, a name may be a token.


class FleetSettings(NamedTuple):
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


class Handover(NamedTuple):
    """The record of a run's latest submission, with the settings that applied then."""

    run_id: str
    handover: str
    settings: FleetSettings

    @classmethod
    def read(cls, home: Path, run_id: str) -> Self:
        _, handover, settings = json.loads(ticket_file(home, run_id).read_bytes())
        return cls(run_id, handover, FleetSettings(**settings))

    def write(self, home: Path) -> None:
        text = json.dumps([self.run_id, self.handover, self.settings._asdict()])
        Folder(private_folder(home, "spawned")).write(ticket_file(home, self.run_id).name, text.encode())


class HandoverPhase(Enum):
    UNKNOWN = auto()
    QUEUED = auto()
    TAKEN = auto()
    CLOSED = auto()


class ServerUnreachable(MiniOrkError):
    """The dispatcher's server did not answer."""


class Dispatcher(Protocol):
    """Finds a worker for a handover, and another if that one dies."""

    def has_workers(self) -> bool: ...
    def start(self, ticket: Handover) -> None: ...
    def phase(self, ticket: Handover) -> HandoverPhase: ...
    def cancel(self, ticket: Handover) -> None: ...


def load_settings(home: Path) -> FleetSettings:
    if not (file := home / "config" / "fleet.yaml").exists():
        raise MiniOrkError(f"{file} is missing", "write `address: HOST:PORT` in it, naming your Temporal server")
    data = load_checked(file, "fleet").data
    settings = FleetSettings(**{key: value for key, value in data.items() if key in FleetSettings._fields})
    if _LOGIN.match(settings.remote):  # The file is committed, and the remote is on command lines.
        raise MiniOrkError(f"`remote` in {file} holds a login", "take it out, and give it to a git credential helper")
    if bool(settings.tls_cert) != bool(settings.tls_key_env):
        raise MiniOrkError(f"{file} has only one of `tls_cert` and `tls_key_env`", "give both, or neither")
    for name in filter(None, (settings.tls_ca, settings.tls_cert)):
        if not (file.parent / name).is_file():
            raise MiniOrkError(f"{file} names {name}, which is not a file", f"give its path from {file.parent}")
    return settings


def require_temporal() -> None:
    if not find_spec("temporalio"):
        raise MiniOrkError("workers need Temporal's SDK, which is not installed", "install `mini-ork[temporal]`")
