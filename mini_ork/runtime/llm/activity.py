"""Turn a node's tool calls and model calls into events, for the traces and the run's listener.

Only work that is really done passes through here, so what a resume takes from the journal is not told again.
"""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from mini_ork.dispatch.providers import (
    DispatchResult,
    ProviderSpec,
    Report,
    ToolCall,
    ToolEnded,
    ToolStarted,
    Usage,
    UsageSoFar,
)
from mini_ork.events import MODEL_END, TOOL_END, TOOL_START, USAGE, Event, ModelUse, ToolUse
from mini_ork.runtime.node_call import NodeCall
from mini_ork.state.costs import Charge, spent
from mini_ork.state.db import StorageError
from mini_ork.state.traces import add_trace
from mini_ork.wording import counted

LINE_CHARACTERS = 160
# The arguments that say what a call is about, in the engine's tools and those of the agent CLIs.
_SUBJECTS = ("command", "pattern", "query", "url", "path", "file_path", "filePath", "glob")
_COMMANDS = ("run", "bash", "shell")
_LOOKUPS = ("search", "list", "grep", "glob")
_SUCCESS = "Exit code 0."
_unsettled: dict[str, tuple[str, float]] = {}  # For each call in flight: its root run, and the cost that it reported.


def watched_tool(call: NodeCall, asked: ToolCall, perform: Callable[[ToolCall], str]) -> str:
    """Perform a call of one of the engine's own tools between its two events."""
    tools = _Tools(call)
    tools.start(ToolStarted(asked.id, asked.name, asked.arguments))
    try:
        said = perform(asked)
        failed = not said.endswith(_SUCCESS) if asked.name == "run" else said.startswith("Error: ")
        tools.end(ToolEnded(asked.id, said, failed))
        return said
    finally:
        tools.end_all()


class WatchedAttempt:
    """One attempt at a model call: what its transport reports on the way, and then its charge."""

    def __init__(self, call: NodeCall, spec: ProviderSpec) -> None:
        self._call = call
        self._spec = spec
        self._id = uuid.uuid4().hex[:16]
        self._tools = _Tools(call)
        self._began = time.monotonic()
        self._used: UsageSoFar | None = None
        self._over = False

    def report(self, report: Report) -> None:
        if self._over:
            return
        if isinstance(report, ToolStarted):
            self._tools.start(report)
        elif isinstance(report, ToolEnded):
            self._tools.end(report)
        elif report != self._used:
            self._used = report
            self._tell_usage(report)

    def end(self, charge: Charge) -> None:
        """The charge must be in the ledger by now."""
        self._over = True
        _unsettled.pop(self._id, None)
        self._tools.end_all()
        used = self._use(charge.model, charge, charge.cost_usd)
        _emit(self._call, Event(MODEL_END, model=used._replace(failure=str(charge.failure or ""))))

    @property
    def so_far(self) -> DispatchResult | None:
        """What the transport has reported using, for an attempt that ends without a result."""
        used = self._used
        return used and DispatchResult(
            usage=used.usage, cost_usd=self._cost(used), model=used.model or self._spec.model
        )

    def _cost(self, report: UsageSoFar) -> float | None:
        spec = self._spec
        if spec.subscription:
            return 0.0
        return spec.price.of(report.usage) if report.cost_usd is None and spec.price else report.cost_usd

    def _tell_usage(self, report: UsageSoFar) -> None:
        spec, usage, cost = self._spec, report.usage, self._cost(report)
        _unsettled[self._id] = (self._call.run.root_id, cost or 0.0)
        _emit(self._call, Event(USAGE, model=self._use(report.model or spec.model, usage, cost)))

    def _use(self, model: str, usage: Usage | Charge, cost: float | None) -> ModelUse:
        call, seconds = self._call, time.monotonic() - self._began
        total = spent(call.store, call.run.root_id)
        if total is not None:
            total += sum(usd for root, usd in _unsettled.copy().values() if root == call.run.root_id)
        return ModelUse(
            id=self._id,
            lane=_line(call, self._spec.name),
            model=_line(call, model),
            input_tokens=usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=cost,
            run_cost_usd=total,
            seconds=seconds,
            lane_kind=self._spec.kind,
            requested_model=_line(call, self._spec.model),
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )


class _Tools:
    """Tool calls in flight. Each one that starts gets an end, even if its agent never reports one."""

    def __init__(self, call: NodeCall) -> None:
        self._call = call
        self._open: dict[str, tuple[ToolUse, float]] = {}

    def start(self, started: ToolStarted) -> None:
        if started.id in self._open:
            return
        call = self._call
        # The model's own ids are not used: they repeat from turn to turn, and may hold any text.
        tool = ToolUse(uuid.uuid4().hex[:16], _line(call, started.name), _line(call, _subject(started.arguments)))
        self._open[started.id] = (tool, time.monotonic())
        _emit(call, Event(TOOL_START, tool=tool))

    def end(self, ended: ToolEnded) -> None:
        if opened := self._open.pop(ended.id, None):
            tool, began = opened
            result = _line(self._call, _result(tool, self._call.redact(ended.output), ended.failed))
            tool = tool._replace(result=result, failed=ended.failed, seconds=time.monotonic() - began)
            _emit(self._call, Event(TOOL_END, tool=tool))

    def end_all(self) -> None:
        for id in list(self._open):
            self.end(ToolEnded(id, "ended without a result", failed=True))


def _emit(call: NodeCall, event: Event) -> None:
    step = call.step
    event = event._replace(step=step.name, round=step.round, run_id=call.run.id, item=step.item)
    with suppress(StorageError):  # A line for onlookers is not worth the paid work in hand.
        add_trace(call.store, event.run_id, event.kind, event.step, event.round, event.activity())
    call.options.tell(event)


def _subject(arguments: Mapping[str, Any] | str) -> str:
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments)
        except (ValueError, RecursionError):
            return arguments
        if not isinstance(parsed, dict):
            return arguments
        arguments = parsed
    texts = {name: value for name, value in arguments.items() if isinstance(value, str) and value}
    return " in ".join([texts[name] for name in _SUBJECTS if name in texts][:2]) or next(iter(texts.values()), "")


def _result(tool: ToolUse, output: str, failed: bool) -> str:
    """A command's last words, the size of what was looked up, and of anything else its first line."""
    name, lines = tool.name.lower(), [line.strip() for line in output.splitlines() if line.strip()]
    if name in _COMMANDS:
        return "; ".join(line for line in lines[-2:] if line != _SUCCESS)
    if not failed and (name == "read" or (name in _LOOKUPS and len(lines) > 1)):
        return counted(len(output.splitlines()), "line") if lines else ""
    return "".join(lines[:1]).removesuffix(":")


def _line(call: NodeCall, text: str) -> str:
    """Redacted before it is cut, since a key that was cut in two would not be found."""
    line = " ".join(call.redact(text).split(maxsplit=LINE_CHARACTERS)[:LINE_CHARACTERS])
    if len(line) > LINE_CHARACTERS:
        line = f"{line[: LINE_CHARACTERS - 3]}..."
    return "".join(each if each.isprintable() else "\N{REPLACEMENT CHARACTER}" for each in line)
