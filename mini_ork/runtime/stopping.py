"""Hear `mini-ork stop`, which asks through a lock and so signals no process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mini_ork.state.locks import STOP, is_shared

_POLL_SECONDS = 0.1


@contextmanager
def stoppable(home: Path, run_id: str, cancel: Callable[[], None]) -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            if is_shared(home, run_id, STOP):
                cancel()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
