"""Remove a run and its children, with all that they left but the ledger's rows."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.operations.losses import losses_of
from mini_ork.operations.removal import remove_branch, remove_run
from mini_ork.operations.spawning import ticket_file
from mini_ork.runtime.options import Options
from mini_ork.runtime.places import context_for, open_existing
from mini_ork.state.db import Store
from mini_ork.state.locks import lease
from mini_ork.state.runs import RunRow, find_run, run_by_id


class Discarded(NamedTuple):
    run_id: str
    children: tuple[str, ...]
    kept: tuple[str, ...]  # Each branch that stays, and why.


class WouldLoseWork(MiniOrkError):
    def __init__(self, run_id: str, losses: list[str]) -> None:
        message = f"discarding run {run_id} would lose work: {'; '.join(losses)}"
        super().__init__(message, "publish or copy what you want to keep, or give --yes")
        self.losses = losses


def discard(
    run: str, options: Options | None = None, *, confirm: Callable[[WouldLoseWork], bool] | None = None
) -> Discarded:
    """Raises WouldLoseWork, having removed nothing, unless `confirm` agrees to that loss."""
    context = context_for(options or Options())
    with open_existing(context) as store, ExitStack() as leases:
        root, *children = family = list(_leased(store, context.home, find_run(store, run).id, leases))
        if root.parent_id and run_by_id(store, root.parent_id):
            raise MiniOrkError(f"run {root.id} is part of run {root.root_id}", "discard that one")
        if losses := [loss.text for loss in losses_of(store, context.home, root)]:
            warning = WouldLoseWork(root.id, losses)
            if not (confirm and confirm(warning)):
                raise warning
        kept = tuple(filter(None, map(remove_branch, family)))
        if root.branch and ticket_file(context.home, root.id).exists():
            kept += (f"the fleet remote's branch {root.branch}: `git push REMOTE --delete {root.branch}` removes it",)
        for row in reversed(family):  # The root goes last, so that a second try still finds the rest.
            remove_run(store, context.home, row)
        return Discarded(root.id, tuple(child.id for child in children), kept)


def _leased(store: Store, home: Path, run_id: str, leases: ExitStack) -> Iterator[RunRow]:
    """The run, then its descendants."""
    leases.enter_context(lease(home, run_id))
    yield find_run(store, run_id)
    for child in store.execute("SELECT id FROM task_runs WHERE parent_id = ?", [run_id]):
        yield from _leased(store, home, child["id"], leases)
