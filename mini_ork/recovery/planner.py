"""Work out from a run's stored state what failed, what is to blame, and which command to run next."""

import json
import math
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.folders import Folder
from mini_ork.recovery.advice import FAULTS, OTHER_FAULT, OTHER_TROUBLE, TROUBLE
from mini_ork.state import inbox
from mini_ork.state.costs import answering_lanes, last_failed_lane, spent_today
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow, find_run, is_delivered, observe
from mini_ork.vcs.files import root_of
from mini_ork.vcs.installation import load_installation
from mini_ork.vcs.provision import find_borrowed
from mini_ork.vcs.repository import find_repository, list_tree
from mini_ork.vcs.status import edited_files
from mini_ork.vcs.storage import worktree_folder
from mini_ork.workflow.outcome import FINAL, WAITING, Blame, RunStatus
from mini_ork.workflow.plan import source_digest

RECENT_CALLS = 500
HINT = "retry-hint.json"
FILES_NAMED = 5
_STOPPED = (RunStatus.INTERRUPTED, RunStatus.PLANNED, RunStatus.UNVERIFIED)
_JUDGED = (RunStatus.FAILED, RunStatus.ROLLED_BACK, RunStatus.VACUOUS)


class Hint(NamedTuple):
    run_id: str
    status: str
    verdict: str | None
    step: str | None
    reason: str
    detail: str
    blame: str | None
    evidence: str | None
    advice: str
    command: str | None
    apply: list[str] | None  # The arguments for `mini-ork run`; None where a person must act.


class _Cause(NamedTuple):
    step: str | None = None
    reason: str = ""
    detail: str = ""
    blame: str | None = None
    evidence: str | None = None


class _NextStep(NamedTuple):
    advice: str
    words: tuple[str, ...] = ()  # The command, after `mini-ork`.
    applies: bool = False  # It is a resume that needs nothing more from a person.


def plan_recovery(store: Store, home: Path, name: str) -> Hint:
    """The hint for a run. A child can only be resumed through its root, so it gets the root's hint."""
    row = observe(store, home, find_run(store, name).root_id)
    cause = _cause(row)
    step = _next_step(store, home, row, cause)
    command = shlex.join(["mini-ork", *step.words]) if step.words else None
    arguments = list(step.words[1:]) if step.applies else None
    return Hint(
        row.id, row.status, row.verdict, **cause._asdict(), advice=step.advice, command=command, apply=arguments
    )


def write_hint(home: Path, hint: Hint) -> None:
    if (folder := home / "runs" / hint.run_id).is_dir():
        Folder(folder).write(HINT, json.dumps(hint._asdict(), indent=2).encode() + b"\n")


def _recipe_changes(home: Path, row: RunRow) -> list[str]:
    """The recipe's files that differ from the run's snapshot, apart from the generated run.py."""
    pinned, recipe = home / "plans" / row.pin, Path(row.recipe_dir)
    if not recipe.is_dir() or not pinned.is_dir():
        return []
    kept = (file.relative_to(pinned) for file in pinned.rglob("*") if file.is_file())
    names = {file.as_posix() for file in kept if "__pycache__" not in file.parts} - {"run.py"} | {"register.py"}
    return sorted(name for name in names if source_digest(pinned / name) != source_digest(recipe / name))


def _hand_edits(home: Path, row: RunRow) -> list[str]:
    """Files in the worktree that differ from the last checkpoint."""
    worktree = worktree_folder(home, row.id) / "main"
    if not row.tree or not worktree.is_dir():
        return []
    with suppress(MiniOrkError):
        repository = find_repository(Path(row.project_dir))
        found = edited_files(repository, worktree, row.tree)
        borrowed = {each.path for each in find_borrowed(repository.root, list_tree(repository, row.tree))}
        if installation := load_installation(worktree.parent):
            borrowed.update(installation.paths)
        return sorted(path for path in found if not root_of(path, borrowed))
    return []


def _fallback_lane(store: Store, home: Path, row: RunRow) -> str | None:
    """If the lane that last failed this run is cooling down, a configured one that answered its last call."""
    from mini_ork.dispatch.lanes import load_lanes
    from mini_ork.dispatch.routing import lanes_down

    if last_failed_lane(store, row.id) not in lanes_down(store):
        return None
    for lane in answering_lanes(store, RECENT_CALLS):
        with suppress(MiniOrkError):
            if load_lanes(home).named(lane):
                return lane
    return None


def _cause(row: RunRow) -> _Cause:
    if row.status == RunStatus.INTERRUPTED:
        return _Cause(reason="interrupted", detail="Its process was stopped, or died.", blame=Blame.ENVIRONMENT)
    recorded = json.loads(row.result or "{}").get("cause")
    if not recorded:
        return _Cause()
    cause = _Cause(*(recorded[field] for field in _Cause._fields))
    if (stalled := recorded["no_progress"]) and row.status in _JUDGED:
        return cause._replace(reason="no_progress", detail=f"{stalled}\n{cause.detail}")
    return cause


def _next_step(store: Store, home: Path, row: RunRow, cause: _Cause) -> _NextStep:
    if row.status == RunStatus.RUNNING:
        return _NextStep("It is still running.", ("show", row.id))
    if row.is_verification and row.status in FINAL:
        return _NextStep("It only judged a change. To judge that again, run `mini-ork verify`.")
    if row.status == RunStatus.NOTHING_TO_DO:
        return _NextStep("Nothing failed: it found nothing to do.")
    if row.status in (RunStatus.ACCEPTED, RunStatus.PUBLISHED):
        waiting = row.base_commit and not is_delivered(row)
        return _NextStep("Nothing failed.", ("publish", row.id, "--merge") if waiting else ())
    if row.status not in (*_STOPPED, *WAITING, *_JUDGED):
        return _NextStep(f"It is {row.status}, and cannot go on.")
    if not Path(row.project_dir).is_dir():
        return _resume(row, f"Its project, {row.project_dir}, is gone. Put it back first.")._replace(applies=False)
    step = _for_cause(store, home, row, cause)
    return _with_changes(home, row, step) if step.words[:1] == ("run",) else step


def _for_cause(store: Store, home: Path, row: RunRow, cause: _Cause) -> _NextStep:
    if row.status == RunStatus.INTERRUPTED:
        return _resume(row, "It goes on from its last recorded call.")
    if row.status == RunStatus.PLANNED:
        return _resume(row, "Nothing failed. It goes on from the plan as the planner wrote it.")
    if row.status in WAITING:
        return _for_waiting(store, row, cause)
    if row.status in _JUDGED:
        advice = FAULTS.get(cause.reason, OTHER_FAULT)
        return _resume(row, advice.text, "--note", advice.note or "TEXT")._replace(applies=bool(advice.note))
    if cause.blame == Blame.PROVIDER and (lane := _fallback_lane(store, home, row)):
        advice_text = f"Its lane keeps failing, and {lane} answered its last call. Every model node would go there."
        return _resume(row, advice_text, "--lane", lane)
    again = ("--from", "accept") if cause.reason == "artifact_changed" else ()
    return _resume(row, TROUBLE.get(cause.reason, OTHER_TROUBLE).text, *again)


def _for_waiting(store: Store, row: RunRow, cause: _Cause) -> _NextStep:
    items = inbox.open_under(store, row.id)
    if cause.blame == Blame.BUDGET and (cap := inbox.last_budget_item(store, row.id)):
        if cap.status != inbox.InboxStatus.APPROVED and (items == [] or cap in items):
            return _for_cap(store, row, cap)
        items = [item for item in items if item.subject != cap.subject]  # One approval lifts the cap for all.
    if not items:
        return _resume(row, "Its questions are answered, and a resume applies the answers.")
    numbers = ", ".join(str(item.id) for item in items)
    return _NextStep(f"A person must answer in the inbox: {numbers}.", ("inbox", "show", str(items[0].id)))


def _for_cap(store: Store, row: RunRow, item: inbox.InboxItem) -> _NextStep:
    if item.status == inbox.InboxStatus.REJECTED:
        advice = f"More was refused in inbox item {item.id}. To go on even so, name a cap."
        return _resume(row, advice, "--budget", "USD")._replace(applies=False)
    if not item.cap or row.cost_usd is None:
        advice = "A call had no known price, so no cap can hold. Only a person can choose to go on without one."
        return _resume(row, advice, "--budget", "none")._replace(applies=False)
    name, size = item.cap
    if not name.startswith("USD"):
        return _NextStep(f"An approval allows as many {name} again.", ("inbox", "approve", str(item.id), "--resume"))
    daily = name == inbox.DAILY_CAP
    spent = spent_today(store) if daily else row.cost_usd
    amount = math.ceil(200 * max(size, spent)) / 100 or 1  # Twice as much, rounded up to a cent.
    advice = f"This raises the {'day' if daily else 'run'}'s cap to ${amount:.2f}."
    return _resume(row, advice, "--daily-budget" if daily else "--budget", f"{amount:.2f}")


def _with_changes(home: Path, row: RunRow, step: _NextStep) -> _NextStep:
    """Add flags for hand edits and a changed recipe. Either answers the failure, so it replaces a stock note."""
    edits = _hand_edits(home, row) if row.result and row.status != RunStatus.INTERRUPTED else []
    changed = _recipe_changes(home, row)
    if (edits or changed) and "--note" in step.words:
        step = _resume(row, "The work is judged again.")
    for files, flag, what in (
        (edits, "--keep-edits", "Edited by hand"),
        (changed, "--refresh", "Changed in the recipe"),
    ):
        if files:
            names = ", ".join(files[:FILES_NAMED]) + (", ..." if len(files) > FILES_NAMED else "")
            step = _NextStep(f"{step.advice}\n{what}, and taken by {flag}: {names}.", (*step.words, flag), step.applies)
    return step


def _resume(row: RunRow, advice: str, *flags: str) -> _NextStep:
    return _NextStep(advice, ("run", "--resume", row.id, *flags), applies=True)
