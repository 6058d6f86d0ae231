"""The `hooks` command. An agent runs it twice in every turn, so it has a module that imports little."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from mini_ork.cli.command_table import register_commands
from mini_ork.cli.output import near, printable
from mini_ork.errors import MiniOrkError
from mini_ork.operations.hooks import settings

agent_argument = click.argument("agent", type=click.Choice([*settings.AGENTS, "opencode"]))


@click.group(epilog="Example: mini-ork hooks install claude")
def hooks() -> None:
    """Have your coding agent's changes verified before it stops."""


@hooks.command(epilog="Example: mini-ork hooks install claude")
@agent_argument
def install(agent: str) -> int:
    """Add the hook to the agent's settings in this repository."""
    file, changed = settings.install(agent, Path.cwd())
    click.echo(printable(f"The hook is {'now' if changed else 'already'} in {near(file)}."))
    click.echo(settings.AGENTS[agent].next_step)
    return 0


@hooks.command(epilog="Example: mini-ork hooks uninstall claude")
@agent_argument
def uninstall(agent: str) -> int:
    """Remove the hook, and keep the rest of the settings."""
    file, changed = settings.uninstall(agent, Path.cwd())
    click.echo(printable(f"The hook is {'removed from' if changed else 'not in'} {near(file)}."))
    return 0


@hooks.command(epilog="Example: mini-ork hooks run claude")
@click.argument("agent", type=click.Choice(list(settings.AGENTS)))
def run(agent: str) -> int:
    """Answer the event on standard input. The agent calls this."""
    from mini_ork.operations.hooks.turns import answer

    try:
        event = json.loads(sys.stdin.buffer.read())
    except ValueError:
        event = None
    if not isinstance(event, dict) or not {"session_id", "hook_event_name", "cwd"} <= event.keys():
        raise MiniOrkError("standard input is not a hook's event", "to judge a change yourself, run `mini-ork verify`")
    try:
        with redirect_stdout(sys.stderr):
            reply = answer(agent, event)
    except (MiniOrkError, OSError) as error:
        reply = {"systemMessage": f"mini-ork cannot check this turn, so its work is UNPROVEN: {error}"}
    if reply:
        click.echo(json.dumps({key: printable(text) for key, text in reply.items()}))
    return 0


register_commands(hooks)
