"""Set up the demo: a small repository with a real bug, a shipped recipe compiled in it, and a scripted lane."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from mini_ork import resources
from mini_ork.compiler.pipeline import compile_recipe
from mini_ork.context import HOME_NAME
from mini_ork.errors import MiniOrkError
from mini_ork.vcs.git import git
from mini_ork.workflow.plan import MODULE

_IDENTITY = ("-c", "user.name=mini-ork", "-c", "user.email=mini-ork@localhost")


class Demo(NamedTuple):
    project: Path
    home: Path
    module: Path
    kickoff: Path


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
    git(project, "init", "--quiet", "--initial-branch=main")
    git(project, "add", "--all", "--force")
    git(project, *_IDENTITY, "commit", "--no-gpg-sign", "--quiet", "--message=Pack orders into boxes")
    return Demo(project, home, recipe / MODULE, project / "kickoff.md")


def _copy(origin: Path, target: Path) -> None:
    ignore = shutil.ignore_patterns("demo", "__pycache__")
    shutil.copytree(origin, target, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True)
