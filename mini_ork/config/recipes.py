"""Where recipes are looked for. The compiler checks a child recipe, and a run binds it, with the same look-up."""

from os.path import isfile
from pathlib import Path

from mini_ork import resources
from mini_ork.context import current_folder
from mini_ork.errors import MiniOrkError

_FILES = [f"{stem}.{suffix}" for stem in ("task_class", "workflow", "artifact_contract") for suffix in ("yaml", "yml")]


def is_recipe(folder: Path) -> bool:
    """Any one of the files is enough, so that a recipe that lacks the others is reported rather than passed over."""
    return any(isfile(folder / name) for name in _FILES)  # noqa: PTH113 - Path.is_file raises on a long name.


def recipes_in(folder: Path) -> list[Path]:
    return sorted(filter(is_recipe, folder.iterdir())) if folder.is_dir() else []


def project_folders(home: Path | None) -> list[Path]:
    """./recipes, the one beside the home when that lies above, and the home's own."""
    beside = [home.parent] if home and current_folder().is_relative_to(home.parent) else []
    return [folder / "recipes" for folder in dict.fromkeys([current_folder(), *beside, *([home] if home else [])])]


def search_folders(home: Path | None) -> list[Path]:
    return [*project_folders(home), resources.RECIPES]


def packaged_recipes() -> dict[Path, str]:
    """The recipes of installed packages, each with its package. Reading their metadata is slow, so ask this last."""
    from mini_ork.config.recipe_packages import recipe_packages

    return {recipe: each.name for each in recipe_packages() if each.folder for recipe in recipes_in(each.folder)}


def find_packaged(name: str) -> Path | None:
    offers = {recipe: package for recipe, package in packaged_recipes().items() if recipe.name == name}
    if len(offers) > 1:  # The order of installation must not choose whose code runs.
        message = f'the recipe "{name}" is offered by {" and by ".join(offers.values())}'
        raise MiniOrkError(message, f"keep one package, or copy one to ./recipes: {', '.join(map(str, offers))}")
    return next(iter(offers), None)


def recipe_names(folders: list[Path]) -> set[str]:
    """The names of the recipes in these folders and in installed packages."""
    return {recipe.name for recipes in (*map(recipes_in, folders), packaged_recipes()) for recipe in recipes}


def child_folders(parent: Path, home: Path | None) -> list[Path]:
    return [parent.resolve().parent, *search_folders(home)]


def find_child(name: str, parent: Path, home: Path | None) -> Path | None:
    """The recipe that a subgraph node of the recipe in `parent` means. A name is a folder's, never a path."""
    if Path(name).name != name or name in ("", ".."):
        return None
    candidates = (folder / name for folder in child_folders(parent, home))
    try:
        return next((found.resolve() for found in candidates if is_recipe(found)), None) or find_packaged(name)
    except MiniOrkError:  # Two packages offer it, which the compiler reports.
        return None
