"""A limit on waiting that also notices when the run is cancelled."""

import threading
import time
from collections.abc import Iterator

from mini_ork.errors import Cancelled

# An Event cannot be selected on, so it is looked at this often. Only cancelling is delayed by it, never finishing.
_CANCEL_CHECK_SECONDS = 0.05


class Deadline:
    def __init__(self, seconds: float, cancel: threading.Event | None = None) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds
        self._cancel = cancel

    def raise_if_cancelled(self) -> None:
        if self._cancel and self._cancel.is_set():
            raise Cancelled

    def slices(self) -> Iterator[float]:
        """How long each next wait may be, until the time is up."""
        while (left := self._end - time.monotonic()) > 0:
            self.raise_if_cancelled()
            yield min(left, _CANCEL_CHECK_SECONDS)

    def sleep(self) -> None:
        for seconds in self.slices():
            time.sleep(seconds)
