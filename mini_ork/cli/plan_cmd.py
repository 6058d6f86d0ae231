"""`mini-ork plan`."""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.kickoffs import message_option, recipe_named, split_kickoff
from mini_ork.cli.output import echo_json, json_option, near, printable
from mini_ork.cli.results import report
from mini_ork.cli.run_cmd import running, sandbox_option, usd
from mini_ork.operations.run import Planned, make_plan
from mini_ork.wording import dollars


@click.command(epilog="Example: mini-ork plan kickoff.md -o plan.json")
@click.argument("words", nargs=-1, metavar="[RECIPE] KICKOFF")
@message_option
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="A new file for the plan.  [default: in the home]"
)
@json_option
@click.option("--lane", metavar="NAME", help="Send every model node to this lane.")
@click.option("--budget", type=usd, metavar="USD|none", help="The cap, in place of the recipe's and agents.yaml's.")
@sandbox_option
def plan(words: tuple[str, ...], message: str | None, output: Path | None, as_json: bool, **chosen: Any) -> int:
    """Run a recipe as far as its planner, and save the plan to edit.

    `mini-ork run --plan FILE` then does the work. Exits 0 with a plan, and otherwise as `run` does.
    """
    names, kickoff = split_kickoff(words, message)
    with running(chosen) as options:
        planned = make_plan(recipe_named(names), kickoff, options, output)
    if planned.file is None:
        return report(planned.result, as_json)
    if as_json:
        content = json.loads(planned.text) if planned.is_json else planned.text
        echo_json({**planned.result, "plan_path": str(planned.file.resolve()), "plan": content})
    else:
        _show(planned, planned.file)
    return planned.result.exit_code


def _show(planned: Planned, file: Path) -> None:
    result, name = planned.result, shlex.quote(near(file.resolve()))
    click.echo(printable(planned.text))
    if result.cause:
        report(result, as_json=False)
    rest = "" if planned.is_json else f" {shlex.quote(result.recipe)} KICKOFF"
    click.echo(printable(f"The plan is in {name}. It cost {dollars(result.cost_usd)}."))
    click.echo(printable(f"Edit it if you like, then: mini-ork run --plan {name}{rest}"))


register_command(plan)
