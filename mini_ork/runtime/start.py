"""Start a plan as a new run."""

import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from mini_ork.config.kickoff import NO_KICKOFF, Kickoff, load_kickoff
from mini_ork.context import git_root
from mini_ork.errors import MiniOrkError, Taken
from mini_ork.events import Event
from mini_ork.locks import STOP, is_leased, is_shared, lease, locked
from mini_ork.runtime.handlers import HANDLERS
from mini_ork.runtime.lifecycle import drive
from mini_ork.runtime.options import Options, context_for, project_folder
from mini_ork.runtime.placement import LOCAL, RunPlacement
from mini_ork.runtime.planned import given_plan
from mini_ork.runtime.preflight import Bindings
from mini_ork.runtime.recipe_modules import load_register, require_fresh
from mini_ork.runtime.recipe_snapshot import PlanFor, compiled_plan, pin_family, pinned_folder
from mini_ork.runtime.result import RunResult, describe
from mini_ork.runtime.session import Session
from mini_ork.secrets.redaction import Redactor
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow, create_run, run_by_id
from mini_ork.wording import first_few
from mini_ork.workflow.dry_run import DryRun, bound_to_finish, run_to_end
from mini_ork.workflow.ending import Ending
from mini_ork.workflow.machine import Machine, Start
from mini_ork.workflow.outcome import SUCCEEDED, RunStatus
from mini_ork.workflow.parameters import as_text, map_texts
from mini_ork.workflow.plan import PLAN_FILE, Plan

_POLL_SECONDS = 0.1
_held: ContextVar[tuple[str, ...]] = ContextVar("mini_ork_class_slots", default=())
TITLE_CHARACTERS = 72
FILES_NAMED = 8


def execute(
    plan: Plan,
    kickoff: Kickoff | Path | str | None = None,
    options: Options | None = None,
    plan_for: PlanFor = compiled_plan,
    placement: RunPlacement = LOCAL,
) -> RunResult:
    """Run the plan on a kickoff, or on the file that holds one. Bad input raises MiniOrkError before anything runs."""
    options = options or Options()
    recipe = (options.recipe_dir or Path(plan.module).parent).resolve()
    task = load_kickoff(Path(kickoff)) if isinstance(kickoff, Path | str) else kickoff or NO_KICKOFF
    require_task(task, plan)
    require_fresh(plan, recipe)
    load_register(recipe)
    context = context_for(options)
    options = with_parameters(options, plan, task, recipe.name, context.home)
    if options.plan is not None:
        given = given_plan(plan, recipe, options.plan, options.plan_file or Path(PLAN_FILE))
        options = options._replace(plan=Redactor(context.home).clean(given))
    if options.branch:
        options = _on_branch(options, options.branch)
    if options.dry_run:
        return dry_run(Bindings(plan, recipe, context, task, options, recipe.name))
    pin = pin_family(plan, recipe, context.home, plan_for)
    options = options._replace(cwd=git_root(project_folder(options)) or project_folder(options))
    bindings = Bindings(
        plan, pinned_folder(context.home, pin), context, task, options, recipe.name, placement
    ).checked()
    with class_slot(context.home, plan, options, options.run_id):
        row = new_row(plan, recipe, pin, bindings.kickoff, options)
        needs_base = plan.edits or options.base or placement.send
        row, notes = with_base(row, context.home, options.base) if needs_base else (row, [])
        with Store(context.db) as store, lease(context.home, row.id):
            if run_by_id(store, row.id):
                raise Taken(f"run {row.id} exists already", f"`mini-ork run --resume {row.id}` goes on with it")
            create_run(store, row)
            return (placement.send or drive)(Session(store, row, bindings), notes)


@contextmanager
def class_slot(home: Path, plan: Plan, options: Options, run_id: str | None = None) -> Iterator[None]:
    """Wait for one of the task class's `max_parallel_runs` slots, and hold it. A slot is a lease: it dies with the run.

    A child run shares the slot of an ancestor of its class, which would otherwise wait for it forever.
    """
    with ExitStack() as stack:
        if plan.max_parallel_runs and plan.task_class not in _held.get():
            _wait_for_slot(stack, home, plan.task_class, plan.max_parallel_runs, options._replace(run_id=run_id))
            stack.callback(_held.reset, _held.set((*_held.get(), plan.task_class)))
        yield


def dry_run(bindings: Bindings) -> RunResult:
    """Report the order and the calls of a run that passes, with nothing started, spent or stored."""
    bindings.check_files()
    for node in bindings.nodes:
        if not HANDLERS.is_built_in(node.type):
            HANDLERS[node.type]  # Raises if nothing registers it.
    runs: list[DryRun] = []
    avoided = bound_to_finish(bindings.plan)

    def run_for(start: Start) -> DryRun:
        runs.append(DryRun(start, avoided))
        return runs[-1]

    machine = Machine(bindings.plan)
    run_to_end(machine, run_for)
    for run in runs:
        outcome = SUCCEEDED._replace(reason="would run", detail=", ".join(run.calls))
        bindings.options.tell(Event("finish", run.start.step.name, run.start.round, outcome))
    result = describe(machine, Ending(RunStatus.UNVERIFIED, None), [], dry_run=True)
    if bindings.options.parameters:
        result.add(parameters=bindings.options.parameters)
    return result


def require_task(kickoff: Kickoff, plan: Plan) -> None:
    """A recipe with parameters needs no kickoff."""
    if kickoff.body.strip() or plan.parameters:
        return
    if kickoff is NO_KICKOFF:
        raise MiniOrkError("this recipe needs a kickoff", 'name a Markdown file, or give the task with -m "What to do"')
    raise MiniOrkError("the kickoff is empty", "say in it what the run should do")


def with_parameters(options: Options, plan: Plan, kickoff: Kickoff, recipe: str, home: Path) -> Options:
    """The options with a checked value for every parameter. Known keys are redacted, as they are in a kickoff."""
    if not (given := {**kickoff.parameters, **options.parameters}) and not plan.parameters:
        return options
    from mini_ork.config.parameters import check_values

    return options._replace(parameters=map_texts(check_values(plan.parameters, given, recipe), Redactor(home).clean))


def new_run_id(now: float) -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{os.urandom(3).hex()}"


def new_row(plan: Plan, recipe: Path, pin: str, kickoff: Kickoff, options: Options) -> RunRow:
    now, project = time.time(), project_folder(options)
    run_id = options.run_id or new_run_id(now)
    return RunRow(
        id=run_id,
        recipe=recipe.name,
        task_class=plan.task_class,
        title=title_of(kickoff, recipe.name, options.parameters),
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


def with_base(row: RunRow, home: Path, given: tuple[str, str] | None = None) -> tuple[RunRow, list[str]]:
    """The row with the commit that the run starts from, and notes on uncommitted files for the user."""
    from mini_ork.vcs.base import commit_named, take_base
    from mini_ork.vcs.repository import find_repository

    if given:
        head, commit = (commit_named(find_repository(Path(row.project_dir)), name, "base") for name in given)
        return row._replace(head_commit=head, base_commit=commit), []
    base = take_base(Path(row.project_dir), home)
    lists = {"took your uncommitted changes to": base.taken, "left out these untracked files:": base.left_out}
    notes = [f"{lead} {first_few(files, FILES_NAMED)}" for lead, files in lists.items() if files]
    return row._replace(head_commit=base.head, base_commit=base.commit), notes


def _on_branch(options: Options, name: str) -> Options:
    """The branch may hold a model's or a stranger's work, so setup and grants still go by the user's HEAD."""
    from mini_ork.vcs.follow_up import find_branch
    from mini_ork.vcs.repository import find_repository

    branch, tip = find_branch(find_repository(project_folder(options)), name, options.remote)
    options.tell(Event("note", text=f"starting from {branch}, at {tip[:12]}"))
    return options._replace(branch=branch.name, remote=branch.remote, base=("HEAD", tip))


def title_of(kickoff: Kickoff, recipe: str, parameters: Mapping[str, object]) -> str:
    """The kickoff's first line, or else the recipe with its parameters."""
    values = " ".join(f"{name}={as_text(value)}" for name, value in parameters.items())
    lines = (
        " ".join(line.lstrip("# ").split()) for line in (*kickoff.body.splitlines(), values and f"{recipe}: {values}")
    )
    title = "".join(filter(str.isprintable, next(filter(None, lines), "Untitled")))
    return title if len(title) <= TITLE_CHARACTERS else f"{title[: TITLE_CHARACTERS - 3].rstrip()}..."


def _wait_for_slot(stack: ExitStack, home: Path, task_class: str, limit: int, options: Options) -> None:
    name = f"class-{hashlib.sha256(task_class.encode()).hexdigest()[:16]}"
    if _take(stack, home, name, limit):
        return
    options.tell(Event("note", text=f"waiting for another {task_class} run to end: max_parallel_runs is {limit}"))
    while not _take(stack, home, name, limit):
        asked = options.run_id and is_shared(home, options.run_id, STOP)
        if asked or (options.stop or threading.Event()).wait(_POLL_SECONDS):
            raise MiniOrkError(f"stopped while waiting for another {task_class} run to end", "start it again")


def _take(stack: ExitStack, home: Path, name: str, limit: int) -> bool:
    """Counting and taking happen under one lock, so two runs never take the last slot."""
    home.mkdir(parents=True, exist_ok=True)
    with locked(home / "locks" / f"{name}.lock"):
        taken = {file.stem for file in (home / "locks").glob(f"{name}-*.lock") if is_leased(home, file.stem)}
        if len(taken) >= limit:
            return False
        stack.enter_context(lease(home, next(slot for n in count(1) if (slot := f"{name}-{n}") not in taken)))
        return True
