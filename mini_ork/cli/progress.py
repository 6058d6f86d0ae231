"""A run's progress on stderr: a line for each event, and on a terminal a live line for each step in flight."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from mini_ork.cli.output import duration, gist, printable
from mini_ork.events import DETAIL, MODEL_END, TOOL_START, Event, Listener, ModelUse, ToolUse, part_name
from mini_ork.wording import dollars
from mini_ork.workflow.outcome import Result

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

Place = tuple[str, ...]  # A step, after the steps that lead to its child run.

SLOW_SECONDS = 2.0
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
    from rich.table import Column

    # Only this column gives way in a narrow window, so that a step keeps to one line and its name stays whole.
    doing = Column(ratio=1, no_wrap=True, overflow="ellipsis")
    columns = (
        TextColumn("   "),
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        TextColumn("{task.fields[doing]}", style="dim", markup=False, table_column=doing),
        TextColumn("{task.fields[spent]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), expand=True, transient=True, redirect_stdout=False) as live:
        yield LiveLines(live).hear


def label(event: Event) -> str:
    path = "/".join((*event.within, part_name(event.step, event.item)))
    return printable(path) + (f" (round {event.round})" if event.round > 1 else "")


def has_news(tool: ToolUse) -> bool:
    """Whether the end of a tool call is worth a line, where its start has had one."""
    return tool.failed or tool.seconds >= SLOW_SECONDS


def tool_words(tool: ToolUse, *, ended: bool, width: int = 120) -> str:
    """A long command is cut to leave room in `width` for its result."""
    words = f"{tool.name} {tool.subject}".strip()
    if not ended:
        return words
    took = f" ({duration(tool.seconds)})" if tool.seconds >= SLOW_SECONDS else ""
    result = f"failed: {tool.result.removeprefix('Error: ')}".removesuffix(": ") if tool.failed else tool.result
    ending = f"{took} -> {result}" if result else took
    return gist(words, max(width - len(ending), width // 3)) + ending


def model_words(model: ModelUse, *, ended: bool) -> str:
    name = f"{model.lane} ({model.model})" if model.model not in ("", model.lane) else model.lane
    state = f" failed ({model.failure})" if model.failure else "" if ended else " so far"
    tokens = f"{model.input_tokens:,} tokens in, {model.output_tokens:,} out"
    cost = "cost unknown" if model.cost_usd is None else dollars(model.cost_usd)
    return f"{name}{state}: {tokens}, {cost}; run total {dollars(model.run_cost_usd)}"


def _place(event: Event) -> Place:
    return *event.within, event.step


class Lines:
    """Prints a line for each event."""

    def __init__(self) -> None:
        self.began: dict[Place, float] = {}
        self._lock = threading.Lock()

    def hear(self, event: Event) -> None:
        if event.kind in DETAIL:
            return
        with self._lock:
            if event.kind == "start":
                self.began[_place(event)] = time.monotonic()
                self.started(event)
            elif event.outcome:
                self.finished(event)
            elif event.tool:
                self.used_tool(event, event.tool)
            elif event.model:
                self.used_model(event, event.model)
            else:
                source = f"{'/'.join(event.within)}: " if event.within else ""
                self.show(f"{event.kind:>5} {printable(source + event.text)}")

    def started(self, event: Event) -> None:
        self.show(f"start {label(event)}")

    def finished(self, event: Event) -> None:
        assert event.outcome
        mark, colour = MARKS.get(event.outcome.result, ("", ""))
        words = ": ".join(filter(None, (event.outcome.reason, gist(event.outcome.detail))))
        began = self.began.pop(_place(event), None)
        took = "" if began is None else f" ({time.monotonic() - began:.1f}s)"
        self.show(f"{self.painted(f'{mark:>5}', colour)} {label(event)}{took}  {printable(words)}")

    def used_tool(self, event: Event, tool: ToolUse) -> None:
        if event.kind == TOOL_START or has_news(tool):
            self.show(f" tool {label(event)}  {printable(tool_words(tool, ended=event.kind != TOOL_START))}")

    def used_model(self, event: Event, model: ModelUse) -> None:
        self.show(f"model {label(event)}  {printable(model_words(model, ended=event.kind == MODEL_END))}")

    def painted(self, text: str, colour: str) -> str:
        return text

    def show(self, line: str) -> None:
        with suppress(OSError):  # A reader that went away is no reason to abandon a run.
            sys.stderr.write(line + "\n")


class LiveLines(Lines):
    """Keeps a spinner for each step in flight, with its tool call. The last one also shows what the run has cost."""

    def __init__(self, live: Progress) -> None:
        super().__init__()
        self.live = live
        self.tasks: dict[Place, TaskID] = {}
        self.tools: dict[Place, dict[str, str]] = {}  # The calls in flight, by id.
        self.spent = ""

    def started(self, event: Event) -> None:
        self._remove(_place(event))
        self.tasks[_place(event)] = self.live.add_task(label(event), total=None, doing="", spent="")
        self._update()

    def finished(self, event: Event) -> None:
        place = _place(event)
        for each in [each for each in self.tasks if each[: len(place)] == place]:  # With a stopped child's steps.
            self._remove(each)
        self._update()
        super().finished(event)

    def used_tool(self, event: Event, tool: ToolUse) -> None:
        from rich.text import Text

        in_flight = self.tools.setdefault(_place(event), {})
        if event.kind == TOOL_START:
            in_flight[tool.id] = printable(tool_words(tool, ended=False))
            self._update()
            return
        in_flight.pop(tool.id, None)
        self._update()
        head = f"      {label(event)}  "
        words = printable(tool_words(tool, ended=True, width=max(self.live.console.width - len(head), 40)))
        line = Text.assemble((head, "dim"), (words, "yellow" if tool.failed else ""))
        self.live.console.print(line, no_wrap=not tool.failed, overflow="fold" if tool.failed else "ellipsis")

    def used_model(self, event: Event, model: ModelUse) -> None:
        self.spent = "cost unknown" if model.run_cost_usd is None else f"{dollars(model.run_cost_usd)} so far"
        self._update()

    def painted(self, text: str, colour: str) -> str:
        return click.style(text, fg=colour, bold=True)

    def show(self, line: str) -> None:
        from rich.text import Text

        self.live.console.print(Text.from_ansi(line), soft_wrap=True)

    def _remove(self, place: Place) -> None:
        if place in self.tasks:
            self.live.remove_task(self.tasks.pop(place))

    def _update(self) -> None:
        for number, (place, task) in enumerate(self.tasks.items(), 1):
            doing = ", ".join(self.tools.get(place, {}).values())
            self.live.update(task, doing=doing, spent=self.spent if number == len(self.tasks) else "")


def interrupt_on_termination() -> None:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that the work in hand is saved."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
