"""`mini-ork show`."""

from collections.abc import Iterator

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import (
    duration,
    echo_facts,
    echo_record,
    echo_table,
    echo_unfollowed,
    gist,
    headline,
    json_option,
    level_lines,
    moment,
    near,
    opened,
    printable,
    run_argument,
    stopped_at,
)
from mini_ork.operations.inspecting.audit import Audit, audit
from mini_ork.operations.inspecting.runs import NodeSummary, RunDetail, run_detail
from mini_ork.wording import dollars
from mini_ork.workflow.outcome import RunStatus


@click.command(epilog="Example: mini-ork show last --audit")
@run_argument
@click.option("--audit", "auditing", is_flag=True, help="Check its files and branch. Exits 1 on a difference.")
@json_option
def show(run: str, auditing: bool, as_json: bool) -> int:
    """Show a run and each of its nodes.

    RUN is an id, the start or end of one, or last (the default).
    """
    with opened() as (store, home):
        if auditing:
            return _report(audit(store, home, run), as_json)
        detail = run_detail(store, home, run)
    if as_json:
        return echo_record(detail)
    headline(detail.run.run_id, detail.run.status, detail.run.verdict)
    echo_facts(_facts(detail))
    click.echo()
    heads = ("node", "state", "finish reason", "rounds>", "time>", "cost>")
    echo_table(heads, [_cells(node) for node in detail.nodes], "No node has started.")
    return echo_unfollowed(detail.run.run_id)


def _facts(detail: RunDetail) -> Iterator[tuple[str, str | None]]:
    run = detail.run
    yield from (("title", run.title), ("recipe", run.recipe), ("started", moment(run.created_at)))
    for verifier in detail.verifiers:
        yield verifier["name"], ": ".join(filter(None, (verifier["result"], gist(verifier.get("detail", "")))))
    yield "levels", level_lines(detail.levels)
    if cause := detail.cause:
        yield "stopped at", stopped_at(cause)
    yield from (("branch", run.branch), ("delivered", moment(run.delivered_at) if run.delivered_at else None))
    yield "worktree", detail.worktree
    yield "artifact", near(detail.artifact) if detail.artifact else None
    yield from (("evidence", near(detail.run_dir)), ("cost", dollars(run.cost_usd)), ("parent", run.parent_id))
    yield "children", "\n".join(f"{child.run_id}  {child.status}" for child in detail.children)
    yield "inbox", ", ".join(f"item {number}" for number in detail.inbox)
    if detail.cause or run.status in (RunStatus.INTERRUPTED, RunStatus.PLANNED):
        yield "next step", f"mini-ork recover {run.run_id}"


def _cells(node: NodeSummary) -> tuple[object, ...]:
    used = (node.rounds, duration(node.seconds), dollars(node.cost_usd)) if node.rounds else ("", "", "")
    return node.name, node.state, gist(node.finish_reason or "", 40), *used


def _report(found: Audit, as_json: bool) -> int:
    if as_json:
        echo_record(found)
    elif found.differences:
        click.secho(f"Run {found.run_id} differs from its record:", bold=True)
        click.echo(printable("\n".join(f"  {each.subject} {each.problem}" for each in found.differences)))
    else:
        commit = ", and its commit holds the accepted tree" if found.branch else ""
        click.echo(f"Run {found.run_id}: all {found.files} recorded files match their digests{commit}.")
    return int(bool(found.differences))


register_command(show)
