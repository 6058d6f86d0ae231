"""`mini-ork new`."""

import shlex
from pathlib import Path

import click

from mini_ork.cli.commands import register_command
from mini_ork.context import RunContext
from mini_ork.operations.compile import checker_advice
from mini_ork.operations.templates import new_recipe


@click.command(epilog="Example: mini-ork new lint-fix")
@click.argument("name")
def new(name: str) -> int:
    """Start a recipe: lint, agent fix, format, test.

    It is written to recipes/NAME, compiled, with scenarios. The schemas for editors go to recipes/.schemas.
    """
    folder = new_recipe(name, Path("recipes"), RunContext.from_env().home)
    click.echo(f"Created {folder}. Its commands are in workflow.yaml and verifiers/. Next:\n")
    click.echo(f"  mini-ork test {shlex.quote(str(folder))}")
    click.echo(f'  mini-ork run {shlex.quote(name)} -m "Fix the lint"')
    if advice := checker_advice():
        click.echo(f"\n{advice}", err=True)
    return 0


register_command(new)
