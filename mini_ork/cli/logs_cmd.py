"""`mini-ork logs`."""

import textwrap
import time

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import duration, echo_record, echo_table, gist, json_option, opened, printable, run_argument
from mini_ork.operations.inspecting.logs import Round, TimelineEvent, node_detail, timeline
from mini_ork.wording import dollars


@click.command(epilog="Example: mini-ork logs last implementer --round 2")
@run_argument
@click.argument("node", required=False)
@click.option("--round", "number", type=click.IntRange(min=1), help="Only this round of the NODE.")
@json_option
def logs(run: str, node: str | None, number: int | None, as_json: bool) -> int:
    """Show a run's events, or a node's prompts, replies and output.

    RUN is an id, the start or end of one, or last (the default).
    """
    if number and not node:
        raise click.UsageError("--round needs a NODE.")
    with opened() as (store, home):
        if not node:
            events = timeline(store, run)
            heads = ("time", "event", "node", "round>", "")
            return echo_record(events) if as_json else echo_table(heads, list(map(_cells, events)), "Nothing has run.")
        detail = node_detail(store, home, run, node, number)
    if as_json:
        return echo_record(detail)
    for each in detail.rounds:
        _echo_round(node, each)
    if not detail.rounds:
        click.echo(printable(f"{node} has no round {number}." if number else f"{node} has not run."))
    return 0


def _cells(event: TimelineEvent) -> tuple[object, ...]:
    clock, words = time.strftime("%H:%M:%S", time.localtime(event.at)), filter(None, (event.reason, event.detail))
    return clock, event.result or event.kind, event.step or "", event.round or "", gist(": ".join(words))


def _echo_round(node: str, each: Round) -> None:
    reason = each.finish_reason if each.finish_reason != each.state else None
    facts = ", ".join(filter(None, (each.state, reason, duration(each.seconds), dollars(each.cost_usd))))
    click.secho(printable(f"{node}, round {each.round}: {facts}"), bold=True)
    _echo_indented(each.detail)
    for file in each.files:
        if file.text != "":
            click.secho(printable(f"  {file.path}"), bold=True)
            _echo_indented(file.text or "(damaged, and so is its copy)")


def _echo_indented(text: str) -> None:
    """So that no line of it can pass for a heading."""
    if text:
        click.echo(textwrap.indent(printable(text.rstrip()), "    ") + "\n")


register_command(logs)
