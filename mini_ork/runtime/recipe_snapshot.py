"""The snapshot of a recipe that a run keeps to, whatever happens to the original.

A snapshot is named by its digest, the pin. The recipes that `subgraph` nodes name are snapshotted with their parent,
whose snapshot lists their pins.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.folders import Folder, private_folder
from mini_ork.runtime.recipe_modules import load_plan, require_fresh
from mini_ork.workflow.narrowing import as_child, narrowed
from mini_ork.workflow.plan import MODULE, Plan

MAX_FILES = 20_000
MAX_BYTES = 256 * 1024 * 1024
_LEFT_OUT = frozenset({"__pycache__", "node_modules", "venv"})
Contents = dict[str, tuple[bytes, int]]  # By path: the bytes, and the owner's execute bit.
MAX_DEPTH = 5
_LIST = "mini-ork-children.json"
PlanFor = Callable[[Path, Path], Plan]  # From a recipe's folder and the home.


class Child(NamedTuple):
    recipe_dir: str
    pin: str


def pinned_folder(home: Path, pin: str) -> Path:
    return home / "plans" / pin


def read_recipe(recipe: Path, home: Path, module: Path | None = None) -> Contents:
    """The files of a recipe. `module` replaces its own run.py."""
    files = {**dict(_files(recipe, home)), **({MODULE: module} if module else {})}
    sizes = sum(file.stat().st_size for file in files.values())
    if len(files) > MAX_FILES or sizes > MAX_BYTES:
        limit = f"{MAX_FILES:,} files or {MAX_BYTES >> 20} MiB"
        raise MiniOrkError(f"the recipe {recipe} holds more than {limit}", "give the recipe a folder of its own")
    return {name: (file.read_bytes(), file.stat().st_mode & 0o100) for name, file in sorted(files.items())}


def digest_of(contents: Contents) -> str:
    listing = [(name, hashlib.sha256(data).hexdigest(), mode) for name, (data, mode) in contents.items()]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:24]


def pin_recipe(recipe: Path, module: Path, home: Path) -> str:
    return pin_contents(read_recipe(recipe, home, module), home)


def pin_contents(contents: Contents, home: Path) -> str:
    pin = digest_of(contents)
    if not (folder := private_folder(home, "plans") / pin).is_dir():
        _write(contents, folder)
    elif not is_intact(home, pin):
        _repair(contents, folder)
    return pin


def is_intact(home: Path, pin: str) -> bool:
    return digest_of(read_recipe(pinned_folder(home, pin), home)) == pin


def compiled_plan(recipe: Path, home: Path) -> Plan:
    if not (recipe / MODULE).is_file():
        raise MiniOrkError(f"the recipe {recipe} has no {MODULE}", f"run `mini-ork compile {recipe}`")
    plan = load_plan(recipe / MODULE)
    require_fresh(plan, recipe)
    return plan


def pin_family(plan: Plan, recipe: Path, home: Path, plan_for: PlanFor, depth: int = 0) -> str:
    """Snapshot a recipe and its child recipes. The pin changes whenever that of a child does."""
    pin = pin_recipe(recipe, Path(plan.module), home)
    names = sorted({node.recipe for node in plan.nodes if node.runs_child and node.recipe})
    if not names and not depth:
        return pin
    from shutil import copytree
    from tempfile import TemporaryDirectory

    children = {name: _pin_child(name, recipe, home, plan_for, depth + 1) for name in names}
    with TemporaryDirectory(prefix="mini-ork-") as scratch:
        draft = Path(copytree(pinned_folder(home, pin), Path(scratch, "recipe")))
        (draft / _LIST).write_text(json.dumps(children), encoding="utf-8")
        if depth:
            (draft / MODULE).write_bytes(narrowed((draft / MODULE).read_bytes(), as_child))
        return pin_recipe(draft, draft / MODULE, home)


def pinned_children(pinned: Path) -> dict[str, Child]:
    if not (pinned / _LIST).is_file():
        return {}
    return {name: Child(*each) for name, each in json.loads((pinned / _LIST).read_bytes()).items()}


def _repair(contents: Contents, folder: Path) -> None:
    """Rewrite a damaged snapshot file by file, since other runs may be using the folder."""
    for name, (data, executable) in contents.items():
        Folder(folder, 0o600 | executable).write(name, data)


def _files(recipe: Path, home: Path) -> Iterator[tuple[str, Path]]:
    seen = {home.resolve()}
    for parent, folders, names in os.walk(recipe, followlinks=True):
        here = Path(parent)
        seen.add(here.resolve())
        kept = (name for name in folders if name not in _LEFT_OUT and not name.startswith("."))
        folders[:] = [name for name in kept if (here / name).resolve() not in seen]
        for file in (here / name for name in names if not name.startswith(".env")):
            if file.is_file():
                yield file.relative_to(recipe).as_posix(), file


def _write(contents: Contents, folder: Path) -> None:
    draft = folder.with_name(f".{folder.name}-{os.urandom(4).hex()}")
    try:
        for name, (data, executable) in contents.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
            (draft / name).chmod(0o600 | executable)
        draft.rename(folder)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        if not folder.is_dir():  # Otherwise another run pinned the same recipe first.
            raise


def _pin_child(name: str, parent: Path, home: Path, plan_for: PlanFor, depth: int) -> Child:
    from mini_ork.config.recipes import find_child

    if depth > MAX_DEPTH:
        message = f'the child recipe "{name}" of {parent.name} lies more than {MAX_DEPTH} subgraphs deep'
        raise MiniOrkError(message, "nest fewer recipes; to repeat work, use a recursive edge")
    if (recipe := find_child(name, parent, home)) is None:
        fix = "put it beside that recipe, in ./recipes or in the home's recipes"
        raise MiniOrkError(f'the child recipe "{name}" of {parent.name} is not there', fix)
    return Child(str(recipe), pin_family(plan_for(recipe, home), recipe, home, plan_for, depth))
