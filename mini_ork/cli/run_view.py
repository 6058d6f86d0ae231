"""A run's result, for a person."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from mini_ork.cli.output import fact_line, gist, level_lines, near, opened, printable, stopped_at
from mini_ork.wording import dollars
from mini_ork.workflow.ending import FINAL

if TYPE_CHECKING:
    from mini_ork.runtime import RunResult

COLOURS: dict[str | None, str] = {"PROVEN": "green", "REFUTED": "red"}


def report(result: RunResult, as_json: bool) -> int:
    if as_json:
        click.echo(json.dumps(result, indent=2))
    elif result.dry_run:
        click.echo(f"Dry run finished: {sum(node['attempts'] > 0 for node in result.nodes.values())} nodes would run.")
    elif result.summary:
        _report_verification(result)
    else:
        verdict = click.style(result.verdict or "No verdict", fg=COLOURS.get(result.verdict, "yellow"), bold=True)
        click.echo(f"{verdict}: run {result.run_id} is {result.status.replace('_', ' ')}")
        for name, value in _facts(result):
            click.echo(fact_line(name, value))
    return result.exit_code


def headline(result: RunResult) -> str:
    return "Waiting for a person" if result.exit_code == 4 else result.verdict or "No verdict"


def _report_verification(result: RunResult) -> None:
    verdict = click.style(headline(result), fg=COLOURS.get(result.verdict, "yellow"), bold=True)
    click.echo(f"{verdict}: {printable(result.summary)}")
    if not result.run_id:
        return
    facts = [("base", result.base[:12]), *_verifier_facts(result), *(("note", note) for note in result.notes)]
    if result.cause:
        facts.append(("findings", result.cause["detail"] or result.cause["reason"]))
    facts.append(("evidence", near(result.folder)))
    facts += [("waiting for", f"mini-ork inbox show {number}") for number in result.inbox]
    for name, value in facts:
        click.echo(fact_line(name, value))


def _verifier_facts(result: RunResult) -> Iterator[tuple[str, str]]:
    for verifier in result.verifiers:
        yield verifier["name"], ": ".join(filter(None, (verifier["result"], gist(verifier.get("detail", "")))))
        yield from (
            ("", f"note: {gist(str(note), 200)}") for note in verifier.get("notes", ()) if note != verifier["detail"]
        )
        if failing := verifier.get("already_failing"):
            yield "", gist(f"failing before and after: {', '.join(map(str, failing))}", 200)


def _facts(result: RunResult) -> Iterator[tuple[str, str]]:
    from mini_ork.runtime.artifact import SALVAGE

    yield from _verifier_facts(result)
    if levels := level_lines(result.levels):
        yield "levels", levels
    yield from (("note", gist(note, 200)) for note in result.notes)
    if cause := result.cause:
        yield "stopped at", stopped_at(cause)
    if cause and cause["no_progress"]:
        yield "no progress", cause["no_progress"]
    if result.worktree:
        yield "worktree", result.worktree
    if result.branch:
        yield "branch", result.branch
    if result.artifact:
        yield "artifact", near(result.artifact)
    if (salvage := result.folder / SALVAGE).is_file() and result.status == "rolled_back":
        yield "salvage", near(salvage)
    yield "evidence", near(result.folder)
    yield "cost", dollars(result.cost_usd)
    if result.inbox:
        yield "waiting for", "\n".join(f"mini-ork inbox show {number}" for number in result.inbox)
    if result.status not in FINAL:
        yield "go on with", f"mini-ork run --resume {result.run_id}"
    elif result.verdict != "PROVEN":
        yield "go on with", f'mini-ork run --resume {result.run_id} --note "what to do differently"'
    elif result.branch or result.worktree:
        yield "deliver with", f"mini-ork publish {result.run_id} --merge"


# Put a run's questions about changed expectations to the person at the terminal.


def ask_about_expectations(numbers: Sequence[int]) -> bool:
    """Whether any was answered. The others stay in the inbox."""
    from mini_ork.operations.inbox import answer_question, find_question
    from mini_ork.state.inbox import InboxKind

    answered = False
    with opened() as (store, _):
        for item in (find_question(store, number) for number in numbers):
            if item.kind != InboxKind.EXPECTATION:
                continue
            click.echo(printable(f"\n{item.summary}\n"), err=True)
            try:
                choices = click.Choice(["yes", "no", "later"], case_sensitive=False)
                word = click.prompt("Accept the new expectations?", type=choices, default="later", err=True)
                note = click.prompt("What is wrong", value_proc=_note, err=True) if word == "no" else ""
            except click.Abort:
                break
            if word != "later":
                answer_question(store, item.id, approve=word == "yes", note=note or "confirmed at a terminal")
                answered = True
    return answered


def _note(text: str) -> str:
    if not text.strip():
        raise click.UsageError("A rejection needs a note.")
    return text
