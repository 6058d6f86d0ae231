"""`mini-ork test`."""

from collections.abc import Iterator

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.findings import allow_empty_option, present, style_option
from mini_ork.cli.output import gist, near, printable
from mini_ork.context import RunContext
from mini_ork.operations.recipes import discover
from mini_ork.operations.scenarios import ScenarioReport, run_scenarios
from mini_ork.wording import counted


@click.command("test", epilog="Example: mini-ork test code-fix --strict")
@click.argument("recipes", nargs=-1, metavar="[RECIPE]...")
@click.option("--strict", is_flag=True, help="Fail if a drawn edge is taken by no scenario.")
@style_option
@allow_empty_option
def play(recipes: tuple[str, ...], strict: bool, style: str, allow_empty: bool) -> int:
    """Play a recipe's scenarios, with no model.

    Scenarios are the YAML files in a recipe's tests/. With no RECIPE, the project's recipes are tested.
    """
    home = RunContext.from_env().home
    reports = [run_scenarios(folder, home) for folder in discover(recipes, home, allow_empty=allow_empty)]
    for report in reports:
        click.echo(printable("\n".join(_lines(report)) + "\n"), err=style != "text")
    played = [each for report in reports for each in report.played]
    scope = f"{sum(not each.findings for each in played)} of {counted(len(played), 'scenario')} passed"
    findings = [finding for report in reports for finding in report.findings]
    return present(lambda: findings, strict=strict, style=style, scope=scope)


def _lines(report: ScenarioReport) -> Iterator[str]:
    yield near(report.recipe)
    for each in report.played:
        yield f"  {'FAIL' if each.findings else 'ok  '}  {gist(each.title)}"
        for label, path in (("expected", each.expected), ("actual", each.path)):
            if each.findings and path:
                yield f"        {label + ':':9} [{', '.join(path)}]"
    if report.edges:
        yield f"  {report.edges[0]} of {counted(report.edges[1], 'edge')} taken"


register_command(play)
