"""Find recipes by name or by path."""

from collections.abc import Iterable
from pathlib import Path

from mini_ork.config.recipes import find_packaged, is_recipe, project_folders, recipe_names, recipes_in, search_folders
from mini_ork.context import current_folder
from mini_ork.errors import MiniOrkError
from mini_ork.registry import did_you_mean


def find_recipe(name_or_path: str, home: Path) -> Path:
    """Find a recipe by path, or else by name in ./recipes, in the home, among the shipped ones, then in packages."""
    path, folders = (current_folder() / name_or_path).resolve(), search_folders(home)
    candidates = [path, *(folder / name_or_path for folder in folders)]
    if found := next(filter(is_recipe, candidates), None) or (path.is_file() and _enclosing(path)):
        return found.resolve()
    if packaged := find_packaged(name_or_path):
        return packaged
    raise MiniOrkError(f'no recipe is named "{name_or_path}"', did_you_mean(name_or_path, recipe_names(folders)))


def discover(paths: Iterable[str | Path], home: Path, *, allow_empty: bool = False) -> list[Path]:
    """The recipes that the paths mean, each once. With no path, the project's."""
    found = [recipe for path in paths for recipe in _meant_by(Path(path), home)] or _of_project(home)
    if not found and not allow_empty:
        raise MiniOrkError(f"there is no recipe in ./recipes or {home / 'recipes'}", "give the path of one")
    return list(dict.fromkeys(recipe.resolve() for recipe in found))


def _enclosing(path: Path) -> Path | None:
    return next(filter(is_recipe, (path, *path.parents)), None)


def _meant_by(path: Path, home: Path) -> list[Path]:
    full = path.resolve()
    if is_recipe(full):
        return [full]
    if inside := recipes_in(full) or recipes_in(full / "recipes"):
        return inside
    if not full.exists() and len(path.parts) == 1:
        return [find_recipe(str(path), home)]
    if enclosing := _enclosing(full):  # The file itself may be gone: a commit hook also names deleted files.
        return [enclosing]
    message = f"{path} holds no recipe" if full.exists() else f"{path} does not exist"
    raise MiniOrkError(message, "name a recipe, a folder of recipes, or a file inside one")


def _of_project(home: Path) -> list[Path]:
    if enclosing := _enclosing(current_folder()):
        return [enclosing]
    return [recipe for folder in project_folders(home) for recipe in recipes_in(folder)]
