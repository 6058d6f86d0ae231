"""What the commands that look at runs share."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from mini_ork.cli.tables import echo_json
from mini_ork.cli.text import fact_line, printable
from mini_ork.context import RunContext
from mini_ork.state.costs import write_off_dead_runs
from mini_ork.state.db import Store, open_to_read
from mini_ork.state.locks import unfollowed

run_argument = click.argument("run", default="last")
limit_option = click.option(
    "-n", "--limit", type=click.IntRange(1, 1_000_000), default=20, show_default=True, help="How many to list."
)


@contextmanager
def opened() -> Iterator[tuple[Store, Path]]:
    """The database and the home."""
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


def hand_to_run(arguments: list[str], as_json: bool) -> int:
    """Through `mini-ork run` itself, so signals, progress, result and exit code are the same."""
    from mini_ork.cli.main import dispatch

    return dispatch(["run", *arguments, *["--json"] * as_json])
