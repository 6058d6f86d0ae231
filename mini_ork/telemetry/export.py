"""Decide from the OTEL_* variables whether a run is traced. OpenTelemetry is imported only if it is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from mini_ork.events import Event, Listener

_PROTOCOL = "http/protobuf"
_WAIT_MILLISECONDS = 1000
_said: set[str] = set()  # A process that executes many runs names each problem once.


@contextmanager
def traced_listener(listener: Listener) -> Iterator[Listener | None]:
    """`listener`, with each event also added to a trace. None if tracing is off. Its problems are only notes."""
    if not _is_wanted():
        yield None
        return
    try:
        wait = _wait_seconds()
        _require_protocol()
        from mini_ork.telemetry.spans import RunTrace

        trace = RunTrace()
    except ImportError:
        problem = "OpenTelemetry is not installed. Install `mini-ork[otel]`, or set OTEL_SDK_DISABLED=true"
    except Exception as error:  # The SDK refuses a bad setting with errors of several types.
        problem = str(error)
    else:

        def hear(event: Event) -> None:
            trace.hear(event)
            listener(event)

        try:
            yield hear
        finally:
            if not trace.close(wait):
                listener(Event("note", text="some spans were not delivered: check the collector and OTEL_*"))
        return
    if problem not in _said:
        _said.add(problem)
        listener(Event("note", text=f"no trace is sent: {problem}"))
    yield None


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp_setting(name: str) -> str:
    return _setting(f"EXPORTER_OTLP_TRACES_{name}") or _setting(f"EXPORTER_OTLP_{name}")


def _is_wanted() -> bool:
    if _setting("SDK_DISABLED") == "true":
        return False
    if exporters := _setting("TRACES_EXPORTER"):
        return "otlp" in map(str.strip, exporters.split(","))
    return bool(_otlp_setting("ENDPOINT"))


def _require_protocol() -> None:
    if (protocol := _otlp_setting("PROTOCOL")) not in ("", _PROTOCOL):
        raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol}. Use {_PROTOCOL}, usually on port 4318")


def _wait_seconds() -> float:
    given = _setting("BSP_EXPORT_TIMEOUT")
    return (int(given) if given.isdecimal() else _WAIT_MILLISECONDS) / 1000
