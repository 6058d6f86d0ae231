"""`mini-ork epics`."""

from typing import Any

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.kickoffs import message_option, recipe_named, split_kickoff
from mini_ork.cli.output import echo_record, echo_table, gist, json_option, limit_option, printable
from mini_ork.cli.progress import Lines
from mini_ork.cli.run_cmd import sandbox_option, usd
from mini_ork.context import RunContext
from mini_ork.operations.epics import add_epic, cancel_epic, retry_epic, up_to_date
from mini_ork.operations.epics_placement import LocalPlacement
from mini_ork.runtime.options import Options
from mini_ork.state.epics import Epic, Status, list_epics

epic_argument = click.argument("number", type=int, metavar="ID")


@click.group(epilog='Example: mini-ork epics add feature -m "Add the export button" --after 1 --after 2')
def epics() -> None:
    """Queue work, with dependencies and priorities, for the scheduler."""


@epics.command(epilog="Example: mini-ork epics add feature export.md --after 1 --priority 5")
@click.argument("words", nargs=-1, metavar="[RECIPE] KICKOFF")
@message_option
@click.option("--after", type=int, multiple=True, metavar="ID", help="Start from this epic's work. May be repeated.")
@click.option("--priority", type=click.IntRange(-(10**9), 10**9), default=0, metavar="N", help="Higher goes first.")
@click.option("--lane", metavar="NAME", help="Send every model node to this lane.")
@click.option("--budget", type=usd, metavar="USD|none", help="The cap of its run.")
@sandbox_option
@json_option
def add(
    words: tuple[str, ...], message: str | None, after: tuple[int, ...], priority: int, as_json: bool, **chosen: Any
) -> int:
    """Add an epic: one run of a recipe on a kickoff."""
    names, kickoff = split_kickoff(words, message)
    options = Options(**chosen, listener=Lines().hear)
    return _echo(add_epic(recipe_named(names), kickoff, after, priority, options), as_json)


@epics.command("list", epilog="Example: mini-ork epics list --status waiting")
@click.option("--status", type=click.Choice([each.value for each in Status]), help="List only these.")
@limit_option
@json_option
def show(status: str | None, limit: int, as_json: bool) -> int:
    """List the epics, newest first."""
    context = RunContext.from_env()
    with up_to_date(context, LocalPlacement(context.home)) as store:
        found = list_epics(store, limit, status)
    if as_json:
        return echo_record(found)
    heads = ("id>", "status", "priority>", "after", "recipe", "run", "title", "reason")
    return echo_table(heads, list(map(_row, found)), "No epics. `mini-ork epics add` queues one.")


@epics.command(epilog="Example: mini-ork epics cancel 2")
@epic_argument
@json_option
def cancel(number: int, as_json: bool) -> int:
    """Cancel an epic, stop its run, and block those that need it."""
    context = RunContext.from_env()
    return _echo(cancel_epic(context, LocalPlacement(context.home), number), as_json)


@epics.command(epilog="Example: mini-ork epics retry 2")
@epic_argument
@json_option
def retry(number: int, as_json: bool) -> int:
    """Queue a failed, blocked, stopped or cancelled epic again."""
    context = RunContext.from_env()
    return _echo(retry_epic(context, LocalPlacement(context.home), number), as_json)


def _row(epic: Epic) -> tuple[object, ...]:
    after, words = gist(",".join(map(str, epic.parents)), 20), (gist(epic.title, 40), gist(epic.reason, 300))
    return epic.id, epic.status, epic.priority, after, epic.recipe, epic.run_id or "", *words


def _echo(epic: Epic, as_json: bool) -> int:
    if as_json:
        return echo_record(epic)
    click.echo(printable(f"Epic {epic.id} is {epic.status}: {epic.reason or epic.title}"))
    return 0


register_command(epics)
