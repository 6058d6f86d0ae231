"""Start a recipe by name, compiling it first if its module is absent or stale."""

import hashlib
from pathlib import Path

from mini_ork.config.kickoff import Kickoff
from mini_ork.runtime import Options, Plan, RunResult, execute
from mini_ork.runtime.modules import load_plan
from mini_ork.runtime.options import Event
from mini_ork.runtime.places import context_for
from mini_ork.state.folder import Folder
from mini_ork.state.home import private_folder
from mini_ork.workflow.plan import MODULE


def plan_for(recipe: Path, home: Path) -> Plan:
    """Only text that the compiler has just emitted is ever loaded: a module edited by hand counts as stale."""
    from mini_ork.compiler.pipeline import compile_recipe

    source = compile_recipe(recipe, home).encode()
    if Folder(recipe.resolve()).read(MODULE) == source:
        return load_plan(recipe / MODULE)
    cache, name = private_folder(home, "cache"), f"{hashlib.sha256(source).hexdigest()[:24]}.py"
    Folder(cache).write(name, source)
    return load_plan(cache / name)


def choose_recipe(name: str | None, kickoff: Kickoff, options: Options) -> Path:
    """The one that is named, else the one that the kickoff calls for."""
    home = context_for(options).home
    if name is not None:
        from mini_ork.operations.recipes import find_recipe

        return find_recipe(name, home)
    from mini_ork.operations.classifying import classify

    found = classify(kickoff, home)
    for problem in found.problems:
        options.tell(Event("note", text=problem))
    if not (chosen := found.chosen):
        raise found.refusal()
    options.tell(Event("note", text=f"chose the recipe {chosen.recipe} (score {chosen.score}): {chosen.why}"))
    return chosen.path.resolve()


def run_recipe(name: str | None, kickoff: Kickoff, options: Options) -> RunResult:
    recipe = choose_recipe(name, kickoff, options)
    return execute(plan_for(recipe, context_for(options).home), kickoff, options._replace(recipe_dir=recipe), plan_for)
