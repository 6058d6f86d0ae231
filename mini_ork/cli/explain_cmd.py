"""`mini-ork explain`."""

import json
from collections.abc import Callable

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import printable
from mini_ork.context import RunContext
from mini_ork.operations.explain import Explanation, explain_recipe, render_mermaid, render_text
from mini_ork.operations.recipes import find_recipe

_STYLES: dict[str, Callable[[Explanation], str]] = {
    "text": render_text,
    "json": lambda told: json.dumps(told.to_json(), indent=2),
    "mermaid": render_mermaid,
}


@click.command(epilog="Example: mini-ork explain code-fix --format mermaid")
@click.argument("recipe")
@click.option("--format", "style", type=click.Choice(list(_STYLES)), default="text", help="How to print it.")
def explain(recipe: str, style: str) -> int:
    """Show a recipe's order, gates, failure routes and worst case.

    RECIPE is a name or a path. Nothing is run.
    """
    home = RunContext.from_env().home
    click.echo(printable(_STYLES[style](explain_recipe(find_recipe(recipe, home), home))))
    return 0


register_command(explain)
