"""A run's progress on stderr: a line for each event, and on a terminal a live line for each step in flight."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from mini_ork.cli.output import gist, printable
from mini_ork.runtime.options import Event, Listener
from mini_ork.workflow.outcome import Result

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

MARKS = {
    Result.PASS: ("ok", "green"),
    Result.FAIL: ("FAIL", "red"),
    Result.VACUOUS: ("none", "yellow"),
    Result.UNVERIFIED: ("STOP", "yellow"),
    Result.BLOCKED: ("wait", "cyan"),
}


@contextmanager
def progress() -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield Lines().hear
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("   "), SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as live:
        yield LiveLines(live).hear


def label(event: Event) -> str:
    return printable(event.step) + (f" (round {event.round})" if event.round > 1 else "")


class Lines:
    """Prints a line for each event."""

    def __init__(self) -> None:
        self.began: dict[str, float] = {}

    def hear(self, event: Event) -> None:
        if event.kind == "start":
            self.began[event.step] = time.monotonic()
            self.started(event)
        elif event.outcome:
            self.finished(event)
        else:
            self.show(f"{event.kind:>5} {printable(event.text)}")

    def started(self, event: Event) -> None:
        self.show(f"start {label(event)}")

    def finished(self, event: Event) -> None:
        assert event.outcome
        mark, colour = MARKS.get(event.outcome.result, ("", ""))
        words = ": ".join(filter(None, (event.outcome.reason, gist(event.outcome.detail))))
        took = f" ({time.monotonic() - self.began.pop(event.step):.1f}s)" if event.step in self.began else ""
        self.show(f"{self.painted(f'{mark:>5}', colour)} {label(event)}{took}  {printable(words)}")

    def painted(self, text: str, colour: str) -> str:
        return text

    def show(self, line: str) -> None:
        with suppress(OSError):  # A reader that went away is no reason to abandon a run.
            sys.stderr.write(line + "\n")


class LiveLines(Lines):
    """Also keeps a spinner for each step in flight."""

    def __init__(self, live: Progress) -> None:
        super().__init__()
        self.live = live
        self.tasks: dict[str, TaskID] = {}

    def started(self, event: Event) -> None:
        self.tasks[event.step] = self.live.add_task(label(event), total=None)

    def finished(self, event: Event) -> None:
        if event.step in self.tasks:
            self.live.remove_task(self.tasks.pop(event.step))
        super().finished(event)

    def painted(self, text: str, colour: str) -> str:
        return click.style(text, fg=colour, bold=True)

    def show(self, line: str) -> None:
        from rich.text import Text

        self.live.console.print(Text.from_ansi(line), soft_wrap=True)


def interrupt_on_termination() -> None:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that the work in hand is saved."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
