"""`mini-ork board`: the board page drawn in a terminal, and any page as JSON."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import click
from rich.cells import cell_len, set_cell_size

from mini_ork.cli.command_table import register_commands
from mini_ork.cli.options import (
    json_option,
)
from mini_ork.cli.output import duration, echo_json, echo_unfollowed, gist, opened, printable
from mini_ork.errors import MiniOrkError
from mini_ork.ide_pages import PAGES, page
from mini_ork.wording import dollars

Data = dict[str, Any]
_COLOURS = {
    "green": ("succeeded", "accepted", "published", "nothing_to_do"),
    "red": ("failed", "rolled_back"),
    "cyan": ("running",),
    "yellow": ("waiting", "blocked", "escalated", "unverified", "vacuous", "interrupted"),
}
_COLOUR_OF = {state: colour for colour, states in _COLOURS.items() for state in states}
_UNSTARTED = ("pending", "skipped")
WATCH_SECONDS = 1.0
_OWN_SCREEN, _SCREEN_BACK = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_TOP, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[2K", "\x1b[J"


class _Line(NamedTuple):
    text: str = ""
    state: str = ""
    bold: bool = False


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
    return "\n".join(_board_lines(_read("board", limit=limit), shutil.get_terminal_size((120, 24)).columns))


def _stream(limit: int, as_json: bool) -> int:
    """For a pipe: the board again whenever it differs. As JSON, each is one line."""
    last = None
    while True:
        now = json.dumps(_read("board", limit=limit)) if as_json else f"{_text(limit)}\n"
        if now != last:
            click.echo(now)
            last = now
        time.sleep(WATCH_SECONDS)


def _draw(limit: int) -> int:
    click.echo(_OWN_SCREEN, nl=False)
    try:
        while True:
            lines = _board_lines(_read("board", limit=limit), *shutil.get_terminal_size())
            click.echo(_TOP + "".join(f"{_CLEAR_LINE}{line}\n" for line in lines) + _CLEAR_BELOW, nl=False)
            time.sleep(WATCH_SECONDS)
    finally:
        click.echo(_SCREEN_BACK, nl=False)


def _board_lines(board: Data, width: int, height: int | None = None) -> list[str]:
    """The board page as lines that fit a terminal.

    With a height, the last row stays free for the cursor. Recent runs are the first to go.
    """
    lines = list(_lines(board, width))
    if height and len(lines) >= height:
        kept = max(height - 2, 0)
        lines[kept:] = [_Line(f"... {len(lines) - kept} more lines")]
    return [click.style(_fitted(each.text, width), _COLOUR_OF.get(each.state), bold=each.bold) for each in lines]


def _lines(board: Data, width: int) -> Iterator[_Line]:
    yield _Line(_spend(board["spend"]))
    if board["waiting"]:
        yield _Line(f"Questions waiting: {board['waiting']:,}. Answer with `mini-ork inbox`.", "waiting")
    if not (board["active"] or board["recent"]):
        yield _Line("No runs yet. `mini-ork demo` shows one.")
    parts = {
        "Active": [line for each in board["active"] for line in (_run(each["run"]), *_node_table(each["nodes"]))],
        "Inbox": [_Line(_question(item)) for item in board["inbox"]],
        "Recent": [line for each in board["recent"] for line in (_run(each["run"]), *_node_list(each["nodes"], width))],
    }
    for title, lines in parts.items():
        if lines:
            yield from (_Line(), _Line(title, bold=True), *lines)


def _spend(spend: Data) -> str:
    total = spend["total"]
    unpriced = f", and {total['unpriced']:,} calls of unknown price" if total["unpriced"] else ""
    return f"Spend: {dollars(spend['today_usd'])} today, {dollars(total['cost_usd'])} in {spend['days']} days{unpriced}"


def _question(item: Data) -> str:
    return f"{item['id']}  {item['kind']} at {item['step']}  {item['run_id']}  {gist(item['summary'], 300)}"


def _run(run: Data) -> _Line:
    ending = " ".join(filter(None, (run["status"], run["verdict"])))
    task = f"{run['recipe']}: {gist(run['title'], 300)}"
    return _Line(f"{run['run_id']}  {ending}  {dollars(run['cost_usd'])}  {task}", run["status"])


def _node_table(nodes: list[Data]) -> Iterator[_Line]:
    started = [node for node in nodes if node["rounds"]]
    widest = max((len(node["name"]) for node in started), default=0)
    for node in started:
        used = f"round {node['rounds']}  {duration(node['seconds']):>7}  {dollars(node['cost_usd']):>7}"
        yield _Line(f"  {node['name']:<{widest}}  {node['state']:<11}  {used}  {_reason(node)}", node["state"])
    for state in _UNSTARTED:
        if names := [node["name"] for node in nodes if not node["rounds"] and node["state"] == state]:
            yield _Line(f"  {state}: {', '.join(names)}")


def _node_list(nodes: list[Data], width: int) -> Iterator[_Line]:
    """The nodes of each state together, wrapped between names."""
    states: dict[str, list[str]] = {}
    for node in nodes:
        states.setdefault(node["state"], []).append(node["name"] + (f" ({why})" if (why := _reason(node)) else ""))
    line = " "
    for word in (word for state, names in states.items() for word in _listed(state, names)):
        if line.strip() and cell_len(f"{line} {word}") > width:
            yield _Line(line)
            line = " "
        line += f" {word}"
    if nodes:
        yield _Line(line.rstrip(";"))


def _listed(state: str, names: list[str]) -> list[str]:
    words = [*(f"{name}," for name in names[:-1]), f"{names[-1]};"]
    return [f"{state}: {words[0]}", *words[1:]]


def _reason(node: Data) -> str:
    return "" if node["finish_reason"] == node["state"] else gist(node["finish_reason"] or "", 40)


def _fitted(text: str, width: int) -> str:
    """One line of at most `width` cells, without control or direction-changing characters."""
    line = "".join(each if each.isprintable() else " " for each in printable(text)).rstrip()
    return line if cell_len(line) <= width else set_cell_size(line, max(width - 3, 0)) + "..."[:width]


register_commands(board)
