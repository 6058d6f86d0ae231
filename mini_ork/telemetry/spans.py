"""Turn a run's events into spans, by version 0.1.0 of OpenTelemetry's GenAI semantic conventions.

Each attribute is chosen here by name, and none is free text. An event's words, findings, commands and results stay out.
"""

import logging
import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import Span, SpanKind, StatusCode, get_current_span, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from mini_ork import __version__
from mini_ork.events import (
    ITEM_END,
    ITEM_START,
    MODEL_END,
    RUN_END,
    TOOL_START,
    VERIFIER_END,
    VERIFIER_START,
    Event,
    ModelUse,
    RunSummary,
    ToolUse,
    part_name,
)
from mini_ork.workflow.outcome import Result, RunStatus, Verdict

Attributes = Mapping[str, str | int | float | None]
Place = tuple[str, ...]  # The steps that lead to a step or an item, and its own name. The run itself is ().

_OPERATION = "gen_ai.operation.name"
_INTERRUPTED = "interrupted"
# The conventions name a provider by the API that is spoken, whichever server answers. Other kinds keep their own name.
_PROVIDERS = {
    "anthropic-native": "anthropic",
    "codex-native": "openai",
    "openai-chat": "openai",
    "openai-responses": "openai",
}
_AGENT_KINDS = ("anthropic-native", "codex-native", "opencode-native")
_OPENING = {"start": "step", ITEM_START: "item", VERIFIER_START: "verify"}
_CLOSING = {"finish": "step", ITEM_END: "item", VERIFIER_END: "verify"}

# Unhandled, the SDK's warnings would go to stderr: one for each retry, and any malformed header with its secret.
logging.getLogger("opentelemetry").addHandler(logging.NullHandler())


class _Exporter(OTLPSpanExporter):
    """Remembers whether the collector missed any spans."""

    lost_spans = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = SpanExportResult.FAILURE
        try:
            result = super().export(spans)
        finally:
            self.lost_spans |= result is not SpanExportResult.SUCCESS
        return result


class RunTrace:
    """The trace of one run and its child runs. It has a provider of its own, and leaves a host program's alone."""

    def __init__(self) -> None:
        defaults = Resource.create({"service.name": "mini-ork", "service.version": __version__})
        self._provider = TracerProvider(
            resource=defaults.merge(OTELResourceDetector().detect()), shutdown_on_exit=False
        )
        self._exporter = _Exporter()
        self._provider.add_span_processor(BatchSpanProcessor(self._exporter))
        self._tracer = self._provider.get_tracer("mini_ork", __version__)
        self._caller = _callers_context()
        self._lock = threading.Lock()
        self._open: dict[Place, dict[str, Span]] = {}  # By what each is a span of, the innermost last.
        self._tools: dict[str, Span] = {}

    def hear(self, event: Event) -> None:
        with self._lock:
            if event.run:
                self._run(event, event.run)
            elif event.tool:
                self._tool(event, event.tool)
            elif event.model and event.kind == MODEL_END:
                self._model(event, event.model)
            elif event.kind in _OPENING:
                self._open_work(event, _OPENING[event.kind])
            elif event.kind in _CLOSING:
                self._close_work(event, _CLOSING[event.kind])

    def close(self, seconds: float) -> bool:
        """Send what is left, and wait that long at most. Returns whether the collector has every span."""
        with self._lock:
            for span in (*self._tools.values(), *(each for spans in self._open.values() for each in spans.values())):
                _end(span, {}, _INTERRUPTED)
        sending = threading.Thread(target=self._provider.shutdown, daemon=True)
        sending.start()
        sending.join(seconds)
        return not (sending.is_alive() or self._exporter.lost_spans)

    def _run(self, event: Event, run: RunSummary) -> None:
        if event.kind != RUN_END:
            attributes = {_OPERATION: "invoke_workflow", "gen_ai.agent.name": run.recipe}
            span = self._start(event, f"invoke_workflow {run.recipe}", attributes)
            self._open.setdefault(_place(event), {})["run"] = span
        elif ended := self._take(event, "run"):
            failed = run.verdict in (Verdict.REFUTED, Verdict.UNVERIFIED) or run.status == RunStatus.INTERRUPTED
            ending: Attributes = {
                "mini_ork.run.status": str(run.status),
                "mini_ork.run.verdict": run.verdict and str(run.verdict),
                "mini_ork.run.cost_usd": run.cost_usd,
            }
            _end(ended, ending, str(run.status) if failed else "")

    def _open_work(self, event: Event, role: str) -> None:
        attributes = {"mini_ork.verifier.name": event.verifier or None}
        span = self._start(event, f"{role} {event.verifier or event.step}", attributes)
        self._open.setdefault(_place(event), {})[role] = span

    def _close_work(self, event: Event, role: str) -> None:
        span, outcome = self._take(event, role), event.outcome
        if span and outcome:
            reason = _identifier(outcome.reason)
            failed = outcome.result in (Result.FAIL, Result.UNVERIFIED)
            _end(span, {"mini_ork.result": str(outcome.result), "mini_ork.reason": reason}, reason if failed else "")
        elif span:
            _end(span, {}, _INTERRUPTED)

    def _tool(self, event: Event, tool: ToolUse) -> None:
        if event.kind == TOOL_START:
            name = _identifier(tool.name)
            attributes = {_OPERATION: "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.id": tool.id}
            self._tools[tool.id] = self._start(event, f"execute_tool {name}", attributes)
        elif span := self._tools.pop(tool.id, None):
            _end(span, {}, "tool_error" if tool.failed else "")

    def _model(self, event: Event, use: ModelUse) -> None:
        """A call is told of at its end, so its span is dated back."""
        requested, is_agent = _model_name(use.requested_model), use.lane_kind in _AGENT_KINDS
        attributes: Attributes = {
            _OPERATION: "invoke_agent" if is_agent else "chat",
            "gen_ai.agent.name": use.lane if is_agent else None,
            "gen_ai.provider.name": _PROVIDERS.get(use.lane_kind, use.lane_kind),
            "gen_ai.request.model": requested or None,
            "gen_ai.response.model": None if use.failure else _model_name(use.model) or None,
            "gen_ai.usage.input_tokens": use.input_tokens,
            "gen_ai.usage.output_tokens": use.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": use.cache_read_tokens or None,
            "gen_ai.usage.cache_write.input_tokens": use.cache_write_tokens or None,
            "mini_ork.lane": use.lane,
            "mini_ork.cost_usd": use.cost_usd,
        }
        name = f"invoke_agent {use.lane}" if is_agent else f"chat {requested}".rstrip()
        began = time.time_ns() - int(use.seconds * 1e9)
        _end(self._start(event, name, attributes, SpanKind.CLIENT, began), {}, use.failure)

    def _start(
        self, event: Event, name: str, own: Attributes, kind: SpanKind = SpanKind.INTERNAL, began: int | None = None
    ) -> Span:
        attributes: Attributes = {
            "mini_ork.run.id": event.run_id,
            "mini_ork.step.name": event.step or None,
            "mini_ork.step.round": event.round or None,
            "mini_ork.step.item": event.item or None,
            **own,
        }
        return self._tracer.start_span(name, self._parent(event), kind, _known(attributes), start_time=began)

    def _parent(self, event: Event) -> Context | None:
        """The innermost open span around the event: in its item, else its step, else its run."""
        for place in (_place(event), (*event.within, event.step), event.within, event.within[:-1]):
            if spans := self._open.get(place):
                return set_span_in_context(next(reversed(spans.values())))
        return self._caller

    def _take(self, event: Event, role: str) -> Span | None:
        return self._open.get(_place(event), {}).pop(role, None)


def _place(event: Event) -> Place:
    """A child run shares the place of the step or item that started it."""
    return (*event.within, part_name(event.step, event.item)) if event.step else event.within


def _callers_context() -> Context:
    """The span that a host program has open, or else the one that TRACEPARENT names."""
    if (current := get_current_span()).get_span_context().is_valid:
        return set_span_in_context(current)
    carrier = {name: os.environ.get(name.upper(), "") for name in ("traceparent", "tracestate")}
    return TraceContextTextMapPropagator().extract(carrier)


def _end(span: Span, attributes: Attributes, error: str) -> None:
    span.set_attributes(_known({**attributes, "error.type": error or None}))
    if error:
        span.set_status(StatusCode.ERROR)
    span.end()


def _known(attributes: Attributes) -> dict[str, str | int | float]:
    return {name: value for name, value in attributes.items() if value is not None}


def _identifier(text: str) -> str:
    """A model can put any text in a tool's name, and a handler in a finish reason."""
    return text if re.fullmatch(r"[A-Za-z0-9_-]{1,128}", text) else "_OTHER"


def _model_name(name: str) -> str:
    """Local servers name a model by its file."""
    return PurePath(name).name if PurePath(name).is_absolute() else name
