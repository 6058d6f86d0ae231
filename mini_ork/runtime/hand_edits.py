"""Files in a run's worktree that differ from its last checkpoint. They are taken or set aside, never just dropped."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.errors import MiniOrkError
from mini_ork.state.evidence import Evidence
from mini_ork.wording import first_few

if TYPE_CHECKING:
    from mini_ork.vcs.workspace import Workspace

FILES_NAMED = 5


def edited_tree(workspace: Workspace, tree: str | None) -> str | None:
    """The worktree's tree, if that is not the checkpoint."""
    found = workspace.checkpoint() if tree and workspace.whole else tree
    return None if found == tree else found


def set_edits_aside(workspace: Workspace, evidence: Evidence, edited: str, tree: str) -> str:
    patch = evidence.folder.path / evidence.set_aside("worktree.patch", workspace.diff(edited, tree))
    return f"changes made since the last checkpoint ({_named(workspace, edited, tree)}) are set aside in {patch}"


def unclaimed(workspace: Workspace, edited: str, tree: str) -> MiniOrkError:
    return MiniOrkError(
        f"the run's worktree was edited by hand: {_named(workspace, edited, tree)}",
        "add --keep-edits to make that part of the work, or --discard-edits to set it aside",
    )


def nothing_to_keep(worktree: Path) -> MiniOrkError:
    return MiniOrkError("the worktree has no edits to keep", f"edit the run's work in {worktree}, then try again")


def _named(workspace: Workspace, edited: str, tree: str) -> str:
    return first_few(workspace.changed(edited, tree), FILES_NAMED)
