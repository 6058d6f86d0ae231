"""Start a plan as a new run, or take up one that stopped."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

from mini_ork.checkpoints.trace import TracedMachine
from mini_ork.config.kickoff import Kickoff, load_kickoff, parse_kickoff
from mini_ork.context import RunContext, environ, git_root, scoped_environ
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.runtime.closing import close_run, escalation
from mini_ork.runtime.loop import Loop
from mini_ork.runtime.modules import load_plan, load_register, require_fresh
from mini_ork.runtime.opening import open_run
from mini_ork.runtime.options import Event, Options
from mini_ork.runtime.pinning import MODULE, pin_recipe, pinned_folder
from mini_ork.runtime.preflight import Bindings
from mini_ork.runtime.result import RunResult
from mini_ork.runtime.session import Session
from mini_ork.state import inbox
from mini_ork.state.costs import write_off_lost_calls
from mini_ork.state.db import Store
from mini_ork.state.locks import lease
from mini_ork.state.runs import RunRow, create_run, find_run, update_run
from mini_ork.workflow.ending import FINAL, Ending, ending
from mini_ork.workflow.machine import State
from mini_ork.workflow.outcome import RunStatus, Verdict, unverified
from mini_ork.workflow.plan import Plan

TITLE_CHARACTERS = 72
FILES_NAMED = 8


def execute(plan: Plan, kickoff: Kickoff | Path | str, options: Options | None = None) -> RunResult:
    """Run the plan on a kickoff, or on the file that holds one. Bad input raises MiniOrkError before anything runs."""
    options = options or Options()
    recipe = (options.recipe_dir or Path(plan.module).parent).resolve()
    task = kickoff if isinstance(kickoff, Kickoff) else load_kickoff(Path(kickoff))
    if not task.body.strip():
        raise MiniOrkError("the kickoff is empty", "say in it what the run should do")
    require_fresh(plan, recipe)
    load_register(recipe)
    context = context_for(options)
    if options.dry_run:
        from mini_ork.runtime.dry import dry_run

        return dry_run(Bindings(plan, recipe, context, task, options, recipe.name))
    pin = pin_recipe(recipe, Path(plan.module), context.home)
    options = options._replace(cwd=git_root(_cwd(options)) or _cwd(options))
    bindings = Bindings(plan, pinned_folder(context.home, pin), context, task, options, recipe.name).checked()
    row, notes = _new_row(plan, recipe, pin, bindings.kickoff, context, options)
    with Store(context.db) as store, lease(context.home, row.id):
        create_run(store, row)
        return _drive(Session(plan, _for_run(context, row), store, row, options, bindings), notes)


def resume(run_id: str, options: Options | None = None) -> RunResult:
    """Go on from the last recorded call, with the recipe as the run began with it."""
    options = options or Options()
    context = context_for(options)
    with open_existing(context) as store, lease(context.home, run_id := find_run(store, run_id).id):
        row = find_run(store, run_id)
        if row.status in FINAL and row.result:
            return RunResult(json.loads(row.result))
        if not Path(row.project_dir).is_dir():
            raise MiniOrkError(f"the run's project, {row.project_dir}, is gone", "put it back, then resume")
        options = options._replace(cwd=Path(row.project_dir), **{**json.loads(row.options), **options.remembered()})
        recipe = pinned_folder(context.home, row.pin)
        plan = load_plan(recipe / MODULE)
        load_register(recipe)
        kickoff = parse_kickoff(row.kickoff, Path("kickoff.md"))
        bindings = Bindings(plan, recipe, context, kickoff, options, row.recipe).checked()
        remembered = json.dumps(options.remembered())
        update_run(store, row.id, status=RunStatus.RUNNING, verdict=None, result=None, options=remembered)
        return _drive(Session(plan, _for_run(context, row), store, row, options, bindings), [])


def context_for(options: Options) -> RunContext:
    """The home and database. A run's own identity is never inherited, so a nested run cannot take its parent's."""
    names = ("MINI_ORK_ROOT", "MINI_ORK_HOME", "MINI_ORK_DB")
    env = {name: value for name, value in environ().items() if name in names}
    if options.home:
        env = {"MINI_ORK_HOME": str(options.home)}
    return RunContext.from_env(env, _cwd(options))


def open_existing(context: RunContext) -> Store:
    if not context.db.is_file():
        raise MiniOrkError(f"there are no runs in {context.home}", "go to the run's project, or set MINI_ORK_HOME")
    return Store(context.db)


def _cwd(options: Options) -> Path:
    cwd = (options.cwd or Path.cwd()).resolve()
    if not cwd.is_dir():
        raise MiniOrkError(f"the project folder {cwd} does not exist", "name a folder that does")
    return cwd


def _for_run(context: RunContext, row: RunRow) -> RunContext:
    run_dir = context.home / "runs" / row.id
    return replace(context, run_id=row.id, run_dir=run_dir, recipe=row.recipe, task_class=row.task_class)


def _new_row(
    plan: Plan, recipe: Path, pin: str, kickoff: Kickoff, context: RunContext, options: Options
) -> tuple[RunRow, list[str]]:
    now, project = time.time(), _cwd(options)
    run_id = options.run_id or f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{os.urandom(3).hex()}"
    row = RunRow(
        id=run_id,
        recipe=recipe.name,
        task_class=plan.task_class,
        title=_title(kickoff),
        kickoff=kickoff.text,
        recipe_dir=str(recipe),
        pin=pin,
        project_dir=str(project),
        options=json.dumps(options.remembered()),
        root_id=run_id,
        created_at=now,
        updated_at=now,
        retention_days=plan.contract.retention_days,
    )
    if not plan.edits:
        return row, []
    from mini_ork.vcs.base import take_base

    base = take_base(project, context.home)
    lists = {"took your uncommitted changes to": base.taken, "left out these untracked files:": base.left_out}
    notes = [f"{lead} {_some(files)}" for lead, files in lists.items() if files]
    return row._replace(head_commit=base.head, base_commit=base.commit), notes


def _some(files: tuple[str, ...]) -> str:
    more = len(files) - FILES_NAMED
    return ", ".join(files[:FILES_NAMED]) + (f" and {more} more" if more > 0 else "")


def _title(kickoff: Kickoff) -> str:
    lines = (" ".join(line.lstrip("# ").split()) for line in kickoff.body.splitlines())
    title = "".join(filter(str.isprintable, next(filter(None, lines), "Untitled")))
    return title if len(title) <= TITLE_CHARACTERS else f"{title[: TITLE_CHARACTERS - 3].rstrip()}..."


def _drive(session: Session, notes: list[str]) -> RunResult:
    session.store.clean = session.bindings.redactor.clean
    write_off_lost_calls(session.store, session.row.id)
    traced = TracedMachine(session.store, session.row.id, session.plan)
    session.options.tell(Event("run", text=session.row.id))
    for note in notes:
        traced.note("note", data=note)
        session.say(note)
    with scoped_environ(session.variables, private=not session.options.owns_process):
        return close_run(session, traced.machine, _run_to_rest(session, traced))


def _run_to_rest(session: Session, traced: TracedMachine) -> Ending:
    try:
        open_run(session)
    except MiniOrkError as error:
        cause = unverified("setup_failed", f"{error.message}\nFix: {error.fix}")
        return Ending(RunStatus.UNVERIFIED, Verdict.UNVERIFIED, None, cause)
    except (KeyboardInterrupt, Cancelled):
        return Ending(RunStatus.INTERRUPTED, None)
    traced.tell("resume")
    for slot in [slot for slot in traced.machine.stopped.values() if slot.state is State.ASKING]:
        item = escalation(session, slot)
        if item.status != inbox.Status.OPEN and slot.state is State.ASKING:
            traced.tell("answer", slot.name, {"approved": item.status == inbox.Status.APPROVED, "note": item.note})
    return ending(traced.machine) if Loop(session, traced).drive() else Ending(RunStatus.INTERRUPTED, None)
