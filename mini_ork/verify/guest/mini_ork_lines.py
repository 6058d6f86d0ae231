"""Logs each line of the watched files when it first runs, at once, since a process may end without warning."""

from __future__ import annotations

import atexit
import os
import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

WATCHED = set(os.environ["MINI_ORK_WATCHED"].split("\n"))
LOG = f"{os.environ['MINI_ORK_LINES']}/{os.getpid()}.lines"
real_paths: dict[str, str] = {}
seen: set[tuple[str, int]] = set()
# Tests replace these with mocks.
open_file, write, close, realpath = os.open, os.write, os.close, os.path.realpath


def log(entry: str) -> None:
    file = open_file(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    write(file, entry.encode("utf-8", "surrogateescape"))
    close(file)


def on_call(frame: FrameType, event: str, argument: Any) -> Any:
    name = frame.f_code.co_filename
    if name not in real_paths:
        real_paths[name] = realpath(name)
    return on_line if real_paths[name] in WATCHED else None


def on_line(frame: FrameType, event: str, argument: Any) -> Any:
    place = (frame.f_code.co_filename, frame.f_lineno)
    if event == "line" and place not in seen:
        seen.add(place)
        log(f"{place[1]} {real_paths[place[0]]}\n")
    return on_line


def start() -> None:
    """The hook has one owner, so later claims to it are ignored. One made from C cannot be, and is reported."""
    install = sys.settrace
    vars(sys)["settrace"] = lambda function: install(on_call)
    threading.settrace(on_call)
    install(on_call)
    log("")
    atexit.register(finish, install)


def finish(install: Any) -> None:
    if sys.gettrace() is not on_call:
        log("displaced\n")
    install(None)  # This module's names are cleared while others still run.
