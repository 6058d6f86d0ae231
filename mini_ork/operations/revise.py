"""`mini-ork revise`: start a run on top of delivered work, for one more request.

The earlier work, with its tests, is part of the new run's base. So a test that proved it proves nothing new.
"""

import json
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any

from mini_ork.config.kickoff import Kickoff, stored_kickoff
from mini_ork.config.schema import load_checked
from mini_ork.errors import MiniOrkError
from mini_ork.operations.catalog import RecipeOrigin, classify, list_recipes
from mini_ork.operations.recipes import find_recipe
from mini_ork.operations.run import run_recipe
from mini_ork.runtime import Options, RunResult
from mini_ork.runtime.options import context_for, open_existing, project_folder
from mini_ork.runtime.placement import LOCAL, RunPlacement
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow, find_run, run_by_id
from mini_ork.vcs.branches import runs_on
from mini_ork.vcs.follow_up import Branch, branch_with_change, find_branch
from mini_ork.vcs.repository import find_repository
from mini_ork.workflow.outcome import FINAL, Verdict, status_phrase

EARLIER_REQUEST = "\n## Already done\n\n"  # In a kickoff, it follows the new request.
_ALREADY_DONE = (
    "The request above follows up this one, whose change and tests are in the files already. "
    "Keep that work, except where the request above says otherwise."
)
_NEEDS_PRESERVE = "give --recipe one that has `preserve` among its success_verifiers"


def revise(
    run: str | None,
    request: str,
    options: Options | None = None,
    *,
    recipe: str | None = None,
    same_behaviour: bool = False,
    placement: RunPlacement = LOCAL,
) -> RunResult:
    """Run `request` on the branch that has the work of `run`, or on `options.branch` (of `options.remote`).

    Given only a branch, the earlier run is the latest of this home that has a commit there, if there is one.
    `request` may be a stranger's text: it sets nothing, and its first line is the title. `same_behaviour` must be a
    person's own choice, since it lowers the claim to "nothing broke".
    """
    options = options or Options()
    if not request.strip():
        raise MiniOrkError("the request is empty", 'say what should change, with -m "What to do"')
    earlier, options = _starting_point(run, options)
    history = _history(earlier, options)
    home = context_for(options).home
    if recipe:
        folder = find_recipe(recipe, home)
        if same_behaviour and not _only_preserves(folder):
            raise MiniOrkError(f"the recipe {folder.name} does not check for the same behaviour", _NEEDS_PRESERVE)
    else:
        folder = _preserving_recipe(home) if same_behaviour else _proving_recipe(history, request, home)
    inherited: dict[str, Any] = next((json.loads(each.options) for each in history if each.recipe == folder.name), {})
    parameters = {**inherited.get("parameters", {}), **options.parameters}
    options = options._replace(revises=earlier.id if earlier else None, parameters=parameters)
    return run_recipe(str(folder), _kickoff(request, earlier, same_behaviour), options, placement)


def _history(latest: RunRow | None, options: Options) -> list[RunRow]:
    """The run, then those that it follows up, as far as the home still has them."""
    if not latest:
        return []
    rows = [latest]
    with open_existing(context_for(options)) as store:
        while row := run_by_id(store, json.loads(rows[-1].options).get("revises", "")):
            rows.append(row)
    return rows


def _proving_recipe(history: list[RunRow], request: str, home: Path) -> Path:
    """The latest recipe used, or else the one that fits the request. Neither may lower the claim to "nothing broke"."""
    for row in history:
        folder = find_recipe(row.recipe_dir if Path(row.recipe_dir).is_dir() else row.recipe, home)
        if not _only_preserves(folder):
            return folder
    chosen = classify(_kickoff(request, None, False), home).chosen
    if not chosen or _only_preserves(chosen.path):
        fix = "name a recipe with --recipe, or give --same-behaviour if the request changes no behaviour"
        raise MiniOrkError("it is not clear what would prove this request", fix)
    return chosen.path


def _preserving_recipe(home: Path) -> Path:
    """The first recipe, in the order of the search, whose contract asks for the same behaviour."""
    usable = (each for each in list_recipes(home) if not each.shadowed and not each.problem)
    for listing in sorted(usable, key=lambda each: list(RecipeOrigin).index(each.origin)):
        with suppress(MiniOrkError):  # A broken recipe that nobody named is no reason to stop.
            if _only_preserves(Path(listing.path)):
                return Path(listing.path)
    raise MiniOrkError("no recipe checks for the same behaviour", _NEEDS_PRESERVE)


def _only_preserves(recipe: Path) -> bool:
    """Whether its contract has the `preserve` verifier, under which no test may turn green."""
    contract = load_checked(recipe / "artifact_contract.yaml", "artifact_contract").data
    return any(Path(name).stem == "preserve" for name in contract.get("success_verifiers", ()))


def _starting_point(run: str | None, options: Options) -> tuple[RunRow | None, Options]:
    """The earlier run, and the options with the branch to build on."""
    context = context_for(options)
    if run is None:
        if not options.branch:
            raise MiniOrkError("there is nothing to revise", "name a run or a branch")
        repository = find_repository(project_folder(options))
        _, tip = find_branch(repository, options.branch, options.remote)
        if not context.db.is_file():
            return None, options
        with Store(context.db) as store:
            return next(filter(None, (run_by_id(store, each) for each in runs_on(repository, tip))), None), options
    with open_existing(context) as store:
        row = find_run(store, run)
    if row.parent_id or row.is_verification or not (row.base_commit and row.tree):
        raise MiniOrkError(f"run {row.id} has no change of its own to build on", "name a run that `publish` takes")
    if row.verdict != Verdict.PROVEN or row.status not in FINAL:
        fix = f'give it another round with `mini-ork run --resume {row.id} --note "What to do"`'
        raise MiniOrkError(f"run {row.id} {status_phrase(row.status)}, and only a finished, PROVEN run is revised", fix)
    options = options._replace(cwd=Path(row.project_dir), home=context.home, db=context.db)
    if options.branch:
        return row, options
    repository = find_repository(project_folder(options))
    branch = branch_with_change(repository, row.id, row.base_commit, row.tree, Branch.of(row.options))
    return row, options._replace(branch=branch.name, remote=branch.remote)


def _kickoff(request: str, earlier: RunRow | None, same_behaviour: bool) -> Kickoff:
    """The request under a heading, so that none of it is front matter. The earlier run's limits still hold."""
    request = request.encode(errors="replace").decode().strip()
    text = f"# {request.lstrip('# ')}\n"
    settings: dict[str, object] = {"allow_comments_only": same_behaviour}
    if earlier:
        before = stored_kickoff(earlier.kickoff)
        quoted = textwrap.indent(before.body.strip() or earlier.title, "> ", lambda line: True)
        text += f"{EARLIER_REQUEST}{_ALREADY_DONE}\n\n{quoted}\n"
        settings |= {"scope": before.scope, "test_command": before.test_command, "relations": before.relations}
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items() if value]
    return stored_kickoff(f"---\n{''.join(lines)}---\n{text}" if lines else text)
