"""`mini-ork benchmark`."""

import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import (
    duration,
    echo_record,
    echo_table,
    gist,
    json_option,
    limit_option,
    moment,
    opened,
    printable,
)
from mini_ork.cli.run_cmd import sandbox_option, usd
from mini_ork.learning.candidates import Difference, Estimate
from mini_ork.operations.benchmarks import (
    Benchmark,
    BenchmarkStatus,
    BenchmarkTrial,
    SideSummary,
    find_benchmark,
    list_benchmarks,
)
from mini_ork.runtime import Options
from mini_ork.wording import dollars

_EXIT_CODES: dict[str, int] = {BenchmarkStatus.CAPPED: 3, BenchmarkStatus.INTERRUPTED: 130}
_MEASURES = (("Pass rate", "better", "worse"), ("Cost", "dearer", "cheaper"), ("Time", "slower", "faster"))


@click.command(epilog="Example: mini-ork benchmark code-fix kickoffs/*.md --candidate 3 --repeat 2")
@click.argument("words", nargs=-1, metavar="RECIPE KICKOFF...")
@click.option("--candidate", type=int, metavar="ID", help="Run this candidate beside the recipe.")
@click.option("--repeat", type=click.IntRange(min=1), default=1, show_default=True, help="Runs of each kickoff a side.")
@click.option("--budget", type=usd, default="10", show_default=True, metavar="USD|none", help="The cap on all trials.")
@click.option("--daily-budget", type=usd, metavar="USD|none", help="The day's cap, as it applies to these trials.")
@sandbox_option
@click.option("--list", "listing", is_flag=True, help="List past benchmarks.")
@click.option("--show", type=int, metavar="ID", help="Show a past benchmark.")
@limit_option
@json_option
def benchmark(words: tuple[str, ...], listing: bool, show: int | None, limit: int, as_json: bool, **chosen: Any) -> int:
    """Measure a recipe, and a candidate beside it, on kickoffs.

    Each trial is a real run, and costs what a run costs. Exits 0 when all have ended, whatever their verdicts,
    3 if a cap stopped it, and 130 if it was interrupted.
    """
    if not listing and show is None:
        return _run(words, as_json, **chosen)
    if words:
        raise click.UsageError("--list and --show take no recipe or kickoff.")
    with opened() as (store, home):
        if show is not None:
            return _report(find_benchmark(store, home, show), as_json)
        found = list_benchmarks(store, home, limit, chosen["candidate"])
    return echo_record(found) if as_json else echo_benchmarks(found)


def _run(words: tuple[str, ...], as_json: bool, candidate: int | None, repeat: int, budget: float, **more: Any) -> int:
    from mini_ork.operations.benchmarks import BenchmarkRequest, run_benchmark

    if len(words) < 2:
        raise click.UsageError("Give a recipe and at least one kickoff, or --list.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    request = BenchmarkRequest(words[0], [Path(word) for word in words[1:]], candidate, repeat, budget)
    _report(result := run_benchmark(request, Options(**more), _tell), as_json)
    return _EXIT_CODES.get(result.status, 0)


def _tell(done: int, planned: int, trial: BenchmarkTrial) -> None:
    facts = f"{trial.result}, {dollars(trial.cost_usd)}, {duration(trial.seconds)}, run {trial.run_id}"
    click.echo(printable(f"[{done}/{planned}] {trial.side} on {trial.kickoff}: {facts}"), err=True)


def echo_benchmarks(found: list[Benchmark]) -> int:
    heads = ("id>", "when", "recipe", "candidate>", "status", "passed", "spent>")
    rows = [
        (b.id, moment(b.created_at), b.recipe, b.candidate_id or "", b.status, _passes(b), dollars(b.spent_usd))
        for b in found
    ]
    return echo_table(heads, rows, "No benchmarks yet.")


def _passes(result: Benchmark) -> str:
    return ", ".join(f"{side.name} {side.passed}/{side.passed + side.failed}" for side in result.sides)


def _report(result: Benchmark, as_json: bool) -> int:
    if as_json:
        return echo_record(result)
    extent = f"{len(result.trials)} of {result.planned} trials, {dollars(result.spent_usd)}"
    click.secho(printable(f"Benchmark {result.id} of {result.recipe} is {result.status}: {extent}\n"), bold=True)
    echo_table(("", "passed>", "unverified>", "pass rate", "cost a run", "time a run"), list(map(_row, result.sides)))
    click.echo("\nBrackets hold 95% intervals.")
    for line in _remarks(result):
        click.echo(printable(line))
    return 0


def _row(side: SideSummary) -> tuple[object, ...]:
    figures = (_shown(side.pass_rate, "{:.0%}".format), _shown(side.cost_usd, dollars), _shown(side.seconds, duration))
    return (side.name, f"{side.passed}/{side.passed + side.failed}", side.unverified, *figures)


def _shown(estimate: Estimate | None, form: Callable[[float], str]) -> str:
    if estimate is None:
        return "unknown"
    if estimate.low is None or estimate.high is None:
        return form(estimate.value)
    return f"{form(estimate.value)} ({form(estimate.low)} to {form(estimate.high)})"


def _remarks(result: Benchmark) -> Iterator[str]:
    for words, difference in zip(_MEASURES, result.comparison or (), strict=False):
        yield _judged(difference, *words)
    for trial in result.trials:
        if not trial.decided:
            yield f"Left out as {trial.result}: {trial.side}, run {trial.run_id}. {gist(trial.detail)}".rstrip()
    if result.status == BenchmarkStatus.CAPPED:
        yield "A cap stopped it, or a cost was unknown. --budget caps the benchmark, and --daily-budget the day."


def _judged(difference: Difference | None, measure: str, higher: str, lower: str) -> str:
    if difference is None:
        return f"{measure}: no pair of trials can be compared."
    if not (difference.higher or difference.lower):
        return f"{measure}: no difference in any pair ({difference.pairs} compared)."
    counts = f"{higher} in {difference.higher} and {lower} in {difference.lower} of {difference.pairs} pairs"
    verdict = "That could be chance" if difference.could_be_chance else "That is unlikely to be chance"
    return f"{measure}: the candidate was {counts}. {verdict} (p = {difference.p_value:.2g})."


register_command(benchmark)
