"""Put back what was deleted or changed of a run's directory and of its pinned recipe, or say that it cannot be."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.folders import private_folder
from mini_ork.runtime.recipe_snapshot import PlanFor, is_intact, pin_family, pinned_children, pinned_folder
from mini_ork.state.evidence import ENGINE, Evidence
from mini_ork.state.runs import RunRow
from mini_ork.workflow.plan import ACCEPT, MODULE


def restore_evidence(evidence: Evidence, home: Path, run_id: str, say: Callable[[str], None]) -> None:
    for name in ("runs", "records"):
        (private_folder(home, name) / run_id).mkdir(mode=0o700, exist_ok=True)
    for path in evidence.changed():
        found = evidence.folder.read(path)
        aside = "" if found is None else f"; what was there is in {evidence.set_aside(path, found)}"
        if evidence.lost(path) and not _needed(evidence, path):
            evidence.drop(path)
            say(f"{path} is damaged, and so is its copy; the run goes on without it{aside}")
            continue
        evidence.put_back(path)
        if aside:
            say(f"{path} differed from its record, which is back in place{aside}")


def _needed(evidence: Evidence, path: str) -> bool:
    """A node's output, or the list of what was accepted. The engine's other files are logs, or are written again."""
    return evidence.records()[path].author != ENGINE or path.startswith(f"evidence/{ACCEPT}/")


def restore_recipe(row: RunRow, home: Path, plan_for: PlanFor, *, refreshing: bool = False) -> None:
    """Repair a damaged snapshot from the original recipe, which works if that still has the same digest."""
    if _family_is_intact(home, row.pin):
        return
    recipe, folder = Path(row.recipe_dir), pinned_folder(home, row.pin)
    with suppress(MiniOrkError, OSError):
        if pin_family(plan_for(recipe, home), recipe, home, plan_for, depth=int(bool(row.parent_id))) == row.pin:
            return
    can_refresh = (folder / MODULE).is_file()  # A refresh needs only the old plan, to replay the run.
    if not (refreshing and can_refresh):
        raise MiniOrkError(
            f"the run's copy of its recipe, {folder}, is missing or has changed, and cannot be restored from {recipe}",
            f"put either back as it was, or {'resume with --refresh' if can_refresh else 'start a new run'}",
        )


def _family_is_intact(home: Path, pin: str) -> bool:
    if not is_intact(home, pin):
        return False
    return all(_family_is_intact(home, child.pin) for child in pinned_children(pinned_folder(home, pin)).values())
