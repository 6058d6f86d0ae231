"""`mini-ork stop`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.context import RunContext
from mini_ork.operations.background import stop_run


@click.command(epilog="Example: mini-ork stop last")
@click.argument("run")
def stop(run: str) -> int:
    """Interrupt a run, as Ctrl-C in its terminal would.

    RUN is an id, the start or end of one, or last. Its work is kept, and no scheduler resumes it unasked.
    A run on a worker is stopped there, and brought back.
    """
    run_id = stop_run(RunContext.from_env().home, run)
    click.echo(f"Run {run_id} has stopped. `mini-ork run --resume {run_id}` goes on with it.")
    return 0


register_command(stop)
