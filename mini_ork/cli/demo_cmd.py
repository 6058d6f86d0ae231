"""`mini-ork demo`."""

import shlex
from pathlib import Path

import click

from mini_ork.cli.commands import register_command


@click.command("demo", epilog="Example: mini-ork demo")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path | None) -> int:
    """Watch a bug get fixed and verified. Needs no key.

    It works in FOLDER, which must be new or empty, or else in a temporary one.
    """
    from mini_ork.cli.progress import progress
    from mini_ork.cli.results import report
    from mini_ork.operations.templates import set_up_demo
    from mini_ork.runtime import Options, execute
    from mini_ork.runtime.recipe_modules import load_plan

    made = set_up_demo(folder)
    click.echo(f"Made a git repository with a bug in {made.project}")
    click.echo("The lane is scripted: no model is called. The worktree, the tests and the commit are real.\n")
    with progress() as listener:
        options = Options(cwd=made.project, home=made.home, listener=listener, learns=False)
        result = execute(load_plan(made.module), made.kickoff, options)
    click.echo()
    code = report(result, as_json=False)
    click.echo(f"  {'module':<12} {made.module}")
    if result.branch:
        click.echo(f"\nSee the fix: git -C {shlex.quote(str(made.project))} show {result.branch}")
    return code


register_command(demo)
