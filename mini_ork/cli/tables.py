"""Rows as aligned columns, or as JSON."""

import json
from collections.abc import Sequence
from typing import Any

import click

from mini_ork.cli.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def echo_json(value: Any) -> int:
    click.echo(json.dumps(value, indent=2))
    return 0


def echo_table(heads: Sequence[str], rows: Sequence[Sequence[object]], empty: str = "") -> int:
    """A head that ends in `>` has its column set to the right."""
    if not rows:
        click.echo(empty)
        return 0
    cells = [
        [head.rstrip(">") for head in heads],
        *([" ".join(printable(str(c)).split()) for c in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        parts = (c.rjust(w) if h.endswith(">") else c.ljust(w) for c, w, h in zip(row, widths, heads, strict=True))
        click.secho("  ".join(parts).rstrip(), bold=number == 0 or None)
    return 0
