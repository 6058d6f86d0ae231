"""The commands under "Get started": `demo`, `init`, `doctor`, `vault`, `recipes` and `completion`."""

from __future__ import annotations

import os
import shlex
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mini_ork.cli.command_table import register_commands
from mini_ork.cli.options import SANDBOXES, json_option
from mini_ork.cli.output import echo_json, echo_record, echo_table, gist, near, printable
from mini_ork.context import RunContext, getenv, git_root
from mini_ork.errors import MiniOrkError

if TYPE_CHECKING:
    from mini_ork.operations.catalog import RecipeListing
    from mini_ork.operations.doctor import Diagnosis
    from mini_ork.operations.init import DetectedProject, Initialised


@click.command("demo", epilog="Example: mini-ork demo")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path | None) -> int:
    """Watch a bug get fixed and verified. Needs no key.

    It works in FOLDER, which must be new or empty, or else in a temporary one.
    """
    from mini_ork.cli.progress import progress
    from mini_ork.cli.run_view import report
    from mini_ork.operations.templates import set_up_demo
    from mini_ork.runtime import Options, execute
    from mini_ork.runtime.recipe_modules import load_plan

    made = set_up_demo(folder)
    click.echo(f"Made a git repository with a bug in {made.project}")
    click.echo("The lane is scripted: no model is called. The worktree, the tests and the commit are real.\n")
    with progress() as listener:
        options = Options(cwd=made.project, home=made.home, listener=listener, learns=False)
        result = execute(load_plan(made.module), made.kickoff, options)
    click.echo()
    code = report(result, as_json=False)
    click.echo(f"  {'module':<12} {made.module}")
    if result.branch:
        click.echo(f"\nSee the fix: git -C {shlex.quote(str(made.project))} show {result.branch}")
    return code


@click.command(epilog="Example: mini-ork init --base-url http://127.0.0.1:8080/v1 --model qwen3-coder")
@click.option("--base-url", metavar="URL", help="Add a server that speaks the Chat Completions API.")
@click.option("--model", metavar="NAME", help="That server's model.")
@click.option("--api-key-env", "key", metavar="NAME", help="The name of that server's key, if it needs one.")
def init(base_url: str | None, model: str | None, key: str | None) -> int:
    """Write a configuration for this project and your models.

    It looks at the names of keys, the programs on PATH and the project's files. It calls and overwrites nothing.
    """
    from mini_ork.operations.init import initialise, project_home, project_root, server_lane
    from mini_ork.operations.secrets import check_name

    if (base_url or model or key) and not (base_url and model):
        raise click.UsageError("a server needs both --base-url and --model")
    if key:
        check_name(key)
    done = initialise(project_home(), project_root(), server_lane(base_url, model, key) if base_url and model else None)
    click.echo(printable("\n".join([*_init_lines(done), "", "Next:", *(f"  {step}" for step in _next_steps(done))])))
    return 0


def _init_lines(done: Initialised) -> Iterator[str]:
    from mini_ork.operations.init import lane_lines

    yield from (f"{'wrote' if new else 'kept':10} {os.path.relpath(file)}" for file, new in done.files.items())
    yield from (f"{'lane':10} {lane.name}: {lane.why}" for lane in done.added)
    if done.project:
        yield from _project_lines(done.project)
    if done.left_out:
        yield "\nproviders.yaml was left as it is. To use what was found, add under `providers:`"
        yield from (f"  {line}" for lane in done.left_out for line in lane_lines(lane))


def _project_lines(found: DetectedProject) -> Iterator[str]:
    setup = () if found.borrows else found.setup
    for key, tasks in (("setup", setup), ("test", found.test), ("typecheck", found.typecheck)):
        yield from (f"{key:10} {task.command}" + (f" (in {task.path})" if task.path != "." else "") for task in tasks)
    yield from (
        f"{'port':10} {port.number} on loopback is open to tests: {port.file} names it" for port in found.granted
    )
    yield from (f"{'copy':10} {file}: a build wrote it, and git ignores it" for file in found.generated)
    if hints := [*found.copy, *found.env, *(f"port {port.number}" for port in found.suggested)]:
        yield f"{'note':10} if the tests need {', '.join(hints)}, uncomment that in project.yaml"
    if not found.test:
        yield f"{'note':10} no tests were found; if there are some, set `test` in project.yaml"


def _next_steps(done: Initialised) -> Iterator[str]:
    from mini_ork.operations.init import project_root

    if not git_root(project_root()):
        yield "Run `git init` and commit the project: a run delivers a branch."
    if not done.names:
        yield "Add a lane: uncomment one in providers.yaml, and name it as default_lane in agents.yaml."
    yield "mini-ork doctor                            # try each lane and the project's commands"
    yield 'mini-ork run code-fix -m "What is wrong"   # get a verified branch'


@click.command(epilog="Example: mini-ork doctor --offline")
@click.option("--offline", is_flag=True, help="Call no lane. Otherwise each gets one tiny call, which may be billed.")
@click.option("--sandbox", type=SANDBOXES, default="auto", help="The sandbox to try, as for `run`.")
@json_option
def doctor(offline: bool, sandbox: str, as_json: bool) -> int:
    """Check git, the sandbox, each lane and the project's commands.

    Exits 1 if a check fails. Each failure comes with its fix.
    """
    from mini_ork.operations.doctor import DiagnosisStatus, examine
    from mini_ork.operations.init import project_home, project_root

    checks = []
    for check in examine(project_home(), project_root(), sandbox, offline=offline):
        checks.append(check)
        if not as_json:
            click.echo(printable(_diagnosis_text(check)))
    healthy = all(check.status is not DiagnosisStatus.FAILED for check in checks)
    if as_json:
        echo_json({"ok": healthy, "checks": [check._asdict() for check in checks]})
    return int(not healthy)


def _diagnosis_text(check: Diagnosis) -> str:
    body = f"{check.name}: {check.detail}" + (f"\nFix: {check.fix}" if check.fix else "")
    return f"{check.status:7}{textwrap.indent(body, ' ' * 7).lstrip()}"


@click.group(epilog="Example: mini-ork vault set ANTHROPIC_API_KEY")
def vault() -> None:
    """Store, list and remove the keys that lanes use.

    A name is looked up in the environment, then in the home's owner-only file, then in the system keyring.
    """


@vault.command("set", context_settings={"allow_extra_args": True}, epilog="Example: mini-ork vault set MY_KEY < file")
@click.argument("name")
@click.option("--keyring", "in_keyring", is_flag=True, help="Store it in the system keyring, not in the home.")
def vault_set(name: str, in_keyring: bool) -> int:
    """Store a secret, read from a hidden prompt or stdin."""
    from mini_ork.operations import secrets
    from mini_ork.operations.init import project_home
    from mini_ork.secrets.vault import vault_file

    if click.get_current_context().args:  # Click's own message would print it.
        raise MiniOrkError("a value on the command line shows in history and in `ps`", "give only the name")
    secrets.check_name(name)
    home = project_home()
    secrets.store(home, name, _read_secret(name).strip(), in_keyring=in_keyring)
    click.echo(printable(f"stored {name} in {'the system keyring' if in_keyring else near(vault_file(home))}"))
    if getenv(name):
        click.echo(f"note: {name} is also set in the environment, which comes first", err=True)
    return 0


def _read_secret(name: str) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(name, hide_input=True, err=True))
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")


@vault.command("list", epilog="Example: mini-ork vault list --json")
@json_option
def vault_list(as_json: bool) -> int:
    """Show each name, its source and its lanes, never its value."""
    from mini_ork.operations import secrets
    from mini_ork.operations.init import project_home

    listed = secrets.listing(project_home())
    if as_json:
        echo_json({"secrets": [each._asdict() for each in listed]})
    elif listed:
        rows = [(each.name, each.source or "not set", ", ".join(each.lanes) or "-") for each in listed]
        echo_table(("NAME", "SOURCE", "LANES"), rows)
    else:
        click.echo("The vault is empty, and no lane names a key. `mini-ork vault set NAME` stores one.", err=True)
    return 0


@vault.command("remove", epilog="Example: mini-ork vault remove MY_KEY")
@click.argument("name")
def vault_remove(name: str) -> int:
    """Remove a stored secret."""
    from mini_ork.operations import secrets
    from mini_ork.operations.init import project_home

    secrets.check_name(name)
    secrets.remove(project_home(), name)
    click.echo(f"removed {name}")
    return 0


@click.command(epilog="Example: mini-ork recipes --json")
@json_option
def recipes(as_json: bool) -> int:
    """List the recipes that can be run by name.

    A name is looked for in ./recipes, then in the home, then among the shipped ones. The first shadows the others.
    """
    from mini_ork.operations.catalog import list_recipes, package_problems

    listed = list_recipes(RunContext.from_env().home)
    for problem in package_problems(listed):
        click.echo(f"warning: {gist(problem, 2000)}", err=True)
    if as_json:
        return echo_record(listed)
    return echo_table(("NAME", "ORIGIN", "CLASS", "DESCRIPTION"), [_recipe_row(each) for each in listed])


def _recipe_row(recipe: RecipeListing) -> tuple[str, str, str, str]:
    origin = gist(recipe.package or recipe.origin) + (" (shadowed)" if recipe.shadowed else "")
    about = f"broken: {recipe.problem}" if recipe.problem else recipe.description
    return gist(recipe.name, 255), origin, gist(recipe.task_class or "-"), gist(about)


@click.command(epilog='Example: eval "$(mini-ork completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> int:
    """Print the script that makes Tab complete mini-ork's words.

    \b
    bash  in ~/.bashrc:                 eval "$(mini-ork completion bash)"
    zsh   in ~/.zshrc, after compinit:  eval "$(mini-ork completion zsh)"
    fish  in config.fish:               mini-ork completion fish | source
    """
    from mini_ork.cli.completion import answer

    return answer(f"{shell}_source")


register_commands(demo, init, doctor, vault, recipes, completion)
