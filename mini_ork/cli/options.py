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


def _settings(context: click.Context, option: click.Parameter, typed: tuple[str, ...]) -> dict[str, str]:
    if not typed:
        return {}
    from mini_ork.config.parameters import Unparsed

    values: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in typed):
        if not (name and equals):
            raise click.BadParameter(f'write NAME=VALUE, not "{(name + equals + value)[:100]}"')
        if name in values:
            raise click.BadParameter(f'"{name}" is given twice; write a list as {name}=[a, b]')
        values[name] = Unparsed(value)
    return values


set_option = click.option(
    "--set",
    "parameters",
    multiple=True,
    callback=_settings,
    metavar="NAME=VALUE",
    help="A value for one of the recipe's parameters. Give it once for each.",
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


def split_task(words: tuple[str, ...], message: str | None) -> tuple[tuple[str, ...], Kickoff]:
    """Like `split_kickoff`, but a recipe may stand alone, since one with parameters needs no kickoff."""
    from mini_ork.config.kickoff import NO_KICKOFF

    if message is None and len(words) == 1 and _is_recipe(words[0]):
        return words, NO_KICKOFF
    return split_kickoff(words, message)


def _is_recipe(word: str) -> bool:
    if word == "-" or word.endswith(".md") or (lexists(word) and not Path(word).is_dir()):
        return False
    from mini_ork.context import RunContext
    from mini_ork.operations.recipes import find_recipe

    try:
        find_recipe(word, RunContext.from_env().home)
    except MiniOrkError:
        return False
    return True


def recipe_named(names: tuple[str, ...]) -> str | None:
    if len(names) > 1:
        raise click.UsageError("Give one kickoff, with at most one recipe before it.")
    return names[0] if names else None


def new_run_id(text: str) -> str:
    from mini_ork.operations.background import is_run_id

    if not is_run_id(text):
        raise ValueError("that cannot be a run's id")
    return text
