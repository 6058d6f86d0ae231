"""What the commands that report findings share: their options, their output and their exit code."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from mini_ork.cli.output import printable
from mini_ork.config.document import unsilenced
from mini_ork.config.finding_formats import display_path, render_json, render_text
from mini_ork.config.findings import Finding, Severity, has_errors
from mini_ork.wording import counted

Command = TypeVar("Command", bound=Callable[..., Any])
Check = Callable[[], list[Finding]]

_STYLES = click.Choice(["text", "json", "sarif", "github"])
style_option = click.option("--format", "style", type=_STYLES, default="text", help="How to print findings.")
_OPTIONS = (
    click.argument("paths", nargs=-1, metavar="[PATH]..."),
    click.option("--strict", is_flag=True, help="Fail on warnings too."),
    click.option("--fix", is_flag=True, help="Correct the mistakes that have one right answer."),
    style_option,
)
allow_empty_option = click.option("--allow-empty", is_flag=True, help="Succeed in a project that has no recipes.")


def finding_options(command: Command) -> Command:
    """Gives the command the parameters `paths`, `strict`, `fix` and `style`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def present(check: Check, *, strict: bool = False, fix: bool = False, style: str = "text", scope: str = "") -> int:
    """Print the findings and give the exit code. With `fix`, `check` runs again after each round of corrections."""

    def current() -> list[Finding]:
        return unsilenced(dict.fromkeys(check()))

    findings = _fixed(current) if fix else current()
    if text := _render(findings, style):
        click.echo(text)
    if style in ("text", "github"):
        click.echo(_summary(findings, scope, offer_fix=not fix), err=True)
    return int(bool(findings) if strict else has_errors(findings))


def _fixed(check: Check) -> list[Finding]:
    from mini_ork.operations.autofix import AppliedFix, fix_all

    def tell(edit: AppliedFix) -> None:
        span = edit.finding.span
        where = f"{display_path(span.file)}:{span.line}:{span.column}"
        click.echo(printable(f"{where}: fixed[{edit.finding.rule}]: {edit.old} -> {edit.new}"), err=True)

    return fix_all(check, tell)


def _render(findings: list[Finding], style: str) -> str:
    if style in ("text", "json"):
        return render_text(findings) if style == "text" else render_json(findings)
    from mini_ork.config.finding_formats import render_github, render_sarif

    return render_sarif(findings) if style == "sarif" else render_github(findings)


def _summary(findings: list[Finding], scope: str, *, offer_fix: bool) -> str:
    errors = sum(finding.severity is Severity.ERROR for finding in findings)
    line = ", ".join(filter(None, [scope, counted(errors, "error"), counted(len(findings) - errors, "warning")]))
    fixable = sum(finding.replacement is not None for finding in findings)
    return f"{line}; `mini-ork validate --fix` can correct {fixable}" if fixable and offer_fix else line
