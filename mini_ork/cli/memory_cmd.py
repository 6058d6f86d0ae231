"""`mini-ork memory`."""

from collections.abc import Sequence

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import echo_record, echo_table, gist, json_option, limit_option, moment, opened, printable
from mini_ork.memory.entries import LARGEST_ID, Entry, Recalled
from mini_ork.operations.memory import forget_memories, list_memories, search_memories

HEADS = ("id>", "namespace", "when", "run", "node", "text")
ID = click.IntRange(1, LARGEST_ID)
namespace_option = click.option("--namespace", metavar="NAME", help="Only this namespace.")


@click.group(epilog='Example: mini-ork memory search "timezone is dropped"')
def memory() -> None:
    """Search, list and forget what runs remembered."""


@memory.command(epilog="Example: mini-ork memory search timezone is dropped")
@click.argument("words", nargs=-1, required=True)
@namespace_option
@limit_option
@json_option
def search(words: Sequence[str], namespace: str | None, limit: int, as_json: bool) -> int:
    """Find memories by words and by meaning, the best first."""
    with opened() as (store, _):
        found = search_memories(store, namespace, " ".join(words), limit)
    if as_json:
        return echo_record(found)
    return echo_table(("score>", *HEADS), [(f"{each.score:.2f}", *_row(each)) for each in found], "No memory matches.")


@memory.command("list", epilog="Example: mini-ork memory list -n 5")
@click.option("--before", type=ID, metavar="ID", help="List memories older than this one.")
@namespace_option
@limit_option
@json_option
def list_(before: int | None, namespace: str | None, limit: int, as_json: bool) -> int:
    """List memories, the newest first."""
    with opened() as (store, _):
        entries = list_memories(store, namespace, limit, before)
    return echo_record(entries) if as_json else echo_table(HEADS, [*map(_row, entries)], "No memories.")


@memory.command(epilog="Example: mini-ork memory forget 12 13")
@click.argument("ids", type=ID, nargs=-1, required=True, metavar="ID...")
@json_option
def forget(ids: Sequence[int], as_json: bool) -> int:
    """Erase memories for good: text, index and vector."""
    with opened() as (store, _):
        entries = forget_memories(store, ids)
    if as_json:
        return echo_record(entries)
    for entry in entries:
        click.echo(printable(f"Forgot {entry.id}: {gist(entry.text, 80)}"))
    return 0


def _row(entry: Entry | Recalled) -> tuple[object, ...]:
    run, node, _ = entry.origin
    return entry.id, entry.namespace, moment(entry.at), run or "", node or "", gist(entry.text, 60)


register_command(memory)
