"""`mini-ork lessons`."""

import click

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
    opened,
    printable,
)
from mini_ork.learning.gradients import list_patterns
from mini_ork.learning.lessons import find_lesson, forget_lesson, list_lessons, sightings_of

lesson_argument = click.argument("number", type=int, metavar="ID")
recipe_option = click.option("--recipe", metavar="RECIPE", help="Only this recipe's.")


@click.group(invoke_without_command=True, epilog="Example: mini-ork lessons show 3")
@json_option
@click.pass_context
def lessons(context: click.Context, /, as_json: bool) -> int:
    """See and forget what verified runs have taught."""
    return 0 if context.invoked_subcommand else int(context.invoke(list_, as_json=as_json))


@lessons.command("list", epilog="Example: mini-ork lessons list --recipe code-fix")
@click.option("--all", "everything", is_flag=True, help="List retired, withdrawn and forgotten lessons too.")
@recipe_option
@limit_option
@json_option
def list_(everything: bool, recipe: str | None, limit: int, as_json: bool) -> int:
    """List the lessons that can reach a prompt, newest first."""
    with opened() as (store, _):
        found = list_lessons(store, limit, recipe, everything)
    if as_json:
        return echo_record(found)
    rows = [(e.id, e.status, e.recipe, e.node, e.seen, e.held, e.failed, gist(e.summary, 60)) for e in found]
    heads = ("id>", "status", "recipe", "node", "seen>", "held>", "failed>", "lesson")
    return echo_table(heads, rows, "No lessons. A run leaves one when it fails, is fixed and ends PROVEN.")


@lessons.command(epilog="Example: mini-ork lessons show 3")
@lesson_argument
@json_option
def show(number: int, as_json: bool) -> int:
    """Show a lesson, and the nodes that saw it."""
    with opened() as (store, _):
        lesson, seen = find_lesson(store, number), sightings_of(store, number)
    if as_json:
        return echo_json({**lesson._asdict(), "sightings": [each._asdict() for each in seen]})
    click.secho(printable(f"Lesson {lesson.id} is {lesson.status}: for {lesson.node} in {lesson.recipe}"), bold=True)
    echo_facts([("from run", lesson.run_id), ("task", lesson.task), ("learned", moment(lesson.created_at))])
    click.echo(printable(f"\n{lesson.text}\n" if lesson.text else ""))
    rows = [(each.run_id, each.node, f"{each.score:.2f}", each.outcome or "-") for each in seen]
    return echo_table(("seen in run", "by", "likeness>", "outcome"), rows, "No node has seen it.")


@lessons.command(epilog="Example: mini-ork lessons forget 3")
@lesson_argument
@json_option
def forget(number: int, as_json: bool) -> int:
    """Erase a lesson. Its run cannot teach it again."""
    with opened() as (store, _):
        lesson = forget_lesson(store, number)
    if as_json:
        return echo_record(lesson)
    click.echo(f"Lesson {lesson.id} is forgotten.")
    return 0


@lessons.command(epilog="Example: mini-ork lessons patterns --recipe code-fix")
@recipe_option
@limit_option
@json_option
def patterns(recipe: str | None, limit: int, as_json: bool) -> int:
    """List the failures that several runs share."""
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


register_command(lessons)
