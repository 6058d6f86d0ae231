"""What a resume or a merge would meet, for a person to see before they decide."""

import json
import math
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.project import load_project
from mini_ork.errors import MiniOrkError
from mini_ork.locks import lease
from mini_ork.runtime.lifecycle import workspace_of
from mini_ork.state import inbox
from mini_ork.state.costs import spent, spent_today
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.trees import require_idle_branch
from mini_ork.wording import first_few

FILES_NAMED = 10


class ReachedCap(NamedTuple):
    name: str  # With its unit, as in "USD for the run".
    size: float | None
    spent: float | None  # USD, of the run or the day. None if a call had no known price.
    option: str | None  # The option of a resume that replaces it. A lane's limits have none.

    def require_room(self, cap: float) -> None:
        """Refuse a new cap at which the run would stop again at once."""
        if cap == math.inf:
            return
        if self.spent is None:
            raise MiniOrkError("a call had no known price, so no cap can hold", "give none, to go on without a cap")
        if cap <= self.spent:
            message = f"a cap of ${cap:g} cannot help, since ${self.spent:g} is already spent"
            raise MiniOrkError(message, "give a higher one, or none")


def reached_cap(store: Store, row: RunRow) -> ReachedCap | None:
    """The cap that stopped the run, unless an approval or a new day has made room."""
    cause = json.loads(row.result or "{}").get("cause") or {}
    item = inbox.last_budget_item(store, row.root_id)
    if cause.get("blame") != "budget" or not item or item.status == inbox.InboxStatus.APPROVED:
        return None
    if not item.cap:
        return ReachedCap(item.subject, None, None, "budget")
    name, size = item.cap
    if name == inbox.DAILY_CAP:
        today = spent_today(store)
        return ReachedCap(name, size, today, "daily_budget") if today >= size else None
    return ReachedCap(name, size, spent(store, row.root_id), "budget" if name.startswith("USD") else None)


def edited_by_hand(home: Path, row: RunRow) -> str | None:
    """The names of the files in which the worktree differs from its last checkpoint."""
    if not (row.base_commit and row.tree):
        return None
    with lease(home, row.id):
        workspace = workspace_of(row, home, load_project(home))
        found = workspace.snapshot() if workspace.whole else row.tree
        return None if found == row.tree else first_few(workspace.changed(found, row.tree), FILES_NAMED)


def merge_target(row: RunRow) -> str:
    return require_idle_branch(find_repository(Path(row.project_dir)))
