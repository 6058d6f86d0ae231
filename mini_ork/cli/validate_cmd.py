"""`mini-ork validate`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.compiler.pipeline import analyse
from mini_ork.config.findings import Finding, Severity, has_errors
from mini_ork.config.report import render_json, render_text
from mini_ork.context import RunContext
from mini_ork.operations.recipes import discover


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text", help="How to print findings.")
def validate(paths: tuple[str, ...], strict: bool, style: str) -> int:
    """Check recipes without running anything.

    A PATH is a recipe, a folder of recipes or any file inside one. With none, the project's recipes are checked.
    """
    home = RunContext.from_env().home
    folders = discover(paths, home)
    findings = list(dict.fromkeys(finding for folder in folders for finding in analyse(folder, home).findings))
    if style == "json":
        click.echo(render_json(findings))
    else:
        report(findings, len(folders))
    return int(bool(findings) if strict else has_errors(findings))


def report(findings: list[Finding], recipes: int) -> None:
    if findings:
        click.echo(render_text(findings))
    errors = sum(finding.severity is Severity.ERROR for finding in findings)
    counts = {"recipe": recipes, "error": errors, "warning": len(findings) - errors}
    click.echo(", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items()), err=True)


register_command(validate)
