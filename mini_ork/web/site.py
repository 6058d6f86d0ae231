"""What request handlers share: the project that is served, request bodies and JSON responses."""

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

from mini_ork.config.recipes import find_packaged, recipe_names, recipes_in, search_folders
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.registry import did_you_mean
from mini_ork.state.db import Store, open_to_read
from mini_ork.state.runs import RunRow, run_by_id

MAX_BODY = 2**20
T = TypeVar("T")


class Refused(MiniOrkError):
    """An error with an HTTP status of its own. Any other MiniOrkError is a 400."""

    def __init__(self, status: int, message: str, fix: str = "") -> None:
        super().__init__(message, fix)
        self.status = status


def answer(value: object, status: int = 200) -> Response:
    """A JSON response in ASCII, which can carry even the lone surrogates of a file name or a reply."""
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


def refusal(error: MiniOrkError) -> Response:
    return answer({"error": error.message, "fix": error.fix}, error.status if isinstance(error, Refused) else 400)


class RequestBody:
    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def text(self, name: str) -> str:
        value = self._fields.get(name)
        if not isinstance(value, str | None) or "\0" in (value or ""):
            raise MiniOrkError(f'"{name}" must be text, with no NUL character')
        return (value or "").encode(errors="replace").decode()

    def cap(self, name: str) -> str | None:
        """A spending cap, as `--budget` takes it."""
        text = self.text(name).strip()
        if not re.fullmatch(r"\$?(\d{1,12}\.?|\d{0,12}\.\d{1,12})|none|", text, re.ASCII):
            raise MiniOrkError(f'"{text[:40]}" is not a cap', "give an amount of USD such as 2.50, or none")
        return text or None

    def texts(self, name: str) -> dict[str, str]:
        """An object whose values are all text."""
        if not isinstance(fields := self._fields.get(name, {}), dict):
            raise MiniOrkError(f'"{name}" must be an object')
        return {key: RequestBody(fields).text(key) for key in fields}

    def value(self, name: str) -> object:
        """A field as it was sent, for comparing with what the server holds."""
        return self._fields.get(name)

    def flag(self, name: str) -> bool:
        if not isinstance(value := self._fields.get(name, False), bool):
            raise MiniOrkError(f'"{name}" must be true or false')
        return value


async def read_body(request: Request) -> RequestBody:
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
    return RequestBody(fields)


def parse_error(printed: str) -> MiniOrkError:
    """The error that a command printed. Where it lists several, each keeps its own fix."""
    parts = printed.strip().removeprefix("error: ").split("\n  Fix: ")
    return MiniOrkError(*parts) if len(parts) <= 2 else MiniOrkError(printed.strip())


@dataclass(frozen=True)
class ProjectSite:
    """The project that the server shows."""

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
        """The run with this whole id. `last` or a prefix could come to mean a run that the page does not show."""
        if row := self.row(run_id):
            return row
        raise Refused(404, f'no run is named "{run_id}"', "it may have been discarded")

    def recipe(self, name: str) -> Path:
        """The folder of a recipe that `mini-ork recipes` lists. A path is refused."""
        folders = search_folders(self.home)
        named = (each for folder in folders for each in recipes_in(folder) if each.name == name)
        if found := next(named, None) or find_packaged(name):
            return found
        raise Refused(404, f'no recipe is named "{name[:100]}"', did_you_mean(name[:100], recipe_names(folders)))

    async def pause(self) -> None:
        if self.closing.is_set():
            raise Refused(503, "the server ended before this was done", "see `mini-ork status`")
        await asyncio.sleep(0.05)

    async def wait_for(self, work: Callable[[], T]) -> T:
        """Do the work in a daemon thread, which unlike a pool's cannot keep the server from ending."""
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
