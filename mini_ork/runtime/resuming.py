"""Take up a run that stopped."""

import json
from pathlib import Path

from mini_ork.config.kickoff import parse_kickoff
from mini_ork.errors import MiniOrkError
from mini_ork.runtime.driving import drive
from mini_ork.runtime.modules import load_plan, load_register
from mini_ork.runtime.options import Options
from mini_ork.runtime.pinning import MODULE, pinned_folder
from mini_ork.runtime.places import context_for, for_run, open_existing
from mini_ork.runtime.preflight import Bindings
from mini_ork.runtime.result import RunResult
from mini_ork.runtime.session import Session
from mini_ork.state.locks import lease
from mini_ork.state.runs import find_run, update_run
from mini_ork.workflow.ending import FINAL
from mini_ork.workflow.outcome import RunStatus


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
        return drive(Session(plan, for_run(context, row), store, row, options, bindings), [])
