"""The arguments and options that several commands take."""

from __future__ import annotations

import math
from collections.abc import Callable
from os.path import lexists
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from mini_ork.errors import MiniOrkError

if TYPE_CHECKING:
    from mini_ork.config.kickoff import Kickoff

Decorated = TypeVar("Decorated", bound=Callable[..., object])
SANDBOXES = click.Choice(["auto", "bubblewrap", "landlock", "seatbelt", "none"])

run_argument = click.argument("run", default="last")
id_argument = click.argument("number", type=int, metavar="ID")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
verdict_json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as verdict.json holds it.")
limit_option = click.option(
    "-n", "--limit", type=click.IntRange(1, 1_000_000), default=20, show_default=True, help="How many to list."
)
message_option = click.option("-m", "--message", metavar="TEXT", help="The kickoff itself, in place of a file.")
lane_option = click.option("--lane", metavar="NAME", help="Send every model node to this lane.")
sandbox_option = click.option(
    "--sandbox", type=SANDBOXES, help="What confines the code that the run executes.  [default: auto]"
)
outdated_option = click.option(
    "--outdated-tests",
    multiple=True,
    metavar="TEST",
    help="A test, or a test file, whose old expectations the change may rewrite or remove. Give it once for each.",
)
placement_option = click.option(
    "--placement",
    type=click.Choice(["local", "temporal"]),
    help="Drive runs here, or on workers.  [default: local, or where a resumed run last was]",
)


def cap_option(name: str, about: str, default: str | None = None) -> Callable[[Decorated], Decorated]:
    """An option whose value is a spending cap."""
    return click.option(name, type=usd, metavar="USD|none", help=about, default=default, show_default=bool(default))


def usd(text: str) -> float:
    """A spending cap as it is typed. `none` is no cap."""
    amount = math.inf if text == "none" else float(text.removeprefix("$"))
    if not amount >= 0:
        raise ValueError("a cap is an amount of 0 or more, or none")
    return amount


def split_kickoff(words: tuple[str, ...], message: str | None) -> tuple[tuple[str, ...], Kickoff]:
    """The words before the kickoff, and the kickoff."""
    from mini_ork.config.kickoff import load_kickoff, parse_kickoff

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
