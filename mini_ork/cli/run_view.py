"""A run as the terminal shows it: in the summary after `run`, and in `show`.

Both list the same facts, read by their names in verdict.json. The run page gives those facts as JSON.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click

from mini_ork.cli.output import Fact, echo_facts, echo_json, first_lines, gist, moment, near, printable
from mini_ork.verify.levels import claim_of
from mini_ork.wording import dollars
from mini_ork.workflow.outcome import FINAL, RunStatus, Verdict, status_phrase

if TYPE_CHECKING:
    from mini_ork.operations.inspecting.runs import RunDetail
    from mini_ork.runtime import RunResult

_COLOURS: dict[str | None, str] = {"PROVEN": "green", "REFUTED": "red"}


def report(result: RunResult, as_json: bool) -> int:
    """Print the result of a run that has just stopped, and give its exit code."""
    if as_json:
        echo_json(result)
    elif result.dry_run:
        click.echo(f"Dry run finished: {sum(node['attempts'] > 0 for node in result.nodes.values())} nodes would run.")
    elif "certificate" in result:
        _echo_certification(result)
    elif result.summary:
        _echo_verification(result)
    else:
        echo_headline(result.id, result.status, result.verdict)
        echo_facts([*_facts(result), *_next_steps(result)])
    return result.exit_code


def echo_run(detail: RunDetail) -> None:
    """Print a stored run, which may still be under way."""
    run = detail.run
    echo_headline(run.run_id, run.status, run.verdict)
    echo_facts([("title", run.title), ("recipe", run.recipe), ("started", moment(run.created_at))])
    echo_facts(_facts(run._asdict() | detail._asdict()))
    echo_facts([("delivered", moment(run.delivered_at) if run.delivered_at else None), ("parent", run.parent_id)])
    echo_facts([("children", "\n".join(f"{child.run_id}  {child.status}" for child in detail.children))])
    if detail.cause or run.status in (RunStatus.INTERRUPTED, RunStatus.PLANNED):
        echo_facts([("next step", f"mini-ork recover {run.run_id}")])


def echo_headline(run_id: str, status: str, verdict: str | None) -> None:
    if status == RunStatus.NOTHING_TO_DO:
        click.echo(f"{click.style('Nothing to do', bold=True)}: run {printable(run_id)} changed nothing")
        return
    click.echo(f"{_coloured(verdict or 'No verdict')}: run {printable(run_id)} {status_phrase(status)}")


def verdict_words(result: RunResult) -> str:
    return "Waiting for a person" if result.exit_code == 4 else result.verdict or "No verdict"


def _coloured(verdict: str) -> str:
    return click.style(printable(verdict), fg=_COLOURS.get(verdict, "yellow"), bold=True)


def _facts(run: Mapping[str, Any]) -> Iterator[Fact]:
    yield "claim", claim_of(run["levels"]) if run["verdict"] == Verdict.PROVEN else None
    yield from _verifier_facts(run)
    if (challenge := run.get("challenge")) and all(each["name"] != "challenge" for each in run["verifiers"]):
        lane = f" on {challenge['lane']}" if challenge["lane"] else ""
        yield "challenge", f"{challenge['result']}{lane}: {gist(challenge['summary'], 300)}"
    yield "levels", "\n".join(_level_line(name, level) for name, level in run["levels"].items())
    yield from (("note", gist(note, 200)) for note in run.get("notes", ()))
    for item in run.get("failed_items", ()):
        yield "left out", f"{item['node']}[{gist(item['item'], 60)}]: {gist(item['detail'] or item['reason'], 200)}"
    if cause := run["cause"]:
        yield "stopped at", first_lines(f"{cause['step'] or 'setup'}: {cause['detail'] or cause['reason']}")
        yield "no progress", cause.get("no_progress")
    yield "worktree", run.get("worktree")
    yield "branch", run["branch"]
    yield "artifact", near(run["artifact"]) if run.get("artifact") else None
    yield "evidence", near(run["run_dir"])
    yield "cost", dollars(run["cost_usd"])
    yield _waiting_for(run)


def _verifier_facts(run: Mapping[str, Any]) -> Iterator[Fact]:
    for verifier in run["verifiers"]:
        detail = verifier.get("detail", "")
        yield verifier["name"], ": ".join(filter(None, (verifier["result"], gist(detail))))
        yield from (("", f"note: {gist(str(note), 200)}") for note in verifier.get("notes", ()) if note != detail)
        if failing := verifier.get("already_failing"):
            yield "", gist(f"failing before and after: {', '.join(map(str, failing))}", 200)


def _level_line(name: str, level: Mapping[str, str]) -> str:
    """With the reason, if the level is in doubt."""
    reason = "" if level["status"] in ("PROVEN", "n/a") else gist(level["detail"], 70)
    return f"{name:<9} {level['status']:<11} {reason}".rstrip()


def _waiting_for(run: Mapping[str, Any]) -> Fact:
    return "waiting for", "\n".join(f"mini-ork inbox show {number}" for number in run.get("inbox", ()))


def _next_steps(result: RunResult) -> Iterator[Fact]:
    from mini_ork.runtime.artifact import SALVAGE

    salvage = result.folder / SALVAGE
    if result.status == RunStatus.ROLLED_BACK and salvage.is_file():
        yield "salvage", near(salvage)
    if result.status not in FINAL:
        yield "go on with", f"mini-ork run --resume {result.run_id}"
    elif result.verdict not in ("PROVEN", None):
        yield "go on with", f'mini-ork run --resume {result.run_id} --note "what to do differently"'
    elif result.onto:
        yield "deliver with", f"mini-ork publish {result.run_id}  # onto {result.onto}"
    elif result.branch or result.worktree:
        yield "deliver with", f"mini-ork publish {result.run_id} --merge"


def _echo_verification(result: RunResult) -> None:
    """The result of `mini-ork verify`, which judges a change and makes none."""
    click.echo(f"{_coloured(verdict_words(result))}: {printable(result.summary)}")
    if not result.run_id:
        return
    echo_facts([("base", result.base[:12]), *_verifier_facts(result), *(("note", note) for note in result.notes)])
    if result.cause:
        echo_facts([("findings", result.cause["detail"] or result.cause["reason"])])
    echo_facts([("evidence", near(result.folder)), _waiting_for(result)])


def _echo_certification(result: RunResult) -> None:
    click.echo(f"{_coloured(verdict_words(result))}: {result.base[:10]}..{result['head'][:10]}")
    for name, stage in result["stages"].items():
        click.echo(
            printable(f"  {name:<13} {'-' if stage.get('skipped') else stage['status']:<11} {gist(stage['detail'])}")
        )
    notes = [*result.notes, *result["stages"]["delta"].get("notes", ())]
    echo_facts([("note", note) for note in notes])
    if result.cause:
        echo_facts([("findings", result.cause["detail"] or result.cause["reason"])])
    echo_facts([("it claimed", result.get("earlier_verdict")), ("certificate", near(result["certificate"]))])
    echo_facts([("cost", dollars(result.cost_usd)), _waiting_for(result)])
    if result.status in (RunStatus.INTERRUPTED, RunStatus.BLOCKED):
        echo_facts([("go on with", f"mini-ork run --resume {result.run_id}")])
