"""`mini-ork recover`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import (
    echo_facts,
    echo_record,
    hand_to_run,
    headline,
    json_option,
    near,
    opened,
    opening,
    printable,
    run_argument,
)
from mini_ork.errors import MiniOrkError
from mini_ork.recovery.planner import Hint, plan_recovery, write_hint


@click.command(epilog="Example: mini-ork recover last --apply")
@run_argument
@click.option("--apply", is_flag=True, help="Take the next step, where it is a resume that needs nothing from you.")
@json_option
def recover(run: str, apply: bool, as_json: bool) -> int:
    """Say why a run stopped, and what to do next.

    RUN is an id, the start or end of one, or last (the default).
    """
    with opened() as (store, home):
        hint = plan_recovery(store, home, run)
    try:
        write_hint(home, hint)
    except OSError as error:  # A full disk may be the very thing to explain.
        click.echo(f"The hint could not be saved: {error.strerror}", err=True)
    if apply:
        return _apply(hint, as_json)
    if as_json:
        return echo_record(hint)
    headline(hint.run_id, hint.status, hint.verdict)
    evidence = hint.evidence and near(home / "runs" / hint.run_id / hint.evidence)
    echo_facts([("stopped at", ": ".join(filter(None, (hint.step, hint.reason)))), ("detail", opening(hint.detail))])
    echo_facts([("evidence", evidence), ("blame", hint.blame), ("advice", hint.advice), ("next step", hint.command)])
    return 0


def _apply(hint: Hint, as_json: bool) -> int:
    if hint.apply is None:
        raise MiniOrkError(printable(f"there is no step to apply. {hint.advice}"), printable(hint.command or ""))
    click.echo(printable(f"{hint.advice}\nApplying: {hint.command}"), err=True)
    return hand_to_run(hint.apply, as_json)


register_command(recover)
