"""`mini-ork diff`."""

import sys

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import echo_json, echo_table, json_option, opened, printable, run_argument
from mini_ork.operations.inspecting.changes import changed_files, run_patch


@click.command(epilog="Example: mini-ork diff last | git apply")
@run_argument
@click.option("--stat", is_flag=True, help="Count the lines changed in each file.")
@json_option
def diff(run: str, stat: bool, as_json: bool) -> int:
    """Print a run's change as a patch, accepted or not.

    RUN is an id, the start or end of one, or last (the default).
    """
    with opened() as (store, home):
        patch = run_patch(store, home, run)
    if as_json:
        text = {} if stat else {"patch": patch.decode(errors="surrogateescape")}
        return echo_json({"files": [file._asdict() for file in changed_files(patch)], **text})
    if not patch:
        click.echo("The run has changed no file.", err=True)
    elif stat:
        rows = [(f.path, *(("binary", "") if f.added is None else f[1:])) for f in changed_files(patch)]
        echo_table(("file", "added>", "removed>"), rows)
    else:
        click.echo(printable(patch.decode(errors="replace")) if sys.stdout.isatty() else patch, nl=False)
    return 0


register_command(diff)
