"""Threads that are used again, and that never keep the process alive.

concurrent.futures joins its threads at exit, so one handler that hangs would hang the engine with it.
"""

from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Thread

Job = Callable[[], object]
KEPT_IDLE = 32
_idle: list[SimpleQueue[Job]] = []


def in_background(job: Job) -> None:
    """Start the job with the caller's context variables. It must report its own result and errors."""
    job = partial(copy_context().run, job)
    with suppress(IndexError):
        return _idle.pop().put(job)
    return Thread(target=_serve, args=(job,), daemon=True).start()


def _serve(job: Job) -> None:
    jobs: SimpleQueue[Job] = SimpleQueue()
    job()
    while len(_idle) < KEPT_IDLE:
        _idle.append(jobs)
        jobs.get()()
