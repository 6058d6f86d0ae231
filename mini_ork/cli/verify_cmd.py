"""`mini-ork verify`."""

from typing import Any

import click

from mini_ork.cli import verify_formats
from mini_ork.cli.commands import register_command
from mini_ork.cli.results import report
from mini_ork.cli.run_cmd import answer_at_terminal, outdated_option, running, sandbox_option
from mini_ork.operations.verify import verify


@click.command("verify", epilog="Example: mini-ork verify --base main --format markdown")
@click.option("--base", metavar="REV", help="Judge the change since it left this.  [default: the default branch]")
@click.option("--head", metavar="REV", help="The commit to judge.  [default: the working tree, with its new files]")
@click.option("--recipe", metavar="RECIPE", help="Apply this recipe's contract in place of the default checks.")
@outdated_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as verdict.json holds it.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(verify_formats.FORMATS)),
    help="Print Markdown, GitHub Actions annotations or SARIF.",
)
@sandbox_option
def command(
    base: str | None, head: str | None, recipe: str | None, as_json: bool, form: str | None, **chosen: Any
) -> int:
    """Judge a change by its tests, with no model.

    PROVEN means that a test went from red to green, and that no green test is now red, skipped, gone or weakened.
    Exits 0 for PROVEN, 1 for REFUTED, 2 if nothing ran, 3 for UNVERIFIED or VACUOUS, and 4 while it waits for a person.
    """
    if as_json and form:
        raise click.UsageError("Give one of --json and --format.")
    with running(chosen) as options:
        result = verify(base, head, recipe, options)
    result = answer_at_terminal(result)
    if not form:
        return report(result, as_json)
    click.echo(verify_formats.FORMATS[form](result))
    return result.exit_code


register_command(command)
