"""File locks, which the system gives up when their process dies however it dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mini_ork.errors import MiniOrkError


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _acquired(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with _opened(path) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _lease_file(home: Path, run_id: str) -> Path:
    return home / "locks" / f"{run_id}.lock"


@contextmanager
def lease(home: Path, run_id: str) -> Iterator[None]:
    """The right to drive a run, which one process has at a time."""
    with _opened(_lease_file(home, run_id)) as descriptor:
        give_up = time.monotonic() + 0.5  # Someone may only be looking, in `is_leased`.
        while not _acquired(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > give_up:
                raise MiniOrkError(f"another process is driving run {run_id}", "wait for it to end, or stop it first")
            time.sleep(0.02)
        yield


def is_leased(home: Path, run_id: str) -> bool:
    with _opened(_lease_file(home, run_id)) as descriptor:
        return not _acquired(descriptor, fcntl.LOCK_SH)
