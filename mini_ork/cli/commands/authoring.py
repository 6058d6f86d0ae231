"""The commands under "Write recipes", from `new` to the servers for editors and agents."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mini_ork.cli.command_table import register_commands
from mini_ork.cli.output import echo_json, gist, near, printable
from mini_ork.config.findings import Finding, Severity, display_path, has_errors, render_text, unsilenced
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.wording import counted

if TYPE_CHECKING:
    from mini_ork.operations import prune as leftovers
    from mini_ork.operations.scenarios import ScenarioReport

Check = Callable[[], list[Finding]]
_FINDING_FORMATS = click.Choice(["text", "json", "sarif", "github"])
format_option = click.option("--format", "style", type=_FINDING_FORMATS, default="text", help="How to print findings.")
paths_argument = click.argument("paths", nargs=-1, metavar="[PATH]...")
strict_option = click.option("--strict", is_flag=True, help="Fail on warnings too.")
fix_option = click.option("--fix", is_flag=True, help="Correct the mistakes that have one right answer.")
allow_empty_option = click.option("--allow-empty", is_flag=True, help="Succeed in a project that has no recipes.")


@click.command(epilog="Example: mini-ork new lint-fix")
@click.argument("name")
def new(name: str) -> int:
    """Start a recipe: lint, agent fix, format, test.

    It is written to recipes/NAME, compiled, with scenarios. The schemas for editors go to recipes/.schemas.
    """
    from mini_ork.operations.compile import checker_advice
    from mini_ork.operations.templates import new_recipe

    folder = new_recipe(name, Path("recipes"), RunContext.from_env().home)
    click.echo(f"Created {folder}. Its commands are in workflow.yaml and verifiers/. Next:\n")
    click.echo(f"  mini-ork test {shlex.quote(str(folder))}")
    click.echo(f'  mini-ork run {shlex.quote(name)} -m "Fix the lint"')
    if advice := checker_advice():
        click.echo(f"\n{advice}", err=True)
    return 0


@click.command(epilog="Example: mini-ork validate recipes/code-fix --fix")
@paths_argument
@strict_option
@fix_option
@format_option
@allow_empty_option
def validate(paths: tuple[str, ...], strict: bool, fix: bool, style: str, allow_empty: bool) -> int:
    """Check recipes without running anything.

    A PATH is a recipe, a folder of recipes or any file inside one. With none, the project's recipes and its
    configuration are checked.
    """
    from mini_ork.operations.compile import select

    selection = select(paths, RunContext.from_env().home, allow_empty=allow_empty)
    scope = counted(len(selection.recipes), "recipe")
    return _report_findings(selection.check, strict=strict, fix=fix, style=style, scope=scope)


@click.command(epilog="Example: mini-ork explain code-fix --format mermaid")
@click.argument("recipe")
@click.option(
    "--format", "style", type=click.Choice(["text", "json", "mermaid"]), default="text", help="How to print it."
)
def explain(recipe: str, style: str) -> int:
    """Show a recipe's order, gates, failure routes and worst case.

    RECIPE is a name or a path. Nothing is run.
    """
    from mini_ork.operations.explain import explain_recipe, render_mermaid
    from mini_ork.operations.explain import render_text as render_prose
    from mini_ork.operations.recipes import find_recipe

    home = RunContext.from_env().home
    explanation = explain_recipe(find_recipe(recipe, home), home)
    if style == "json":
        return echo_json(explanation.to_json())
    click.echo(printable(render_prose(explanation) if style == "text" else render_mermaid(explanation)))
    return 0


@click.command("test", epilog="Example: mini-ork test code-fix --strict")
@click.argument("recipes", nargs=-1, metavar="[RECIPE]...")
@click.option("--strict", is_flag=True, help="Fail if a drawn edge is taken by no scenario.")
@format_option
@allow_empty_option
def test_recipes(recipes: tuple[str, ...], strict: bool, style: str, allow_empty: bool) -> int:
    """Play a recipe's scenarios, with no model.

    Scenarios are the YAML files in a recipe's tests/. With no RECIPE, the project's recipes are tested.
    """
    from mini_ork.operations.recipes import discover
    from mini_ork.operations.scenarios import run_scenarios

    home = RunContext.from_env().home
    reports = [run_scenarios(folder, home) for folder in discover(recipes, home, allow_empty=allow_empty)]
    for report in reports:
        click.echo(printable("\n".join(_scenario_lines(report)) + "\n"), err=style != "text")
    played = [each for report in reports for each in report.played]
    scope = f"{sum(not each.findings for each in played)} of {counted(len(played), 'scenario')} passed"
    findings = [finding for report in reports for finding in report.findings]
    return _report_findings(lambda: findings, strict=strict, style=style, scope=scope)


@click.command(epilog="Example: mini-ork lsp")
@click.option("--stdio", is_flag=True, expose_value=False, help="Changes nothing; some editors always pass it.")
def lsp() -> int:
    """Serve findings, completion and renaming to an editor.

    The editor starts this command, and speaks the Language Server Protocol on its standard input and output.
    """
    try:
        from mini_ork.lsp.server import serve
    except ModuleNotFoundError as error:
        message = f"the language server needs {error.name}, which is not installed"
        fix = "install mini-ork again with its lsp extra; in a clone, pip install '.[lsp]'"
        raise MiniOrkError(message, fix) from error
    serve()
    return 0


@click.command(epilog="Example: mini-ork mcp --allow lint-fix")
@click.option(
    "--allow",
    multiple=True,
    metavar="RECIPE",
    help="Let the agent start this recipe though it has a register.py, sandbox grants or a high cap.",
)
def mcp(allow: tuple[str, ...]) -> int:
    """Serve verify, validate and runs to a coding agent.

    The agent starts this command in the project, and speaks the Model Context Protocol on its standard input and
    output. Approving, publishing and raising a cap stay with you.
    """
    try:
        from mini_ork.mcp_server.server import serve
    except ModuleNotFoundError as error:
        message = f"the MCP server needs {error.name}, which is not installed"
        fix = "install mini-ork again with its mcp extra; in a clone, pip install '.[mcp]'"
        raise MiniOrkError(message, fix) from error
    serve(allow)
    return 0


@click.command(epilog="Example: mini-ork skill --install .claude/skills")
@click.option(
    "--install",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write it into this folder of skills, such as .claude/skills or .agents/skills.",
)
def skill(folder: Path | None) -> int:
    """Print or install the skill that teaches agents recipes."""
    from mini_ork.resources import SKILL

    text = SKILL.read_bytes()
    if folder is None:
        click.echo(text, nl=False)
        return 0
    file = folder / SKILL.parent.name / SKILL.name
    if file.exists() and file.read_bytes() != text:
        raise MiniOrkError(f"{file} exists, with other text", "remove it to get this release's")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text)
    click.echo(printable(f"Wrote {file}"))
    return 0


def _scenario_lines(report: ScenarioReport) -> Iterator[str]:
    yield near(report.recipe)
    for each in report.played:
        yield f"  {'FAIL' if each.findings else 'ok  '}  {gist(each.title)}"
        for label, path in (("expected", each.expected), ("actual", each.path)):
            if each.findings and path:
                yield f"        {label + ':':9} [{', '.join(path)}]"
    if report.edges:
        yield f"  {report.edges[0]} of {counted(report.edges[1], 'edge')} taken"


@click.command("compile", epilog="Example: mini-ork compile --check")
@paths_argument
@click.option("--check", is_flag=True, help="Write nothing; fail if a run.py is missing, stale or edited.")
@format_option
@allow_empty_option
def compile_recipes(paths: tuple[str, ...], check: bool, style: str, allow_empty: bool) -> int:
    """Compile recipes to run.py, beside their YAML.

    A PATH is a recipe, a folder of recipes or any file inside one. With none, the project's recipes are compiled.
    """
    from mini_ork.operations.compile import checker_advice, compile_module
    from mini_ork.operations.recipes import discover

    home = RunContext.from_env().home
    results = [compile_module(folder, home, check=check) for folder in discover(paths, home, allow_empty=allow_empty)]
    for result in results:
        if result.written:
            click.echo(printable(f"wrote {os.path.relpath(result.module)}"), err=style != "text")
    if any(result.written for result in results) and (advice := checker_advice()):
        click.echo(advice, err=True)
    findings = [finding for result in results for finding in result.findings]
    return _report_findings(lambda: findings, style=style, scope=counted(len(results), "recipe"))


@click.command(epilog="Example: mini-ork garden --prune")
@paths_argument
@strict_option
@fix_option
@format_option
@click.option("--prune", is_flag=True, help="List, then remove, abandoned worktrees and runs past retention_days.")
@click.option("-y", "--yes", is_flag=True, help="With --prune: also expired runs with rejected patches or documents.")
def garden(paths: tuple[str, ...], strict: bool, fix: bool, style: str, prune: bool, yes: bool) -> int:
    """Find clashes and leftovers across recipes and the home.

    A PATH is a recipe, a folder of recipes or any file inside one. With none, the project's recipes are checked.
    """
    from mini_ork.operations.garden import check_garden, find_scope

    if yes and not prune:
        raise click.UsageError("--yes goes with --prune.")
    context = RunContext.from_env()
    found = find_scope(paths, context.home)
    failed = prune and not _prune(context, yes)
    scope = counted(len(found.recipes), "recipe")
    code = _report_findings(lambda: check_garden(found, context), strict=strict, fix=fix, style=style, scope=scope)
    return code or int(failed)


def _prune(context: RunContext, yes: bool) -> bool:
    """False if something could not be removed, which does not stop the rest."""
    from mini_ork.operations import prune as leftovers

    listed = [leftover for leftover in leftovers.find_leftovers(context, yes) if not leftover.stays(yes)]
    for leftover in listed:
        _tell(f"to remove: {near(leftover.path)}: {leftover.what}" + (f"; {leftover.work}" if leftover.work else ""))
    removed = sum(_remove_leftover(leftover, context, yes) for leftover in listed)
    _tell(f"removed {removed} of {len(listed)}" if listed else "nothing to remove")
    return removed == len(listed)


def _remove_leftover(leftover: leftovers.Leftover, context: RunContext, yes: bool) -> bool:
    from mini_ork.operations import prune as leftovers

    try:
        if leftovers.prune(leftover, context, yes):
            return True
        reason = "it changed after it was listed, or its parent run stays"
    except MiniOrkError as error:
        reason = error.message
    _tell(f"kept {near(leftover.path)}: {reason}")
    return False


def _tell(line: str) -> None:
    click.echo(printable(line), err=True)


def _report_findings(
    check: Check, *, strict: bool = False, fix: bool = False, style: str = "text", scope: str = ""
) -> int:
    """Print the findings and give the exit code. With `fix`, `check` runs again after each round of corrections."""

    def current() -> list[Finding]:
        return unsilenced(dict.fromkeys(check()))

    findings = _apply_fixes(current) if fix else current()
    if text := _render_findings(findings, style):
        click.echo(text)
    if style in ("text", "github"):
        click.echo(_findings_summary(findings, scope, offer_fix=not fix), err=True)
    return int(bool(findings) if strict else has_errors(findings))


def _apply_fixes(check: Check) -> list[Finding]:
    from mini_ork.operations.autofix import AppliedFix, fix_all

    def tell(edit: AppliedFix) -> None:
        span = edit.finding.span
        where = f"{display_path(span.file)}:{span.line}:{span.column}"
        click.echo(printable(f"{where}: fixed[{edit.finding.rule}]: {edit.old} -> {edit.new}"), err=True)

    return fix_all(check, tell)


def _render_findings(findings: list[Finding], style: str) -> str:
    if style == "text":
        return render_text(findings)
    from mini_ork.config.finding_formats import render_github, render_json, render_sarif

    return {"json": render_json, "sarif": render_sarif, "github": render_github}[style](findings)


def _findings_summary(findings: list[Finding], scope: str, *, offer_fix: bool) -> str:
    errors = sum(finding.severity is Severity.ERROR for finding in findings)
    line = ", ".join(filter(None, [scope, counted(errors, "error"), counted(len(findings) - errors, "warning")]))
    fixable = sum(finding.replacement is not None for finding in findings)
    return f"{line}; `mini-ork validate --fix` can correct {fixable}" if fixable and offer_fix else line


register_commands(new, validate, explain, test_recipes, compile_recipes, garden, lsp, mcp, skill)
