"""The pages of one run. What is damaged is named in `problems`, and the rest is shown."""

import json
import time
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.ide_pages.reasons import activity, reasons
from mini_ork.operations.inbox import find_question
from mini_ork.operations.inspecting.changes import FileStat, changed_files, run_patch
from mini_ork.operations.inspecting.graph import run_graph
from mini_ork.operations.inspecting.logs import Round, node_detail
from mini_ork.operations.inspecting.runs import RunDetail, actions_for, needs_note, run_detail, seconds_of, state_of
from mini_ork.state.checks import checks_of
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow, attempts_of, costs_by_round, observe

FILE_CHARACTERS = 100_000
NODE_CHARACTERS = 2_000_000  # All the files of a node share these.
DIFF_CHARACTERS = 500_000
CHANGED_FILES = 1_000


def run_page(store: Store, home: Path, *, run: str) -> dict[str, Any]:
    row, problems = observe(store, home, run), list[str]()
    detail = run_detail(store, home, row.id)
    _, files = _change(store, home, row, problems)
    return {
        "run": detail.run,
        "now": time.time(),
        "run_dir": detail.run_dir,
        "kickoff": excerpt(row.kickoff),
        "graph": run_graph(store, home, row, problems),
        "timeline": _timeline(store, row),
        "cause": detail.cause,
        "levels": detail.levels,
        "verifiers": _verifiers(store, detail),
        "inbox": [find_question(store, number) for number in detail.inbox],
        **reasons(store, row),
        **activity(store, row),
        "parameters": json.loads(row.options).get("parameters", {}),
        "follows": json.loads(row.options).get("revises"),
        "children": detail.children,
        "files": files[:CHANGED_FILES],
        "file_count": len(files),
        "actions": actions_for(row._replace(delivered_at=detail.run.delivered_at), changed=bool(files)),
        "delivered_to": row.delivered_to if detail.run.delivered_at else None,
        "resume_needs_note": needs_note(row),
        "problems": problems,
    }


def node_page(store: Store, home: Path, *, run: str, node: str) -> dict[str, Any]:
    row, problems = observe(store, home, run), list[str]()
    found = next((each for each in run_graph(store, home, row, problems).nodes if each.name == node), None)
    if found is None:
        raise MiniOrkError(f'run {row.id} has no node "{node}"', "its run page lists them")
    rounds = node_detail(store, home, row.id, node).rounds if found.rounds else []
    files = [file for each in rounds for file in each.files]
    problems += [f"{file.path} is damaged, and so is its copy" for file in files if file.text is None]
    share = min(FILE_CHARACTERS, NODE_CHARACTERS // max(len(files), 1))
    return {"run_id": row.id, "node": found, "rounds": [_round(each, share) for each in rounds], "problems": problems}


def diff_page(store: Store, home: Path, *, run: str) -> dict[str, Any]:
    row, problems = observe(store, home, run), list[str]()
    patch, files = _change(store, home, row, problems)
    return {
        "run_id": row.id,
        "files": files[:CHANGED_FILES],
        "file_count": len(files),
        "patch": excerpt(patch.decode(errors="replace"), DIFF_CHARACTERS),
        "problems": problems,
    }


class PageText(NamedTuple):
    """As much of a text as a page carries."""

    text: str | None  # None if it is damaged.
    size: int  # Characters in the whole.
    cut: bool


def excerpt(text: str | None, most: int = FILE_CHARACTERS) -> PageText:
    """The start of the text, up to the end of a line if one is near."""
    if text is None or len(text) <= most:
        return PageText(text, len(text or ""), False)
    return PageText(text[: text.rfind("\n", most // 2, most) + 1 or most], len(text), True)


def _change(store: Store, home: Path, row: RunRow, problems: list[str]) -> tuple[bytes, list[FileStat]]:
    try:
        patch = run_patch(store, home, row.id)
        return patch, changed_files(patch)
    except MiniOrkError as error:
        problems.append(f"the change cannot be read: {error.message}")
        return b"", []


def _timeline(store: Store, row: RunRow) -> list[dict[str, Any]]:
    costs = costs_by_round(store, row)
    return [
        {
            "node": each.step,
            "round": each.round,
            "state": state_of(each, row),
            "finish_reason": each.finish_reason,
            "started_at": each.started_at,
            "ended_at": each.ended_at,
            "seconds": seconds_of(each, row),
            "cost_usd": costs.get((each.step, each.round), 0.0),
        }
        for each in attempts_of(store, row.id)
    ]


def _verifiers(store: Store, detail: RunDetail) -> list[dict[str, Any]]:
    """Each verifier's result. While the run is under way, its latest one."""
    latest = {} if detail.verifiers else {each.verifier: each.outcome for each in checks_of(store, detail.run.run_id)}
    so_far = [
        {"name": name, "result": outcome.result, "evidence": outcome.evidence, "detail": outcome.detail}
        for name, outcome in latest.items()
    ]
    return [{"detail": "", **each, "evidence": each["evidence"] or None} for each in detail.verifiers or so_far]


def _round(round: Round, most: int) -> dict[str, Any]:
    files = [{"path": file.path, **excerpt(file.text, most)._asdict()} for file in round.files]
    return round._asdict() | {"files": files}
