"""Lanes that recipes ask for and the home does not define. Keys are a matter for `run`, so CI needs none."""

from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.part import Part
from mini_ork.compiler.recipe import Recipe
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.dispatch.lanes import load_lanes
from mini_ork.errors import MiniOrkError
from mini_ork.state.folder import Folder
from mini_ork.workflow.plan import MODEL_TYPES

RULE = "unknown-lane"


def check(recipes: list[Recipe], home: Path) -> Iterator[Finding]:
    """One finding a lane, at its first use."""
    try:
        lanes = load_lanes(home)
    except FindingsError:
        return  # The check of the configuration says why, without quoting a secret.
    for name, at in _first_uses(recipes).items():
        try:
            lanes.chain(name)
        except FindingsError as error:
            yield from (finding for finding in error.findings if finding.rule == RULE)
        except MiniOrkError as error:
            yield at.warning(RULE, error.message, error.fix)


def _first_uses(recipes: list[Recipe]) -> dict[str, Part]:
    uses: dict[str, Part] = {}
    for recipe in recipes:
        # Its code may add lanes, and garden does not run it to find out.
        if b"register_dispatch_backend" in (Folder(recipe.folder).read("register.py") or b""):
            continue
        for spec in recipe.nodes:
            if spec.type in MODEL_TYPES:
                uses.setdefault(spec.node.lane or spec.type, spec.at["model_lane" if spec.node.lane else "type"])
    return uses
