"""The recipes that can be run by name from here."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from mini_ork import resources
from mini_ork.compiler.load import load
from mini_ork.config.findings import Finding
from mini_ork.config.recipes import recipes_in, search_folders


class Origin(StrEnum):
    """In the order of the search."""

    PROJECT = "project"
    HOME = "home"
    SHIPPED = "shipped"


class Listed(NamedTuple):
    name: str
    origin: Origin
    path: str
    shadowed: bool  # An earlier one has its name, so it runs only by path.
    task_class: str | None
    description: str
    problem: str | None  # The first reason that its files cannot be read.


def list_recipes(home: Path) -> list[Listed]:
    listed: dict[Path, Listed] = {}
    names: set[str] = set()
    for folder in search_folders(home):
        origin = {home / "recipes": Origin.HOME}.get(folder, Origin.PROJECT)
        origin = Origin.SHIPPED if folder is resources.RECIPES else origin
        for recipe in recipes_in(folder):
            listed.setdefault(folder.resolve() / recipe.name, _describe(recipe, origin, recipe.name in names))
            names.add(recipe.name)
    return sorted(listed.values(), key=lambda each: each.name)


def _describe(recipe: Path, origin: Origin, shadowed: bool) -> Listed:
    findings: list[Finding] = []
    task_class, workflow, _ = load(recipe, findings)
    description = task_class["description"].text or workflow["description"].text or ""
    problem = next((f"{each.span.file.name}:{each.span.line}: {each.message}" for each in findings), None)
    return Listed(recipe.name, origin, str(recipe), shadowed, task_class["name"].text, description.strip(), problem)
