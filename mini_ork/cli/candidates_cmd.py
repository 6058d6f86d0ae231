"""`mini-ork candidates`."""

from pathlib import Path

import click

from mini_ork.cli.benchmark_cmd import echo_benchmarks
from mini_ork.cli.commands import register_command
from mini_ork.cli.output import (
    echo_facts,
    echo_json,
    echo_record,
    echo_table,
    gist,
    json_option,
    limit_option,
    moment,
    near,
    opened,
    plain,
    printable,
)
from mini_ork.context import RunContext
from mini_ork.learning.candidates import Status, as_diff, changes_of, find_candidate, select_candidates
from mini_ork.operations.benchmarks import list_benchmarks
from mini_ork.state.db import Store
from mini_ork.state.home import private_folder

BENCHMARKS_SHOWN = 10
id_argument = click.argument("number", type=int, metavar="ID")


@click.group(invoke_without_command=True, epilog="Example: mini-ork candidates show 3")
@json_option
@click.pass_context
def candidates(context: click.Context, /, as_json: bool) -> int:
    """List, add, promote and reject proposed changes to recipes."""
    return 0 if context.invoked_subcommand else int(context.invoke(list_, as_json=as_json))


@candidates.command("list", epilog="Example: mini-ork candidates list --all")
@click.option("--all", "everything", is_flag=True, help="List stale, promoted and rejected ones too.")
@limit_option
@json_option
def list_(everything: bool, limit: int, as_json: bool) -> int:
    """Propose what past runs suggest, and list the open candidates."""
    from mini_ork.operations.candidates import propose, with_staleness

    with opened() as (store, home):
        for problem in propose(store, home):
            click.echo(printable(f"note: {problem}"), err=True)
        found = [with_staleness(each, home) for each in select_candidates(store)]
    found = [each for each in found if everything or each.status == Status.OPEN][:limit]
    if as_json:
        return echo_record(found)
    rows = [(each.id, each.status, each.recipe, each.kind, gist(each.summary, 80)) for each in found]
    empty = "No candidates. They come from failures that recur, from lane standings, and from `candidates add`."
    return echo_table(("id>", "status", "recipe", "kind", "change"), rows, empty)


@candidates.command(epilog="Example: mini-ork candidates show 3")
@id_argument
@json_option
def show(number: int, as_json: bool) -> int:
    """Show a candidate's evidence, diff and benchmarks."""
    from mini_ork.operations.candidates import with_staleness

    with opened() as (store, home):
        found, diff = with_staleness(find_candidate(store, number), home), as_diff(changes_of(store, number))
        benchmarks = list_benchmarks(store, home, BENCHMARKS_SHOWN, number)
    if as_json:
        return echo_json({**plain(found), "diff": diff, "benchmarks": plain(benchmarks)})
    click.secho(printable(f"Candidate {number} for {found.recipe} is {found.status}: {found.summary}"), bold=True)
    echo_facts([("recipe", near(found.recipe_dir)), ("made", moment(found.created_at)), ("note", found.note)])
    echo_facts((name.replace("_", " "), str(value)) for name, value in found.evidence.items() if value is not None)
    click.echo(f"\n{printable(diff)}")
    return echo_benchmarks(benchmarks)


@candidates.command(epilog='Example: mini-ork candidates add code-fix my-copy -m "Shorter prompt"')
@click.argument("recipe")
@click.argument("copy", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-m", "--message", metavar="TEXT", help="What the change is for.")
@json_option
def add(recipe: str, copy: Path, message: str | None, as_json: bool) -> int:
    """Add a candidate from an edited copy of a recipe's folder."""
    from mini_ork.operations.candidates import add_candidate

    context = RunContext.from_env()
    private_folder(context.home, "locks")
    with Store(context.db) as store:
        added = add_candidate(store, context.home, recipe, copy, message)
    if as_json:
        return echo_record(added)
    click.echo(printable(f"Candidate {added.id} for {added.recipe}: {added.summary}"))
    return 0


@candidates.command(epilog="Example: mini-ork candidates promote 3")
@id_argument
@json_option
def promote(number: int, as_json: bool) -> int:
    """Write a candidate's change into the recipe. Commits nothing."""
    from mini_ork.operations.candidates import promote_candidate

    with opened() as (store, home):
        done = promote_candidate(store, home, number)
    if as_json:
        return echo_record(done)
    place = near(done.folder) + (", a new copy of the shipped recipe" if done.copied else "")
    click.echo(printable(f"{done.diff}\nChanged {', '.join(done.files)} in {place}. Nothing is committed."))
    return 0


@candidates.command(epilog='Example: mini-ork candidates reject 3 --note "Too dear"')
@id_argument
@click.option("--note", default="", metavar="TEXT", help="Why. Kept with the candidate.")
@json_option
def reject(number: int, note: str, as_json: bool) -> int:
    """Reject a candidate, so that it is not proposed again."""
    from mini_ork.operations.candidates import reject_candidate

    with opened() as (store, home):
        rejected = reject_candidate(store, home, number, note)
    if as_json:
        return echo_record(rejected)
    click.echo(f"Candidate {number} is rejected.")
    return 0


register_command(candidates)
