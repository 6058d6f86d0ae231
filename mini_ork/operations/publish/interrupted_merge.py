"""Deal with a merge that was cut short, before a command looks at the repository."""

import time
from pathlib import Path

from mini_ork.context import RunContext
from mini_ork.state.db import Store
from mini_ork.state.runs import run_by_id, update_run
from mini_ork.vcs.merge_transaction import Ending, is_merging, settled
from mini_ork.vcs.repository import find_repository


def settle_merges(project: Path, context: RunContext, *, strict: bool) -> None:
    if is_merging(repository := find_repository(project)):
        return
    with settled(repository, strict=strict) as recoveries:
        finished = [each.run_id for each in recoveries if each.ending is Ending.FINISHED]
    if finished and context.db.is_file():
        with Store(context.db) as store:
            for run_id in finished:
                if (row := run_by_id(store, run_id)) and not row.delivered_at:
                    update_run(store, run_id, delivered_at=time.time())
