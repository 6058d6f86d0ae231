"""List the recipes that can be run by name, and score them against a kickoff."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork import resources
from mini_ork.classify import Hit, Matches, Reading
from mini_ork.compiler.load import load
from mini_ork.config.findings import Finding
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.recipe_packages import recipe_packages
from mini_ork.config.recipes import (
    find_packaged,
    is_recipe,
    packaged_recipes,
    project_folders,
    recipes_in,
    search_folders,
)
from mini_ork.config.schema import load_checked
from mini_ork.errors import MiniOrkError


class RecipeOrigin(StrEnum):
    """Where a recipe was found, in the order of the search."""

    PROJECT = "project"
    HOME = "home"
    SHIPPED = "shipped"
    PACKAGE = "package"


class RecipeListing(NamedTuple):
    name: str
    origin: RecipeOrigin
    path: str
    shadowed: bool  # An earlier one, or one of another package, has its name, so it runs only by path.
    task_class: str | None
    description: str
    problem: str | None  # The first reason that its files cannot be read.
    parameters: dict[str, Any]  # Each one's JSON Schema.
    package: str | None = None  # The distribution that offers it, and its version.


class ScoredRecipe(NamedTuple):
    recipe: str
    task_class: str
    path: Path
    score: int
    hits: list[Hit]

    @property
    def why(self) -> str:
        return ", ".join(f'{hit.kind} "{" ".join(hit.text.split())[:40]}" +{hit.points}' for hit in self.hits)


class Classification(NamedTuple):
    candidates: list[ScoredRecipe]  # The best first.
    problems: list[str]

    @property
    def leaders(self) -> list[ScoredRecipe]:
        return [each for each in self.candidates if each.score and each.score == self.candidates[0].score]

    @property
    def chosen(self) -> ScoredRecipe | None:
        return self.leaders[0] if len(self.leaders) == 1 else None

    def refusal(self) -> MiniOrkError:
        names = ", ".join(each.recipe for each in self.leaders or self.candidates)
        tied = "".join(f"\n  {each.recipe} ({each.score}): {each.why}" for each in self.leaders)
        message = f"the kickoff fits several recipes equally:{tied}" if tied else "the kickoff matches no recipe"
        return MiniOrkError(message, f"name one before the kickoff, as in `mini-ork run RECIPE KICKOFF`: {names}")


def list_recipes(home: Path) -> list[RecipeListing]:
    listed: dict[Path, RecipeListing] = {}
    names: set[str] = set()
    for folder in search_folders(home):
        if folder is resources.RECIPES:
            origin = RecipeOrigin.SHIPPED
        else:
            origin = RecipeOrigin.HOME if folder == home / "recipes" else RecipeOrigin.PROJECT
        for recipe in recipes_in(folder):
            listed.setdefault(folder.resolve() / recipe.name, _describe(recipe, origin, recipe.name in names))
            names.add(recipe.name)
    packaged = packaged_recipes()
    offers = Counter(recipe.name for recipe in packaged)
    for recipe, package in packaged.items():
        shadowed = recipe.name in names or offers[recipe.name] > 1
        listed.setdefault(recipe, _describe(recipe, RecipeOrigin.PACKAGE, shadowed)._replace(package=package))
    return sorted(listed.values(), key=lambda each: each.name)


def package_problems(listed: list[RecipeListing]) -> list[str]:
    """Entry points that offer nothing, and packaged recipes that do not run by name."""
    problems = [
        f"{package.name}: the entry point {package.entry} names no folder of recipes"
        for package in recipe_packages()
        if not (package.folder and recipes_in(package.folder))
    ]
    for recipe in listed:
        if recipe.package and recipe.shadowed:
            rival = next(each for each in listed if each.name == recipe.name and each is not recipe)
            owner = rival.package or f"a {rival.origin} recipe"
            problems.append(f'{recipe.package}: {owner} has the name "{recipe.name}" too; run this as {recipe.path}')
    return problems


def classify(kickoff: Kickoff, home: Path) -> Classification:
    """Score each recipe. A recipe shadows later ones of its name, and the installed ones of its task class."""
    reading, problems = Reading(kickoff), list[str]()
    candidates: list[ScoredRecipe] = []
    own = project_folders(home)
    for recipe in _recipes(home, problems):
        try:
            task_class, matches = _declared(recipe)
        except MiniOrkError as error:
            problems.append(f"{recipe.name} is left out: {error.message}; see `mini-ork validate {recipe.name}`")
            continue
        if recipe.parent in own or all(each.task_class != task_class for each in candidates):
            score = reading.score(matches)
            candidates.append(ScoredRecipe(recipe.name, task_class, recipe, score.points, score.hits))
            problems += [f"{recipe.name}: {problem}" for problem in score.problems]
    return Classification(sorted(candidates, key=lambda each: (-each.score, each.recipe)), problems)


def _describe(recipe: Path, origin: RecipeOrigin, shadowed: bool) -> RecipeListing:
    findings: list[Finding] = []
    task_class, workflow, _ = load(recipe, findings)
    description = task_class["description"].text or workflow["description"].text or ""
    problem = next((f"{each.span.file.name}:{each.span.line}: {each.message}" for each in findings), None)
    parameters = {} if workflow["parameters"].faulty else workflow["parameters"].raw or {}
    return RecipeListing(
        recipe.name, origin, str(recipe), shadowed, task_class["name"].text, description.strip(), problem, parameters
    )


def _recipes(home: Path, problems: list[str]) -> list[Path]:
    named: dict[str, Path] = {}
    for folder in search_folders(home):
        try:
            for recipe in filter(is_recipe, sorted(folder.iterdir()) if folder.is_dir() else ()):
                named.setdefault(recipe.name, recipe)
        except OSError as error:
            problems.append(f"{folder} is left out: {error.strerror}")
    for name in sorted({recipe.name for recipe in packaged_recipes()} - named.keys()):
        try:
            if packaged := find_packaged(name):
                named[name] = packaged
        except MiniOrkError as error:
            problems.append(f"{name} is left out: {error.message}")
    return list(named.values())


def _declared(recipe: Path) -> tuple[str, Matches]:
    data = load_checked(recipe / "task_class.yaml", "task_class").data
    return data["name"], Matches(*(data.get("matches", {}).get(key, ()) for key in Matches._fields))
