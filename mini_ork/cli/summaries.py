"""A command's line in `--help` and in completions."""

import re
from pathlib import Path

import click

from mini_ork.cli.commands import GROUPS, click_command

_FIRST_HELP = re.compile(r'^@click\.(?:command|group)\(.*?"""(.*?)"""', re.MULTILINE | re.DOTALL)


def summary(name: str) -> str:
    command = _outline(name) if any(name in group for group in GROUPS.values()) else click_command(name)
    return command.get_short_help_str(100) if command else ""


def _outline(name: str) -> click.Command | None:
    """Read from the source, since importing every command loads the whole engine."""
    found = _FIRST_HELP.search(Path(__file__).with_name(f"{name}_cmd.py").read_text(encoding="utf-8"))
    return found and click.Command(name, help=found[1])
