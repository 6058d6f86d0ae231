"""Check the form that starts a run, so that a refusal speaks of its fields and not of a command's files and options."""

from pathlib import Path
from typing import Any

from mini_ork.compiler.pipeline import analyse
from mini_ork.config.findings import FindingsError
from mini_ork.config.kickoff import parse_kickoff
from mini_ork.config.parameters import Unparsed, check_values
from mini_ork.errors import MiniOrkError


def check_start(home: Path, recipe: Path, kickoff: str, typed: dict[str, str]) -> dict[str, Any]:
    """The values of the parameters that were typed. Each is read as `--set` reads it."""
    analysis = analyse(recipe, home)
    if analysis.lowered is None:
        first = next(each for each in analysis.findings if each.severity == "error")
        place = f"{first.span.file.name}, line {first.span.line}"
        raise MiniOrkError(f"the recipe {recipe.name} cannot run: {first.message} ({place})", first.fix)
    schemas = analysis.lowered.plan.parameters
    try:
        task = parse_kickoff(kickoff, Path("kickoff"))
    except FindingsError as error:
        raise MiniOrkError(f"line {error.findings[0].span.line} of the kickoff: {error.message}", error.fix) from error
    if not (task.body.strip() or schemas):
        raise MiniOrkError("the kickoff is empty", "say what the run should do")
    given = {**task.parameters, **{name: Unparsed(text) for name, text in typed.items()}}
    try:
        values = check_values(schemas, given, recipe.name)
    except MiniOrkError as error:
        raise MiniOrkError(error.message) from error
    return {name: values[name] for name in typed}
