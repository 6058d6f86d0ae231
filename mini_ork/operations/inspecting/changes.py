"""A run's change to the project, as a patch."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence
from mini_ork.state.runs import RunRow, find_run
from mini_ork.vcs.storage import worktree_folder
from mini_ork.vcs.trees import count_lines
from mini_ork.vcs.workspace import Workspace


class FileStat(NamedTuple):
    path: str
    added: int | None  # Lines; None for a binary file.
    removed: int | None


def run_patch(store: Store, home: Path, name: str) -> bytes:
    """The patch from the run's base to its last checkpoint, or to what a rollback undid, for `git apply`."""
    row = find_run(store, name)
    if not row.base_commit or not row.tree:
        return b""
    with suppress(MiniOrkError):  # The repository has moved, or git has dropped the trees.
        workspace = Workspace(Path(row.project_dir), worktree_folder(home, row.id), row.id, row.base_commit)
        return workspace.diff(row.tree) or (workspace.diff(row.salvaged) if row.salvaged else b"")
    return _recorded_patch(Evidence(store, home, row.id), row)


def changed_files(patch: bytes) -> list[FileStat]:
    return [FileStat(path, added, removed) for path, added, removed in count_lines(patch)]


def _recorded_patch(evidence: Evidence, row: RunRow) -> bytes:
    return evidence.read("artifact.patch") or (evidence.read("salvage.patch") if row.salvaged else None) or b""
