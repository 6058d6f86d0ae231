"""`mini-ork routes`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import echo_json, echo_table, json_option, printable
from mini_ork.context import RunContext
from mini_ork.dispatch.lanes import load_lanes
from mini_ork.dispatch.routing import policy_name
from mini_ork.learning.advantage import Standing, standings
from mini_ork.operations.routes import preview_routes, routes_taken
from mini_ork.state.db import Store, open_to_read
from mini_ork.state.runs import find_run
from mini_ork.wording import dollars

_OUTCOMES = {True: "stood", False: "refuted", None: "-"}


@click.command(epilog="Example: mini-ork routes last")
@click.argument("run", required=False)
@click.option("--task-class", help="Only this task class.")
@json_option
def routes(run: str | None, task_class: str | None, as_json: bool) -> int:
    """Show how lanes have done, and explain each choice of one."""
    if run and task_class:
        raise click.UsageError("give a RUN or --task-class, not both")
    context = RunContext.from_env()
    with open_to_read(context.db) as store:
        return _of_run(store, run, as_json) if run else _of_home(store, context, task_class, as_json)


def _of_run(store: Store, name: str, as_json: bool) -> int:
    row = find_run(store, name)
    choices = routes_taken(store, row.id, row.root_id)
    if as_json:
        return echo_json({"run_id": row.id, "choices": [each._asdict() for each in choices]})
    rows = [
        (x.node, x.round, x.lane, ", ".join(x.answered) or "-", _OUTCOMES[x.stood], f"{x.policy}: {x.reason}")
        for x in choices
    ]
    return echo_table(("node", "round>", "chosen", "answered", "outcome", "why"), rows, "The run routed no node.")


def _of_home(store: Store, context: RunContext, task_class: str | None, as_json: bool) -> int:
    lanes = load_lanes(context.home)
    table, now = standings(store, task_class), preview_routes(store, context, lanes, task_class)
    if as_json:
        lists = {"standings": [each._asdict() for each in table], "now": [each._asdict() for each in now]}
        return echo_json({"policy": policy_name(lanes), **lists})
    heads = ("task class", "node type", "lane", "trials>", "success>", "cost>", "advantage>")
    echo_table(heads, [_cells(each) for each in table], "No verified run has taught routing anything yet.")
    click.echo(printable(f"\nWhat {policy_name(lanes)} would choose now:"))
    rows = [(x.task_class or "any", x.node_type or "any", x.role, x.round, x.lane or "-", x.reason) for x in now]
    hint = "No role has a choice. In agents.yaml, write `lanes: {worker: {choose: [big, small]}}`."
    return echo_table(("task class", "node type", "role", "round>", "lane", "why"), rows, hint)


def _cells(each: Standing) -> tuple[object, ...]:
    return (*each[:4], f"{each.success:.0%}", dollars(each.cost_usd), f"{each.advantage:+.2f}")


register_command(routes)
