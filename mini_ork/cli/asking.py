"""Put a run's questions about changed expectations to the person at the terminal."""

from collections.abc import Sequence

import click

from mini_ork.cli.looking import opened
from mini_ork.cli.text import printable
from mini_ork.operations.inbox import answer_question, find_question
from mini_ork.state.inbox import Kind


def ask_about_expectations(numbers: Sequence[int]) -> bool:
    """Whether any was answered. The others stay in the inbox."""
    answered = False
    with opened() as (store, _):
        for item in (find_question(store, number) for number in numbers):
            if item.kind != Kind.EXPECTATION:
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
