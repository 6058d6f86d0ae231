"""`mini-ork cost`."""

import time

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.tables import echo_json, echo_table, json_option
from mini_ork.cli.text import dollars
from mini_ork.context import RunContext
from mini_ork.state.costs import GROUPINGS, Total, totals
from mini_ork.state.db import open_to_read
from mini_ork.state.runs import find_run


@click.command(epilog="Example: mini-ork cost --by lane --days 7")
@click.argument("run", required=False)
@click.option("--by", type=click.Choice(GROUPINGS), help="What a row stands for.  [default: run, or node for a RUN]")
@click.option("--days", type=click.IntRange(min=1), default=30, show_default=True, help="How far back to look.")
@json_option
def cost(run: str | None, by: str | None, days: int, as_json: bool) -> int:
    """Report tokens and spend by run, node, lane or day."""
    by = by or ("node" if run else "run")
    with open_to_read(RunContext.from_env().db) as store:
        rows = totals(store, by, time.time() - days * 86400, run and find_run(store, run).id)
    total = (
        Total("total", *(sum(filter(None, column)) for column in list(zip(*rows, strict=True))[1:])) if rows else None
    )
    if as_json:
        known = 0.0 if total is None else None if total.unpriced else total.cost_usd
        return echo_json({"by": by, "cost_usd": known, "rows": [row._asdict() for row in rows]})
    heads = (by, "calls>", "failed>", "tokens in>", "tokens out>", "cost>", "")
    return echo_table(heads, [_cells(row) for row in (*rows, total) if row], "No model has been called.")


def _cells(row: Total) -> tuple[object, ...]:
    remarks = [f"{count} {word}" for word, count in (("unpriced", row.unpriced), ("estimated", row.estimated)) if count]
    amount = "unknown" if row.unpriced == row.calls else "at least " * bool(row.unpriced) + dollars(row.cost_usd)
    return (
        row.name,
        row.calls,
        row.failed,
        f"{row.input_tokens:,}",
        f"{row.output_tokens:,}",
        amount,
        ", ".join(remarks),
    )


register_command(cost)
