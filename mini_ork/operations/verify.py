"""Judge anyone's change, with no model: `mini-ork verify`."""

import re
import time
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.kickoff import NO_KICKOFF, Kickoff
from mini_ork.config.recipes import is_recipe, search_folders
from mini_ork.context import RunContext, current_folder, getenv
from mini_ork.errors import MiniOrkError
from mini_ork.locks import lease
from mini_ork.operations.recipes import find_recipe
from mini_ork.runtime import Options, Plan, RunResult, verify_plan
from mini_ork.runtime.lifecycle import drive
from mini_ork.runtime.options import context_for, project_folder
from mini_ork.runtime.recipe_snapshot import Contents, pin_contents, read_recipe
from mini_ork.runtime.reopen import bind
from mini_ork.runtime.result import describe
from mini_ork.runtime.session import Session
from mini_ork.runtime.start import new_row, new_run_id, with_parameters
from mini_ork.state import inbox
from mini_ork.state.db import Store
from mini_ork.state.runs import VERIFICATION, create_run
from mini_ork.vcs.base import (
    ForkPoint,
    as_on_base,
    commit_named,
    fork_point,
    full_name,
    refuse_tracked_state,
    require_commit,
    working_tree,
)
from mini_ork.vcs.repository import Repository, find_repository
from mini_ork.workflow.ending import Ending
from mini_ork.workflow.machine import Machine
from mini_ork.workflow.narrowing import for_any_change
from mini_ork.workflow.outcome import Outcome, Result, RunStatus, Verdict


class Candidate(NamedTuple):
    """A change to judge."""

    repository: Repository
    context: RunContext
    fork: ForkPoint
    commit: str  # The head, or the commit under the working tree.
    tree: str
    name: str

    @property
    def is_empty(self) -> bool:
        return self.tree == self.repository.resolve(f"{self.fork.commit}^{{tree}}")


def verify(
    base: str | None = None, head: str | None = None, recipe: str | None = None, options: Options | None = None
) -> RunResult:
    """Judge `head`, or the working tree, against the point where it left `base`, or the default branch.

    With a recipe's name or path, its contract is the judge. Bad input raises MiniOrkError before anything runs.
    """
    options = options or Options()
    found = find_candidate(base, head, options)
    home = found.context.home
    folder = None if recipe is None else _find_recipe(recipe, found.repository, home, found.fork.commit)
    plan, contents = _plan(folder, home)
    if found.is_empty:
        return _nothing_changed(plan, folder, found.fork, found.tree)
    return judge(found, plan, contents, options, folder=folder)


def find_candidate(base: str | None, head: str | None, options: Options) -> Candidate:
    repository = find_repository(project_folder(options))
    context = _context(repository, options)
    commit = require_commit(repository) if head is None else commit_named(repository, head, "head")
    branch = full_name(repository, head or "HEAD")
    fork = fork_point(repository, commit, branch, base)
    tree = repository.resolve(f"{commit}^{{tree}}") if head else working_tree(repository, context.home)
    name = head or f"{branch.removeprefix('refs/heads/')} as checked out"
    return Candidate(repository, context, fork, commit, tree, name)


def judge(
    found: Candidate,
    plan: Plan,
    contents: Contents,
    options: Options,
    task: Kickoff | None = None,
    folder: Path | None = None,
) -> RunResult:
    """Store and execute a run of a plan that only judges. `folder` is that of the recipe that it came from."""
    context, fork = found.context, found.fork
    head, base = (re.sub(r"^([0-9a-f]{10})[0-9a-f]{30,}", r"\1", name) for name in (found.name, fork.name))
    title = f"{'Certify' if task else 'Verify'} {head} against {base}"
    run_id = VERIFICATION + new_run_id(time.time())
    options = options._replace(cwd=found.repository.root, run_id=run_id, learns=False)
    options = with_parameters(options, plan, NO_KICKOFF, _name(folder, plan), context.home)
    pin = pin_contents(contents, context.home)
    row = new_row(plan, folder or context.home / "plans" / pin, pin, task or Kickoff(title, title), options)
    row = row._replace(recipe=_name(folder, plan), title=title, head_commit=fork.commit, base_commit=fork.commit)
    row = row._replace(tree=found.tree)
    bindings = bind(row, pin, context, options)
    notes = [fork.note] if fork.note else []
    if bindings.settings != context.home:
        notes.append(f"the checkout's project.yaml or verifiers differ from those of {fork.name}, which are used")
    if bindings.certifies and bindings.lane_settings != context.home:
        notes.append(f"the checkout's lanes differ from those of {fork.name}, which are used")
    with Store(context.db) as store, lease(context.home, row.id):
        inbox.supersede_in_verifications(store, row)
        create_run(store, row)
        return drive(Session(store, row, bindings), notes)


def _name(folder: Path | None, plan: Plan) -> str:
    return folder.name if folder else plan.task_class


def _context(repository: Repository, options: Options) -> RunContext:
    """The run's context. If there is no home yet, it goes at the repository's root."""
    context = context_for(options)
    if not (context.home.is_dir() or options.home or getenv("MINI_ORK_HOME")):
        context = context_for(options._replace(cwd=repository.root))
    refuse_tracked_state(repository, context.home)
    return context


def _find_recipe(name: str, repository: Repository, home: Path, base: str) -> Path:
    """Find the recipe in the base or among untracked files, never in the change: register.py runs unconfined."""
    for candidate in (current_folder() / name, *(folder / name for folder in search_folders(home))):
        if is_recipe(folder := as_on_base(repository, home, base, candidate)):
            return folder.resolve()
    found = find_recipe(name, home)
    if is_recipe(folder := as_on_base(repository, home, base, found)):
        return folder.resolve()
    message = f"the recipe {found.name} comes with the change, which cannot choose its own judge"
    raise MiniOrkError(message, "merge the recipe first, or keep it untracked")


def _plan(folder: Path | None, home: Path) -> tuple[Plan, Contents]:
    if folder is None:
        return verify_plan.PLAN, verify_plan.DEFAULT_RECIPE
    from mini_ork.operations.run import plan_for

    plan = plan_for(folder, home)
    if not plan.edits:
        raise MiniOrkError(f"the recipe {folder.name} judges no patch", "name one that edits the repository")
    return for_any_change(plan), verify_plan.for_recipe(read_recipe(folder, home), Path(plan.module))


def _nothing_changed(plan: Plan, folder: Path | None, fork: ForkPoint, tree: str) -> RunResult:
    """The VACUOUS result for an empty change. No run is recorded."""
    summary = f"Nothing was shown: no file differs from {fork.name} ({fork.commit[:10]}). Name another with --base."
    end = Ending(RunStatus.VACUOUS, Verdict.VACUOUS, None, Outcome(Result.VACUOUS, "vacuous", summary))
    result = describe(Machine(plan), end, [])
    result.add(commit=None, worktree=None, artifact=None, recipe=_name(folder, plan), inbox=[], notes=[])
    result.add(base=fork.commit, tree=tree, places=[], summary=summary)
    return result
