"""`mini-ork compile`."""

import os

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.findings import allow_empty_option, present, style_option
from mini_ork.cli.output import printable
from mini_ork.context import RunContext
from mini_ork.operations.compile import checker_advice, compile_module
from mini_ork.operations.recipes import discover
from mini_ork.wording import counted


@click.command("compile", epilog="Example: mini-ork compile --check")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--check", is_flag=True, help="Write nothing; fail if a run.py is missing, stale or edited.")
@style_option
@allow_empty_option
def compile_recipes(paths: tuple[str, ...], check: bool, style: str, allow_empty: bool) -> int:
    """Compile recipes to run.py, beside their YAML.

    A PATH is a recipe, a folder of recipes or any file inside one. With none, the project's recipes are compiled.
    """
    home = RunContext.from_env().home
    results = [compile_module(folder, home, check=check) for folder in discover(paths, home, allow_empty=allow_empty)]
    for result in results:
        if result.written:
            click.echo(printable(f"wrote {os.path.relpath(result.module)}"), err=style != "text")
    if any(result.written for result in results) and (advice := checker_advice()):
        click.echo(advice, err=True)
    findings = [finding for result in results for finding in result.findings]
    return present(lambda: findings, style=style, scope=counted(len(results), "recipe"))


register_command(compile_recipes)
