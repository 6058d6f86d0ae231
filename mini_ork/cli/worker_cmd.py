"""`mini-ork worker`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.progress import Lines
from mini_ork.cli.run_cmd import sandbox_option
from mini_ork.context import RunContext


@click.command(epilog="Example: mini-ork worker --jobs 4")
@click.option("--jobs", type=click.IntRange(min=1), default=2, show_default=True, help="How many runs at once.")
@sandbox_option
def worker(jobs: int, sandbox: str | None) -> int:
    """Drive runs from a Temporal task queue, until it is stopped.

    Start it in a clone of the project, with its own lanes and keys. config/fleet.yaml names the server and the remote.
    It runs the register.py and setup commands of whoever can push to that remote.
    """
    import asyncio

    from mini_ork.fleet.dispatcher import load_settings, require_temporal

    require_temporal()
    from mini_ork.fleet.temporal import FleetWorker

    context = RunContext.from_env()
    asyncio.run(FleetWorker(context, load_settings(context.home), sandbox or "auto", Lines().show).serve(jobs))
    return 0


register_command(worker)
