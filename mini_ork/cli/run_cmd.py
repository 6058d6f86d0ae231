"""`mini-ork run`, and `python run.py`, which is the same for one recipe and never loads the compiler."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click

from mini_ork.cli.command_table import register_commands
from mini_ork.cli.options import (
    cap_option,
    lane_option,
    message_option,
    new_run_id,
    outdated_option,
    placement_option,
    recipe_named,
    sandbox_option,
    set_option,
    split_kickoff,
    split_task,
    verdict_json_option,
)
from mini_ork.cli.output import opened, printable
from mini_ork.cli.progress import interrupt_on_termination, progress
from mini_ork.cli.run_view import report
from mini_ork.config.kickoff import NO_KICKOFF
from mini_ork.config.text import read_text
from mini_ork.errors import MiniOrkError, Taken
from mini_ork.locks import is_away, require_here
from mini_ork.runtime import Options, Plan, RunResult, execute
from mini_ork.runtime.options import context_for, open_existing
from mini_ork.runtime.placement import LOCAL, RunPlacement
from mini_ork.state.runs import find_run
from mini_ork.workflow.outcome import FINAL

_RESUME_OPTIONS = ("from_node", "note", "keep_edits", "refresh", "discard_edits")


def _base_commits(text: str) -> tuple[str, str]:
    """The queue gives HEAD:COMMIT, for work that builds on commits which HEAD lacks."""
    head, _, commit = text.partition(":")
    return head, commit or head


class _RunCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The help of `python run.py` starts with its recipe's parameters."""
        if isinstance(ctx.obj, Plan) and ctx.obj.parameters:
            from mini_ork.config.parameters import summaries

            with formatter.section("Parameters"):
                formatter.write_dl(
                    [(f"--set {name}=", printable(text)) for name, text in summaries(ctx.obj.parameters)]
                )
        super().format_options(ctx, formatter)


@click.command("run", cls=_RunCommand, epilog="Example: mini-ork run code-fix kickoff.md")
@click.argument("words", nargs=-1, metavar="[RECIPE] KICKOFF")
@message_option
@click.option("--issue", metavar="URL|NUMBER", help="Take the kickoff from this GitHub issue, with gh.")
@set_option
@click.option("--plan", "plan_file", type=click.Path(path_type=Path), help="Start from this plan, and ask no planner.")
@click.option("--resume", "run_id", metavar="RUN_ID", help="Go on with a run that stopped.")
@click.option("--from", "from_node", metavar="NODE", help="With --resume: run this node and what follows it again.")
@click.option("--note", metavar="TEXT", help="With --resume: give the work one more round, with this advice.")
@click.option("--keep-edits", is_flag=True, help="With --resume: take your own edits to the run's worktree.")
@click.option("--discard-edits", is_flag=True, help="With --resume: set your own edits aside as a patch.")
@click.option("--refresh", is_flag=True, help="With --resume: take the corrected recipe, reusing what is unchanged.")
@click.option("--dry-run", is_flag=True, help="Show what would run. Calls no model and stores no run.")
@verdict_json_option
@click.option("--jobs", type=click.IntRange(min=1), help="How many nodes may run at once.  [default: 8]")
@lane_option
@cap_option("--budget", "The run's cap, in place of the recipe's and agents.yaml's.")
@cap_option("--daily-budget", "The day's cap, as it applies to this run.")
@outdated_option
@sandbox_option
@placement_option
@click.option(
    "--base", type=_base_commits, metavar="REF", help="Start from this commit, in place of the checkout as it is."
)
@click.option("--branch", metavar="NAME", help="Start from this local or remote branch, and publish onto it.")
@click.option("--id", "new_id", type=new_run_id, hidden=True)  # These three are for runs started in the background.
@click.option("--parameters", "stored", type=json.loads, hidden=True)  # As JSON, so that each value keeps its type.
@click.option("--refusal-file", type=click.Path(path_type=Path), hidden=True)
@click.pass_obj
def run(
    plan: Plan | None, /, words: tuple[str, ...], message: str | None, run_id: str | None, as_json: bool, **chosen: Any
) -> int:
    """Run a recipe on a kickoff.

    KICKOFF is a Markdown file, or - for standard input. Without RECIPE, the one that it matches best is run.
    A recipe with parameters needs no kickoff.
    Exits 0 for PROVEN or nothing to do, 1 for REFUTED, 2 if nothing ran, 3 for UNVERIFIED or VACUOUS, and 4 while it
    waits for a person.
    """
    if run_id and (words or message or chosen["dry_run"] or chosen["plan_file"] or chosen["base"]):
        raise click.UsageError(
            "--resume takes no recipe, kickoff, --plan, --base or --dry-run: the run keeps those it began with."
        )
    issue = chosen.pop("issue")
    if issue is not None and (run_id or message is not None or len(words) > (0 if plan else 1)):
        raise click.UsageError("--issue is the kickoff: give at most a recipe with it, and no -m or --resume.")
    if chosen["branch"] is not None and (run_id or chosen["base"] or not chosen["branch"]):
        raise click.UsageError("--branch takes a branch's name, and does not go with --resume or --base.")
    again = {name: chosen.pop(name) for name in _RESUME_OPTIONS}
    if any(again.values()) and not run_id:
        raise click.UsageError("--from, --note, --keep-edits, --discard-edits and --refresh go with --resume RUN_ID.")
    chosen["run_id"] = chosen.pop("new_id")
    chosen["parameters"] |= chosen.pop("stored") or {}
    placement = chosen.pop("placement")
    with error_saved_to(chosen.pop("refusal_file")), running(chosen) as options:
        if run_id:
            result = _resume(plan, run_id, again, options, placement)
        else:
            result = _start(plan, words, message, issue, options, _placement(options, placement))
    return report(answer_at_terminal(result), as_json)


def answer_at_terminal(result: RunResult) -> RunResult:
    """If a person is at the terminal, ask about changed expectations, and resume the run after each answer."""
    if not (result.inbox and sys.stdin.isatty() and sys.stderr.isatty()):
        return result
    while _ask_about_tests(result.inbox):
        with running({}) as options:
            result = _resume(None, result.id, {}, options, None)
    return result


def _ask_about_tests(numbers: Sequence[int]) -> bool:
    """Ask at the terminal, and say whether any was answered. The others stay in the inbox."""
    from mini_ork.operations.inbox import answer_question, find_question
    from mini_ork.state.inbox import AT_TERMINAL, InboxKind

    prompts: dict[str, str] = {
        InboxKind.EXPECTATION: "Accept the new expectations?",
        InboxKind.DISPUTE: "Dismiss the counter-example?",
    }
    answered = False
    with opened() as (store, _):
        for item in (find_question(store, number) for number in numbers):
            if item.kind not in prompts:
                continue
            click.echo(printable(f"\n{item.summary}\n"), err=True)
            try:
                choices = click.Choice(["yes", "no", "later"], case_sensitive=False)
                word = click.prompt(prompts[item.kind], type=choices, default="later", err=True)
                note = click.prompt("What is wrong", value_proc=_required_note, err=True) if word == "no" else ""
            except click.Abort:
                break
            if word != "later":
                answer_question(store, item.id, approve=word == "yes", note=note or AT_TERMINAL)
                answered = True
    return answered


def _required_note(text: str) -> str:
    if not text.strip():
        raise click.UsageError("A rejection needs a note.")
    return text


@contextmanager
def error_saved_to(file: Path | None) -> Iterator[None]:
    """Leave an error where the process that started this one in the background can read it."""
    try:
        yield
    except MiniOrkError as error:
        if file and not isinstance(error, Taken):
            file.write_text(error.describe(), encoding="utf-8", errors="replace")
        raise


@contextmanager
def running(chosen: dict[str, Any]) -> Iterator[Options]:
    """The options for a run in the foreground, with progress on the terminal and signals handled."""
    interrupt_on_termination()
    with progress() as listener, redirect_stdout(sys.stderr):  # What a handler prints is no part of the result.
        yield Options(**chosen, listener=listener, owns_process=True)


def _start(
    plan: Plan | None,
    words: tuple[str, ...],
    message: str | None,
    issue: str | None,
    options: Options,
    placement: RunPlacement,
) -> RunResult:
    origin = None
    if file := options.plan_file:
        from mini_ork.operations.run import origin_of

        text = read_text(file)
        options = options._replace(plan=text)
        origin = origin_of(text, file, options)
    names: tuple[str, ...] = ()
    if issue is not None:
        from mini_ork.operations.github_tasks import from_issue

        names = words
        kickoff, options = from_issue(issue, options)
    elif words or message is not None or not (origin or (plan and plan.parameters)):
        names, kickoff = (split_kickoff if plan else split_task)(words, message)
    else:
        kickoff = origin.kickoff if origin else NO_KICKOFF
    if plan and names:
        raise click.UsageError("Give one kickoff.")
    if plan:
        return execute(plan, kickoff, options, placement=placement)
    from mini_ork.operations.run import run_recipe

    return run_recipe(recipe_named(names) or (origin.recipe if origin else None), kickoff, options, placement)


def _placement(options: Options, name: str | None) -> RunPlacement:
    if name != "temporal" or options.dry_run:
        return LOCAL
    from mini_ork.fleet.submit import on_a_worker

    return on_a_worker(options)


def _resume(plan: Plan | None, name: str, again: dict[str, Any], options: Options, placement: str | None) -> RunResult:
    from mini_ork.operations.background import ticket_file
    from mini_ork.operations.run import resume_run
    from mini_ork.runtime.reopen import Again, resume

    context = context_for(options)
    with open_existing(context) as store:
        row = find_run(store, name)
    if is_away(context.home, row.id) and placement != "local" and not any(again.values()):
        from mini_ork.fleet.submit import rejoin

        return rejoin(row.id, options)
    require_here(context.home, row.id)
    where = LOCAL
    if placement == "local":
        ticket_file(context.home, row.id).unlink(missing_ok=True)
    elif (placement or ticket_file(context.home, row.id).exists()) and (row.status not in FINAL or any(again.values())):
        if row.parent_id or not row.base_commit:
            raise MiniOrkError(f"run {row.id} has no commit of its own to take to a worker", "resume it locally")
        options = options._replace(cwd=Path(row.project_dir), home=context.home, db=context.db)
        where = _placement(options, "temporal")
    return (resume if plan else resume_run)(row.id, options, Again(**again), placement=where)


def run_module(plan: Plan) -> int:
    from mini_ork.cli.main import guarded

    return guarded(lambda: int(run.main(sys.argv[1:], f"python {sys.argv[0]}", standalone_mode=False, obj=plan) or 0))


register_commands(run)
