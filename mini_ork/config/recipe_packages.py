"""Recipes that installed packages offer through the entry point group `mini_ork.recipes`.

An entry point names a folder of recipes as a dotted path. The folder is located without importing the package, so
listing or validating recipes runs none of its code.
"""

from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

GROUP = "mini_ork.recipes"


class RecipePackage(NamedTuple):
    name: str  # The distribution and its version.
    entry: str  # The entry point, as written.
    folder: Path | None  # None if the entry point names no folder.


def recipe_packages() -> list[RecipePackage]:
    found = (
        RecipePackage(f"{entry.dist.name} {entry.dist.version}", f'{entry.name} = "{entry.value}"', _folder(entry))
        for entry in entry_points(group=GROUP)
        if entry.dist
    )
    return sorted(found, key=lambda package: (package.name, package.entry))


def _folder(entry: EntryPoint) -> Path | None:
    top, *inner = entry.value.split(".")
    spec = find_spec(top) if top.isidentifier() and all(map(str.isidentifier, inner)) else None
    places = (spec.submodule_search_locations if spec else None) or ()
    folders = (Path(place, *inner).resolve() for place in places)
    return next(filter(Path.is_dir, folders), None)
