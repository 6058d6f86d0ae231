"""Tell a fault of a recipe's own script from a verdict on the work."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from mini_ork.verify.diagnosis import missing_paths, missing_variables
from mini_ork.verify.report import clip
from mini_ork.workflow.outcome import Outcome, Result, unverified
from mini_ork.workflow.plan import RUN_VARIABLES

_FAILED_IMPORT = re.compile(r'File "([^"\n]+)", line \d+.*\n(?: {4}.*\n)*ModuleNotFoundError: No module named \'(\w+)')


def blame_recipe(outcome: Outcome, env: Mapping[str, str], pinned: Path, original: Path) -> Outcome:
    """`outcome`, or UNVERIFIED if the script failed for want of something that no work could have given it.

    `pinned` is the run's copy of the recipe in `original`.
    """
    if outcome.result is not Result.FAIL:
        return outcome
    if path := next(_left_behind(outcome.detail, pinned, original), None):
        why = f"A run uses a copy of the recipe, which lacks {path}. Move or link that into the recipe."
    elif name := next((name for name in missing_variables(outcome.detail) if _never_set(name, env)), None):
        why = f"The script reads ${name}, which mini-ork does not set. The run's files are in $MINI_ORK_RUN_DIR."
    else:
        return outcome
    return unverified("recipe_fault", clip(f"{why}\n\n{outcome.detail}"))._replace(source=outcome.source)


def _never_set(name: str, env: Mapping[str, str]) -> bool:
    return name.startswith("MINI_ORK_") and name not in env and name not in RUN_VARIABLES


def _left_behind(output: str, pinned: Path, original: Path) -> Iterator[Path]:
    """Files that the script looked for from its own place, and would have found from the recipe's real folder."""
    home = pinned.parents[1]
    for name in missing_paths(output):
        path = Path(os.path.normpath(name))
        if path.is_relative_to(home) and not path.is_relative_to(home / "runs") and not os.access(path, os.F_OK):
            meant = Path(os.path.normpath(original / os.path.relpath(path, pinned)))
            beside = path.is_relative_to(pinned.parent) and not path.is_relative_to(pinned)
            if beside or os.access(meant, os.F_OK):
                yield meant
    for script, module in _FAILED_IMPORT.findall(output):
        if Path(script).is_relative_to(pinned) and original.parent.name == "recipes":
            patterns = (f"{'*/' * depth}{module}{end}" for depth in range(3) for end in (".py", "/__init__.py"))
            found = (file for pattern in patterns for file in original.parent.glob(pattern))
            yield from (file for file in found if not file.is_relative_to(original))
