"""`mini-ork init`."""

import os
from collections.abc import Iterator

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import printable
from mini_ork.context import git_root
from mini_ork.operations.init import (
    DetectedProject,
    Initialised,
    initialise,
    lane_lines,
    project_home,
    project_root,
    server_lane,
)
from mini_ork.operations.secrets import check_name


@click.command(epilog="Example: mini-ork init --base-url http://127.0.0.1:8080/v1 --model qwen3-coder")
@click.option("--base-url", metavar="URL", help="Add a server that speaks the Chat Completions API.")
@click.option("--model", metavar="NAME", help="That server's model.")
@click.option("--api-key-env", "key", metavar="NAME", help="The name of that server's key, if it needs one.")
def init(base_url: str | None, model: str | None, key: str | None) -> int:
    """Write a configuration for this project and your models.

    It looks at the names of keys, the programs on PATH and the project's files. It calls and overwrites nothing.
    """
    if (base_url or model or key) and not (base_url and model):
        raise click.UsageError("a server needs both --base-url and --model")
    if key:
        check_name(key)
    done = initialise(project_home(), project_root(), server_lane(base_url, model, key) if base_url and model else None)
    click.echo(printable("\n".join([*_report(done), "", "Next:", *(f"  {step}" for step in _next_steps(done))])))
    return 0


def _report(done: Initialised) -> Iterator[str]:
    yield from (f"{'wrote' if new else 'kept':10} {os.path.relpath(file)}" for file, new in done.files.items())
    yield from (f"{'lane':10} {lane.name}: {lane.why}" for lane in done.added)
    if done.project:
        yield from _project(done.project)
    if done.left_out:
        yield "\nproviders.yaml was left as it is. To use what was found, add under `providers:`"
        yield from (f"  {line}" for lane in done.left_out for line in lane_lines(lane))


def _project(found: DetectedProject) -> Iterator[str]:
    for key, tasks in {
        "setup": () if found.borrows else found.setup,
        "test": found.test,
        "typecheck": found.typecheck,
    }.items():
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
    if not git_root(project_root()):
        yield "Run `git init` and commit the project: a run delivers a branch."
    if not done.names:
        yield "Add a lane: uncomment one in providers.yaml, and name it as default_lane in agents.yaml."
    yield "mini-ork doctor                            # try each lane and the project's commands"
    yield 'mini-ork run code-fix -m "What is wrong"   # get a verified branch'


register_command(init)
