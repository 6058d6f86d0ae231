"""What commands print with: text made safe for a terminal, tables, labelled facts and JSON."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mini_ork.context import RunContext

if TYPE_CHECKING:
    from mini_ork.state.db import Store

Fact = tuple[str, str | None]  # A label and its value.

DETAIL_LINES = 20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Without control characters, so that a model's text cannot move the cursor or rewrite a verdict."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def gist(text: str, width: int = 100) -> str:
    """The text on one line, cut to the width."""
    line = " ".join(text[: 10 * width].split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def first_lines(text: str) -> str:
    lines = text.strip().splitlines()
    return "\n".join([*lines[:DETAIL_LINES], "..."] if len(lines) > DETAIL_LINES else lines)


def near(path: str | Path) -> str:
    """Relative to the current folder, if it lies below it."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path)


def echo_json(value: Any) -> int:
    click.echo(json.dumps(value, indent=2))
    return 0


def echo_table(heads: Sequence[str], rows: Sequence[Sequence[object]], empty: str = "") -> int:
    """Rows as aligned columns, or `empty` if there are none. A head that ends in `>` aligns its column right."""
    if not rows:
        click.echo(empty)
        return 0
    cells = [
        [head.rstrip(">") for head in heads],
        *([" ".join(printable(str(c)).split()) for c in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        parts = (c.rjust(w) if h.endswith(">") else c.ljust(w) for c, w, h in zip(row, widths, heads, strict=True))
        click.secho("  ".join(parts).rstrip(), bold=number == 0 or None)
    return 0


@contextmanager
def opened() -> Iterator[tuple[Store, Path]]:
    """The project's database and its home folder. Nothing is created where there is none."""
    from mini_ork.state.costs import write_off_dead_runs
    from mini_ork.state.db import open_to_read

    context = RunContext.from_env()
    with open_to_read(context.db) as store:
        write_off_dead_runs(store, context.home)
        yield store, context.home


def echo_record(value: object) -> int:
    return echo_json(plain(value))


def plain(value: Any) -> Any:
    """With named tuples as dictionaries, ready for JSON."""
    if hasattr(value, "_asdict"):
        return {name: plain(each) for name, each in value._asdict().items()}
    return [plain(each) for each in value] if isinstance(value, list) else value


def echo_facts(facts: Iterable[Fact]) -> None:
    """One labelled line for each fact that has a value."""
    from textwrap import indent

    for name, value in facts:
        if value:
            click.echo(printable(f"  {name:<12} {indent(value, ' ' * 15).lstrip()}"))


def echo_unfollowed(only: str | None = None) -> int:
    """Point out runs on workers that no process here follows, which would seem to run for ever."""
    from mini_ork.locks import unfollowed

    for run_id in unfollowed(RunContext.from_env().home):
        if only in (None, run_id):
            click.echo(
                f"\nA run on a worker may be further on than shown: `mini-ork run --resume {run_id}` follows it."
            )
    return 0


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def duration(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 60 else "{}m{:02}s".format(*divmod(round(seconds), 60))
