"""The list of runs, one run with its nodes, and the actions that a run allows."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.state import inbox
from mini_ork.state.db import Store
from mini_ork.state.runs import (
    EVERY_RUN,
    Attempt,
    RunFilter,
    RunRow,
    attempts_of,
    children_of,
    costs_by_round,
    is_delivered,
    observe,
    page_of_runs,
)
from mini_ork.workflow.outcome import FINAL, WITHOUT_WORKTREE, Result, RunStatus, Verdict

_STATES: dict[str, str] = {
    Result.PASS: "succeeded",
    Result.FAIL: "failed",
    Result.VACUOUS: "vacuous",
    Result.UNVERIFIED: "unverified",
    Result.BLOCKED: "waiting",
}


class RunSummary(NamedTuple):
    run_id: str
    recipe: str
    title: str
    status: str
    verdict: str | None
    cost_usd: float | None
    branch: str | None
    parent_id: str | None
    created_at: float
    updated_at: float
    delivered_at: float | None


class NodeSummary(NamedTuple):
    name: str
    state: str
    finish_reason: str | None
    rounds: int
    seconds: float
    cost_usd: float | None


class RunDetail(NamedTuple):
    run: RunSummary
    run_dir: str
    nodes: list[NodeSummary]  # Those that started, in that order; once the run has stopped, the others too.
    verifiers: list[dict[str, Any]]  # These two as verdict.json holds them.
    cause: dict[str, Any] | None
    inbox: list[int]
    children: list[RunSummary]
    levels: dict[str, dict[str, Any]]
    artifact: str | None
    worktree: str | None
    challenge: dict[str, Any] | None


def list_runs(
    store: Store,
    home: Path,
    limit: int = 20,
    status: str | None = None,
    before: str | None = None,
    only: RunFilter = EVERY_RUN,
) -> list[RunSummary]:
    return [summary_of(row) for row in page_of_runs(store, home, limit, status, before, only)]


def run_detail(store: Store, home: Path, name: str) -> RunDetail:
    row = observe(store, home, name)
    if not is_delivered(row):  # It may have been reverted since.
        row = row._replace(delivered_at=None)
    result = result_of(row)
    return RunDetail(
        run=summary_of(row),
        run_dir=str(home / "runs" / row.id),
        nodes=nodes_of(store, row),
        verifiers=result.get("verifiers", []),
        cause=result.get("cause"),
        inbox=[item.id for item in inbox.open_under(store, row.id)],
        children=[summary_of(child) for child in children_of(store, home, row)],
        levels=result.get("levels", {}),
        artifact=result.get("artifact"),
        worktree=_worktree(home, row),
        challenge=result.get("challenge"),
    )


def _worktree(home: Path, row: RunRow) -> str | None:
    if not row.base_commit or row.status in WITHOUT_WORKTREE:
        return None
    from mini_ork.vcs.storage import worktree_folder

    main = worktree_folder(home, row.id) / "main"
    return str(main) if main.is_dir() else None


def result_of(row: RunRow) -> dict[str, Any]:
    """The run's recorded result. Empty if it has been resumed since, which makes that result out of date."""
    with suppress(ValueError):
        result: dict[str, Any] = json.loads(row.result or "{}")
        moved_on = row.status in (RunStatus.RUNNING, RunStatus.INTERRUPTED) and result.get("status") != row.status
        return {} if moved_on else result
    return {}


def nodes_of(store: Store, row: RunRow) -> list[NodeSummary]:
    recorded: dict[str, Any] = result_of(row).get("nodes", {})
    costs, started = costs_by_round(store, row), dict[str, list[Attempt]]()
    for attempt in attempts_of(store, row.id):
        started.setdefault(attempt.step, []).append(attempt)
    nodes = []
    for name, attempts in started.items():
        last, cost = attempts[-1], _total(costs.get((name, each.round), 0.0) for each in attempts)
        state, seconds = state_of(last, row), sum(seconds_of(each, row) for each in attempts)
        if state == "succeeded" and name in recorded:  # A later round may have withdrawn its pass.
            state = recorded[name]["status"]
        nodes.append(NodeSummary(name, state, last.finish_reason, last.round, seconds, cost))
    return nodes + [
        NodeSummary(name, n["status"], None, 0, 0.0, 0.0) for name, n in recorded.items() if name not in started
    ]


def state_of(attempt: Attempt, row: RunRow) -> str:
    if attempt.result:
        return _STATES.get(attempt.result, attempt.result)
    return "running" if row.status == RunStatus.RUNNING else "interrupted"


def seconds_of(attempt: Attempt, row: RunRow) -> float:
    """An attempt's duration. One whose process was killed has no recorded end, and counts as 0."""
    unended = time.time() if row.status == RunStatus.RUNNING else attempt.started_at
    return (attempt.ended_at or unended) - attempt.started_at


def _total(costs: Iterable[float | None]) -> float | None:
    amounts = list(costs)
    return None if None in amounts else sum(filter(None, amounts), 0.0)


def summary_of(row: RunRow) -> RunSummary:
    """The run as it is recorded. It starts no process, since a list makes hundreds of these."""
    return RunSummary(row.id, *(getattr(row, field) for field in RunSummary._fields[1:]))


class RunAction(StrEnum):
    STOP = "stop"
    RESUME = "resume"
    MERGE = "merge"
    DISCARD = "discard"


def actions_for(row: RunRow, *, changed: bool) -> list[RunAction]:
    """The actions to offer for a run; each still checks for itself. A child has none, since its root decides."""
    if row.parent_id:
        return []
    if row.status == RunStatus.RUNNING:
        return [RunAction.STOP]
    proven = row.status in FINAL and row.verdict == Verdict.PROVEN
    succeeded = proven or row.status == RunStatus.NOTHING_TO_DO
    possible = {
        RunAction.RESUME: not (succeeded or row.delivered_at or (row.is_verification and row.status in FINAL)),
        RunAction.MERGE: proven and changed and not (row.is_verification or row.delivered_at),
    }
    return [*(action for action, can in possible.items() if can), RunAction.DISCARD]


def follow_up_for(row: RunRow) -> str | None:
    """How a person can ask for more work on a run's change: by a new run on top of it, or by one more round."""
    if row.parent_id or row.is_verification or row.status == RunStatus.RUNNING:
        return None
    return "revise" if row.delivered_at else "send_back"


def needs_note(row: RunRow) -> bool:
    """Whether a resume needs a note, as it does once the run has ended."""
    return row.status in FINAL
