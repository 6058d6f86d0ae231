"""Streams the changes that any process makes to state.db, as server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, suppress
from typing import Any, NamedTuple, Self

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from mini_ork.locks import is_driven
from mini_ork.state.db import Store
from mini_ork.state.inbox import open_under
from mini_ork.state.runs import running_or_named
from mini_ork.state.traces import newest_trace, traces_since
from mini_ork.web.site import ProjectSite

BATCH = 500
POLL_SECONDS = 0.05
KEEP_ALIVE_SECONDS = 15


class Cursor(NamedTuple):
    """How far a client has read: a trace's id, and its time, since a discarded run's ids are used again."""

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


class ChangeEvent(NamedTuple):
    cursor: Cursor
    run_id: str | None
    kind: str
    step: str | None = None
    activity: dict[str, Any] | None = None  # For a tool call or a model call, what there is to show.


class Watcher:
    """Watches every run, or one and its children. It keeps a connection open, to learn of others' commits."""

    def __init__(self, site: ProjectSite, run_id: str | None, cursor: Cursor | None) -> None:
        self._site, self._run_id, self._given = site, run_id, cursor
        self._store: Store | None = None
        self._cursor = cursor or Cursor()
        self._version: int | None = None  # None while there is more to read.
        self._runs: dict[str, tuple[object, ...]] = {}
        self._driven: dict[str, str] = {}  # The root of each run that a process drives.
        self._items: set[tuple[int, str, str]] = set()

    def begin(self) -> list[ChangeEvent]:
        """Note the present state. Only traces can be replayed, so a `sync` event tells the client to reload."""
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

    def has_news(self) -> bool:
        """Whether anything may have changed. It reads no table, so it can be asked many times a second."""
        if not self._store:
            return self._site.context.db.exists()
        return self._store.data_version() != self._version or bool(self._abandoned())

    def changes(self) -> list[ChangeEvent]:
        store = self._store = self._store or self._site.store()
        self._version = store.data_version()
        found = [*self._traces(store), *self._statuses(store), *self._inbox(store)]
        return found if self._run_id else [*found, self._change(None, "state")]

    def _traces(self, store: Store) -> Iterator[ChangeEvent]:
        rows = traces_since(store, self._cursor.trace, self._cursor.at, BATCH, self._run_id)
        if len(rows) == BATCH:
            self._version = None
        for row, wanted in rows:
            self._cursor = Cursor(row.id, row.at)
            if wanted:
                activity = row.data and {"round": row.round, **row.data}
                yield ChangeEvent(self._cursor, row.run_id, row.kind, row.step or None, activity)

    def _statuses(self, store: Store) -> Iterator[ChangeEvent]:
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
        """Runs whose process has died. That writes nothing to the database, but it frees the lease."""
        return [run for run, root in self._driven.items() if not is_driven(self._site.home, root)]

    def _inbox(self, store: Store) -> Iterator[ChangeEvent]:
        before, self._items = (
            self._items,
            {(item.id, item.run_id, item.step) for item in open_under(store, self._run_id)},
        )
        yield from (self._change(run, "inbox", step) for _, run, step in sorted(before ^ self._items))

    def _change(self, run_id: str | None, kind: str, step: str | None = None) -> ChangeEvent:
        return ChangeEvent(self._cursor, run_id, kind, step)


async def events(site: ProjectSite, request: Request) -> Response:
    cursor = Cursor.parse(request.headers.get("last-event-id", ""))
    watcher = Watcher(site, request.query_params.get("run") or None, cursor)
    first = await run_in_threadpool(watcher.begin)
    return StreamingResponse(_follow(site, watcher, first), media_type="text/event-stream")


async def _follow(site: ProjectSite, watcher: Watcher, changes: list[ChangeEvent]) -> AsyncIterator[str]:
    with closing(watcher):
        next_keep_alive = 0.0
        while not site.closing.is_set():
            if changes or time.monotonic() > next_keep_alive:
                yield "".join(map(_event, changes)) or ":\n\n"
                next_keep_alive = time.monotonic() + KEEP_ALIVE_SECONDS
            await asyncio.sleep(POLL_SECONDS)
            changes = await run_in_threadpool(watcher.changes) if watcher.has_news() else []


def _event(change: ChangeEvent) -> str:
    data = json.dumps({"run_id": change.run_id, "kind": change.kind, "step": change.step, **(change.activity or {})})
    return f"id: {change.cursor}\nevent: change\ndata: {data}\n\n"
