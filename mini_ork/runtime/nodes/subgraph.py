"""`subgraph`: another recipe, as a child run that spends from the same budget and hands its work to its parent."""

import hashlib
import json
import threading
from pathlib import Path, PurePosixPath
from typing import Any, cast

from mini_ork.config.kickoff import NO_KICKOFF, stored_kickoff
from mini_ork.config.recipes import find_child
from mini_ork.config.text import read_text
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.events import Event, part_name
from mini_ork.runtime.artifact import Artifact
from mini_ork.runtime.fanout import LinkedEvent
from mini_ork.runtime.items.left_out import list_failed_items
from mini_ork.runtime.lifecycle import workspace_of
from mini_ork.runtime.node_call import NodeCall, add_built_in_handler
from mini_ork.runtime.options import Options
from mini_ork.runtime.outputs import is_json
from mini_ork.runtime.prompts import RUN_DIR, item_section, section
from mini_ork.runtime.reopen import resume
from mini_ork.runtime.result import FailedItem, RunResult
from mini_ork.runtime.start import new_row, require_task, with_base, with_parameters
from mini_ork.state.evidence import Evidence
from mini_ork.state.runs import RunRow, create_run, find_run, run_by_id
from mini_ork.vcs.repository import find_repository
from mini_ork.workflow.outcome import Blame, Outcome, Result, RunStatus, Verdict, failed, unverified
from mini_ork.workflow.parameters import ITEM, filled, map_texts


def run_child(call: NodeCall) -> Outcome:
    step = call.step
    place = json.dumps([call.run.id, step.name, step.round, step.item])  # A resume finds the same child.
    child_id = f"child-{hashlib.sha256(place.encode()).hexdigest()[:16]}"
    if not run_by_id(call.store, child_id):
        create_run(call.store, _new_child(call, child_id))
    result = _drive(call, child_id)
    outcome = _outcome(call, result)
    if outcome.result in (Result.PASS, Result.FAIL):
        _take_work(call, find_run(call.store, child_id), result)
    return outcome


def _new_child(call: NodeCall, child_id: str) -> RunRow:
    parent, child = call.run, call.child_recipe()
    kickoff = stored_kickoff(_kickoff(call), Path(call.node.kickoff or "kickoff.md"))
    # Not the path that was pinned with it: the project may have moved since.
    recipe = find_child(call.node.recipe or "", Path(parent.recipe_dir), call.home) or child.folder
    options = _options(call)._replace(run_id=child_id, parameters=_given(call))
    require_task(kickoff, child.plan)
    task = kickoff if _kickoff_in_recipe(call) else NO_KICKOFF  # Any other has its parent's front matter.
    options = with_parameters(options, child.plan, task, recipe.name, call.home)
    row = new_row(child.plan, recipe, child.pin, kickoff, options)
    row = row._replace(parent_id=parent.id, root_id=parent.root_id)
    if not parent.base_commit:
        return with_base(row, call.home)[0] if child.plan.edits else row
    message = f"The work of run {parent.id} before {call.node.name}"
    base = find_repository(call.project_dir).commit(call.workspace.tree, parent.base_commit, message)
    return row._replace(head_commit=parent.head_commit, base_commit=base)


def _given(call: NodeCall) -> dict[str, Any]:
    """The values for the child's parameters. A key that the item lacks is not given, so its default applies."""
    item, absent = call.step.value, object()

    def fill(text: str) -> Any:
        if not (found := ITEM.fullmatch(text)):
            return filled(text, call.options.parameters)
        if found[1] is None:
            return item
        return item.get(found[1], absent) if isinstance(item, dict) else absent

    values = map_texts(call.node.parameters, fill)
    return {name: value for name, value in values.items() if value is not absent}


def _kickoff(call: NodeCall) -> str:
    findings = (
        section(f"Findings, from {each.source}", each.detail or each.reason) for each in call.step.start.findings
    )
    return "\n\n".join(filter(None, (_task(call).rstrip(), item_section(call.step), *findings))) + "\n"


def _kickoff_in_recipe(call: NodeCall) -> bool:
    named = call.node.kickoff or ""
    return not named.startswith(RUN_DIR) and (call.recipe / named).is_file()


def _task(call: NodeCall) -> str:
    named, own = call.node.kickoff or "", call.kickoff
    path = PurePosixPath(named.removeprefix(f"{RUN_DIR}/")).as_posix()
    if _kickoff_in_recipe(call):
        return read_text(call.recipe / path)
    if not named or path == "kickoff.md":
        return own.text
    if call.is_system_only(path):
        raise MiniOrkError(f"the kickoff {path} is system_only, so no model may read it", "name another kickoff")
    call.evidence.require_intact([path] if call.evidence.record_of(path) else [])
    if not (text := (call.evidence.text(path) or "").strip()):
        raise MiniOrkError(f"the kickoff {path} is missing or empty", "declare it as an output of an earlier node")
    # A model may have written it, and must not choose the scope or the test command: those stay the parent's.
    return own.text.removesuffix(own.body) + ("# Task\n\n" if text.startswith("---") else "") + text


def _options(call: NodeCall) -> Options:
    inherited = {**call.options.remembered(), "budget": call.caps.run, "daily_budget": call.caps.day}

    def relay(event: Event) -> None:
        call.options.tell(event._replace(within=(part_name(call.node.name, call.step.item), *event.within)))

    options = Options(**inherited, cwd=call.project_dir, listener=relay, relayed=True)
    return options._replace(plan=None, plan_only=None, parameters={})


def _drive(call: NodeCall, child_id: str) -> RunResult:
    """Its nodes have time limits of their own, so the child has one only where the node sets it."""
    stop = LinkedEvent(call.step.cancel)
    timer = threading.Timer(call.seconds, stop.set)
    if call.node.timeout_minutes:
        timer.start()
    try:
        return resume(child_id, _options(call)._replace(stop=stop), placement=call.placement)
    finally:
        timer.cancel()
        if call.step.cancel.is_set():
            raise Cancelled


def _outcome(call: NodeCall, result: RunResult) -> Outcome:
    cause = result.cause
    name = f"the child run {result.run_id} ({call.node.recipe})"
    why = f"{cause['source']}: {cause['detail'] or cause['reason']}" if cause else ""
    blame = Blame(cause["blame"]) if cause else Blame.ENVIRONMENT
    if result.status in (RunStatus.BLOCKED, RunStatus.ESCALATED):
        waits = f"{name} waits on inbox item {', '.join(map(str, result.inbox))}. {why}"
        return Outcome(Result.BLOCKED, "cap_reached" if blame is Blame.BUDGET else "child_blocked", waits, blame=blame)
    if result.verdict == Verdict.PROVEN:
        return Outcome(Result.PASS, "proven", name)
    if result.status == RunStatus.NOTHING_TO_DO:
        return Outcome(Result.PASS, result.status, f"{name} had nothing to do")
    if result.verdict == Verdict.REFUTED:
        return failed("child_refuted", why)
    if result.status == RunStatus.INTERRUPTED:
        return unverified("timeout", f"{name} did not end within {call.seconds / 60:g} minutes")
    return unverified(f"child_{result.status}", f"{name} ended {result.verdict}. {why}", blame)


def _take_work(call: NodeCall, row: RunRow, result: RunResult) -> None:
    """Only accepted work leaves a child. Of any other, the parent gets the result."""
    proven = result.verdict == Verdict.PROVEN
    evidence = Evidence(call.store, call.home, row.id)
    main = Artifact(call.child_recipe().plan, evidence).main
    for output in call.node.outputs:
        named = (path for path in (output.path, PurePosixPath(output.path).name) if evidence.record_of(path))
        fits = main.endswith(".json") or not is_json(output)
        text = evidence.text(next(named, main if fits and output.declared else "")) if proven else None
        if text is None:
            text = _summary(result, evidence.text(main) if proven else None)
        call.outputs.write(output, text)
    if "failed_items" in result:
        within = part_name(call.node.name, call.step.item)
        listed = [{**each, "node": f"{within}/{each['node']}", "evidence": None} for each in result["failed_items"]]
        list_failed_items(call.step, cast(list[FailedItem], listed))
    if proven and row.tree:
        if call.node.edits:
            call.step.take_tree(row.tree)
        workspace_of(row, call.home, call.project).remove()


def _summary(result: RunResult, artifact: str | None) -> str:
    """The child's result as JSON, without the costs and paths that would differ after a resume."""
    summary = {key: result[key] for key in ("run_id", "status", "verdict", "cause", "verifiers")}
    return json.dumps({**summary, "artifact": artifact}, indent=2) + "\n"


add_built_in_handler("subgraph", run_child, phase="early")
