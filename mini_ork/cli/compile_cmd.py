"""`mini-ork compile`."""

import os

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.validate_cmd import report
from mini_ork.config.findings import has_errors
from mini_ork.context import RunContext
from mini_ork.operations.compiling import compile_module
from mini_ork.operations.recipes import discover


@click.command("compile")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--check", is_flag=True, help="Write nothing; fail if a run.py is missing, stale or edited.")
def compile_recipes(paths: tuple[str, ...], check: bool) -> int:
    """Compile recipes to run.py, beside their YAML.

    A PATH is a recipe, a folder of recipes or any file inside one. With none, the project's recipes are compiled.
    """
    home = RunContext.from_env().home
    results = [compile_module(folder, home, check=check) for folder in discover(paths, home)]
    for result in results:
        if result.written:
            click.echo(f"wrote {os.path.relpath(result.module)}")
    findings = list(dict.fromkeys(finding for result in results for finding in result.findings))
    report(findings, len(results))
    return int(has_errors(findings))


register_command(compile_recipes)
