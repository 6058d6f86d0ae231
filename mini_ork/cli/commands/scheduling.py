"""The commands under "Schedule": `automations`, `epics`, `scheduler`, `worker` and `stop`."""

from __future__ import annotations

import shlex
import signal
import sys
import time
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mini_ork.cli.command_table import register_commands
from mini_ork.cli.options import (
    cap_option,
    id_argument,
    json_option,
    lane_option,
    limit_option,
    message_option,
    placement_option,
    recipe_named,
    sandbox_option,
    set_option,
    split_kickoff,
    split_task,
)
from mini_ork.cli.output import echo_facts, echo_json, echo_record, echo_table, gist, opened, printable
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.state.epics import EpicStatus

if TYPE_CHECKING:
    from mini_ork.automations import AutomationListing
    from mini_ork.state.epics import Epic

SLOTS_SHOWN = 3


@click.group(epilog='Example: mini-ork automations add nightly code-fix kickoff.md --cron "30 2 * * *"')
def automations() -> None:
    """Start runs on a cron schedule."""


@automations.command("add", epilog='Example: mini-ork automations add nightly code-fix kickoff.md --cron "30 2 * * *"')
@click.argument("name")
@click.argument("recipe")
@click.argument("words", nargs=-1, metavar="[KICKOFF]")
@message_option
@set_option
@click.option("--cron", required=True, metavar="EXPRESSION", help="Minute, hour, day, month and weekday, in quotes.")
@click.option("--zone", metavar="NAME", help="An IANA time zone.  [default: this machine's]")
@lane_option
@cap_option("--budget", "The cap of each run.")
@json_option
def automations_add(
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
    from mini_ork.config.kickoff import NO_KICKOFF
    from mini_ork.config.schedule import Schedule, zone_name
    from mini_ork.operations.automations import add_automation

    if len(words) > (1 if message is None else 0):
        raise click.UsageError("Give a name, a recipe and one kickoff, and put the cron expression in quotes.")
    context, now = RunContext.from_env(), time.time()
    schedule = Schedule(" ".join(cron.split()), zone_name(zone))
    slots = list(islice(schedule.after(now), SLOTS_SHOWN))
    kickoff = split_kickoff(words, message)[1] if words or message is not None else NO_KICKOFF
    with redirect_stdout(sys.stderr):  # What a recipe's register.py prints is no part of the result.
        add_automation(context, name, schedule, recipe, kickoff, now, **choices)
    line = shlex.join([sys.executable, "-m", "mini_ork", "automations", "tick", "--home", str(context.home)])
    if as_json:
        return echo_json({"name": name, **schedule._asdict(), "next_slots": slots, "tick": line})
    click.secho(f"Added {name}: {schedule.cron} in {schedule.zone}", bold=True)
    echo_facts([("next", "\n".join(map(schedule.local, slots))), ("crontab", f"* * * * * {line}".replace("%", r"\%"))])
    click.echo("\nIt runs only if something calls `tick`. Cron has none of your keys: use `mini-ork vault set`.")
    return 0


@automations.command("list", epilog="Example: mini-ork automations list --json")
@json_option
def automations_list(as_json: bool) -> int:
    """List the automations, each with its next slot and last run."""
    from mini_ork.automations import overview

    with opened() as (store, home):
        listed = overview(store, home, time.time())
    if as_json:
        return echo_json([{**each.automation._asdict(), "held": each.held} for each in listed])
    heads = ("name", "cron", "zone", "recipe", "next", "last run", "status")
    echo_table(
        heads,
        [_automation_row(each) for each in listed],
        "No automations. `mini-ork automations add --help` shows how.",
    )
    for each in listed:
        if each.automation.refusal:
            click.echo(printable(f"\nThe last start of {each.automation.name} was refused:\n{each.automation.refusal}"))
        if each.held:
            click.echo(printable(f"\n{each.automation.name} is held: {each.held}"))
    return 0


def _automation_row(listed: AutomationListing) -> tuple[str, ...]:
    each = listed.automation
    run_id = None if each.refusal else each.last_run_id
    return each.name, each.cron, each.zone, each.recipe, listed.next, run_id or "-", each.last_status or "-"


@automations.command("remove", epilog="Example: mini-ork automations remove nightly")
@click.argument("name")
@json_option
def automations_remove(name: str, as_json: bool) -> int:
    """Remove an automation. Its runs stay."""
    from mini_ork.operations.automations import remove_automation

    remove_automation(RunContext.from_env(), name)
    if as_json:
        return echo_json({"removed": name})
    click.echo(f"Removed {name}.")
    return 0


@automations.command("tick", epilog="Example: mini-ork automations tick --home /srv/app/.mini-ork")
@click.option("--home", type=click.Path(exists=True, file_okay=False), help="The project's .mini-ork folder.")
@json_option
def automations_tick(home: str | None, as_json: bool) -> int:
    """Start the runs that are due, and leave them running.

    Call it every minute. Exits 1 if a start was refused.
    """
    from mini_ork.automations import TickAction, tick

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


@click.group(epilog='Example: mini-ork epics add feature -m "Add the export button" --after 1 --after 2')
def epics() -> None:
    """Queue work, with dependencies and priorities, for the scheduler."""


@epics.command("add", epilog="Example: mini-ork epics add feature export.md --after 1 --priority 5")
@click.argument("words", nargs=-1, metavar="[RECIPE] KICKOFF")
@message_option
@set_option
@click.option("--after", type=int, multiple=True, metavar="ID", help="Start from this epic's work. May be repeated.")
@click.option("--priority", type=click.IntRange(-(10**9), 10**9), default=0, metavar="N", help="Higher goes first.")
@lane_option
@cap_option("--budget", "The cap of its run.")
@sandbox_option
@json_option
def epics_add(
    words: tuple[str, ...], message: str | None, after: tuple[int, ...], priority: int, as_json: bool, **chosen: Any
) -> int:
    """Add an epic: one run of a recipe on a kickoff."""
    from mini_ork.cli.progress import Lines
    from mini_ork.operations.epics import add_epic
    from mini_ork.runtime.options import Options

    names, kickoff = split_task(words, message)
    options = Options(**chosen, listener=Lines().hear)
    return _echo_epic(add_epic(recipe_named(names), kickoff, after, priority, options), as_json)


@epics.command("list", epilog="Example: mini-ork epics list --status waiting")
@click.option("--status", type=click.Choice([each.value for each in EpicStatus]), help="List only these.")
@limit_option
@json_option
def epics_list(status: str | None, limit: int, as_json: bool) -> int:
    """List the epics, newest first."""
    from mini_ork.operations.epics import up_to_date
    from mini_ork.operations.epics_placement import LocalPlacement
    from mini_ork.state.epics import list_epics

    context = RunContext.from_env()
    with up_to_date(context, LocalPlacement(context.home)) as store:
        found = list_epics(store, limit, status)
    if as_json:
        return echo_record(found)
    heads = ("id>", "status", "priority>", "after", "recipe", "run", "title", "reason")
    return echo_table(heads, list(map(_epic_row, found)), "No epics. `mini-ork epics add` queues one.")


@epics.command("cancel", epilog="Example: mini-ork epics cancel 2")
@id_argument
@json_option
def epics_cancel(number: int, as_json: bool) -> int:
    """Cancel an epic, stop its run, and block those that need it."""
    from mini_ork.operations.epics import cancel_epic
    from mini_ork.operations.epics_placement import LocalPlacement

    context = RunContext.from_env()
    return _echo_epic(cancel_epic(context, LocalPlacement(context.home), number), as_json)


@epics.command("retry", epilog="Example: mini-ork epics retry 2")
@id_argument
@json_option
def epics_retry(number: int, as_json: bool) -> int:
    """Queue a failed, blocked, stopped or cancelled epic again."""
    from mini_ork.operations.epics import retry_epic
    from mini_ork.operations.epics_placement import LocalPlacement

    context = RunContext.from_env()
    return _echo_epic(retry_epic(context, LocalPlacement(context.home), number), as_json)


def _epic_row(epic: Epic) -> tuple[object, ...]:
    after, words = gist(",".join(map(str, epic.parents)), 20), (gist(epic.title, 40), gist(epic.reason, 300))
    return epic.id, epic.status, epic.priority, after, epic.recipe, epic.run_id or "", *words


def _echo_epic(epic: Epic, as_json: bool) -> int:
    if as_json:
        return echo_record(epic)
    click.echo(printable(f"Epic {epic.id} is {epic.status}: {epic.reason or epic.title}"))
    return 0


@click.command(epilog="Example: mini-ork scheduler --jobs 4 --until-idle")
@click.option("--jobs", type=click.IntRange(min=1), default=2, show_default=True, help="How many epics run at once.")
@click.option("--until-idle", is_flag=True, help="End once nothing runs and nothing more can start.")
@cap_option("--daily-budget", "The day's cap, in place of agents.yaml's.")
@placement_option
@json_option
def scheduler(jobs: int, until_idle: bool, daily_budget: float | None, placement: str | None, as_json: bool) -> int:
    """Run the epics that are ready, until it is stopped.

    Stopping it leaves their runs going, and the next scheduler adopts them.
    With --until-idle, exits 0 if all are done or cancelled, 1 if any failed or is blocked, and 4 if some still wait.
    """
    from mini_ork.folders import private_folder
    from mini_ork.operations.epics_placement import LocalPlacement
    from mini_ork.scheduler import Scheduler
    from mini_ork.state.db import Store
    from mini_ork.state.epics import counts

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    context = RunContext.from_env()
    private_folder(context.home, "locks")
    if placement == "temporal":  # Check now, or each epic in turn would fail for the same cause.
        from mini_ork.fleet.submit import connect_fleet

        connect_fleet(context.home, Path.cwd())
    place = LocalPlacement(context.home, placement if placement == "temporal" else None)
    with Store(context.db) as store:
        try:
            Scheduler(store, context.home, place, jobs, daily_budget, _say).run(until_idle=until_idle)
        except KeyboardInterrupt:
            _say("The scheduler has stopped. Runs that had begun go on; `mini-ork stop RUN` stops one.")
            raise
        return _echo_queue(counts(store), as_json)


def _say(text: str) -> None:
    from mini_ork.cli.progress import Lines

    Lines().show(printable(text))


def _echo_queue(tally: dict[str, int], as_json: bool) -> int:
    from mini_ork.state.epics import EpicStatus

    if as_json:
        echo_json(tally)
    else:
        click.echo(", ".join(f"{count} {status}" for status, count in tally.items()) or "The queue is empty.")
    if EpicStatus.FAILED in tally or EpicStatus.BLOCKED in tally:
        return 1
    return 4 if set(tally) - {EpicStatus.DONE, EpicStatus.CANCELLED} else 0


@click.command(epilog="Example: mini-ork worker --jobs 4")
@click.option("--jobs", type=click.IntRange(min=1), default=2, show_default=True, help="How many runs at once.")
@sandbox_option
def worker(jobs: int, sandbox: str | None) -> int:
    """Drive runs from a Temporal task queue, until it is stopped.

    Start it in a clone of the project, with its own lanes and keys. config/fleet.yaml names the server and the remote.
    It runs the register.py and setup commands of whoever can push to that remote.
    """
    import asyncio

    from mini_ork.cli.progress import Lines
    from mini_ork.fleet.dispatcher import load_settings, require_temporal

    require_temporal()
    from mini_ork.fleet.temporal import FleetWorker

    context = RunContext.from_env()
    asyncio.run(FleetWorker(context, load_settings(context.home), sandbox or "auto", Lines().show).serve(jobs))
    return 0


@click.command(epilog="Example: mini-ork stop last")
@click.argument("run")
def stop(run: str) -> int:
    """Interrupt a run, as Ctrl-C in its terminal would.

    RUN is an id, the start or end of one, or last. Its work is kept, and no scheduler resumes it unasked.
    A run on a worker is stopped there, and brought back.
    """
    from mini_ork.operations.background import stop_run

    run_id = stop_run(RunContext.from_env().home, run)
    click.echo(f"Run {run_id} has stopped. `mini-ork run --resume {run_id}` goes on with it.")
    return 0


register_commands(automations, epics, scheduler, worker, stop)
