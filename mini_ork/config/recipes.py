"""Where recipes are looked for. The compiler checks a child recipe, and a run binds it, with the same look-up."""

from os.path import isfile
from pathlib import Path

from mini_ork import resources

_FILES = [f"{stem}.{suffix}" for stem in ("task_class", "workflow", "artifact_contract") for suffix in ("yaml", "yml")]


def is_recipe(folder: Path) -> bool:
    """Any one of the files is enough, so that a recipe that lacks the others is reported rather than passed over."""
    return any(isfile(folder / name) for name in _FILES)  # noqa: PTH113 - Path.is_file raises on a long name.


def recipes_in(folder: Path) -> list[Path]:
    return sorted(filter(is_recipe, folder.iterdir())) if folder.is_dir() else []


def project_folders(home: Path | None) -> list[Path]:
    """./recipes, the one beside the home when that lies above, and the home's own."""
    beside = [home.parent] if home and Path.cwd().is_relative_to(home.parent) else []
    return [folder / "recipes" for folder in dict.fromkeys([Path.cwd(), *beside, *([home] if home else [])])]


def search_folders(home: Path | None) -> list[Path]:
    return [*project_folders(home), resources.RECIPES]


def child_folders(parent: Path, home: Path | None) -> list[Path]:
    return [parent.resolve().parent, *search_folders(home)]


def find_child(name: str, parent: Path, home: Path | None) -> Path | None:
    """The recipe that a subgraph node of the recipe in `parent` means. A name is a folder's, never a path."""
    if Path(name).name != name or name in ("", ".."):
        return None
    candidates = (folder / name for folder in child_folders(parent, home))
    return next((found.resolve() for found in candidates if is_recipe(found)), None)
