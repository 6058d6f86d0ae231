"""`mini-ork recipes`."""

import json

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import gist, printable
from mini_ork.context import RunContext
from mini_ork.operations.catalog import RecipeListing, list_recipes


@click.command(epilog="Example: mini-ork recipes --json")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def recipes(as_json: bool) -> int:
    """List the recipes that can be run by name.

    A name is looked for in ./recipes, then in the home, then among the shipped ones. The first shadows the others.
    """
    listed = list_recipes(RunContext.from_env().home)
    click.echo(json.dumps([each._asdict() for each in listed], indent=2) if as_json else printable(_table(listed)))
    return 0


def _table(listed: list[RecipeListing]) -> str:
    rows = [("NAME", "ORIGIN", "CLASS", "DESCRIPTION"), *map(_row, listed)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _row(recipe: RecipeListing) -> tuple[str, str, str, str]:
    origin = f"{recipe.origin} (shadowed)" if recipe.shadowed else recipe.origin
    about = f"broken: {recipe.problem}" if recipe.problem else recipe.description
    return gist(recipe.name, 255), origin, gist(recipe.task_class or "-"), gist(about)


register_command(recipes)
