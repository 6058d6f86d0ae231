"""A circuit breaker for each lane, shared by all runs of a home."""

import time
from collections.abc import Sequence

from mini_ork.dispatch.calls import DispatchResult, Failure, ProviderSpec
from mini_ork.state.db import Store

FAILURES_TO_OPEN = 3
REST_SECONDS = 60.0
_THE_REQUESTS_FAULT = (Failure.LENGTH, Failure.BAD_REQUEST, Failure.REFUSED)


def note_health(store: Store, lane: str, result: DispatchResult) -> None:
    if result.failure is None:
        store.execute("DELETE FROM lane_health WHERE lane = ?", [lane])
    elif result.failure not in _THE_REQUESTS_FAULT:
        store.execute(
            "INSERT INTO lane_health VALUES (?1, 1, ?2, ?3)"
            " ON CONFLICT (lane) DO UPDATE SET failures = failures + 1, last_error = ?2, failed_at = ?3",
            [lane, result.error, time.time()],
        )


def resting(store: Store) -> set[str]:
    """Lanes whose breaker is open. After its rest a lane is tried again, and one more failure opens it again."""
    query = "SELECT lane FROM lane_health WHERE failures >= ? AND failed_at > ?"
    return {lane for (lane,) in store.execute(query, [FAILURES_TO_OPEN, time.time() - REST_SECONDS])}


def healthy_first(store: Store, chain: Sequence[ProviderSpec]) -> list[ProviderSpec]:
    """A resting lane is the last resort, so an open breaker alone never stops a run."""
    down = resting(store) if len(chain) > 1 else set()
    return sorted(chain, key=lambda spec: spec.name in down)
