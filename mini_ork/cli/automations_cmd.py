"""`mini-ork automations`."""

import shlex
import sys
import time
from contextlib import redirect_stdout
from itertools import islice
from typing import Any

import click

from mini_ork.automations import AutomationListing, TickAction, overview, tick
from mini_ork.cli.commands import register_command
from mini_ork.cli.kickoffs import message_option, split_kickoff
from mini_ork.cli.output import echo_facts, echo_json, echo_record, echo_table, json_option, opened, printable
from mini_ork.cli.run_cmd import usd
from mini_ork.config.schedule import Schedule, zone_name
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.operations.automations import add_automation, remove_automation

SLOTS_SHOWN = 3


@click.group(epilog='Example: mini-ork automations add nightly code-fix kickoff.md --cron "30 2 * * *"')
def automations() -> None:
    """Start runs on a cron schedule."""


@automations.command(epilog='Example: mini-ork automations add nightly code-fix kickoff.md --cron "30 2 * * *"')
@click.argument("name")
@click.argument("recipe")
@click.argument("words", nargs=-1, metavar="KICKOFF")
@message_option
@click.option("--cron", required=True, metavar="EXPRESSION", help="Minute, hour, day, month and weekday, in quotes.")
@click.option("--zone", metavar="NAME", help="An IANA time zone.  [default: this machine's]")
@click.option("--lane", metavar="NAME", help="Send every model node to this lane.")
@click.option("--budget", type=usd, metavar="USD|none", help="The cap of each run.")
@json_option
def add(
    name: str,
    recipe: str,
    words: tuple[str, ...],
    message: str | None,
    cron: str,
    zone: str | None,
    as_json: bool,
    **choices: Any,
) -> int:
    """Add an automation, with a copy of the kickoff, and show its next slots."""
    if len(words) > (message is None):
        raise click.UsageError("Give a name, a recipe and one kickoff, and put the cron expression in quotes.")
    context, now = RunContext.from_env(), time.time()
    schedule = Schedule(" ".join(cron.split()), zone_name(zone))
    slots = list(islice(schedule.after(now), SLOTS_SHOWN))
    with redirect_stdout(sys.stderr):  # What a recipe's register.py prints is no part of the result.
        add_automation(context, name, schedule, recipe, split_kickoff(words, message)[1], now, **choices)
    line = shlex.join([sys.executable, "-m", "mini_ork", "automations", "tick", "--home", str(context.home)])
    if as_json:
        return echo_json({"name": name, **schedule._asdict(), "next_slots": slots, "tick": line})
    click.secho(f"Added {name}: {schedule.cron} in {schedule.zone}", bold=True)
    echo_facts([("next", "\n".join(map(schedule.local, slots))), ("crontab", f"* * * * * {line}".replace("%", r"\%"))])
    click.echo("\nIt runs only if something calls `tick`. Cron has none of your keys: use `mini-ork vault set`.")
    return 0


@automations.command("list", epilog="Example: mini-ork automations list --json")
@json_option
def list_(as_json: bool) -> int:
    """List the automations, each with its next slot and last run."""
    with opened() as (store, home):
        listed = overview(store, home, time.time())
    if as_json:
        return echo_json([{**each.automation._asdict(), "held": each.held} for each in listed])
    heads = ("name", "cron", "zone", "recipe", "next", "last run", "status")
    echo_table(heads, [_cells(each) for each in listed], "No automations. `mini-ork automations add --help` shows how.")
    for each in listed:
        if each.automation.refusal:
            click.echo(printable(f"\nThe last start of {each.automation.name} was refused:\n{each.automation.refusal}"))
        if each.held:
            click.echo(printable(f"\n{each.automation.name} is held: {each.held}"))
    return 0


def _cells(listed: AutomationListing) -> tuple[str, ...]:
    each = listed.automation
    run_id = None if each.refusal else each.last_run_id
    return each.name, each.cron, each.zone, each.recipe, listed.next, run_id or "-", each.last_status or "-"


@automations.command(epilog="Example: mini-ork automations remove nightly")
@click.argument("name")
@json_option
def remove(name: str, as_json: bool) -> int:
    """Remove an automation. Its runs stay."""
    remove_automation(RunContext.from_env(), name)
    if as_json:
        return echo_json({"removed": name})
    click.echo(f"Removed {name}.")
    return 0


@automations.command("tick", epilog="Example: mini-ork automations tick --home /srv/app/.mini-ork")
@click.option("--home", type=click.Path(exists=True, file_okay=False), help="The project's .mini-ork folder.")
@json_option
def tick_(home: str | None, as_json: bool) -> int:
    """Start the runs that are due, and leave them running.

    Call it every minute. Exits 1 if a start was refused.
    """
    context = RunContext.from_env({"MINI_ORK_HOME": home} if home else None)
    if not context.db.is_file():
        raise MiniOrkError(f"there are no automations in {context.home}", "give --home PROJECT/.mini-ork")
    reports = tick(context, time.time)
    if as_json:
        echo_record(reports)
    else:  # Cron mails whatever is printed, so a held slot is left to `list`.
        for each in (each for each in reports if each.action != TickAction.HELD):
            refused = each.action == TickAction.REFUSED
            click.echo(printable(f"{each.name}: {each.action}: {each.detail or each.run_id}"), err=refused)
    return int(any(each.action == TickAction.REFUSED for each in reports))


register_command(automations)
