"""The recipes that `subgraph` nodes name. They are pinned with their parent, whose copy lists theirs."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.runtime.modules import load_plan, require_fresh
from mini_ork.runtime.pinning import pin_recipe, pinned_folder
from mini_ork.workflow.plan import MODULE, Plan, Role

MAX_DEPTH = 5
_LIST = "mini-ork-children.json"
_AS_CHILD = b"\nfrom mini_ork.runtime.children import as_child\n\nPLAN = as_child(PLAN)\n"
PlanFor = Callable[[Path, Path], Plan]  # From a recipe's folder and the home.


class Child(NamedTuple):
    recipe_dir: str
    pin: str


def as_child(plan: Plan) -> Plan:
    """A child ends at `accept`: its publisher and what follows never start, and its files stay in its directory."""
    steps = tuple(step._replace(then=()) if step.role is Role.ACCEPT else step for step in plan.steps)
    return plan._replace(steps=steps, contract=plan.contract._replace(path_template="${MINI_ORK_RUN_DIR}/accepted"))


def compiled_plan(recipe: Path, home: Path) -> Plan:
    if not (recipe / MODULE).is_file():
        raise MiniOrkError(f"the recipe {recipe} has no {MODULE}", f"run `mini-ork compile {recipe}`")
    require_fresh(plan := load_plan(recipe / MODULE), recipe)
    return plan


def pin_family(plan: Plan, recipe: Path, home: Path, plan_for: PlanFor, depth: int = 0) -> str:
    """The recipe's pin. It changes whenever that of a child does."""
    pin = pin_recipe(recipe, Path(plan.module), home)
    names = sorted({step.node.recipe or "" for step in plan.steps if step.node and step.node.type == "subgraph"} - {""})
    if not names and not depth:
        return pin
    from shutil import copytree
    from tempfile import TemporaryDirectory

    children = {name: _pin_child(name, recipe, home, plan_for, depth + 1) for name in names}
    with TemporaryDirectory(prefix="mini-ork-") as scratch:
        draft = Path(copytree(pinned_folder(home, pin), Path(scratch, "recipe")))
        (draft / _LIST).write_text(json.dumps(children), encoding="utf-8")
        if depth:
            (draft / MODULE).write_bytes((draft / MODULE).read_bytes() + _AS_CHILD)
        return pin_recipe(draft, draft / MODULE, home)


def pinned_children(pinned: Path) -> dict[str, Child]:
    if not (pinned / _LIST).is_file():
        return {}
    return {name: Child(*each) for name, each in json.loads((pinned / _LIST).read_bytes()).items()}


def _pin_child(name: str, parent: Path, home: Path, plan_for: PlanFor, depth: int) -> Child:
    from mini_ork.config.recipes import find_child

    if depth > MAX_DEPTH:
        message = f'the child recipe "{name}" of {parent.name} lies more than {MAX_DEPTH} subgraphs deep'
        raise MiniOrkError(message, "nest fewer recipes; to repeat work, use a recursive edge")
    if (recipe := find_child(name, parent, home)) is None:
        fix = "put it beside that recipe, in ./recipes or in the home's recipes"
        raise MiniOrkError(f'the child recipe "{name}" of {parent.name} is not there', fix)
    return Child(str(recipe), pin_family(plan_for(recipe, home), recipe, home, plan_for, depth))
