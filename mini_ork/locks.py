"""File locks, which the system gives up when their process dies however it dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mini_ork.errors import Taken

SPAWNED = "spawned"  # Shared by each process that was spawned for a run, for all its life.
AWAY = "away"  # A marker file, not a lock, so it outlives its process: the run is on another machine.
STOP = "stop"  # Shared by whoever waits for a run to stop. A request ends with its process.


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
def locked(path: Path) -> Iterator[int]:
    with _opened(path) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor


def _lease_file(home: Path, run_id: str) -> Path:
    return home / "locks" / f"{run_id}.lock"


@contextmanager
def lease(home: Path, run_id: str, *, following: bool = False) -> Iterator[None]:
    """The right to drive a run, which one process has at a time. A run that is away can only be followed."""
    with _opened(_lease_file(home, run_id)) as descriptor:
        give_up = time.monotonic() + 0.5  # `is_leased` holds the lock for a moment.
        while not _acquired(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > give_up:
                raise Taken(f"another process is driving run {run_id}", "wait for it to end, or stop it first")
            time.sleep(0.02)
        if not following:
            require_here(home, run_id)
        elif not is_away(home, run_id):
            raise Taken(f"run {run_id} has just come back", "try again")
        yield


def is_away(home: Path, run_id: str) -> bool:
    return (home / "locks" / f"{run_id}.{AWAY}").exists()


def mark_away(home: Path, run_id: str, away: bool) -> None:
    """The caller holds the run's lease."""
    mark = home / "locks" / f"{run_id}.{AWAY}"
    if away:
        mark.touch(0o600)
    else:
        mark.unlink()


def unfollowed(home: Path) -> list[str]:
    """The runs that are away with nobody to copy their progress."""
    return sorted(mark.stem for mark in (home / "locks").glob(f"*.{AWAY}") if not is_leased(home, mark.stem))


def require_here(home: Path, run_id: str) -> None:
    if is_away(home, run_id):
        fix = f"follow it with `mini-ork run --resume {run_id}`, or bring it back with `mini-ork stop {run_id}`"
        raise Taken(f"run {run_id} is with a worker", fix)


def is_driven(home: Path, run_id: str) -> bool:
    """Here or on another machine."""
    return is_leased(home, run_id) or is_away(home, run_id)


@contextmanager
def shared(home: Path, run_id: str, purpose: str) -> Iterator[int]:
    with _opened(home / "locks" / f"{run_id}.{purpose}") as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield descriptor


def is_shared(home: Path, run_id: str, purpose: str) -> bool:
    """Whether any process holds that shared lock. Callers take turns, or one would mistake another for a holder."""
    if not (path := home / "locks" / f"{run_id}.{purpose}").exists():
        return False
    with locked(home / "locks" / "looking"), _opened(path) as descriptor:
        return not _acquired(descriptor, fcntl.LOCK_EX)


def is_leased(home: Path, run_id: str) -> bool:
    return is_locked(_lease_file(home, run_id))


def is_locked(path: Path) -> bool:
    """Whether a process holds the file's exclusive lock. A missing file is not created."""
    try:
        with path.open("rb", buffering=0) as file:
            return not _acquired(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def was_released(home: Path, run_id: str) -> bool:
    """The run was driven from this home, and no process drives it now. Homes can share a database."""
    return _lease_file(home, run_id).exists() and not is_leased(home, run_id)
