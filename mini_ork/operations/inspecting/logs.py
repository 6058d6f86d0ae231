"""What happened in a run, and in each round of a node, from recorded evidence alone."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from mini_ork.config.findings import suggestion
from mini_ork.errors import MiniOrkError
from mini_ork.events import ACTIVITY, ModelUse, ToolUse
from mini_ork.locks import is_leased
from mini_ork.operations.inspecting.runs import nodes_of, seconds_of, state_of
from mini_ork.state.checks import checks_of
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence
from mini_ork.state.runs import attempts_of, costs_by_round, find_run, observe
from mini_ork.state.traces import TraceRow, traces_of, traces_under
from mini_ork.workflow.outcome import RunStatus

POLL_SECONDS = 0.1


class TimelineEvent(NamedTuple):
    at: float
    kind: str
    step: str | None
    round: int | None
    result: str = ""
    reason: str = ""
    detail: str = ""
    run_id: str = ""  # That of the run, or of one of its child runs.
    item: str = ""
    tool: ToolUse | None = None
    model: ModelUse | None = None


class EvidenceFile(NamedTuple):
    path: str  # In the run directory.
    text: str | None  # None if the file and its copy are both damaged.


class Round(NamedTuple):
    round: int
    state: str
    finish_reason: str | None
    detail: str
    seconds: float
    cost_usd: float | None
    files: list[EvidenceFile]  # Prompts, replies, and what verifiers and commands printed.


class NodeDetail(NamedTuple):
    run_id: str
    node: str
    rounds: list[Round]


def timeline(store: Store, name: str) -> list[TimelineEvent]:
    """The events of a run and its child runs, oldest first."""
    return list(_timeline_of(traces_under(store, find_run(store, name).id)))


def follow(store: Store, home: Path, name: str) -> Iterator[TimelineEvent]:
    """The timeline so far, then each event as it is recorded, until the run stops or its process dies."""
    return _timeline_of(_rows_while_running(store, home, find_run(store, name).id))


def node_detail(store: Store, home: Path, name: str, node: str, only_round: int | None = None) -> NodeDetail:
    row = observe(store, home, name)
    if node not in (names := [each.name for each in nodes_of(store, row)]):
        fix = suggestion(node, names) or f"`mini-ork show {row.id}` lists them"
        raise MiniOrkError(f'run {row.id} has no record of a node "{node}"', fix)
    evidence, costs = Evidence(store, home, row.id), costs_by_round(store, row)
    details = {
        each.round: _timeline_event(each).detail
        for each in traces_of(store, row.id, kind="finish")
        if each.step == node
    }
    paths = _paths_by_round(store, evidence, row.id, node)
    rounds = [
        Round(
            round=each.round,
            state=state_of(each, row),
            finish_reason=each.finish_reason,
            detail=details.get(each.round, ""),
            seconds=seconds_of(each, row),
            cost_usd=costs.get((node, each.round), 0.0),
            files=[_text(evidence, path) for path in sorted(paths.get(str(each.round), ()), key=_reading_order)],
        )
        for each in attempts_of(store, row.id)
        if each.step == node and only_round in (None, each.round)
    ]
    return NodeDetail(row.id, node, rounds)


def _rows_while_running(store: Store, home: Path, run_id: str) -> Iterator[TraceRow]:
    last = 0
    while True:
        run = find_run(store, run_id)  # Looked at before the rows are read, so that a run's last ones are not missed.
        running = run.status == RunStatus.RUNNING and is_leased(home, run.root_id)
        for row in traces_under(store, run_id, last):
            last = row.id
            yield row
        if not running:
            return
        time.sleep(POLL_SECONDS)


def _timeline_of(rows: Iterable[TraceRow]) -> Iterator[TimelineEvent]:
    begun: set[str] = set()
    for row in rows:
        if row.kind == "resume" and row.run_id not in begun:  # The machine's word for a start too.
            begun.add(row.run_id)
        else:
            yield _timeline_event(row)


def _timeline_event(row: TraceRow) -> TimelineEvent:
    fields = _event_fields(row.kind, row.data or {})
    event = TimelineEvent(row.at, row.kind, row.step or None, row.round or None, *fields, run_id=row.run_id)
    if row.kind in ACTIVITY and (told := row.event()):
        return event._replace(item=told.item, tool=told.tool, model=told.model)
    return event


def _event_fields(kind: str, data: Any) -> tuple[str, str, str]:
    """An event's result, reason and detail."""
    match kind:
        case "finish":
            return data["result"], data.get("reason", ""), data.get("detail", "")
        case "answer":
            return "", "approved" if data["approved"] else "rejected", data["note"]
        case "rewind":
            return "", "", ", ".join(data["steps"])
    return "", "", data if kind in ("note", "steer") else ""


def _paths_by_round(store: Store, evidence: Evidence, run_id: str, node: str) -> dict[str, set[str]]:
    """A node's files by round: those in evidence/NODE/ROUND[.ITEM]/, and those of results that it reused."""
    paths: dict[str, set[str]] = {}
    for path in evidence.records():
        match path.split("/"):
            case ["evidence", folder, round, _, *_] if unquote(folder) == node:
                paths.setdefault(round.partition(".")[0], set()).add(path)
    for check in checks_of(store, run_id):
        if check.step == node and evidence.record_of(check.outcome.evidence):
            paths.setdefault(str(check.round), set()).add(check.outcome.evidence)
    return paths


def _reading_order(path: str) -> tuple[Path, int, bool, str]:
    """Each prompt before its reply, and stdout before stderr."""
    file = Path(path)
    number = file.stem.rpartition("-")[2]
    return file.parent, int(number) if number.isdecimal() else 1, file.name.endswith("stderr"), file.name


def _text(evidence: Evidence, path: str) -> EvidenceFile:
    try:
        return EvidenceFile(path, evidence.text(path))
    except MiniOrkError:
        return EvidenceFile(path, None)
