"""`mini-ork cost`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import echo_json, echo_table, json_option, limit_option, opened
from mini_ork.state.costs import GROUPINGS, Total, sum_of, totals, totals_by_run, totals_in_run
from mini_ork.state.runs import find_run
from mini_ork.wording import dollars


@click.command(epilog="Example: mini-ork cost --by lane --days 7")
@click.argument("run", required=False)
@click.option("--by", type=click.Choice(GROUPINGS), help="What a row stands for.  [default: run, or node for a RUN]")
@click.option("--days", type=click.IntRange(1, 36_600), default=30, show_default=True, help="Days, today among them.")
@limit_option
@json_option
def cost(run: str | None, by: str | None, days: int, limit: int, as_json: bool) -> int:
    """Report tokens and spend by run, node, lane, recipe or day.

    By run, the latest are listed, and the total is of all.
    """
    by = by or ("node" if run else "run")
    with opened() as (store, _):
        if run:
            total = sum_of(rows := totals_in_run(store, by, find_run(store, run)))
        else:
            rows = totals_by_run(store, days, limit) if by == "run" else totals(store, by, days)
            total = sum_of(totals(store, "day", days))
    if as_json:
        known = None if total.unpriced else float(total.cost_usd or 0)
        return echo_json({"by": by, "cost_usd": known, "rows": [row._asdict() for row in rows]})
    if total.calls > sum_of(rows).calls:
        total = total._replace(name="total, with earlier runs")
    heads = (by, "calls>", "failed>", "tokens in>", "tokens out>", "cost>", "")
    return echo_table(heads, [_cells(row) for row in (*rows, total) if rows], "No model has been called.")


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
