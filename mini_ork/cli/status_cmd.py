"""`mini-ork status`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import (
    echo_record,
    echo_table,
    echo_unfollowed,
    gist,
    json_option,
    limit_option,
    moment,
    opened,
)
from mini_ork.operations.inspecting.runs import RunSummary, list_runs, run_detail
from mini_ork.state.inbox import page_of_items
from mini_ork.wording import dollars
from mini_ork.workflow.outcome import RunStatus


@click.command(epilog="Example: mini-ork status --only blocked")
@click.argument("run", required=False)
@click.option("--only", type=click.Choice([each.value for each in RunStatus]), help="List runs with this status.")
@click.option("--before", metavar="RUN", help="List runs older than this one.")
@limit_option
@json_option
def status(run: str | None, only: str | None, before: str | None, limit: int, as_json: bool) -> int:
    """List runs, newest first."""
    with opened() as (store, home):
        runs = [run_detail(store, home, run).run] if run else list_runs(store, home, limit, only, before)
        waiting = page_of_items(store, 1)
    if as_json:
        return echo_record(runs)
    heads = ("run", "status", "verdict", "recipe", "started", "cost>", "title")
    echo_table(heads, [_cells(each) for each in runs], "No such runs." if only or before else "No runs yet.")
    if waiting:
        click.echo("\nA run waits for your answer: see `mini-ork inbox`.")
    return echo_unfollowed(runs[0].run_id if run else None)


def _cells(run: RunSummary) -> tuple[str, ...]:
    spent = dollars(run.cost_usd)
    return run.run_id, run.status, run.verdict or "-", run.recipe, moment(run.created_at), spent, gist(run.title, 40)


register_command(status)
