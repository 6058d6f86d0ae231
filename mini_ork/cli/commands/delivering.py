"""The commands under "Deliver": `publish`, `revise` and `discard`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mini_ork.cli.command_table import register_commands
from mini_ork.cli.options import (
    cap_option,
    lane_option,
    new_run_id,
    outdated_option,
    sandbox_option,
    set_option,
    verdict_json_option,
)
from mini_ork.cli.output import near, printable

if TYPE_CHECKING:
    from mini_ork.operations.discard import WouldLoseWork
    from mini_ork.operations.publish import Delivery
    from mini_ork.state.inbox import InboxItem


@click.command("publish", epilog="Example: mini-ork publish last --merge")
@click.argument("run")
@click.option("--merge", is_flag=True, help="Commit the change on the current branch.")
@click.option("--push", is_flag=True, help="Push the change to a new remote branch, or the one it started from.")
@click.option("--pr", is_flag=True, help="Push, then open a pull request with gh.")
@click.option("--remote", metavar="NAME", help="Where to push.  [default: the current branch's remote, or origin]")
@click.option("--into", hidden=True)  # The branch that the web app named to the person.
def publish_command(run: str, remote: str | None, into: str | None, **flags: bool) -> int:
    """Deliver a PROVEN run's change.

    With no option, makes the run's branch, or adds a commit to the branch that the run started from.
    Exits 1 if the change fails on its new base or a person rejected it,
    2 for a conflict or a refusal, 3 if it could not be checked, and 4 while it waits for a person.
    """
    from mini_ork.cli.progress import Lines, interrupt_on_termination
    from mini_ork.operations.publish import Way, publish
    from mini_ork.runtime.options import Options

    way, *others = [Way(name) for name, given in flags.items() if given] or [Way.BRANCH]
    if others:
        raise click.UsageError("Give one of --merge, --push and --pr.")
    if remote and way not in (Way.PUSH, Way.PR):
        raise click.UsageError("--remote goes with --push or --pr.")
    interrupt_on_termination()
    confirm = _confirm_item if sys.stdin.isatty() and sys.stderr.isatty() else None
    options = Options(listener=Lines().hear, owns_process=True)
    delivery = publish(run, way, options, remote=remote, confirm=confirm, into=into)
    click.echo(printable("\n".join(filter(None, (_delivery_text(delivery), delivery.url)))))
    return delivery.exit_code


def _confirm_item(item: InboxItem) -> bool:
    return click.confirm(printable(f"{item.summary}\nThe change is in {near(item.evidence)}\nApprove it?"), err=True)


def _delivery_text(delivery: Delivery) -> str:
    from mini_ork.operations.publish import DeliveryStatus

    run, item, again = f"run {delivery.run_id}", delivery.item, delivery.recheck
    if delivery.commit:
        state = "was already" if delivery.status is DeliveryStatus.ALREADY else "is now"
        return f"The change of {run} {state} on {delivery.branch}, at {delivery.commit[:12]}."
    if item and delivery.status is DeliveryStatus.REJECTED:
        return f"Not published: a person rejected this change in inbox item {item.id}. {item.note}".strip()
    if waiting := [item.id] if item else again and again.inbox:
        return f"Not published yet: {run} needs `mini-ork inbox approve {waiting[0]}`. Then publish again."
    assert again
    cause = again.cause or {"source": "accept", "detail": "interrupted"}
    return (
        f"Not published: on its new base, the change of {run} is {again.verdict or 'not judged'}.\n"
        f"  {cause['source'] or 'setup'}: {cause['detail'] or cause['reason']}\n"
        f"  evidence: {near(again.folder)}\n"
        "  Fix: put that right, or commit the work that the change needs, and publish again; or start a new run"
    )


@click.command("revise", epilog='Example: mini-ork revise last -m "An empty order needs no box"')
@click.argument("run", required=False)
@click.option("-m", "--message", metavar="TEXT", help="The new request.")
@click.option("--pr", type=click.IntRange(1), metavar="NUMBER", help="Answer this pull request's review and checks.")
@click.option("--branch", metavar="NAME", help="The branch to build on.  [default: the one with the run's change]")
@click.option("--same-behaviour", is_flag=True, help="For a rename or a comment: claim only that nothing broke.")
@click.option("--recipe", metavar="NAME", help="The recipe to run.  [default: the earlier run's]")
@set_option
@verdict_json_option
@lane_option
@cap_option("--budget", "The run's cap, in place of the recipe's and agents.yaml's.")
@outdated_option
@sandbox_option
@click.option("--id", "run_id", type=new_run_id, hidden=True)  # These two are for runs started in the background.
@click.option("--refusal-file", type=click.Path(path_type=Path), hidden=True)
def revise_command(
    run: str | None,
    message: str | None,
    pr: int | None,
    same_behaviour: bool,
    recipe: str | None,
    as_json: bool,
    **chosen: Any,
) -> int:
    """Start a run on top of a delivered one, for one more request.

    The request needs evidence of its own. `publish` then adds one commit to the same branch. Exits as `run` does.
    """
    from mini_ork.cli.run_cmd import answer_at_terminal, error_saved_to, running
    from mini_ork.cli.run_view import report
    from mini_ork.operations.github_tasks import from_review
    from mini_ork.operations.revise import revise

    if pr and (run or chosen["branch"]):
        raise click.UsageError("--pr names the branch, so it goes with no RUN and no --branch.")
    if not pr and message is None:
        raise click.UsageError("Give the request with -m TEXT, or a pull request with --pr NUMBER.")
    with error_saved_to(chosen.pop("refusal_file")), running(chosen) as options:
        request = message or ""
        if pr:
            request, options = from_review(pr, options, request)
        result = revise(run, request, options, recipe=recipe, same_behaviour=same_behaviour)
    return report(answer_at_terminal(result), as_json)


@click.command("discard", epilog="Example: mini-ork discard last")
@click.argument("run")
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if the only copy of a patch, document or edit goes.")
def discard_command(run: str, yes: bool) -> int:
    """Remove a run with its worktree, branch and evidence.

    Its children go too. What it cost stays in the ledger.
    """
    from mini_ork.operations.discard import discard

    gone = discard(run, confirm=lambda warning: _confirm_loss(warning, yes))
    children = f", with {', '.join(gone.children)}" if gone.children else ""
    click.echo(printable("\n".join([f"Discarded run {gone.run_id}{children}.", *(f"Kept {it}." for it in gone.kept)])))
    return 0


def _confirm_loss(warning: WouldLoseWork, yes: bool) -> bool:
    if yes:
        click.echo(printable(f"warning: {warning.message}"), err=True)
        return True
    at_terminal = sys.stdin.isatty() and sys.stderr.isatty()
    return at_terminal and click.confirm(printable(f"{warning.message}\nDiscard it?"), err=True)


register_commands(publish_command, revise_command, discard_command)
