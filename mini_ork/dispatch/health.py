"""A circuit breaker for each lane, shared by all runs of a home."""

import time
from collections.abc import Sequence

from mini_ork.dispatch.providers import DispatchResult, Failure, ProviderSpec
from mini_ork.state.db import Store
from mini_ork.state.routes import (
    clear_lane_failures,
    failing_lanes,
    record_lane_failure,
)

FAILURES_TO_OPEN = 3
REST_SECONDS = 60.0
_THE_REQUESTS_FAULT = (Failure.LENGTH, Failure.BAD_REQUEST, Failure.REFUSED)


def note_health(store: Store, lane: str, result: DispatchResult) -> None:
    if result.failure is None:
        clear_lane_failures(store, lane)
    elif result.failure not in _THE_REQUESTS_FAULT:
        record_lane_failure(store, lane, result.error)


def lanes_down(store: Store) -> set[str]:
    """Lanes whose breaker is open. After its rest a lane is tried again, and one more failure opens it again."""
    return failing_lanes(store, FAILURES_TO_OPEN, since=time.time() - REST_SECONDS)


def healthy_first(store: Store, chain: Sequence[ProviderSpec]) -> list[ProviderSpec]:
    """A resting lane is the last resort, so an open breaker alone never stops a run."""
    down = lanes_down(store) if len(chain) > 1 else set()
    return sorted(chain, key=lambda spec: spec.name in down)
