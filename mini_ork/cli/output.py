"""Words from users and models, made fit for a terminal."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mini_ork.context import RunContext

if TYPE_CHECKING:
    from mini_ork.state.db import Store

# Words from users and models, made fit for a terminal.

DETAIL_LINES = 20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """No escape sequence gets through to move the cursor or rewrite a verdict."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def gist(text: str, width: int = 100) -> str:
    line = " ".join(text[: 10 * width].split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def opening(text: str) -> str:
    lines = text.strip().splitlines()
    return "\n".join(lines[:DETAIL_LINES] + ["..."] * (len(lines) > DETAIL_LINES))


def stopped_at(cause: Mapping[str, Any]) -> str:
    return opening(f"{cause['step'] or 'setup'}: {cause['detail'] or cause['reason']}")


def fact_line(name: str, value: str) -> str:
    from textwrap import indent

    return printable(f"  {name:<12} {indent(value, ' ' * 15).lstrip()}")


def near(path: str | Path) -> str:
    """Relative to the current folder, if it lies below it."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path)


def level_lines(levels: dict[str, dict[str, str]]) -> str:
    """One line a level, with the reason for each that is in doubt."""
    doubts = {name: each["detail"] for name, each in levels.items() if each["status"] not in ("PROVEN", "n/a")}
    lines = (f"{name:<9} {each['status']:<11} {gist(doubts.get(name, ''), 70)}" for name, each in levels.items())
    return "\n".join(line.rstrip() for line in lines)


# Rows as aligned columns, or as JSON.


def echo_json(value: Any) -> int:
    click.echo(json.dumps(value, indent=2))
    return 0


def echo_table(heads: Sequence[str], rows: Sequence[Sequence[object]], empty: str = "") -> int:
    """A head that ends in `>` has its column set to the right."""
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


# What the commands that look at runs share.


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
    if hasattr(value, "_asdict"):
        return {name: plain(each) for name, each in value._asdict().items()}
    return [plain(each) for each in value] if isinstance(value, list) else value


def echo_facts(facts: Iterable[tuple[str, str | None]]) -> None:
    for name, value in facts:
        if value:
            click.echo(fact_line(name, value))


def echo_unfollowed(only: str | None = None) -> int:
    """Such a run would otherwise show as running for ever."""
    from mini_ork.state.locks import unfollowed

    for run_id in unfollowed(RunContext.from_env().home):
        if only in (None, run_id):
            click.echo(
                f"\nA run on a worker may be further on than shown: `mini-ork run --resume {run_id}` follows it."
            )
    return 0


def headline(run_id: str, status: str, verdict: str | None) -> None:
    click.secho(printable(f"{verdict or 'No verdict'}: run {run_id} is {status.replace('_', ' ')}"), bold=True)


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def duration(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 60 else "{}m{:02}s".format(*divmod(round(seconds), 60))
