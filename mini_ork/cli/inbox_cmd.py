"""`mini-ork inbox`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import (
    echo_facts,
    echo_record,
    echo_table,
    gist,
    hand_to_run,
    json_option,
    limit_option,
    moment,
    near,
    opened,
    opening,
    printable,
)
from mini_ork.operations.inbox import InboxQuestion, answer_question, find_question, list_questions
from mini_ork.state.inbox import Kind, Status

item_argument = click.argument("number", type=int, metavar="ID")
resume_option = click.option("--resume", is_flag=True, help="Go on with the run at once.")


@click.group(invoke_without_command=True, epilog="Example: mini-ork inbox approve 3 --resume")
@click.option("--all", "everything", is_flag=True, help="List answered and superseded items too.")
@click.option("--before", type=int, metavar="ID", help="List items older than this one.")
@limit_option
@json_option
@click.pass_context
def inbox(context: click.Context, /, everything: bool, before: int | None, limit: int, as_json: bool) -> int:
    """List and answer the questions that runs wait on."""
    if context.invoked_subcommand:
        return 0
    with opened() as (store, _):
        items = list_questions(store, limit, only_open=not everything, before=before)
    if as_json:
        return echo_record(items)
    rows = [(each.id, each.status, each.kind, each.run_id, each.step, gist(each.summary, 60)) for each in items]
    echo_table(("id>", "status", "kind", "run", "node", "question"), rows, "Nothing waits for you.")
    if items:
        click.echo("\n`mini-ork inbox show ID` says what each answer does.")
    return 0


@inbox.command(epilog="Example: mini-ork inbox show 3")
@item_argument
@json_option
def show(number: int, as_json: bool) -> int:
    """Show an item, and what each answer does."""
    with opened() as (store, _):
        item = find_question(store, number)
    if as_json:
        return echo_record(item)
    click.secho(
        printable(f"Item {item.id} ({item.kind}) is {item.status}: {item.step} in run {item.run_id}"), bold=True
    )
    question = item.summary if item.kind == Kind.EXPECTATION else opening(item.summary)
    echo_facts([("title", item.title), ("asked", moment(item.created_at)), ("question", question)])
    echo_facts([("evidence", near(item.evidence)), ("see the work", "\n".join(item.see)), ("note", item.note)])
    if item.status == Status.OPEN:
        echo_facts([("approve", f"{item.if_approved}\nmini-ork inbox approve {item.id} --resume")])
        echo_facts([("reject", f"{item.if_rejected}\nmini-ork inbox reject {item.id} --note TEXT --resume")])
    return 0


@inbox.command(epilog="Example: mini-ork inbox approve 3 --resume")
@item_argument
@click.option("--note", default="", metavar="TEXT", help="Kept with the answer. An escalation's next round reads it.")
@resume_option
@json_option
def approve(number: int, note: str, resume: bool, as_json: bool) -> int:
    """Approve an item. The answer is final."""
    return _answer(number, True, note, resume, as_json)


@inbox.command(epilog='Example: mini-ork inbox reject 3 --note "Keep the old flag" --resume')
@item_argument
@click.option("--note", required=True, metavar="TEXT", help="What is wrong. The next round reads it.")
@resume_option
@json_option
def reject(number: int, note: str, resume: bool, as_json: bool) -> int:
    """Reject an item. The answer is final."""
    return _answer(number, False, note, resume, as_json)


def _answer(number: int, approved: bool, note: str, resume: bool, as_json: bool) -> int:
    with opened() as (store, _):
        item = answer_question(store, number, approve=approved, note=note)
    if resume and not item.delivers:
        click.echo(_receipt(item), err=True)
        return hand_to_run(["--resume", item.root_id], as_json)
    if as_json:
        return echo_record(item)
    click.echo(_receipt(item))
    again = f"mini-ork publish {item.root_id}, with the same options"
    echo_facts([("go on with", again if item.delivers else f"mini-ork run --resume {item.root_id}")])
    return 0


def _receipt(item: InboxQuestion) -> str:
    effect = item.if_approved if item.status == Status.APPROVED else item.if_rejected
    return printable(f"Item {item.id} is {item.status}. {effect}")


register_command(inbox)
