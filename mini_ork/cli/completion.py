"""Answers the shell's completion script, which asks at each Tab."""

import re
from collections.abc import Callable
from contextlib import suppress

import click
from click.shell_completion import CompletionItem, shell_complete

from mini_ork.cli.command_table import COMPLETE_VARIABLE, SUBCOMMAND_REGISTRY, click_command, summary
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError

Completer = Callable[[click.Context, str], list[CompletionItem]]
RUNS = 20
_PLAIN = re.compile(r"\w[\w.@+-]*")  # bash puts a suggestion on the line unquoted.


def answer(instruction: str) -> int:
    root = _Commands(described=not instruction.startswith("bash"))
    return shell_complete(root, {}, "mini-ork", COMPLETE_VARIABLE, instruction)


class _Commands(click.Group):
    """The dispatcher's table as a click group. It loads only the command in hand, and never a recipe's."""

    def __init__(self, *, described: bool) -> None:
        super().__init__("mini-ork", params=[click.Option(["--version"], is_flag=True, help="Show the version.")])
        self.described = described

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = click_command(cmd_name)
        return _with_suggestions(command) if command else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in SUBCOMMAND_REGISTRY if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=summary(name) if self.described else None) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)


class _Suggested(click.types.StringParamType):
    def __init__(self, completer: Completer) -> None:
        self.completer = completer

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        with suppress(MiniOrkError, OSError):  # The command itself will say what is wrong with the home.
            return self.completer(ctx, incomplete)
        return []


def _with_suggestions(command: click.Command) -> click.Command:
    for parameter in command.params:
        if completer := _COMPLETERS.get(parameter.metavar or parameter.human_readable_name):
            parameter.type = _Suggested(completer)
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        _with_suggestions(subcommand)
    return command


def _files(ctx: click.Context, start: str) -> list[CompletionItem]:
    return [CompletionItem(start, type="file")]


def _recipes(ctx: click.Context, start: str) -> list[CompletionItem]:
    from mini_ork.config.recipes import recipe_names, search_folders

    names = recipe_names(search_folders(RunContext.from_env().home))
    # Files come first: bash's script drops the words before them, and falls back on them when no word fits.
    return _files(ctx, start) + _fitting(sorted(names), start)


def _recipe_then_files(ctx: click.Context, start: str) -> list[CompletionItem]:
    return _files(ctx, start) if ctx.params.get("words") else _recipes(ctx, start)


def _runs(ctx: click.Context, start: str) -> list[CompletionItem]:
    from mini_ork.state.db import open_to_read
    from mini_ork.state.runs import latest_ids

    with open_to_read(RunContext.from_env().db) as store:
        return _fitting(["last", *latest_ids(store, start, RUNS)], start)


def _fitting(words: list[str], start: str) -> list[CompletionItem]:
    return [CompletionItem(word) for word in words if word.startswith(start) and _PLAIN.fullmatch(word)]


# By the word that a command's help shows for the value.
_COMPLETERS: dict[str, Completer] = {
    **dict.fromkeys(("RUN", "RUN_ID"), _runs),
    **dict.fromkeys(("RECIPE", "[RECIPE]...", "[PATH]..."), _recipes),
    **dict.fromkeys(("[RECIPE] KICKOFF", "RECIPE KICKOFF..."), _recipe_then_files),
    **dict.fromkeys(("KICKOFF", "FILE", "CERTIFICATE"), _files),
}
