"""Every check, on the recipes that the paths mean and on the home."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.home import check_home
from mini_ork.compiler.pipeline import analyse
from mini_ork.config.findings import Finding
from mini_ork.config.recipes import recipes_in
from mini_ork.context import RunContext
from mini_ork.operations.garden import files, lanes, modules, overlaps
from mini_ork.operations.garden.leftovers import find_leftovers
from mini_ork.operations.recipes import discover


class Plot(NamedTuple):
    recipes: list[Path]
    shelves: list[Path]  # The folders of recipes among them.
    whole: bool  # It holds every recipe of the project.


def find_plot(paths: Sequence[str], home: Path) -> Plot:
    """With no path, the project's recipes, from whichever of its folders. It need have none."""
    if paths:
        shelves = [Path(path, below).resolve() for path in paths for below in ("", "recipes")]
        return Plot(discover(paths, home), shelves, whole=False)
    shelves = [(folder / "recipes").resolve() for folder in (Path.cwd(), home.parent, home)]
    recipes = dict.fromkeys(recipe.resolve() for shelf in dict.fromkeys(shelves) for recipe in recipes_in(shelf))
    return Plot(list(recipes), shelves, whole=True)


def survey(plot: Plot, context: RunContext) -> list[Finding]:
    return sorted(dict.fromkeys(_findings(plot, context)), key=lambda finding: finding.span)


def _findings(plot: Plot, context: RunContext) -> Iterator[Finding]:
    home, recipes = context.home, []
    for folder in plot.recipes:
        analysis = analyse(folder, home)
        recipes.append(analysis.recipe)
        yield from (*analysis.findings, *files.check(analysis), *modules.check(analysis))
    yield from overlaps.check(recipes)
    yield from modules.orphans(plot.shelves)
    yield from check_home(home)
    yield from lanes.check(recipes, home)
    if plot.whole:
        yield from files.check_shared(recipes, home)
    yield from (leftover.finding for leftover in find_leftovers(context))
