"""The commands under "Learn": `lessons`, `memory`, `routes`, `candidates` and `benchmark`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mini_ork.cli.command_table import register_commands
from mini_ork.cli.options import cap_option, id_argument, json_option, limit_option, sandbox_option
from mini_ork.cli.output import (
    duration,
    echo_facts,
    echo_json,
    echo_record,
    echo_table,
    gist,
    moment,
    near,
    opened,
    plain,
    printable,
)
from mini_ork.context import RunContext
from mini_ork.state.db import Store, open_to_read
from mini_ork.state.memories import LARGEST_ID
from mini_ork.wording import dollars

if TYPE_CHECKING:
    from mini_ork.learning.advantage import LaneStanding
    from mini_ork.learning.estimates import Difference, Estimate
    from mini_ork.operations.benchmarks import Benchmark, BenchmarkTrial, SideSummary
    from mini_ork.state.memories import MemoryEntry, Recalled

recipe_option = click.option("--recipe", metavar="RECIPE", help="Only this recipe's.")
_MEMORY_HEADS = ("id>", "namespace", "when", "run", "node", "text")
_MEMORY_ID = click.IntRange(1, LARGEST_ID)
namespace_option = click.option("--namespace", metavar="NAME", help="Only this namespace.")
_ROUTE_OUTCOMES = {True: "stood", False: "refuted", None: "-"}
BENCHMARKS_SHOWN = 10
_MEASURES = (("Pass rate", "better", "worse"), ("Cost", "dearer", "cheaper"), ("Time", "slower", "faster"))


@click.group(invoke_without_command=True, epilog="Example: mini-ork lessons show 3")
@json_option
@click.pass_context
def lessons(context: click.Context, /, as_json: bool) -> int:
    """See and forget what verified runs have taught."""
    return 0 if context.invoked_subcommand else int(context.invoke(lessons_list, as_json=as_json))


@lessons.command("list", epilog="Example: mini-ork lessons list --recipe code-fix")
@click.option("--all", "everything", is_flag=True, help="List retired, withdrawn and forgotten lessons too.")
@recipe_option
@limit_option
@json_option
def lessons_list(everything: bool, recipe: str | None, limit: int, as_json: bool) -> int:
    """List the lessons that can reach a prompt, newest first."""
    from mini_ork.state.lessons import list_lessons

    with opened() as (store, _):
        found = list_lessons(store, limit, recipe, everything)
    if as_json:
        return echo_record(found)
    rows = [(e.id, e.status, e.recipe, e.node, e.seen, e.held, e.failed, gist(e.summary, 60)) for e in found]
    heads = ("id>", "status", "recipe", "node", "seen>", "held>", "failed>", "lesson")
    return echo_table(heads, rows, "No lessons. A run leaves one when it fails, is fixed and ends PROVEN.")


@lessons.command("show", epilog="Example: mini-ork lessons show 3")
@id_argument
@json_option
def lessons_show(number: int, as_json: bool) -> int:
    """Show a lesson, and the nodes that saw it."""
    from mini_ork.state.lessons import find_lesson, sightings_of

    with opened() as (store, _):
        lesson, seen = find_lesson(store, number), sightings_of(store, number)
    if as_json:
        return echo_json({**lesson._asdict(), "sightings": [each._asdict() for each in seen]})
    click.secho(printable(f"Lesson {lesson.id} is {lesson.status}: for {lesson.node} in {lesson.recipe}"), bold=True)
    echo_facts([("from run", lesson.run_id), ("task", lesson.task), ("learned", moment(lesson.created_at))])
    click.echo(printable(f"\n{lesson.text}\n" if lesson.text else ""))
    rows = [(each.run_id, each.node, f"{each.score:.2f}", each.outcome or "-") for each in seen]
    return echo_table(("seen in run", "by", "likeness>", "outcome"), rows, "No node has seen it.")


@lessons.command("forget", epilog="Example: mini-ork lessons forget 3")
@id_argument
@json_option
def lessons_forget(number: int, as_json: bool) -> int:
    """Erase a lesson. Its run cannot teach it again."""
    from mini_ork.learning.lessons import forget_lesson

    with opened() as (store, _):
        lesson = forget_lesson(store, number)
    if as_json:
        return echo_record(lesson)
    click.echo(f"Lesson {lesson.id} is forgotten.")
    return 0


@lessons.command("patterns", epilog="Example: mini-ork lessons patterns --recipe code-fix")
@recipe_option
@limit_option
@json_option
def lessons_patterns(recipe: str | None, limit: int, as_json: bool) -> int:
    """List the failures that several runs share."""
    from mini_ork.learning.gradients import list_patterns

    with opened() as (store, _):
        found = list_patterns(store, recipe)[:limit]
    if as_json:
        return echo_record(found)
    rows = [
        (e.id, e.recipe, e.node, e.runs, e.fixed_runs, e.lesson_id or "-", gist(f"{e.source}: {e.summary}", 60))
        for e in found
    ]
    heads = ("id", "recipe", "node", "runs>", "fixed>", "lesson>", "failure")
    return echo_table(heads, rows, "No failure has come up in two runs.")


@click.group(epilog='Example: mini-ork memory search "timezone is dropped"')
def memory() -> None:
    """Search, list and forget what runs remembered."""


@memory.command("search", epilog="Example: mini-ork memory search timezone is dropped")
@click.argument("words", nargs=-1, required=True)
@namespace_option
@limit_option
@json_option
def memory_search(words: Sequence[str], namespace: str | None, limit: int, as_json: bool) -> int:
    """Find memories by words and by meaning, the best first."""
    from mini_ork.operations.memory import search_memories

    with opened() as (store, _):
        found = search_memories(store, namespace, " ".join(words), limit)
    if as_json:
        return echo_record(found)
    return echo_table(
        ("score>", *_MEMORY_HEADS), [(f"{each.score:.2f}", *_memory_row(each)) for each in found], "No memory matches."
    )


@memory.command("list", epilog="Example: mini-ork memory list -n 5")
@click.option("--before", type=_MEMORY_ID, metavar="ID", help="List memories older than this one.")
@namespace_option
@limit_option
@json_option
def memory_list(before: int | None, namespace: str | None, limit: int, as_json: bool) -> int:
    """List memories, the newest first."""
    from mini_ork.operations.memory import list_memories

    with opened() as (store, _):
        entries = list_memories(store, namespace, limit, before)
    return echo_record(entries) if as_json else echo_table(_MEMORY_HEADS, [*map(_memory_row, entries)], "No memories.")


@memory.command("forget", epilog="Example: mini-ork memory forget 12 13")
@click.argument("ids", type=_MEMORY_ID, nargs=-1, required=True, metavar="ID...")
@json_option
def memory_forget(ids: Sequence[int], as_json: bool) -> int:
    """Erase memories for good: text, index and vector."""
    from mini_ork.operations.memory import forget_memories

    with opened() as (store, _):
        entries = forget_memories(store, ids)
    if as_json:
        return echo_record(entries)
    for entry in entries:
        click.echo(printable(f"Forgot {entry.id}: {gist(entry.text, 80)}"))
    return 0


def _memory_row(entry: MemoryEntry | Recalled) -> tuple[object, ...]:
    run, node, _ = entry.origin
    return entry.id, entry.namespace, moment(entry.at), run or "", node or "", gist(entry.text, 60)


@click.command(epilog="Example: mini-ork routes last")
@click.argument("run", required=False)
@click.option("--task-class", help="Only this task class.")
@json_option
def routes(run: str | None, task_class: str | None, as_json: bool) -> int:
    """Show how lanes have done, and explain each choice of one."""
    if run and task_class:
        raise click.UsageError("give a RUN or --task-class, not both")
    context = RunContext.from_env()
    with open_to_read(context.db) as store:
        return _echo_run_routes(store, run, as_json) if run else _echo_standings(store, context, task_class, as_json)


def _echo_run_routes(store: Store, name: str, as_json: bool) -> int:
    from mini_ork.operations.routes import routes_taken
    from mini_ork.state.runs import find_run

    row = find_run(store, name)
    choices = routes_taken(store, row.id, row.root_id)
    if as_json:
        return echo_json({"run_id": row.id, "choices": [each._asdict() for each in choices]})
    rows = [
        (x.node, x.round, x.lane, ", ".join(x.answered) or "-", _ROUTE_OUTCOMES[x.stood], f"{x.policy}: {x.reason}")
        for x in choices
    ]
    return echo_table(("node", "round>", "chosen", "answered", "outcome", "why"), rows, "The run routed no node.")


def _echo_standings(store: Store, context: RunContext, task_class: str | None, as_json: bool) -> int:
    from mini_ork.dispatch.lanes import load_lanes
    from mini_ork.dispatch.routing import policy_name
    from mini_ork.learning.advantage import standings
    from mini_ork.operations.routes import preview_routes

    lanes = load_lanes(context.home)
    table, now = standings(store, task_class), preview_routes(store, context, lanes, task_class)
    if as_json:
        lists = {"standings": [each._asdict() for each in table], "now": [each._asdict() for each in now]}
        return echo_json({"policy": policy_name(lanes), **lists})
    heads = ("task class", "node type", "lane", "trials>", "success>", "cost>", "advantage>")
    echo_table(heads, [_standing_row(each) for each in table], "No verified run has taught routing anything yet.")
    click.echo(printable(f"\nWhat {policy_name(lanes)} would choose now:"))
    rows = [(x.task_class or "any", x.node_type or "any", x.role, x.round, x.lane or "-", x.reason) for x in now]
    hint = "No role has a choice. In agents.yaml, write `lanes: {worker: {choose: [big, small]}}`."
    return echo_table(("task class", "node type", "role", "round>", "lane", "why"), rows, hint)


def _standing_row(each: LaneStanding) -> tuple[object, ...]:
    return (*each[:4], f"{each.success:.0%}", dollars(each.cost_usd), f"{each.advantage:+.2f}")


@click.group(invoke_without_command=True, epilog="Example: mini-ork candidates show 3")
@json_option
@click.pass_context
def candidates(context: click.Context, /, as_json: bool) -> int:
    """List, add, promote and reject proposed changes to recipes."""
    return 0 if context.invoked_subcommand else int(context.invoke(candidates_list, as_json=as_json))


@candidates.command("list", epilog="Example: mini-ork candidates list --all")
@click.option("--all", "everything", is_flag=True, help="List stale, promoted and rejected ones too.")
@limit_option
@json_option
def candidates_list(everything: bool, limit: int, as_json: bool) -> int:
    """Propose what past runs suggest, and list the open candidates."""
    from mini_ork.operations.candidates import propose, with_staleness
    from mini_ork.state.candidates import CandidateStatus, list_candidates

    with opened() as (store, home):
        for problem in propose(store, home):
            click.echo(printable(f"note: {problem}"), err=True)
        found = [with_staleness(each, home) for each in list_candidates(store)]
    found = [each for each in found if everything or each.status == CandidateStatus.OPEN][:limit]
    if as_json:
        return echo_record(found)
    rows = [(each.id, each.status, each.recipe, each.kind, gist(each.summary, 80)) for each in found]
    empty = "No candidates. They come from failures that recur, from lane standings, and from `candidates add`."
    return echo_table(("id>", "status", "recipe", "kind", "change"), rows, empty)


@candidates.command("show", epilog="Example: mini-ork candidates show 3")
@id_argument
@json_option
def candidates_show(number: int, as_json: bool) -> int:
    """Show a candidate's evidence, diff and benchmarks."""
    from mini_ork.operations.benchmarks import list_benchmarks
    from mini_ork.operations.candidates import with_staleness
    from mini_ork.state.candidates import as_diff, changes_of, find_candidate

    with opened() as (store, home):
        found, diff = with_staleness(find_candidate(store, number), home), as_diff(changes_of(store, number))
        benchmarks = list_benchmarks(store, home, BENCHMARKS_SHOWN, number)
    if as_json:
        return echo_json({**plain(found), "diff": diff, "benchmarks": plain(benchmarks)})
    click.secho(printable(f"Candidate {number} for {found.recipe} is {found.status}: {found.summary}"), bold=True)
    echo_facts([("recipe", near(found.recipe_dir)), ("made", moment(found.created_at)), ("note", found.note)])
    echo_facts((name.replace("_", " "), str(value)) for name, value in found.evidence.items() if value is not None)
    click.echo(f"\n{printable(diff)}")
    return _echo_benchmarks(benchmarks)


@candidates.command("add", epilog='Example: mini-ork candidates add code-fix my-copy -m "Shorter prompt"')
@click.argument("recipe")
@click.argument("copy", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-m", "--message", metavar="TEXT", help="What the change is for.")
@json_option
def candidates_add(recipe: str, copy: Path, message: str | None, as_json: bool) -> int:
    """Add a candidate from an edited copy of a recipe's folder."""
    from mini_ork.folders import private_folder
    from mini_ork.operations.candidates import add_candidate

    context = RunContext.from_env()
    private_folder(context.home, "locks")
    with Store(context.db) as store:
        added = add_candidate(store, context.home, recipe, copy, message)
    if as_json:
        return echo_record(added)
    click.echo(printable(f"Candidate {added.id} for {added.recipe}: {added.summary}"))
    return 0


@candidates.command("promote", epilog="Example: mini-ork candidates promote 3")
@id_argument
@json_option
def candidates_promote(number: int, as_json: bool) -> int:
    """Write a candidate's change into the recipe. Commits nothing."""
    from mini_ork.operations.candidates import promote_candidate

    with opened() as (store, home):
        done = promote_candidate(store, home, number)
    if as_json:
        return echo_record(done)
    place = near(done.folder) + (", a new copy of the shipped recipe" if done.copied else "")
    click.echo(printable(f"{done.diff}\nChanged {', '.join(done.files)} in {place}. Nothing is committed."))
    return 0


@candidates.command("reject", epilog='Example: mini-ork candidates reject 3 --note "Too dear"')
@id_argument
@click.option("--note", default="", metavar="TEXT", help="Why. Kept with the candidate.")
@json_option
def candidates_reject(number: int, note: str, as_json: bool) -> int:
    """Reject a candidate, so that it is not proposed again."""
    from mini_ork.operations.candidates import reject_candidate

    with opened() as (store, home):
        rejected = reject_candidate(store, home, number, note)
    if as_json:
        return echo_record(rejected)
    click.echo(f"Candidate {number} is rejected.")
    return 0


@click.command(epilog="Example: mini-ork benchmark code-fix kickoffs/*.md --candidate 3 --repeat 2")
@click.argument("words", nargs=-1, metavar="RECIPE KICKOFF...")
@click.option("--candidate", type=int, metavar="ID", help="Run this candidate beside the recipe.")
@click.option("--repeat", type=click.IntRange(min=1), default=1, show_default=True, help="Runs of each kickoff a side.")
@cap_option("--budget", "The cap on all trials.", default="10")
@cap_option("--daily-budget", "The day's cap, as it applies to these trials.")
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
    from mini_ork.operations.benchmarks import find_benchmark, list_benchmarks

    if not listing and show is None:
        return _run_benchmark(words, as_json, **chosen)
    if words:
        raise click.UsageError("--list and --show take no recipe or kickoff.")
    with opened() as (store, home):
        if show is not None:
            return _echo_benchmark(find_benchmark(store, home, show), as_json)
        found = list_benchmarks(store, home, limit, chosen["candidate"])
    return echo_record(found) if as_json else _echo_benchmarks(found)


def _run_benchmark(
    words: tuple[str, ...], as_json: bool, candidate: int | None, repeat: int, budget: float, **more: Any
) -> int:
    from mini_ork.cli.progress import interrupt_on_termination
    from mini_ork.operations.benchmarks import BenchmarkRequest, BenchmarkStatus, run_benchmark
    from mini_ork.runtime import Options

    if len(words) < 2:
        raise click.UsageError("Give a recipe and at least one kickoff, or --list.")
    interrupt_on_termination()
    request = BenchmarkRequest(words[0], [Path(word) for word in words[1:]], candidate, repeat, budget)
    result = run_benchmark(request, Options(**more), _echo_trial)
    _echo_benchmark(result, as_json)
    exit_codes: dict[str, int] = {BenchmarkStatus.CAPPED: 3, BenchmarkStatus.INTERRUPTED: 130}
    return exit_codes.get(result.status, 0)


def _echo_trial(done: int, planned: int, trial: BenchmarkTrial) -> None:
    facts = f"{trial.result}, {dollars(trial.cost_usd)}, {duration(trial.seconds)}, run {trial.run_id}"
    click.echo(printable(f"[{done}/{planned}] {trial.side} on {trial.kickoff}: {facts}"), err=True)


def _echo_benchmarks(found: list[Benchmark]) -> int:
    heads = ("id>", "when", "recipe", "candidate>", "status", "passed", "spent>")
    rows = [
        (b.id, moment(b.created_at), b.recipe, b.candidate_id or "", b.status, _passes(b), dollars(b.spent_usd))
        for b in found
    ]
    return echo_table(heads, rows, "No benchmarks yet.")


def _passes(result: Benchmark) -> str:
    return ", ".join(f"{side.name} {side.passed}/{side.passed + side.failed}" for side in result.sides)


def _echo_benchmark(result: Benchmark, as_json: bool) -> int:
    if as_json:
        return echo_record(result)
    extent = f"{len(result.trials)} of {result.planned} trials, {dollars(result.spent_usd)}"
    click.secho(printable(f"Benchmark {result.id} of {result.recipe} is {result.status}: {extent}\n"), bold=True)
    echo_table(
        ("", "passed>", "unverified>", "pass rate", "cost a run", "time a run"), list(map(_side_row, result.sides))
    )
    click.echo("\nBrackets hold 95% intervals.")
    for line in _benchmark_remarks(result):
        click.echo(printable(line))
    return 0


def _side_row(side: SideSummary) -> tuple[object, ...]:
    figures = (
        _estimate_text(side.pass_rate, "{:.0%}".format),
        _estimate_text(side.cost_usd, dollars),
        _estimate_text(side.seconds, duration),
    )
    return (side.name, f"{side.passed}/{side.passed + side.failed}", side.unverified, *figures)


def _estimate_text(estimate: Estimate | None, form: Callable[[float], str]) -> str:
    if estimate is None:
        return "unknown"
    if estimate.low is None or estimate.high is None:
        return form(estimate.value)
    return f"{form(estimate.value)} ({form(estimate.low)} to {form(estimate.high)})"


def _benchmark_remarks(result: Benchmark) -> Iterator[str]:
    from mini_ork.operations.benchmarks import BenchmarkStatus

    for words, difference in zip(_MEASURES, result.comparison or (), strict=False):
        yield _comparison_text(difference, *words)
    for trial in result.trials:
        if not trial.decided:
            yield f"Left out as {trial.result}: {trial.side}, run {trial.run_id}. {gist(trial.detail)}".rstrip()
    if result.status == BenchmarkStatus.CAPPED:
        yield "A cap stopped it, or a cost was unknown. --budget caps the benchmark, and --daily-budget the day."


def _comparison_text(difference: Difference | None, measure: str, higher: str, lower: str) -> str:
    if difference is None:
        return f"{measure}: no pair of trials can be compared."
    if not (difference.higher or difference.lower):
        return f"{measure}: no difference in any pair ({difference.pairs} compared)."
    counts = f"{higher} in {difference.higher} and {lower} in {difference.lower} of {difference.pairs} pairs"
    verdict = "That could be chance" if difference.could_be_chance else "That is unlikely to be chance"
    return f"{measure}: the candidate was {counts}. {verdict} (p = {difference.p_value:.2g})."


register_commands(lessons, memory, routes, candidates, benchmark)
