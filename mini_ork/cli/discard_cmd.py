"""`mini-ork discard`."""

import sys

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import printable
from mini_ork.operations.discard import WouldLoseWork, discard


@click.command("discard", epilog="Example: mini-ork discard last")
@click.argument("run")
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if the only copy of a patch, document or edit goes.")
def command(run: str, yes: bool) -> int:
    """Remove a run with its worktree, branch and evidence.

    Its children go too. What it cost stays in the ledger.
    """
    gone = discard(run, confirm=lambda warning: _confirm(warning, yes))
    children = f", with {', '.join(gone.children)}" if gone.children else ""
    click.echo(printable("\n".join([f"Discarded run {gone.run_id}{children}.", *(f"Kept {it}." for it in gone.kept)])))
    return 0


def _confirm(warning: WouldLoseWork, yes: bool) -> bool:
    if yes:
        click.echo(printable(f"warning: {warning.message}"), err=True)
        return True
    at_terminal = sys.stdin.isatty() and sys.stderr.isatty()
    return at_terminal and click.confirm(printable(f"{warning.message}\nDiscard it?"), err=True)


register_command(command)
