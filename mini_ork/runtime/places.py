"""Which home, database and project a run belongs to."""

from dataclasses import replace
from pathlib import Path

from mini_ork.context import RunContext, environ
from mini_ork.errors import MiniOrkError
from mini_ork.runtime.options import Options
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow


def context_for(options: Options) -> RunContext:
    """The home and database. A run's own identity is never inherited, so a nested run cannot take its parent's."""
    names = ("MINI_ORK_ROOT", "MINI_ORK_HOME", "MINI_ORK_DB")
    env = {name: value for name, value in environ().items() if name in names}
    if options.home:
        env = {"MINI_ORK_HOME": str(options.home), "MINI_ORK_DB": str(options.db or "")}
    return RunContext.from_env(env, project_folder(options))


def open_existing(context: RunContext) -> Store:
    if not context.db.is_file():
        raise MiniOrkError(f"there are no runs in {context.home}", "go to the run's project, or set MINI_ORK_HOME")
    return Store(context.db)


def project_folder(options: Options) -> Path:
    cwd = (options.cwd or Path.cwd()).resolve()
    if not cwd.is_dir():
        raise MiniOrkError(f"the project folder {cwd} does not exist", "name a folder that does")
    return cwd


def for_run(context: RunContext, row: RunRow) -> RunContext:
    run_dir = context.home / "runs" / row.id
    return replace(context, run_id=row.id, run_dir=run_dir, recipe=row.recipe, task_class=row.task_class)
