"""`mini-ork publish`."""

import signal
import sys

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import near, printable
from mini_ork.cli.progress import Lines
from mini_ork.operations.publish import Delivery, DeliveryStatus, Way, publish
from mini_ork.runtime.options import Options
from mini_ork.state.inbox import Item


@click.command("publish", epilog="Example: mini-ork publish last --merge")
@click.argument("run")
@click.option("--merge", is_flag=True, help="Commit the change on the current branch.")
@click.option("--push", is_flag=True, help="Push the change to a new remote branch.")
@click.option("--pr", is_flag=True, help="Push, then open a pull request with gh.")
@click.option("--remote", metavar="NAME", help="Where to push.  [default: the current branch's remote, or origin]")
def command(run: str, remote: str | None, **flags: bool) -> int:
    """Deliver a PROVEN run's change.

    With no option, makes the run's branch. Exits 1 if the change fails on its new base or a person rejected it,
    2 for a conflict or a refusal, 3 if it could not be checked, and 4 while it waits for a person.
    """
    way, *others = [Way(name) for name, given in flags.items() if given] or [Way.BRANCH]
    if others:
        raise click.UsageError("Give one of --merge, --push and --pr.")
    if remote and way not in (Way.PUSH, Way.PR):
        raise click.UsageError("--remote goes with --push or --pr.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    confirm = _confirm if sys.stdin.isatty() and sys.stderr.isatty() else None
    delivery = publish(run, way, Options(listener=Lines().hear, owns_process=True), remote=remote, confirm=confirm)
    click.echo(printable("\n".join(filter(None, (_told(delivery), delivery.url)))))
    return delivery.exit_code


def _confirm(item: Item) -> bool:
    return click.confirm(printable(f"{item.summary}\nThe change is in {near(item.evidence)}\nApprove it?"), err=True)


def _told(delivery: Delivery) -> str:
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
        f"  evidence: {near(again.run_dir)}\n"
        "  Fix: put that right, or commit the work that the change needs, and publish again; or start a new run"
    )


register_command(command)
