"""`mini-ork scheduler`."""

import signal
from pathlib import Path

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import echo_json, json_option, printable
from mini_ork.cli.progress import Lines
from mini_ork.cli.run_cmd import placement_option, usd
from mini_ork.context import RunContext
from mini_ork.operations.epics_placement import LocalPlacement
from mini_ork.scheduler import Scheduler
from mini_ork.state.db import Store
from mini_ork.state.epics import Status, counts
from mini_ork.state.home import private_folder


@click.command(epilog="Example: mini-ork scheduler --jobs 4 --until-idle")
@click.option("--jobs", type=click.IntRange(min=1), default=2, show_default=True, help="How many epics run at once.")
@click.option("--until-idle", is_flag=True, help="End once nothing runs and nothing more can start.")
@click.option("--daily-budget", type=usd, metavar="USD|none", help="The day's cap, in place of agents.yaml's.")
@placement_option
@json_option
def scheduler(jobs: int, until_idle: bool, daily_budget: float | None, placement: str | None, as_json: bool) -> int:
    """Run the epics that are ready, until it is stopped.

    Stopping it leaves their runs going, and the next scheduler adopts them.
    With --until-idle, exits 0 if all are done or cancelled, 1 if any failed or is blocked, and 4 if some still wait.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    context = RunContext.from_env()
    private_folder(context.home, "locks")
    if placement == "temporal":  # Or each epic in turn would fail for the same cause.
        from mini_ork.fleet.submit import connect_fleet

        connect_fleet(context.home, Path.cwd())
    place = LocalPlacement(
        context.home, placement if placement == "temporal" else None
    )  # A run that is away is followed.
    with Store(context.db) as store:
        try:
            Scheduler(store, context.home, place, jobs, daily_budget, _say).run(until_idle=until_idle)
        except KeyboardInterrupt:
            _say("The scheduler has stopped. Runs that had begun go on; `mini-ork stop RUN` stops one.")
            raise
        return _report(counts(store), as_json)


def _say(text: str) -> None:
    Lines().show(printable(text))


def _report(tally: dict[str, int], as_json: bool) -> int:
    if as_json:
        echo_json(tally)
    else:
        click.echo(", ".join(f"{count} {status}" for status, count in tally.items()) or "The queue is empty.")
    if Status.FAILED in tally or Status.BLOCKED in tally:
        return 1
    return 4 if set(tally) - {Status.DONE, Status.CANCELLED} else 0


register_command(scheduler)
