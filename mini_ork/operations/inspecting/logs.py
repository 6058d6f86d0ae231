"""What happened in a run, and in each round of a node, from recorded evidence alone."""

from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from mini_ork.config.findings import suggestion
from mini_ork.errors import MiniOrkError
from mini_ork.operations.inspecting.runs import nodes_of, seconds_of, state_of
from mini_ork.state.checks import checks_of
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence
from mini_ork.state.runs import attempts_of, costs_by_round, find_run, observe
from mini_ork.state.traces import traces_of


class TimelineEvent(NamedTuple):
    at: float
    kind: str
    step: str | None
    round: int | None
    result: str = ""
    reason: str = ""
    detail: str = ""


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
    events = [
        TimelineEvent(row.at, row.kind, row.step or None, row.round or None, *_event_fields(row.kind, row.data or {}))
        for row in traces_of(store, find_run(store, name).id)
    ]
    opening = next((each for each in events if each.kind == "resume"), None)  # The machine's word for a start too.
    return [each for each in events if each is not opening]


def node_detail(store: Store, home: Path, name: str, node: str, only_round: int | None = None) -> NodeDetail:
    row = observe(store, home, name)
    if node not in (names := [each.name for each in nodes_of(store, row)]):
        fix = suggestion(node, names) or f"`mini-ork show {row.id}` lists them"
        raise MiniOrkError(f'run {row.id} has no record of a node "{node}"', fix)
    evidence, costs = Evidence(store, home, row.id), costs_by_round(store, row)
    details = {each.round: each.detail for each in timeline(store, row.id) if each.step == node}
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
