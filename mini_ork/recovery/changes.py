"""What has changed around a run since it stopped: its recipe, its worktree and its lanes."""

import tempfile
from contextlib import suppress
from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow
from mini_ork.vcs.files import root_of
from mini_ork.vcs.git import git, split_z
from mini_ork.vcs.installation import load_installation
from mini_ork.vcs.provision import find_borrowed
from mini_ork.vcs.repository import find_repository, list_tree
from mini_ork.vcs.storage import worktree_folder
from mini_ork.workflow.sources import source_digest

RECENT_CALLS = 500


def recipe_changes(home: Path, row: RunRow) -> list[str]:
    """Files that differ from the run's copy. Not run.py, which follows from the others."""
    pinned, recipe = home / "plans" / row.pin, Path(row.recipe_dir)
    if not recipe.is_dir() or not pinned.is_dir():
        return []
    kept = (file.relative_to(pinned) for file in pinned.rglob("*") if file.is_file())
    names = {file.as_posix() for file in kept if "__pycache__" not in file.parts} - {"run.py"} | {"register.py"}
    return sorted(name for name in names if source_digest(pinned / name) != source_digest(recipe / name))


def hand_edits(home: Path, row: RunRow) -> list[str]:
    """Files in the worktree that differ from the last checkpoint. An index of its own keeps git from writing."""
    worktree = worktree_folder(home, row.id) / "main"
    if not row.tree or not worktree.is_dir():
        return []
    with suppress(MiniOrkError), tempfile.TemporaryDirectory() as scratch:
        repository = find_repository(Path(row.project_dir))
        env = repository.variables_for(worktree, Path(scratch, "index"))
        git(worktree, "read-tree", "--no-sparse-checkout", row.tree, env=env)
        found = split_z(git(worktree, "ls-files", "-z", "--modified", "--others", "--exclude-standard", env=env))
        borrowed = {each.path for each in find_borrowed(repository.root, list_tree(repository, row.tree))}
        if installation := load_installation(worktree.parent):
            borrowed.update(installation.paths)
        return sorted(path for path in found if not root_of(path, borrowed))
    return []


def relief_lane(store: Store, home: Path, row: RunRow) -> str | None:
    """Where the lane that last failed this run is resting: another that is configured and answered its last call."""
    from mini_ork.dispatch.health import resting
    from mini_ork.dispatch.lanes import load_lanes

    failed = store.one("SELECT lane FROM costs WHERE root_id = ? AND failure NOT NULL ORDER BY id DESC", [row.id])
    if not failed or failed["lane"] not in resting(store):
        return None
    recent = f"SELECT id, lane, failure FROM costs ORDER BY id DESC LIMIT {RECENT_CALLS}"
    for lane, failure, _ in store.execute(f"SELECT lane, failure, max(id) FROM ({recent}) GROUP BY 1 ORDER BY 3 DESC"):
        with suppress(MiniOrkError):
            if not failure and load_lanes(home).named(lane):
                return str(lane)
    return None
