"""`[RECIPE] KICKOFF`, as the commands that take a kickoff read it."""

from pathlib import Path

import click

from mini_ork.config.kickoff import Kickoff, load_kickoff, parse_kickoff

message_option = click.option("-m", "--message", metavar="TEXT", help="The kickoff itself, in place of a file.")


def split_kickoff(words: tuple[str, ...], message: str | None) -> tuple[tuple[str, ...], Kickoff]:
    """The words before the kickoff, and the kickoff."""
    if message is not None:
        return words, parse_kickoff(message, Path("--message"))
    if not words:
        raise click.UsageError("Give a kickoff: a Markdown file, - for standard input, or -m TEXT.")
    return words[:-1], load_kickoff(Path("/dev/stdin" if words[-1] == "-" else words[-1]))


def recipe_named(names: tuple[str, ...]) -> str | None:
    if len(names) > 1:
        raise click.UsageError("Give one kickoff, with at most one recipe before it.")
    return names[0] if names else None
