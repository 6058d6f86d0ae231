"""`mini-ork classify`."""

from typing import Any

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.kickoffs import message_option, split_kickoff
from mini_ork.cli.output import echo_json, echo_table, json_option, printable
from mini_ork.context import RunContext
from mini_ork.operations import catalog
from mini_ork.operations.catalog import Classification, ScoredRecipe


@click.command(epilog='Example: mini-ork classify -m "Export crashes on an empty table"')
@click.argument("words", nargs=-1, metavar="KICKOFF")
@message_option
@json_option
def classify(words: tuple[str, ...], message: str | None, as_json: bool) -> int:
    """Show which recipe a kickoff calls for, and why.

    It calls no model. Exits 0 when one recipe leads, and 1 on a tie or no match.
    """
    extra, kickoff = split_kickoff(words, message)
    if extra:
        raise click.UsageError("Give one kickoff.")
    found = catalog.classify(kickoff, RunContext.from_env().home)
    if as_json:
        echo_json(_as_json(found))
    else:
        _show(found)
    return 0 if found.chosen else 1


def _as_json(found: Classification) -> dict[str, Any]:
    return {
        "recipe": found.chosen and found.chosen.recipe,
        "task_class": found.chosen and found.chosen.task_class,
        "outcome": "chosen" if found.chosen else "tie" if found.leaders else "no_match",
        "candidates": list(map(_candidate, found.candidates)),
        "problems": found.problems,
    }


def _candidate(each: ScoredRecipe) -> dict[str, Any]:
    return {**each._asdict(), "path": str(each.path), "hits": [hit._asdict() for hit in each.hits]}


def _show(found: Classification) -> None:
    for problem in found.problems:
        click.echo(printable(f"warning: {problem}"), err=True)
    names = ", ".join(each.recipe for each in found.leaders)
    click.echo(printable(f"{'Chosen' if found.chosen else 'A tie'}: {names}\n") if names else "No recipe matches.\n")
    echo_table(("RECIPE", "SCORE>", "WHY"), [(each.recipe, each.score, each.why) for each in found.candidates])


register_command(classify)
