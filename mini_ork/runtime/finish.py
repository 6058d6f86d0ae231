"""Close a run that has stopped: write its result, deliver its artifact, settle its inbox, and learn from it."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Container
from contextlib import suppress
from functools import partial
from pathlib import Path

from mini_ork.context import HOME_NAME
from mini_ork.folders import Folder, project_storage
from mini_ork.runtime.artifact import SALVAGE
from mini_ork.runtime.items.left_out import failed_items
from mini_ork.runtime.questions import ask
from mini_ork.runtime.result import JudgedWork, RunResult, describe, places_of, summary_of
from mini_ork.runtime.resume.send_back import edited_tree, set_edits_aside
from mini_ork.runtime.session import Session
from mini_ork.runtime.step_context import evidence_folder
from mini_ork.runtime.workspace import WorktreeWorkspace
from mini_ork.state import inbox
from mini_ork.state.checks import gate_notes
from mini_ork.state.notes import unread_notes
from mini_ork.state.runs import RunRow, find_run, update_run
from mini_ork.state.traces import stop_attempts
from mini_ork.workflow.ending import Ending
from mini_ork.workflow.machine import Machine, Slot, State
from mini_ork.workflow.outcome import FINAL, RunStatus
from mini_ork.workflow.plan import ACCEPT
from mini_ork.workflow.work import PATCH

_DISABLED_SUFFIX = ".not-run"
_LOOKS_LIKE_A_TEST = re.compile(r"(?is).*(test|spec|bench|__mocks__|vite).*\.[cm]?[jt]sx?")
VERDICT = "verdict.json"


def close_run(session: Session, machine: Machine, end: Ending) -> RunResult:
    """Write the run's result to verdict.json and the database, and remove its worktree if that is no longer needed."""
    row = find_run(session.store, session.row.id)
    drops_worktree = end.status in (
        RunStatus.PUBLISHED,
        RunStatus.ROLLED_BACK,
    )  # Its work is on a branch or in a patch.
    drops_worktree |= end.status is RunStatus.PLANNED  # A resume checks the work out again.
    drops_worktree |= row.is_verification  # Its work is in the user's own checkout or commits.
    workspace = session.workspace if isinstance(session.workspace, WorktreeWorkspace) else None
    if workspace and not drops_worktree:
        _restore_checkpoint(session, workspace, row.tree or workspace.base_tree)
    drops_worktree |= end.status is RunStatus.NOTHING_TO_DO  # Only now, so that stray edits were set aside.
    result = describe(
        machine,
        end,
        session.checks,
        None if end.status is RunStatus.NOTHING_TO_DO else _judged(session, machine, end),
        run_id=row.id,
        run_dir=str(session.run_dir),
        cost_usd=row.cost_usd,
        branch=row.branch,
        commit=row.commit_id,
        recipe=row.recipe,
        worktree=str(workspace.path) if workspace and not drops_worktree else None,
        artifact=None if row.is_verification else deliver_artifact(session, machine, end),
        inbox=_questions(session, machine, end),
        notes=_notes(session, machine.slots[ACCEPT]),
    )
    if session.options.branch:
        result.add(onto="/".join(filter(None, (session.options.remote, session.options.branch))))
    if session.options.parameters:
        result.add(parameters=session.options.parameters)
    if any(node.keeps_others or node.runs_child for node in session.bindings.nodes):
        result.add(failed_items=failed_items(session.evidence))
    if row.is_verification:
        result.add(base=row.base_commit, tree=row.tree, summary=summary_of(result), places=places_of(result))
    if session.bindings.certifies:
        from mini_ork.runtime.certify_plan import issue_certificate

        result.update(issue_certificate(session, result))
    text = json.dumps(result, indent=2) + "\n"
    session.evidence.write(VERDICT, text)
    disable_stray_tests(session.run_dir, session.evidence.records())
    _learn(session, row._replace(status=end.status, verdict=end.verdict, result=text))
    if workspace and drops_worktree:
        workspace.worktree.remove(project_storage(session.context.home) / "trash")
    if workspace and row.is_verification and end.status in FINAL:
        workspace.worktree.forget()
    if end.status is RunStatus.INTERRUPTED:
        stop_attempts(session.store, row.id)
    update_run(session.store, row.id, status=end.status, verdict=end.verdict, result=text)
    return result


def disable_stray_tests(run_dir: Path, recorded: Container[str]) -> None:
    """Keep the user's test runners from collecting files that commands left in a stopped run's directory.

    Run directories lie in the checkout, and jest, vitest and `node --test` do not skip folders whose names start with a
    dot. So test-like files are renamed, apart from the recipe's own outputs, and links to other folders are removed.
    """
    for folder, folders, names in os.walk(run_dir):
        for link in (Path(folder, name) for name in folders):
            if link.is_symlink() and not link.resolve().is_relative_to(run_dir.resolve()):
                link.unlink()
        for file in (Path(folder, name) for name in names):
            path = file.relative_to(run_dir).as_posix()
            if _LOOKS_LIKE_A_TEST.fullmatch(path) and path not in recorded:
                file.rename(f"{file}{_DISABLED_SUFFIX}")


def restore_stray_tests(run_dir: Path) -> None:
    """Undo the renaming, since later steps of a resumed run may need those files."""
    for folder, _, names in os.walk(run_dir):
        for name in names:
            if name.endswith(_DISABLED_SUFFIX):
                Path(folder, name).rename(Path(folder, name.removesuffix(_DISABLED_SUFFIX)))


def escalation(session: Session, slot: Slot) -> inbox.InboxItem:
    """The inbox item that asks a person about this step's failure. It is created if there is none."""
    assert slot.outcome
    cause = slot.outcome
    evidence = str(session.run_dir / cause.evidence)
    summary = f"{cause.source} failed: {cause.detail or cause.reason}"
    place = (session.row.id, slot.name, inbox.InboxKind.ESCALATION, f"round {slot.round}")
    route = slot.step.by_verifier.get(cause.source, slot.step.on_failure)
    leads_to = inbox.OnRejection.ESCALATE if route.escalates_to else inbox.OnRejection.END
    return ask(session, inbox.Question(*place, cause.digest, summary, evidence, leads_to))


def deliver_artifact(session: Session, machine: Machine, end: Ending) -> str | None:
    """Copy the accepted files to `artifact_path_template`. They stay in the run directory too, if that fails."""
    accepted = machine.slots[ACCEPT].outcome
    if not accepted or end.status not in (RunStatus.ACCEPTED, RunStatus.PUBLISHED):
        return None
    place = Folder(_artifact_folder(session))
    try:
        place.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, content in session.artifact.accepted_files(
            session.workspace, session.evidence.text(accepted.evidence) or ""
        ):
            if (there := place.read(path)) not in (None, content):
                session.say(
                    f"{place.path / path} is replaced; it is kept in {session.evidence.set_aside(path, there or b'')}"
                )
            place.write(path, content)
    except OSError as error:
        session.say(f"the artifact could not be copied to {place.path}: {error.strerror}")
        return None
    return str(place.path)


def learn_from(session: Session, ended: RunRow) -> None:
    """Store the run's lessons and its lanes' scores. Nothing here can change its verdict or its exit code."""
    _best_effort(session, partial(_reflect, session, ended), "its lessons")
    _best_effort(session, partial(_write_back, session, ended), "what it says of its lanes")


def _learn(session: Session, ended: RunRow) -> None:
    """Called before the run is recorded as over, so that after a kill the resume does the learning."""
    teaches = session.options.learns and any(node.calls_model for node in session.bindings.nodes)
    if teaches and ended.status not in (RunStatus.INTERRUPTED, RunStatus.PLANNED, RunStatus.NOTHING_TO_DO):
        learn_from(session, ended)


def _judged(session: Session, machine: Machine, end: Ending) -> JudgedWork:
    """The work that the verdict is about. After acceptance or rollback, that is what the last check saw."""
    moved_on = end.status is RunStatus.ROLLED_BACK or machine.slots[ACCEPT].state is State.SUCCEEDED
    digest = (
        session.checks[-1].outcome.digest if moved_on and session.checks else session.artifact.digest(session.workspace)
    )
    patch = SALVAGE if end.status is RunStatus.ROLLED_BACK else PATCH
    written = session.evidence.folder.stat(patch)
    return JudgedWork(digest, (patch if written and written.st_size else "") if session.workspace.tree else None)


def _notes(session: Session, accept: Slot) -> list[str]:
    store, row = session.store, session.row
    unread = [f"No model has worked since your note, so none has read it: {text}" for text in unread_notes(store, row)]
    return unread + ([] if accept.state is State.PENDING else gate_notes(store, row.id, ACCEPT, accept.round))


def _restore_checkpoint(session: Session, workspace: WorktreeWorkspace, tree: str) -> None:
    """Leave the worktree at its checkpoint, so that any difference found later is a person's."""
    if edited := edited_tree(workspace.worktree, tree):
        session.say(set_edits_aside(workspace.worktree, session.evidence, edited, tree))
        workspace.worktree.restore(tree)


def _artifact_folder(session: Session) -> Path:
    row, name = session.row, session.plan.contract.path_template
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(row.created_at))
    fields = {"{run_id}": row.id, "{task_class}": row.task_class, "{timestamp}": stamp}
    for field, value in {**fields, "${MINI_ORK_RUN_DIR}": str(session.run_dir)}.items():
        name = name.replace(field, value)
    in_home = name.removeprefix(f"{HOME_NAME}/")
    return (session.project_dir / name if in_home == name else session.context.home / in_home).resolve()


def _questions(session: Session, machine: Machine, end: Ending) -> list[int]:
    """The items that the run now waits on. Any other that is still open asks about work that has moved on."""
    if end.status in (RunStatus.INTERRUPTED, RunStatus.UNVERIFIED):
        passed = {name for name, slot in machine.slots.items() if slot.state is State.SUCCEEDED}
        kept = [item.id for item in inbox.open_items(session.store, session.row.id) if item.step not in passed]
        inbox.supersede_all_but(session.store, session.row.id, kept)
        return kept
    waiting = [] if machine.doomed and end.status is not RunStatus.BLOCKED else list(machine.stopped.values())
    asked = [escalation(session, slot).id for slot in waiting if slot.state is State.ASKING]
    held = {slot.name for slot in waiting if slot.state is State.HELD}
    items = inbox.open_items(session.store, session.row.id)
    latest = {(item.step, item.subject): item.id for item in items if item.step in held}
    kept = sorted({*asked, *latest.values()})
    inbox.supersede_all_but(session.store, session.row.id, kept)
    return [*kept, *inbox.open_in_children(session.store, session.row.id)]


def _best_effort(session: Session, work: Callable[[], None], what: str) -> None:
    try:
        work()
    except BaseException as error:  # Ctrl-C too: the run is over, and its result is about to be printed.
        with suppress(Exception):
            why = session.bindings.redactor.clean(f"{type(error).__name__}: {error}")
            session.say(f"the run's result stands, but {what} could not be kept ({why})")


def _write_back(session: Session, row: RunRow) -> None:
    from mini_ork.learning.advantage import write_back

    write_back(session.store, row)


def _reflect(session: Session, row: RunRow) -> None:
    from mini_ork.learning.reflection import Censor, RunRecord, reflect

    bindings, evidence, task = session.bindings, session.evidence, session.bindings.kickoff.body
    hidden = (evidence.text(path) or "" for path in evidence.records() if bindings.hides(path))
    censor = Censor(bindings.redactor.clean, hidden, task)
    diff, reply = partial(_diff, session), partial(_reply, session)
    reflect(session.store, RunRecord(row, session.plan, task, evidence, censor, diff, reply))


def _diff(session: Session, old: str, new: str) -> str:
    assert isinstance(session.workspace, WorktreeWorkspace)
    return session.workspace.worktree.diff(new, old).decode(errors="replace")


def _reply(session: Session, node: str, round: int) -> str:
    """A node's last reply in that round. It has two if the first was not in the form that was asked for."""
    folder = f"{evidence_folder(node)}/{round}"
    return session.evidence.text(f"{folder}/reply-2.md") or session.evidence.text(f"{folder}/reply.md") or ""
