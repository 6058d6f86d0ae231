"""`mini-ork garden`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.findings import finding_options, present
from mini_ork.cli.output import near, printable
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.operations import prune as leftovers
from mini_ork.operations.garden import check_garden, find_scope
from mini_ork.wording import counted


@click.command(epilog="Example: mini-ork garden --prune")
@finding_options
@click.option("--prune", is_flag=True, help="List, then remove, abandoned worktrees and runs past retention_days.")
@click.option("-y", "--yes", is_flag=True, help="With --prune: also expired runs with rejected patches or documents.")
def garden(paths: tuple[str, ...], strict: bool, fix: bool, style: str, prune: bool, yes: bool) -> int:
    """Find clashes and leftovers across recipes and the home.

    A PATH is a recipe, a folder of recipes or any file inside one. With none, the project's recipes are checked.
    """
    if yes and not prune:
        raise click.UsageError("--yes goes with --prune.")
    context = RunContext.from_env()
    plot = find_scope(paths, context.home)
    failed = prune and not _prune(context, yes)
    scope = counted(len(plot.recipes), "recipe")
    return present(lambda: check_garden(plot, context), strict=strict, fix=fix, style=style, scope=scope) or int(failed)


def _prune(context: RunContext, consent: bool) -> bool:
    """False if something could not be removed, which does not stop the rest."""
    listed = [leftover for leftover in leftovers.find_leftovers(context, consent) if not leftover.stays(consent)]
    for leftover in listed:
        _tell(f"to remove: {near(leftover.path)}: {leftover.what}" + (f"; {leftover.work}" if leftover.work else ""))
    removed = sum(_remove(leftover, context, consent) for leftover in listed)
    _tell(f"removed {removed} of {len(listed)}" if listed else "nothing to remove")
    return removed == len(listed)


def _remove(leftover: leftovers.Leftover, context: RunContext, consent: bool) -> bool:
    try:
        if leftovers.prune(leftover, context, consent):
            return True
        reason = "it changed after it was listed, or its parent run stays"
    except MiniOrkError as error:
        reason = error.message
    _tell(f"kept {near(leftover.path)}: {reason}")
    return False


def _tell(line: str) -> None:
    click.echo(printable(line), err=True)


register_command(garden)
