"""The parts of a run's page that say why it ended as it did, and what its agents are doing."""

from typing import Any

from mini_ork.events import TOOL_END, TOOL_START
from mini_ork.operations.inspecting.runs import result_of
from mini_ork.state.checks import Check, checks_of
from mini_ork.state.db import Store
from mini_ork.state.notes import notes_of
from mini_ork.state.runs import RunRow
from mini_ork.state.traces import latest_traces_under, traces_of
from mini_ork.verify.levels import claim_of
from mini_ork.verify.report import clip
from mini_ork.workflow.outcome import FINAL, Outcome, Result, Verdict

SETBACKS = 20
TOOL_CALLS = 100
TESTS = 200
TEST_CHARACTERS = 20_000


def reasons(store: Store, row: RunRow) -> dict[str, Any]:
    result, checks = result_of(row), checks_of(store, row.id)
    recorded = {(each["name"], each["evidence"]) for each in result.get("verifiers", ())}
    deciding = [check for check in checks if (check.verifier, check.outcome.evidence) in recorded]
    claim = claim_of(result.get("levels", {})) if row.verdict == Verdict.PROVEN else ""
    return {
        "summary": result.get("summary") or claim,
        "notes": result.get("notes", []),
        "setbacks": _setbacks(store, row),
        "turned_green": _tests(deciding, "turned_green"),
        "turned_red": _tests(deciding, "broken"),
        "expectations": _expectations(checks, deciding),
        "challenge": result.get("challenge"),
        "counter_examples": _counter_examples(checks),
        "failed_items": result.get("failed_items", []),
        "certificate": _certificate(result),
    }


def activity(store: Store, row: RunRow) -> dict[str, Any]:
    """The latest tool calls of the run and its children, and what a person told them."""
    calls: dict[str, dict[str, Any]] = {}
    for trace in latest_traces_under(store, row.id, (TOOL_START, TOOL_END), 2 * TOOL_CALLS):
        tool = trace.data["tool"]
        call = calls.setdefault(tool["id"], {"node": trace.step, "item": trace.data["item"], "at": trace.at})
        call.update(tool, ended=trace.kind == TOOL_END)
    return {
        "tool_calls": list(calls.values())[-TOOL_CALLS:],
        "steering_notes": notes_of(store, row),
        "can_steer": not row.is_verification and row.status not in FINAL,
    }


def _setbacks(store: Store, row: RunRow) -> list[dict[str, Any]]:
    """The rounds that failed or could not be judged, newest first."""
    finished = ((trace, Outcome.from_json(trace.data)) for trace in traces_of(store, row.id, kind="finish")[::-1])
    return [
        {
            "node": trace.step,
            "round": trace.round,
            "result": outcome.result,
            "reason": outcome.reason,
            "detail": outcome.detail,
            "blame": outcome.blame,
            "evidence": outcome.evidence or None,
        }
        for trace, outcome in finished
        if outcome.result in (Result.FAIL, Result.UNVERIFIED) or outcome.revisable
    ][:SETBACKS]


def _tests(checks: list[Check], key: str) -> dict[str, Any]:
    names = list(dict.fromkeys(str(name) for check in checks for name in _listed(check, key)))
    return {"names": names[:TESTS], "count": len(names)}


def _listed(check: Check, key: str) -> list[Any]:
    """A script's report may hold anything under any key."""
    value = check.report.get(key)
    return value if isinstance(value, list) else []


def _expectations(checks: list[Check], deciding: list[Check]) -> list[Any]:
    """Those of the judged work. An approval takes them out of the last report, so earlier ones are read too."""
    judged = {check.outcome.digest for check in deciding}
    asking = [check for check in checks if check.outcome.digest in judged and check.report.get("if_approved")]
    return _listed(asking[-1], "expectations")[:TESTS] if asking else []


def _counter_examples(checks: list[Check]) -> list[dict[str, Any]]:
    """Each as it last failed. It is settled once a later challenge, which runs it first, no longer objects to it."""
    found: dict[str, dict[str, Any]] = {}
    for check in checks:
        if check.verifier == "challenge" and check.outcome.result not in (Result.BLOCKED, Result.UNVERIFIED):
            found = {path: each | {"settled": True} for path, each in found.items()}
        for example in check.counter_examples:
            file = example["file"]
            found[file["path"]] = {
                **file,
                "content": clip(file["content"], TEST_CHARACTERS),
                "failures": example["failures"],
                "settled": False,
            }
    return list(found.values())


def _certificate(result: dict[str, Any]) -> dict[str, Any] | None:
    if "certificate" not in result:
        return None
    stages = {
        name: {"status": "skipped" if stage.get("skipped") else stage["status"], "detail": stage["detail"]}
        for name, stage in result["stages"].items()
    }
    return {"stages": stages, "check": result["check"]}
