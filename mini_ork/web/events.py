"""What has changed in state.db since the last look, whichever process changed it."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, suppress
from typing import NamedTuple, Self

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from mini_ork.state.db import Store
from mini_ork.state.inbox import open_under
from mini_ork.state.locks import is_driven
from mini_ork.state.runs import running_or_named
from mini_ork.state.traces import newest_trace, traces_since
from mini_ork.web.site import Site

# What has changed in state.db since the last look, whichever process changed it.

BATCH = 500


class Cursor(NamedTuple):
    """A row of `traces`. With its time, since a discarded run's ids are used again."""

    trace: int = 0
    at: float = 0.0

    def __str__(self) -> str:
        return f"{self.trace}-{self.at!r}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        trace, _, at = text.partition("-")
        with suppress(ValueError):
            return cls(int(trace[:18]), float(at))
        return None


class Change(NamedTuple):
    cursor: Cursor
    run_id: str | None
    kind: str
    step: str | None = None


class Watcher:
    """Of every run, or of one and its children. It holds a connection, which SQLite tells of others' commits."""

    def __init__(self, site: Site, run_id: str | None, cursor: Cursor | None) -> None:
        self._site, self._run_id, self._given = site, run_id, cursor
        self._store: Store | None = None
        self._cursor = cursor or Cursor()
        self._version: int | None = None  # None while there is more to read.
        self._runs: dict[str, tuple[object, ...]] = {}
        self._driven: dict[str, str] = {}  # The root of each run that a process drives.
        self._items: set[tuple[int, str, str]] = set()

    def begin(self) -> list[Change]:
        """Only traces have a history. `sync` stands for all else that happened while nobody listened."""
        if self._site.context.db.exists():
            store = self._store = self._site.store()
            self._version = None if self._given else store.data_version()
            if not self._given and (last := newest_trace(store)):
                self._cursor = Cursor(last.id, last.at)
            list(self._statuses(store))
            list(self._inbox(store))
        return [self._change(self._run_id, "sync")]

    def close(self) -> None:
        if self._store:
            self._store.close()

    def stirred(self) -> bool:
        """Reads no table, so it can be asked many times a second."""
        if not self._store:
            return self._site.context.db.exists()
        return self._store.data_version() != self._version or bool(self._abandoned())

    def changes(self) -> list[Change]:
        store = self._store = self._store or self._site.store()
        self._version = store.data_version()
        found = [*self._traces(store), *self._statuses(store), *self._inbox(store)]
        return found if self._run_id else [*found, self._change(None, "state")]

    def _traces(self, store: Store) -> Iterator[Change]:
        rows = traces_since(store, self._cursor.trace, self._cursor.at, BATCH, self._run_id)
        if len(rows) == BATCH:
            self._version = None
        for row, wanted in rows:
            self._cursor = Cursor(row.id, row.at)
            if wanted:
                yield self._change(row.run_id, row.kind, row.step or None)

    def _statuses(self, store: Store) -> Iterator[Change]:
        rows = running_or_named(store, self._run_id)
        before, self._runs = self._runs, {row.id: tuple(row) for row in rows}
        changed = {run for run in before.keys() | self._runs.keys() if before.get(run) != self._runs.get(run)}
        stale = changed.union(self._abandoned())
        self._driven = {run: root for run, root in self._driven.items() if run not in stale}
        for row in rows:
            if row.id in changed and row.status == "running" and is_driven(self._site.home, row.root_id):
                self._driven[row.id] = row.root_id
        yield from (self._change(run, "status") for run in sorted(stale))

    def _abandoned(self) -> list[str]:
        """A process that dies writes nothing, but its lease is let go."""
        return [run for run, root in self._driven.items() if not is_driven(self._site.home, root)]

    def _inbox(self, store: Store) -> Iterator[Change]:
        before, self._items = (
            self._items,
            {(item.id, item.run_id, item.step) for item in open_under(store, self._run_id)},
        )
        yield from (self._change(run, "inbox", step) for _, run, step in sorted(before ^ self._items))

    def _change(self, run_id: str | None, kind: str, step: str | None = None) -> Change:
        return Change(self._cursor, run_id, kind, step)


# Changes as server-sent events.

POLL_SECONDS = 0.05
PULSE_SECONDS = 15


async def events(site: Site, request: Request) -> Response:
    cursor = Cursor.parse(request.headers.get("last-event-id", ""))
    watcher = Watcher(site, request.query_params.get("run") or None, cursor)
    first = await run_in_threadpool(watcher.begin)
    return StreamingResponse(_follow(site, watcher, first), media_type="text/event-stream")


async def _follow(site: Site, watcher: Watcher, changes: list[Change]) -> AsyncIterator[str]:
    with closing(watcher):
        pulse = 0.0
        while not site.closing.is_set():
            if changes or time.monotonic() > pulse:
                yield "".join(map(_event, changes)) or ":\n\n"
                pulse = time.monotonic() + PULSE_SECONDS
            await asyncio.sleep(POLL_SECONDS)
            changes = await run_in_threadpool(watcher.changes) if watcher.stirred() else []


def _event(change: Change) -> str:
    data = json.dumps({"run_id": change.run_id, "kind": change.kind, "step": change.step})
    return f"id: {change.cursor}\nevent: change\ndata: {data}\n\n"
