"""`mini-ork vault`."""

import json
import sys

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import near, printable
from mini_ork.context import getenv
from mini_ork.errors import MiniOrkError
from mini_ork.operations import secrets
from mini_ork.operations.init import project_home
from mini_ork.secrets.vault import vault_file


@click.group(epilog="Example: mini-ork vault set ANTHROPIC_API_KEY")
def vault() -> None:
    """Store, list and remove the keys that lanes use.

    A name is looked up in the environment, then in the home's owner-only file, then in the system keyring.
    """


@vault.command("set", context_settings={"allow_extra_args": True}, epilog="Example: mini-ork vault set MY_KEY < file")
@click.argument("name")
@click.option("--keyring", "in_keyring", is_flag=True, help="Store it in the system keyring, not in the home.")
def set_secret(name: str, in_keyring: bool) -> int:
    """Store a secret, read from a hidden prompt or stdin."""
    if click.get_current_context().args:  # Click's own message would print it.
        raise MiniOrkError("a value on the command line shows in history and in `ps`", "give only the name")
    secrets.check_name(name)
    home = project_home()
    secrets.store(home, name, _ask(name).strip(), in_keyring=in_keyring)
    click.echo(printable(f"stored {name} in {'the system keyring' if in_keyring else near(vault_file(home))}"))
    if getenv(name):
        click.echo(f"note: {name} is also set in the environment, which comes first", err=True)
    return 0


def _ask(name: str) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(name, hide_input=True, err=True))
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")


@vault.command("list", epilog="Example: mini-ork vault list --json")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_secrets(as_json: bool) -> int:
    """Show each name, its source and its lanes, never its value."""
    listed = secrets.listing(project_home())
    if as_json:
        click.echo(json.dumps({"secrets": [each._asdict() for each in listed]}, indent=2))
    elif listed:
        rows = [(each.name, each.source or "not set", ", ".join(each.lanes) or "-") for each in listed]
        width = max(len("NAME"), *(len(each.name) for each in listed))
        for name, source, lanes in [("NAME", "SOURCE", "LANES"), *rows]:
            click.echo(printable(f"{name:{width}}  {source:11}  {lanes}"))
    else:
        click.echo("The vault is empty, and no lane names a key. `mini-ork vault set NAME` stores one.", err=True)
    return 0


@vault.command(epilog="Example: mini-ork vault remove MY_KEY")
@click.argument("name")
def remove(name: str) -> int:
    """Remove a stored secret."""
    secrets.check_name(name)
    secrets.remove(project_home(), name)
    click.echo(f"removed {name}")
    return 0


register_command(vault)
