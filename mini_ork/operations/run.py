"""Start, plan and resume runs of a recipe, compiling it first."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.document import parse_document
from mini_ork.config.kickoff import Kickoff, stored_kickoff
from mini_ork.errors import MiniOrkError
from mini_ork.events import Event
from mini_ork.folders import Folder, private_folder
from mini_ork.planning.validation import ORIGIN, as_text
from mini_ork.runtime import Options, Plan, RunResult, execute
from mini_ork.runtime.options import context_for, open_existing
from mini_ork.runtime.outputs import is_json
from mini_ork.runtime.placement import LOCAL, RunPlacement
from mini_ork.runtime.planned import require_planner
from mini_ork.runtime.recipe_modules import load_plan
from mini_ork.runtime.reopen import Again, resume
from mini_ork.state.evidence import Evidence
from mini_ork.state.runs import find_run
from mini_ork.workflow.plan import MODULE, Output


class Planned(NamedTuple):
    result: RunResult
    file: Path | None = None  # None if the run stopped before it had a plan.
    text: str = ""
    is_json: bool = True


class PlanOrigin(NamedTuple):
    recipe: str
    kickoff: Kickoff


def run_recipe(name: str | None, kickoff: Kickoff, options: Options, placement: RunPlacement = LOCAL) -> RunResult:
    recipe = choose_recipe(name, kickoff, options)
    plan = plan_for(recipe, context_for(options).home)
    return execute(plan, kickoff, options._replace(recipe_dir=recipe), plan_for, placement)


def resume_run(
    run_id: str, options: Options | None = None, again: Again | None = None, placement: RunPlacement = LOCAL
) -> RunResult:
    return resume(run_id, options, again, plan_for, placement)


def make_plan(name: str | None, kickoff: Kickoff, options: Options, file: Path | None = None) -> Planned:
    """Run a recipe as far as its plan, and save the plan to a file that a person can edit."""
    if file and (file.exists() or not file.parent.is_dir()):
        problem = "exists" if file.exists() else "is in no folder that exists"
        raise MiniOrkError(f"{file} {problem}", "name a new file for the plan")
    context = context_for(options)
    recipe = choose_recipe(name, kickoff, options)
    plan = plan_for(recipe, context.home)
    output = require_planner(plan, recipe.name).outputs[0]
    result = execute(plan, kickoff, options._replace(recipe_dir=recipe, plan_only=True), plan_for)
    with open_existing(context) as store:
        row = find_run(store, result.id)
        if (written := Evidence(store, context.home, row.id).text(output.path)) is None:
            return Planned(result)
    file = file or private_folder(context.home, "drafts") / f"{row.id}{Path(output.path).suffix}"
    text = _editable(written, row.id, row.title) if is_json(output) else written
    _save(file, text, result.folder, output)
    return Planned(result, file, text, is_json(output))


def plan_for(recipe: Path, home: Path) -> Plan:
    """Compile the recipe and load its plan. Only freshly emitted text is loaded, never a module edited by hand."""
    from mini_ork.compiler.pipeline import compile_recipe

    source = compile_recipe(recipe, home).encode()
    if Folder(recipe.resolve()).read(MODULE) == source:
        return load_plan(recipe / MODULE)
    cache, name = private_folder(home, "cache"), f"{hashlib.sha256(source).hexdigest()[:24]}.py"
    Folder(cache).write(name, source)
    return load_plan(cache / name)


def choose_recipe(name: str | None, kickoff: Kickoff, options: Options) -> Path:
    """The named recipe, or else the one that best fits the kickoff."""
    home = context_for(options).home
    if name is not None:
        from mini_ork.operations.recipes import find_recipe

        return find_recipe(name, home)
    from mini_ork.operations.catalog import classify

    found = classify(kickoff, home)
    for problem in found.problems:
        options.tell(Event("note", text=problem))
    if not (chosen := found.chosen):
        raise found.refusal()
    options.tell(Event("note", text=f"chose the recipe {chosen.recipe} (score {chosen.score}): {chosen.why}"))
    return chosen.path.resolve()


def origin_of(text: str, file: Path, options: Options) -> PlanOrigin | None:
    """The recipe, kickoff and parameters of the run that wrote the plan file, while this home has that run."""
    plan = parse_document(text, file).data if ORIGIN in text else None
    if isinstance(plan, dict) and isinstance(run_id := plan.get(ORIGIN), str):
        with suppress(MiniOrkError), open_existing(context_for(options)) as store:
            row = find_run(store, run_id)
            parameters = json.loads(row.options).get("parameters", {})
            return PlanOrigin(row.recipe_dir, stored_kickoff(row.kickoff)._replace(parameters=parameters))
    return None


def _editable(written: str, run_id: str, title: str) -> str:
    """The plan as editable text. A reply in prose becomes a plan of one step."""
    try:
        plan = json.loads(written)
    except (ValueError, RecursionError):
        plan = {"objective": title, "steps": [written.strip() or title]}
    return as_text({**plan, ORIGIN: run_id} if isinstance(plan, dict) else plan)


def _save(file: Path, text: str, run_dir: Path, output: Output) -> None:
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise MiniOrkError(f"cannot write {file}: {error.strerror}", f"copy it from {run_dir / output.path}") from None
