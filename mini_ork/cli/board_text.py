"""The board page as lines that fit a terminal."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import click
from rich.cells import cell_len, set_cell_size

from mini_ork.cli.looking import duration
from mini_ork.cli.text import gist, printable
from mini_ork.wording import dollars

Data = dict[str, Any]
_COLOURS = {
    "green": ("succeeded", "accepted", "published"),
    "red": ("failed", "rolled_back"),
    "cyan": ("running",),
    "yellow": ("waiting", "blocked", "escalated", "unverified", "vacuous", "interrupted"),
}
_COLOUR_OF = {state: colour for colour, states in _COLOURS.items() for state in states}
_UNSTARTED = ("pending", "skipped")


class Line(NamedTuple):
    text: str = ""
    state: str = ""
    bold: bool = False


def board_lines(board: Data, width: int, height: int | None = None) -> list[str]:
    """With a height, the last row stays free for the cursor. Recent runs are the first to go."""
    lines = list(_lines(board, width))
    if height and len(lines) >= height:
        kept = max(height - 2, 0)
        lines[kept:] = [Line(f"... {len(lines) - kept} more lines")]
    return [click.style(_fitted(each.text, width), _COLOUR_OF.get(each.state), bold=each.bold) for each in lines]


def _lines(board: Data, width: int) -> Iterator[Line]:
    yield Line(_spend(board["spend"]))
    if board["waiting"]:
        yield Line(f"Questions waiting: {board['waiting']:,}. Answer with `mini-ork inbox`.", "waiting")
    if not (board["active"] or board["recent"]):
        yield Line("No runs yet. `mini-ork demo` shows one.")
    parts = {
        "Active": [line for each in board["active"] for line in (_run(each["run"]), *_node_table(each["nodes"]))],
        "Inbox": [Line(_question(item)) for item in board["inbox"]],
        "Recent": [line for each in board["recent"] for line in (_run(each["run"]), *_node_list(each["nodes"], width))],
    }
    for title, lines in parts.items():
        if lines:
            yield from (Line(), Line(title, bold=True), *lines)


def _spend(spend: Data) -> str:
    total = spend["total"]
    unpriced = f", and {total['unpriced']:,} calls of unknown price" if total["unpriced"] else ""
    return f"Spend: {dollars(spend['today_usd'])} today, {dollars(total['cost_usd'])} in {spend['days']} days{unpriced}"


def _question(item: Data) -> str:
    return f"{item['id']}  {item['kind']} at {item['step']}  {item['run_id']}  {gist(item['summary'], 300)}"


def _run(run: Data) -> Line:
    ending = " ".join(filter(None, (run["status"], run["verdict"])))
    task = f"{run['recipe']}: {gist(run['title'], 300)}"
    return Line(f"{run['run_id']}  {ending}  {dollars(run['cost_usd'])}  {task}", run["status"])


def _node_table(nodes: list[Data]) -> Iterator[Line]:
    started = [node for node in nodes if node["rounds"]]
    widest = max((len(node["name"]) for node in started), default=0)
    for node in started:
        used = f"round {node['rounds']}  {duration(node['seconds']):>7}  {dollars(node['cost_usd']):>7}"
        yield Line(f"  {node['name']:<{widest}}  {node['state']:<11}  {used}  {_reason(node)}", node["state"])
    for state in _UNSTARTED:
        if names := [node["name"] for node in nodes if not node["rounds"] and node["state"] == state]:
            yield Line(f"  {state}: {', '.join(names)}")


def _node_list(nodes: list[Data], width: int) -> Iterator[Line]:
    """The nodes of each state together, wrapped between names."""
    states: dict[str, list[str]] = {}
    for node in nodes:
        states.setdefault(node["state"], []).append(node["name"] + (f" ({why})" if (why := _reason(node)) else ""))
    line = " "
    for word in (word for state, names in states.items() for word in _listed(state, names)):
        if line.strip() and cell_len(f"{line} {word}") > width:
            yield Line(line)
            line = " "
        line += f" {word}"
    if nodes:
        yield Line(line.rstrip(";"))


def _listed(state: str, names: list[str]) -> list[str]:
    words = [*(f"{name}," for name in names[:-1]), f"{names[-1]};"]
    return [f"{state}: {words[0]}", *words[1:]]


def _reason(node: Data) -> str:
    return "" if node["finish_reason"] == node["state"] else gist(node["finish_reason"] or "", 40)


def _fitted(text: str, width: int) -> str:
    """One line, in which nothing moves the cursor or turns the writing round."""
    line = "".join(each if each.isprintable() else " " for each in printable(text)).rstrip()
    return line if cell_len(line) <= width else set_cell_size(line, max(width - 3, 0)) + "..."[:width]
