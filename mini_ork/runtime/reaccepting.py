"""Judge a finished run's work again on another base, as a child run whose plan is the `accept` step alone."""

import tempfile
import time
from pathlib import Path

from mini_ork.folders import private_folder
from mini_ork.runtime.recipe_snapshot import pin_recipe, pinned_folder
from mini_ork.runtime.session import Session
from mini_ork.state.checks import Check, checks_of
from mini_ork.state.db import Store
from mini_ork.state.evidence import ENGINE, Evidence, digest_of
from mini_ork.state.runs import RunRow, create_run
from mini_ork.vcs.follow_up import Branch
from mini_ork.workflow.narrowing import accept_alone, narrowed
from mini_ork.workflow.outcome import RunStatus
from mini_ork.workflow.plan import MODULE


def recheck_id(parent: RunRow, base: str, tree: str) -> str:
    """The child's id. It depends only on what is judged, so that an earlier answer is found again."""
    return f"accept-{digest_of(f'{parent.pin} {parent.result} {base} {tree}'.encode())[:12]}"


def is_recheck(row: RunRow) -> bool:
    return bool(row.parent_id) and row.id.startswith("accept-")


def checks_on_work(session: Session) -> list[Check]:
    """The run's checks, after those of the run whose work it judges again."""
    row = session.row
    return [*(checks_of(session.store, row.parent_id or "") if is_recheck(row) else ()), *session.checks]


def create_recheck(store: Store, home: Path, parent: RunRow, base: str, tree: str) -> None:
    """Record the child with its parent's outputs, ready for `resume`."""
    now, run_id = time.time(), recheck_id(parent, base, tree)
    row = parent._replace(id=run_id, parent_id=parent.id, pin=_narrowed(home, parent.pin), created_at=now)
    head = parent.head_commit if Branch.of(parent.options) else base  # Setup never runs on what a branch brings.
    row = row._replace(head_commit=head, base_commit=base, tree=tree, updated_at=now, status=RunStatus.INTERRUPTED)
    row = row._replace(verdict=None, result=None, salvaged=None, branch=None, commit_id=None, delivered_at=None)
    for name in ("runs", "records"):
        (private_folder(home, name) / run_id).mkdir(mode=0o700, exist_ok=True)
    theirs, ours = Evidence(store, home, parent.id), Evidence(store, home, run_id)
    for path, record in theirs.records().items():
        if record.author != ENGINE:
            ours.write(path, theirs.read(path) or b"", record.author)
    create_run(store, row._replace(cost_usd=0.0))


def _narrowed(home: Path, pin: str) -> str:
    recipe = pinned_folder(home, pin)
    with tempfile.TemporaryDirectory(prefix="mini-ork-") as folder:
        module = Path(folder, MODULE)
        module.write_bytes(narrowed((recipe / MODULE).read_bytes(), accept_alone))
        return pin_recipe(recipe, module, home)
