"""The commands under "Look at runs": `status`, `show`, `logs`, `diff`, `cost` and `serve`."""

from __future__ import annotations

import json
import sys
import textwrap
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mini_ork.cli.command_table import register_commands
from mini_ork.cli.options import json_option, limit_option, run_argument
from mini_ork.cli.output import (
    duration,
    echo_json,
    echo_record,
    echo_table,
    echo_unfollowed,
    gist,
    moment,
    opened,
    plain,
    printable,
)
from mini_ork.cli.progress import has_news, model_words, tool_words
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.events import MODEL_END, TOOL_START, child_name, part_name
from mini_ork.state.costs import GROUPINGS
from mini_ork.wording import dollars
from mini_ork.workflow.outcome import RunStatus, Verdict

if TYPE_CHECKING:
    from mini_ork.operations.inspecting.audit import Audit
    from mini_ork.operations.inspecting.logs import Round, TimelineEvent
    from mini_ork.operations.inspecting.runs import NodeSummary, RunSummary
    from mini_ork.state.costs import Total
    from mini_ork.state.db import Store


@click.command(epilog="Example: mini-ork status --search 'login timeout' --verdict REFUTED")
@click.argument("run", required=False)
@click.option("--only", type=click.Choice([each.value for each in RunStatus]), help="List runs with this status.")
@click.option("--search", default="", metavar="WORDS", help="List runs whose request holds all these words.")
@click.option(
    "--verdict",
    type=click.Choice([each.value for each in Verdict], case_sensitive=False),
    help="List runs with this verdict.",
)
@click.option("--undelivered", is_flag=True, help="List proven changes that are not yet merged or pushed.")
@click.option("--before", metavar="RUN", help="List runs older than this one.")
@limit_option
@json_option
def status(
    run: str | None,
    only: str | None,
    search: str,
    verdict: str | None,
    undelivered: bool,
    before: str | None,
    limit: int,
    as_json: bool,
) -> int:
    """List runs, newest first."""
    from mini_ork.operations.inspecting.runs import list_runs, run_detail
    from mini_ork.state.inbox import page_of_items
    from mini_ork.state.runs import RunFilter

    wanted = RunFilter(search, verdict, undelivered)
    narrowed = only or before or any(wanted)
    if run and any(wanted):
        raise click.UsageError("give RUN or a filter, not both. Put quotes around several words to search for.")
    with opened() as (store, home):
        runs = [run_detail(store, home, run).run] if run else list_runs(store, home, limit, only, before, wanted)
        waiting = page_of_items(store, 1)
    if as_json:
        return echo_record(runs)
    heads = ("run", "status", "verdict", "recipe", "started", "cost>", "title")
    echo_table(heads, [_run_row(each) for each in runs], "No such runs." if narrowed else "No runs yet.")
    if waiting:
        click.echo("\nA run waits for your answer: see `mini-ork inbox`.")
    return echo_unfollowed(runs[0].run_id if run else None)


def _run_row(run: RunSummary) -> tuple[str, ...]:
    spent = dollars(run.cost_usd)
    return run.run_id, run.status, run.verdict or "-", run.recipe, moment(run.created_at), spent, gist(run.title, 40)


@click.command(epilog="Example: mini-ork show last --audit")
@run_argument
@click.option("--audit", "auditing", is_flag=True, help="Check its files and branch. Exits 1 on a difference.")
@json_option
def show(run: str, auditing: bool, as_json: bool) -> int:
    """Show a run and each of its nodes.

    RUN is an id, the start or end of one, or last (the default).
    """
    from mini_ork.cli.run_view import echo_run
    from mini_ork.operations.inspecting.runs import run_detail

    with opened() as (store, home):
        if auditing:
            from mini_ork.operations.inspecting.audit import audit

            return _echo_audit(audit(store, home, run), as_json)
        detail = run_detail(store, home, run)
    if as_json:
        return echo_record(detail)
    echo_run(detail)
    click.echo()
    heads = ("node", "state", "finish reason", "rounds>", "time>", "cost>")
    echo_table(heads, [_node_row(node) for node in detail.nodes], "No node has started.")
    return echo_unfollowed(detail.run.run_id)


def _node_row(node: NodeSummary) -> tuple[object, ...]:
    used = (node.rounds, duration(node.seconds), dollars(node.cost_usd)) if node.rounds else ("", "", "")
    return node.name, node.state, gist(node.finish_reason or "", 40), *used


def _echo_audit(found: Audit, as_json: bool) -> int:
    if as_json:
        echo_record(found)
    elif found.differences:
        click.secho(f"Run {found.run_id} differs from its record:", bold=True)
        click.echo(printable("\n".join(f"  {each.subject} {each.problem}" for each in found.differences)))
    else:
        commit = ", and its commit holds the accepted tree" if found.branch else ""
        click.echo(f"Run {found.run_id}: all {found.files} recorded files match their digests{commit}.")
    return int(bool(found.differences))


@click.command(epilog="Example: mini-ork logs last implementer --round 2")
@run_argument
@click.argument("node", required=False)
@click.option("--round", "number", type=click.IntRange(min=1), help="Only this round of the NODE.")
@click.option("--follow", "-f", "following", is_flag=True, help="Print events as they happen, until the run stops.")
@json_option
def logs(run: str, node: str | None, number: int | None, following: bool, as_json: bool) -> int:
    """Show a run's events, or a node's prompts, replies and output.

    RUN is an id, the start or end of one, or last (the default).
    """
    from mini_ork.operations.inspecting.logs import node_detail, timeline
    from mini_ork.state.runs import find_run

    if number and not node:
        raise click.UsageError("--round needs a NODE.")
    if following and node:
        raise click.UsageError("--follow is for a whole run: leave out the NODE.")
    with opened() as (store, home):
        run = find_run(store, run).id
        if following:
            return _follow(store, home, run, as_json)
        if not node:
            events = timeline(store, run)
            if as_json:
                return echo_record(events)
            rows = [_event_row(event, run) for event in events if _is_shown(event)]
            return echo_table(("time", "event", "node", "round>", ""), rows, "Nothing has run.")
        detail = node_detail(store, home, run, node, number)
    if as_json:
        return echo_record(detail)
    for each in detail.rounds:
        _echo_round(node, each)
    if not detail.rounds:
        click.echo(printable(f"{node} has no round {number}." if number else f"{node} has not run."))
    return 0


def _follow(store: Store, home: Path, run_id: str, as_json: bool) -> int:
    from mini_ork.operations.inspecting.logs import follow
    from mini_ork.state.runs import observe

    for event in follow(store, home, run_id):
        if as_json:
            click.echo(json.dumps(plain(event)))
        elif _is_shown(event):
            clock, kind, node, round, words = _event_row(event, run_id)
            node += f" (round {round})" if round not in ("", "1") else ""
            click.echo(printable(f"{clock}  {kind:<6} {node}  {words}".rstrip()))
    if as_json:
        return 0
    run = observe(store, home, run_id)
    click.echo(f"Run {run.id}: {', '.join(filter(None, (run.status, run.verdict)))}. Cost: {dollars(run.cost_usd)}.")
    return echo_unfollowed(run.id)


def _is_shown(event: TimelineEvent) -> bool:
    return not event.tool or event.kind == TOOL_START or has_news(event.tool)


def _event_row(event: TimelineEvent, run_id: str) -> tuple[str, str, str, str, str]:
    clock = time.strftime("%H:%M:%S", time.localtime(event.at))
    node = part_name(event.step or "", event.item)
    if event.run_id != run_id:
        node = f"{child_name(event.run_id)}/{node}"
    if event.tool:
        kind, words = "tool", tool_words(event.tool, ended=event.kind != TOOL_START)
    elif event.model:
        kind, words = "model", model_words(event.model, ended=event.kind == MODEL_END)
    else:
        kind, words = event.result or event.kind, gist(": ".join(filter(None, (event.reason, event.detail))))
    return clock, kind, node, str(event.round or ""), words


def _echo_round(node: str, each: Round) -> None:
    reason = each.finish_reason if each.finish_reason != each.state else None
    facts = ", ".join(filter(None, (each.state, reason, duration(each.seconds), dollars(each.cost_usd))))
    click.secho(printable(f"{node}, round {each.round}: {facts}"), bold=True)
    _echo_indented(each.detail)
    for file in each.files:
        if file.text != "":
            click.secho(printable(f"  {file.path}"), bold=True)
            _echo_indented(file.text or "(damaged, and so is its copy)")


def _echo_indented(text: str) -> None:
    """Indented, so that no line of a model's text can pass for a heading."""
    if text:
        click.echo(textwrap.indent(printable(text.rstrip()), "    ") + "\n")


@click.command(epilog="Example: mini-ork diff last | git apply")
@run_argument
@click.option("--stat", is_flag=True, help="Count the lines changed in each file.")
@json_option
def diff(run: str, stat: bool, as_json: bool) -> int:
    """Print a run's change as a patch, accepted or not.

    RUN is an id, the start or end of one, or last (the default).
    """
    from mini_ork.operations.inspecting.changes import changed_files, run_patch

    with opened() as (store, home):
        patch = run_patch(store, home, run)
    if as_json:
        text = {} if stat else {"patch": patch.decode(errors="surrogateescape")}
        return echo_json({"files": [file._asdict() for file in changed_files(patch)], **text})
    if not patch:
        click.echo("The run has changed no file.", err=True)
    elif stat:
        rows = [(f.path, *(("binary", "") if f.added is None else f[1:])) for f in changed_files(patch)]
        echo_table(("file", "added>", "removed>"), rows)
    else:
        click.echo(printable(patch.decode(errors="replace")) if sys.stdout.isatty() else patch, nl=False)
    return 0


@click.command(epilog="Example: mini-ork cost --by lane --days 7")
@click.argument("run", required=False)
@click.option("--by", type=click.Choice(GROUPINGS), help="What a row stands for.  [default: run, or node for a RUN]")
@click.option("--days", type=click.IntRange(1, 36_600), default=30, show_default=True, help="Days, today among them.")
@limit_option
@json_option
def cost(run: str | None, by: str | None, days: int, limit: int, as_json: bool) -> int:
    """Report tokens and spend by run, node, lane, recipe or day.

    By run, the latest are listed, and the total is of all.
    """
    from mini_ork.state.costs import sum_of, totals, totals_by_run, totals_in_run
    from mini_ork.state.runs import find_run

    by = by or ("node" if run else "run")
    with opened() as (store, _):
        if run:
            rows = totals_in_run(store, by, find_run(store, run))
            total = sum_of(rows)
        else:
            rows = totals_by_run(store, days, limit) if by == "run" else totals(store, by, days)
            total = sum_of(totals(store, "day", days))
    if as_json:
        known = None if total.unpriced else float(total.cost_usd or 0)
        return echo_json({"by": by, "cost_usd": known, "rows": [row._asdict() for row in rows]})
    if total.calls > sum_of(rows).calls:
        total = total._replace(name="total, with earlier runs")
    heads = (by, "calls>", "failed>", "tokens in>", "tokens out>", "cost>", "")
    return echo_table(heads, [_cost_row(row) for row in (*rows, total) if rows], "No model has been called.")


def _cost_row(row: Total) -> tuple[object, ...]:
    remarks = [f"{count} {word}" for word, count in (("unpriced", row.unpriced), ("estimated", row.estimated)) if count]
    amount = dollars(row.cost_usd)
    if row.unpriced == row.calls:
        amount = "unknown"
    elif row.unpriced:
        amount = f"at least {amount}"
    tokens = f"{row.input_tokens:,}", f"{row.output_tokens:,}"
    return row.name, row.calls, row.failed, *tokens, amount, ", ".join(remarks)


@click.command("serve", epilog="Example: mini-ork serve --open")
@click.option("--port", type=click.IntRange(0, 65535), default=7420, show_default=True, help="0 takes a free one.")
@click.option("--open", "browse", is_flag=True, help="Open the page in your browser.")
def serve(port: int, browse: bool) -> int:
    """Follow and steer runs in a web page.

    Only this machine can reach it, and only with the token in the printed address. Runs go on after it ends.
    """
    import webbrowser

    try:
        from mini_ork.web.server import Server
    except ModuleNotFoundError as error:
        message = f"the web app needs {error.name}, which is not installed"
        fix = "install mini-ork again with its web extra; in a clone, pip install '.[web]'"
        raise MiniOrkError(message, fix) from error
    server = Server(RunContext.from_env(), Path.cwd(), port)
    with suppress(KeyboardInterrupt):
        click.echo(server.address)
        click.echo("Whoever has this address can start runs as you. Ctrl-C ends the server; runs go on.", err=True)
        if browse:  # In a thread, since some browsers do not return until they close.
            threading.Thread(target=webbrowser.open, args=[server.single_use_address()], daemon=True).start()
        server.serve_until_stopped()
    return 0


register_commands(status, show, logs, diff, cost, serve)
