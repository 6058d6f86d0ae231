"""The commands under "Run": `classify`, `plan`, `verify`, `certify`, `steer`, `inbox` and `recover`."""

from __future__ import annotations

import json
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from mini_ork.cli import verify_formats
from mini_ork.cli.command_table import register_commands
from mini_ork.cli.options import (
    cap_option,
    id_argument,
    json_option,
    lane_option,
    limit_option,
    message_option,
    outdated_option,
    recipe_named,
    run_argument,
    sandbox_option,
    set_option,
    split_kickoff,
    split_task,
    verdict_json_option,
)
from mini_ork.cli.output import (
    echo_facts,
    echo_json,
    echo_record,
    echo_table,
    first_lines,
    gist,
    moment,
    near,
    opened,
    printable,
)
from mini_ork.cli.run_view import echo_headline, report
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.wording import dollars
from mini_ork.workflow.outcome import RunStatus

if TYPE_CHECKING:
    from mini_ork.operations.catalog import Classification, ScoredRecipe
    from mini_ork.operations.inbox import InboxQuestion
    from mini_ork.operations.run import Planned
    from mini_ork.recovery.planner import Hint
    from mini_ork.runtime import RunResult

_FILE = click.Path(path_type=Path)
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(list(verify_formats.FORMATS)),
    help="Print Markdown, GitHub Actions annotations or SARIF.",
)
summary_option = click.option(
    "--summary", type=click.File("a", "utf-8", lazy=False), metavar="FILE", help="Also append Markdown to this file."
)
resume_option = click.option("--resume", is_flag=True, help="Go on with the run at once.")


@click.command(epilog='Example: mini-ork classify -m "Export crashes on an empty table"')
@click.argument("words", nargs=-1, metavar="KICKOFF")
@message_option
@json_option
def classify(words: tuple[str, ...], message: str | None, as_json: bool) -> int:
    """Show which recipe a kickoff calls for, and why.

    It calls no model. Exits 0 when one recipe leads, and 1 on a tie or no match.
    """
    from mini_ork.operations import catalog

    extra, kickoff = split_kickoff(words, message)
    if extra:
        raise click.UsageError("Give one kickoff.")
    found = catalog.classify(kickoff, RunContext.from_env().home)
    if as_json:
        echo_json(_classification_json(found))
    else:
        _echo_classification(found)
    return 0 if found.chosen else 1


def _classification_json(found: Classification) -> dict[str, Any]:
    return {
        "recipe": found.chosen and found.chosen.recipe,
        "task_class": found.chosen and found.chosen.task_class,
        "outcome": "chosen" if found.chosen else "tie" if found.leaders else "no_match",
        "candidates": list(map(_match_json, found.candidates)),
        "problems": found.problems,
    }


def _match_json(each: ScoredRecipe) -> dict[str, Any]:
    return {**each._asdict(), "path": str(each.path), "hits": [hit._asdict() for hit in each.hits]}


def _echo_classification(found: Classification) -> None:
    for problem in found.problems:
        click.echo(printable(f"warning: {problem}"), err=True)
    names = ", ".join(each.recipe for each in found.leaders)
    click.echo(printable(f"{'Chosen' if found.chosen else 'A tie'}: {names}\n") if names else "No recipe matches.\n")
    echo_table(("RECIPE", "SCORE>", "WHY"), [(each.recipe, each.score, each.why) for each in found.candidates])


@click.command(epilog="Example: mini-ork plan kickoff.md -o plan.json")
@click.argument("words", nargs=-1, metavar="[RECIPE] KICKOFF")
@message_option
@set_option
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="A new file for the plan.  [default: in the home]"
)
@json_option
@lane_option
@cap_option("--budget", "The cap, in place of the recipe's and agents.yaml's.")
@sandbox_option
def plan(words: tuple[str, ...], message: str | None, output: Path | None, as_json: bool, **chosen: Any) -> int:
    """Run a recipe as far as its planner, and save the plan to edit.

    `mini-ork run --plan FILE` then does the work. Exits 0 with a plan, and otherwise as `run` does.
    """
    from mini_ork.cli.run_cmd import running
    from mini_ork.operations.run import make_plan

    names, kickoff = split_task(words, message)
    with running(chosen) as options:
        planned = make_plan(recipe_named(names), kickoff, options, output)
    if planned.file is None:
        return report(planned.result, as_json)
    if as_json:
        content = json.loads(planned.text) if planned.is_json else planned.text
        echo_json({**planned.result, "plan_path": str(planned.file.resolve()), "plan": content})
    else:
        _echo_plan(planned, planned.file)
    return planned.result.exit_code


def _echo_plan(planned: Planned, file: Path) -> None:
    result, name = planned.result, shlex.quote(near(file.resolve()))
    click.echo(printable(planned.text))
    if result.cause:
        report(result, as_json=False)
    arguments = "" if planned.is_json else f" {shlex.quote(result.recipe)} KICKOFF"
    click.echo(printable(f"The plan is in {name}. It cost {dollars(result.cost_usd)}."))
    click.echo(printable(f"Edit it if you like, then: mini-ork run --plan {name}{arguments}"))


@click.command("verify", epilog="Example: mini-ork verify --base main --format markdown")
@click.option("--base", metavar="REV", help="Judge the change since it left this.  [default: the default branch]")
@click.option("--head", metavar="REV", help="The commit to judge.  [default: the working tree, with its new files]")
@click.option("--recipe", metavar="RECIPE", help="Apply this recipe's contract in place of the default checks.")
@set_option
@outdated_option
@verdict_json_option
@format_option
@summary_option
@sandbox_option
def verify_command(
    base: str | None,
    head: str | None,
    recipe: str | None,
    as_json: bool,
    form: str | None,
    summary: TextIO | None,
    **chosen: Any,
) -> int:
    """Judge a change by its tests, with no model.

    PROVEN means that a test went from red to green, and that no green test is now red, skipped, gone or weakened.
    Exits 0 for PROVEN, 1 for REFUTED, 2 if nothing ran, 3 for UNVERIFIED or VACUOUS, and 4 while it waits for a person.
    """
    from mini_ork.cli.run_cmd import answer_at_terminal, running
    from mini_ork.operations.verify import verify

    if as_json and form:
        raise click.UsageError("Give one of --json and --format.")
    with running(chosen) as options:
        result = verify(base, head, recipe, options)
    return _report_judgement(answer_at_terminal(result), as_json, form, summary)


def _report_judgement(result: RunResult, as_json: bool, form: str | None, summary: TextIO | None) -> int:
    if summary:
        click.echo(verify_formats.markdown(result), summary)
    if not form:
        return report(result, as_json)
    click.echo(verify_formats.FORMATS[form](result))
    return result.exit_code


@click.command("certify", epilog='Example: mini-ork certify main..fix --issue "median([1, 2, 3, 4]) gives 3"')
@click.argument("span", required=False, metavar="[BASE..HEAD]")
@click.option("--base", metavar="REV", help="Judge the change since it left this.  [default: the default branch]")
@click.option("--head", metavar="REV", help="The commit to judge.  [default: the working tree, with its new files]")
@click.option("--pr", type=click.IntRange(1), metavar="NUMBER", help="Fetch and judge this pull request.")
@click.option("--issue", metavar="TEXT", help="What the change is for.  [default: its commit messages]")
@click.option("--issue-file", type=_FILE, metavar="FILE", help="The same, from a file.")
@click.option("--test", metavar="FILE", help="A test that shows the bug, also as FILE::name.  [default: the change's]")
@click.option("--check", type=_FILE, metavar="CERTIFICATE", help="Repeat a certificate, with no model.")
@click.option("--lane", metavar="NAME", help="The lane that writes tests.  [default: challenger]")
@cap_option("--budget", "The cap, in place of agents.yaml's.")
@click.option("--timeout", type=click.FloatRange(0, 1440, min_open=True), metavar="MINUTES", help="Stop after this.")
@outdated_option
@sandbox_option
@verdict_json_option
@format_option
@summary_option
def certify_command(
    as_json: bool, form: str | None, summary: TextIO | None, timeout: float | None, check: Path | None, **chosen: Any
) -> int:
    """Verify and challenge a change, and write a certificate.

    Exits 0 for PROVEN, 1 for REFUTED, 2 if nothing ran, 3 for UNVERIFIED, and 4 while it waits for a person.
    """
    from mini_ork.cli.run_cmd import answer_at_terminal, running
    from mini_ork.config.text import read_text
    from mini_ork.operations.certify import certify, check_again, pull_request

    given = [chosen.pop(name) for name in ("span", "base", "head", "pr", "issue", "issue_file", "test")]
    span, base, head, number, issue, file, test = given
    if check and any(each is not None for each in given):
        raise click.UsageError("Give --check alone: the certificate names the change, the task and the tests.")
    if as_json and form:
        raise click.UsageError("Give one of --json and --format.")
    if issue is not None and file:
        raise click.UsageError("Give one of --issue and --issue-file.")
    if (span and (base or head or number)) or (number and head):
        raise click.UsageError("Name the change once: as BASE..HEAD, with --head, or with --pr.")
    if span:
        base, head = _ends_of(span)
    with running(chosen) as options, _stopping_after(timeout) as stop:
        options = options._replace(stop=stop)
        if number:
            base, head = pull_request(number, base, options)
        issue = read_text(file) if file else issue
        result = check_again(check, options) if check else certify(base, head, issue, test, options)
    code = _report_judgement(answer_at_terminal(result), as_json, form, summary)
    return 3 if stop.is_set() and result.status == RunStatus.INTERRUPTED else code


def _ends_of(span: str) -> tuple[str | None, str]:
    """As in git, an end that is left out is HEAD. A single name is the head."""
    base, dots, head = span.replace("...", "..").rpartition("..")
    return (base or "HEAD" if dots else None), head or "HEAD"


@contextmanager
def _stopping_after(minutes: float | None) -> Iterator[threading.Event]:
    stop = threading.Event()
    timer = threading.Timer(60 * (minutes or 0), stop.set)
    if minutes:
        timer.start()
    try:
        yield stop
    finally:
        timer.cancel()


@click.group(invoke_without_command=True, epilog="Example: mini-ork inbox approve 3 --resume")
@click.option("--all", "everything", is_flag=True, help="List answered and superseded items too.")
@click.option("--before", type=int, metavar="ID", help="List items older than this one.")
@limit_option
@json_option
@click.pass_context
def inbox(context: click.Context, /, everything: bool, before: int | None, limit: int, as_json: bool) -> int:
    """List and answer the questions that runs wait on."""
    from mini_ork.operations.inbox import list_questions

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


@inbox.command("show", epilog="Example: mini-ork inbox show 3")
@id_argument
@json_option
def inbox_show(number: int, as_json: bool) -> int:
    """Show an item, and what each answer does."""
    from mini_ork.operations.inbox import find_question
    from mini_ork.state.inbox import InboxKind, InboxStatus

    with opened() as (store, _):
        item = find_question(store, number)
    if as_json:
        return echo_record(item)
    click.secho(
        printable(f"Item {item.id} ({item.kind}) is {item.status}: {item.step} in run {item.run_id}"), bold=True
    )
    question = item.summary if item.kind in (InboxKind.EXPECTATION, InboxKind.DISPUTE) else first_lines(item.summary)
    echo_facts([("title", item.title), ("asked", moment(item.created_at)), ("question", question)])
    echo_facts([("evidence", near(item.evidence)), ("see the work", "\n".join(item.see)), ("note", item.note)])
    if item.status == InboxStatus.OPEN:
        echo_facts([("approve", f"{item.if_approved}\nmini-ork inbox approve {item.id} --resume")])
        echo_facts([("reject", f"{item.if_rejected}\nmini-ork inbox reject {item.id} --note TEXT --resume")])
    return 0


@inbox.command("approve", epilog="Example: mini-ork inbox approve 3 --resume")
@id_argument
@click.option("--note", default="", metavar="TEXT", help="Kept with the answer. The models that work next read it.")
@resume_option
@json_option
def inbox_approve(number: int, note: str, resume: bool, as_json: bool) -> int:
    """Approve an item. The answer is final."""
    return _answer(number, True, note, resume, as_json)


@inbox.command("reject", epilog='Example: mini-ork inbox reject 3 --note "Keep the old flag" --resume')
@id_argument
@click.option("--note", required=True, metavar="TEXT", help="What is wrong. The next round reads it.")
@resume_option
@json_option
def inbox_reject(number: int, note: str, resume: bool, as_json: bool) -> int:
    """Reject an item. The answer is final."""
    return _answer(number, False, note, resume, as_json)


def _answer(number: int, approved: bool, note: str, resume: bool, as_json: bool) -> int:
    from mini_ork.operations.inbox import answer_question, is_picked_up

    with opened() as (store, home):
        item = answer_question(store, number, approve=approved, note=note)
        picked_up = not item.delivers and is_picked_up(store, home, item)
    if resume and not item.delivers and not picked_up:
        click.echo(_receipt(item), err=True)
        return _resume_run(["--resume", item.root_id], as_json)
    if as_json:
        return echo_record(item)
    click.echo(_receipt(item))
    if picked_up:
        click.echo(f"Run {item.root_id} is running, and its process picks the answer up.")
        return 0
    again = f"mini-ork publish {item.root_id}, with the same options"
    echo_facts([("go on with", again if item.delivers else f"mini-ork run --resume {item.root_id}")])
    return 0


def _receipt(item: InboxQuestion) -> str:
    from mini_ork.state.inbox import InboxStatus

    effect = item.if_approved if item.status == InboxStatus.APPROVED else item.if_rejected
    return printable(f"Item {item.id} is {item.status}. {effect}")


@click.command(epilog="Example: mini-ork recover last --apply")
@run_argument
@click.option("--apply", is_flag=True, help="Take the next step, where it is a resume that needs nothing from you.")
@json_option
def recover(run: str, apply: bool, as_json: bool) -> int:
    """Say why a run stopped, and what to do next.

    RUN is an id, the start or end of one, or last (the default).
    """
    from mini_ork.recovery.planner import plan_recovery, write_hint

    with opened() as (store, home):
        hint = plan_recovery(store, home, run)
    try:
        write_hint(home, hint)
    except OSError as error:  # A full disk may be the very thing to explain.
        click.echo(f"The hint could not be saved: {error.strerror}", err=True)
    if apply:
        return _apply_hint(hint, as_json)
    if as_json:
        return echo_record(hint)
    echo_headline(hint.run_id, hint.status, hint.verdict)
    evidence = hint.evidence and near(home / "runs" / hint.run_id / hint.evidence)
    echo_facts(
        [("stopped at", ": ".join(filter(None, (hint.step, hint.reason)))), ("detail", first_lines(hint.detail))]
    )
    echo_facts([("evidence", evidence), ("blame", hint.blame), ("advice", hint.advice), ("next step", hint.command)])
    return 0


def _apply_hint(hint: Hint, as_json: bool) -> int:
    if hint.apply is None:
        raise MiniOrkError(printable(f"there is no step to apply. {hint.advice}"), printable(hint.command or ""))
    click.echo(printable(f"{hint.advice}\nApplying: {hint.command}"), err=True)
    return _resume_run(hint.apply, as_json)


def _resume_run(arguments: list[str], as_json: bool) -> int:
    """Resume through `mini-ork run` itself, so that signals, progress, result and exit code are the same."""
    from mini_ork.cli.main import dispatch

    return dispatch(["run", *arguments, "--json"] if as_json else ["run", *arguments])


@click.command(epilog='Example: mini-ork steer last "Keep the public API as it is."')
@click.argument("run")
@click.argument("text")
def steer(run: str, text: str) -> int:
    """Give a note to the agents of a run while they work.

    RUN is an id, the start or end of one, or last. An agent reads TEXT at its next turn, and it stays in every
    later prompt of the run and its child runs. A stopped run keeps it for its resume.
    """
    from mini_ork.operations.steer import steer as give_note

    with opened() as (store, home):
        steered = give_note(store, home, run, text)
    when = "at its next turn" if steered.running else f"after `mini-ork run --resume {steered.run_id}`"
    click.echo(f"Noted. The model of run {steered.run_id} reads it {when}.")
    return 0


register_commands(classify, plan, verify_command, certify_command, steer, inbox, recover)
