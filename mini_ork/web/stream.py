"""Changes as server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import closing

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from mini_ork.web.changes import Change, Cursor, Watcher
from mini_ork.web.site import Site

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
