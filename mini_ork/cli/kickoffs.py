"""`[RECIPE] KICKOFF`, as the commands that take a kickoff read it."""

from os.path import lexists
from pathlib import Path

import click

from mini_ork.config.kickoff import Kickoff, load_kickoff, parse_kickoff
from mini_ork.errors import MiniOrkError

message_option = click.option("-m", "--message", metavar="TEXT", help="The kickoff itself, in place of a file.")


def split_kickoff(words: tuple[str, ...], message: str | None) -> tuple[tuple[str, ...], Kickoff]:
    """The words before the kickoff, and the kickoff."""
    if message is not None:
        return words, parse_kickoff(message, Path("--message"))
    if not words:
        raise click.UsageError("Give a kickoff: a Markdown file, - for standard input, or -m TEXT.")
    if words[-1] != "-" and not words[-1].endswith(".md") and not lexists(words[-1]):
        fix = 'name a Markdown file, or give the task itself with -m "What to do"'
        raise MiniOrkError(f'the kickoff file "{words[-1][:100]}" does not exist', fix)
    return words[:-1], load_kickoff(Path("/dev/stdin" if words[-1] == "-" else words[-1]))


def recipe_named(names: tuple[str, ...]) -> str | None:
    if len(names) > 1:
        raise click.UsageError("Give one kickoff, with at most one recipe before it.")
    return names[0] if names else None
