"""`mini-ork board`."""

import json
import shutil
import sys
import time
from typing import Any

import click

from mini_ork.cli.board_text import board_lines
from mini_ork.cli.commands import register_command
from mini_ork.cli.looking import echo_unfollowed, opened
from mini_ork.cli.tables import echo_json, json_option
from mini_ork.errors import MiniOrkError
from mini_ork.ide_pages import PAGES, page

WATCH_SECONDS = 1.0
_OWN_SCREEN, _SCREEN_BACK = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_TOP, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[2K", "\x1b[J"


@click.group(invoke_without_command=True, epilog="Example: mini-ork board --watch")
@click.option("--watch", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("-n", "--limit", type=click.IntRange(1, 500), default=10, show_default=True, help="Rows in each part.")
@json_option
@click.pass_context
def board(context: click.Context, /, watch: bool, limit: int, as_json: bool) -> int:
    """Show active and recent runs, the inbox and the spend."""
    if context.invoked_subcommand:
        return 0
    if watch:
        return _draw(limit) if sys.stdout.isatty() and not as_json else _stream(limit, as_json)
    if as_json:
        return echo_json(_read("board", limit=limit))
    click.echo(_text(limit))
    return echo_unfollowed()


@board.command(
    "page",
    help=f"Print a page as JSON.\n\nNAME is one of: {', '.join(PAGES)}.",
    epilog="Example: mini-ork board page node run=last node=implementer",
)
@click.argument("name")
@click.argument("parameters", nargs=-1, metavar="[KEY=VALUE]...")
def page_(name: str, parameters: tuple[str, ...]) -> int:
    if bare := [each for each in parameters if "=" not in each]:
        raise MiniOrkError(f'"{bare[0]}" is not KEY=VALUE', "for example: mini-ork board page run run=last")
    return echo_json(_read(name, **dict(each.split("=", 1) for each in parameters)))


def _read(name: str, /, **parameters: object) -> dict[str, Any]:
    """The database is opened each time, since the first run may only now have made it."""
    with opened() as (store, home):
        return page(name, store, home, **parameters)


def _text(limit: int) -> str:
    return "\n".join(board_lines(_read("board", limit=limit), shutil.get_terminal_size((120, 24)).columns))


def _stream(limit: int, as_json: bool) -> int:
    """For a pipe: the board again whenever it differs. As JSON, each is one line."""
    last = None
    while True:
        if (now := json.dumps(_read("board", limit=limit)) if as_json else f"{_text(limit)}\n") != last:
            click.echo(last := now)
        time.sleep(WATCH_SECONDS)


def _draw(limit: int) -> int:
    click.echo(_OWN_SCREEN, nl=False)
    try:
        while True:
            lines = board_lines(_read("board", limit=limit), *shutil.get_terminal_size())
            click.echo(_TOP + "".join(f"{_CLEAR_LINE}{line}\n" for line in lines) + _CLEAR_BELOW, nl=False)
            time.sleep(WATCH_SECONDS)
    finally:
        click.echo(_SCREEN_BACK, nl=False)


register_command(board)
