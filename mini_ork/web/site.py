"""The project that a server shows, and the names that a request may use in it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from mini_ork.config.recipes import recipes_in, search_folders
from mini_ork.context import RunContext
from mini_ork.registry import did_you_mean
from mini_ork.state.db import Store, open_to_read
from mini_ork.state.runs import RunRow, run_by_id
from mini_ork.web.messages import Refused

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
