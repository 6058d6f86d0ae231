"""The project that a server shows, and the names that a request may use in it."""

import asyncio
import json
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from mini_ork.config.recipes import recipes_in, search_folders
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.registry import did_you_mean
from mini_ork.state.db import Store, open_to_read
from mini_ork.state.runs import RunRow, run_by_id

# Request bodies in, JSON and refusals out.

MAX_BODY = 2**20


class Refused(MiniOrkError):
    """With an HTTP status of its own. Any other MiniOrkError is a 400."""

    def __init__(self, status: int, message: str, fix: str = "") -> None:
        super().__init__(message, fix)
        self.status = status


def answer(value: object, status: int = 200) -> Response:
    """In ASCII, which can carry even the lone surrogates of a file name or a reply."""
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


def refusal(error: MiniOrkError) -> Response:
    return answer({"error": error.message, "fix": error.fix}, error.status if isinstance(error, Refused) else 400)


class Body:
    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def text(self, name: str) -> str:
        value = self._fields.get(name)
        if not isinstance(value, str | None) or "\0" in (value or ""):
            raise MiniOrkError(f'"{name}" must be text, with no NUL character')
        return (value or "").encode(errors="replace").decode()

    def cap(self, name: str) -> str | None:
        """As `--budget` takes it."""
        text = self.text(name).strip()
        if not re.fullmatch(r"\$?(\d{1,12}\.?|\d{0,12}\.\d{1,12})|none|", text, re.ASCII):
            raise MiniOrkError(f'"{text[:40]}" is not a cap', "give an amount of USD such as 2.50, or none")
        return text or None

    def flag(self, name: str) -> bool:
        if not isinstance(value := self._fields.get(name, False), bool):
            raise MiniOrkError(f'"{name}" must be true or false')
        return value


async def read_body(request: Request) -> Body:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_BODY:
            raise Refused(413, "the request is larger than 1 MiB", "shorten it, or use the command line")
    try:
        fields = json.loads(data or b"{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise MiniOrkError("the request's body is not a JSON object")
    return Body(fields)


def parsed(printed: str) -> MiniOrkError:
    """The refusal that a command printed. Where it lists several, each keeps its own fix."""
    parts = printed.strip().removeprefix("error: ").split("\n  Fix: ")
    return MiniOrkError(*parts) if len(parts) <= 2 else MiniOrkError(printed.strip())


# The project that a server shows, and the names that a request may use in it.

T = TypeVar("T")


@dataclass(frozen=True)
class Site:
    context: RunContext
    project: Path
    closing: threading.Event = field(default_factory=threading.Event)  # Whatever waits gives up once it is set.

    @property
    def home(self) -> Path:
        return self.context.home

    def store(self) -> Store:
        return open_to_read(self.context.db)

    def row(self, run_id: str) -> RunRow | None:
        with self.store() as store:
            return run_by_id(store, run_id)

    def run(self, run_id: str) -> RunRow:
        """By its whole id: `last`, or a part of one, could come to mean another run than the page shows."""
        if row := self.row(run_id):
            return row
        raise Refused(404, f'no run is named "{run_id}"', "it may have been discarded")

    def recipe(self, name: str) -> Path:
        """One of those that `mini-ork recipes` lists, and never a path."""
        found = {each.name: each for folder in reversed(search_folders(self.home)) for each in recipes_in(folder)}
        if name not in found:
            raise Refused(404, f'no recipe is named "{name[:100]}"', did_you_mean(name[:100], found))
        return found[name]

    async def pause(self) -> None:
        if self.closing.is_set():
            raise Refused(503, "the server ended before this was done", "see `mini-ork status`")
        await asyncio.sleep(0.05)

    async def wait_for(self, work: Callable[[], T]) -> T:
        """In a thread that, unlike a pool's, cannot keep the server from ending."""
        outcome: Future[T] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        while not outcome.done():
            await self.pause()
        return outcome.result()
