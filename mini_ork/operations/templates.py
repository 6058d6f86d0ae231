"""`mini-ork new` and `demo`: create a recipe, or a small repository with a bug to fix, from shipped files."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from mini_ork import resources
from mini_ork.compiler.pipeline import compile_recipe
from mini_ork.config.findings import quote
from mini_ork.context import HOME_NAME
from mini_ork.errors import MiniOrkError
from mini_ork.vcs.repository import create_repository
from mini_ork.workflow.plan import MODULE

_STARTER = resources.TEMPLATES / "new"
_NAME = re.compile(r"\w([\w .-]{0,58}\w)?")
_SCHEMAS = ("task_class", "workflow", "artifact_contract", "verifier", "scenario")


class Demo(NamedTuple):
    project: Path
    home: Path
    module: Path
    kickoff: Path


def new_recipe(name: str, recipes: Path, home: Path) -> Path:
    """Create and compile a recipe in a new folder under `recipes`. No existing file is changed."""
    if not _NAME.fullmatch(name):
        fix = "use up to 60 letters and digits, with - _ . or spaces between them, such as lint-fix"
        raise MiniOrkError(f"{quote(name)} cannot be the name of a recipe", fix)
    folder = recipes / name
    if folder.exists():
        raise MiniOrkError(f"{folder} already exists", "choose another name")
    try:
        _copy_schemas(recipes / ".schemas")
        _fill(folder, re.sub(r"\W+", "_", name), home)
    except OSError as error:
        raise MiniOrkError(f"cannot create {error.filename}: {error.strerror}", "check that path") from error
    return folder


def set_up_demo(folder: Path | None) -> Demo:
    project = (folder or Path(tempfile.mkdtemp(prefix="mini-ork-demo-"))).resolve()
    if project.exists() and any(project.iterdir()):
        raise MiniOrkError(f"{project} is not empty", "name a new folder, or none")
    source = min(resources.RECIPES.glob("*/demo"))
    recipe, home = project / "recipes" / source.parent.name, project / HOME_NAME
    for origin, target in (
        (source / "project", project),
        (source / "config", home / "config"),
        (source.parent, recipe),
    ):
        _copy(origin, target)
    (recipe / MODULE).write_text(compile_recipe(recipe, home), encoding="utf-8")
    create_repository(project, "Pack orders into boxes")
    return Demo(project, home, recipe / MODULE, project / "kickoff.md")


def _copy_schemas(target: Path) -> None:
    """Copy the schemas next to the recipes, so that every teammate's editor finds them offline."""
    target.mkdir(parents=True, exist_ok=True)
    for file in (f"{name}.schema.json" for name in _SCHEMAS):
        if not (target / file).exists():
            shutil.copyfile(resources.SCHEMAS / file, target / file)


def _fill(folder: Path, task_class: str, home: Path) -> None:
    folder.mkdir()
    try:
        for source in filter(Path.is_file, _STARTER.rglob("*")):
            file = folder / source.relative_to(_STARTER)
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(source.read_bytes().replace(b"__CLASS__", task_class.encode()))
        (folder / MODULE).write_bytes(compile_recipe(folder, home).encode())
    except BaseException:
        shutil.rmtree(folder)  # Half a recipe would stand in the way of the next try.
        raise


def _copy(origin: Path, target: Path) -> None:
    ignore = shutil.ignore_patterns("demo", "__pycache__")
    shutil.copytree(origin, target, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True)
