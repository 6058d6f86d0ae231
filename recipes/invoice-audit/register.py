"""A node type that checks invoices in code, and a gate type. mini-ork loads this file once, before the run."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import NamedTuple

from mini_ork.cli.execute_handlers import NodeDispatch, register_node_handler
from mini_ork.config.text import read_text
from mini_ork.errors import MiniOrkError
from mini_ork.gates.gate_registry import register_gate_evaluator

SAMPLES = Path(__file__).parent / "sample"
ORDER_COLUMNS = ("order", "vendor", "quantity", "unit_price")
NUMBERS = ("quantity", "unit_price", "total")


class Row(NamedTuple):
    order: str
    vendor: str
    quantity: Decimal
    unit_price: Decimal
    invoice: str = ""
    total: Decimal = Decimal(0)


def named_file(nd: NodeDispatch, label: str) -> Path:
    """A handler runs outside the sandbox, so it keeps to the project by itself."""
    if not (line := re.search(rf"(?im)^{label}: *`?([^`\n]+?)`? *$", read_text(nd.run_dir / "kickoff.md"))):
        raise MiniOrkError(f"the kickoff names no {label.lower()}", f"add a line such as {label}: data/file.csv")
    root = (SAMPLES if line[1].startswith("sample:") else nd.workspace).resolve()
    if not (file := (root / line[1].removeprefix("sample:")).resolve()).is_relative_to(root):
        raise MiniOrkError(f"{line[1]} is outside the project", "copy it into the project")
    return file


def read_rows(file: Path, columns: tuple[str, ...]) -> Iterator[Row]:
    table = csv.DictReader(io.StringIO(read_text(file)), restval="")
    table.fieldnames = [name.strip().lower() for name in table.fieldnames or ()]
    if missing := [name for name in columns if name not in table.fieldnames]:
        raise MiniOrkError(f"{file.name} has no column {', '.join(missing)}", f"start it with {','.join(columns)}")
    for record in table:
        cells = {name: record[name].strip() for name in columns}
        if not any(cells.values()):
            continue
        if None in record or not all(re.fullmatch(r"-?\d{1,12}(\.\d+)?", cells.get(name, "0")) for name in NUMBERS):
            fix = "write numbers as 1234.50, and quote any cell that holds a comma"
            raise MiniOrkError(f"{file.name}, line {table.line_num}: the numbers cannot be read", fix)
        yield Row(**{name: Decimal(cell) if name in NUMBERS else cell for name, cell in cells.items()})


def cents(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal("0.01"), ROUND_HALF_UP)


def by_order(orders: list[Row]) -> dict[tuple[str, str], Row]:
    indexed: dict[tuple[str, str], Row] = {}
    for row in orders:
        if indexed.setdefault((row.vendor.casefold(), row.order), row) is not row:
            raise MiniOrkError(f"the order {row.order} is listed twice", "give each order one row")
    return indexed


def discrepancies(invoices: list[Row], orders: list[Row]) -> Iterator[tuple[Row, str, Decimal]]:
    ordered, seen = by_order(orders), set()
    billed: defaultdict[Row, Decimal] = defaultdict(Decimal)
    for row in invoices:
        vendor = row.vendor.casefold()
        if (vendor, row.invoice) in seen:
            yield row, "duplicate", row.total
        elif (order := ordered.get((vendor, row.order))) is None:
            yield row, "no_order", row.total
        else:
            billed[order] += row.quantity
            yield from ((row, kind, amount) for kind, amount in excess(row, order, billed[order]).items() if amount)
        seen.add((vendor, row.invoice))


def excess(row: Row, order: Row, billed: Decimal) -> dict[str, Decimal]:
    """The parts do not overlap, so they add up to what was billed beyond the order."""
    beyond = max(Decimal(0), min(row.quantity, billed - order.quantity))
    return {
        "arithmetic": cents(row.total) - cents(row.quantity * row.unit_price),
        "price": cents(max(Decimal(0), row.unit_price - order.unit_price) * (row.quantity - beyond)),
        "quantity": cents(beyond * row.unit_price),
    }


def check_invoices(nd: NodeDispatch) -> tuple[int, str]:
    invoices = list(read_rows(named_file(nd, "Invoices"), ("invoice", *ORDER_COLUMNS, "total")))
    orders = list(read_rows(named_file(nd, "Orders"), ORDER_COLUMNS))
    if not invoices:
        raise MiniOrkError("there are no invoices to check", "add a row for each under the header")
    found = [
        {"invoice": row.invoice, "vendor": row.vendor, "order": row.order, "kind": kind, "amount": cents(amount)}
        for row, kind, amount in discrepancies(invoices, orders)
    ]
    total = cents(sum((each["amount"] for each in found), Decimal(0)))
    result = {"invoices_checked": len(invoices), "discrepancies": found, "total": total}
    (nd.run_dir / "invoice-check.json").write_text(json.dumps(result, indent=2, default=str), encoding="utf-8")
    return 0, "succeeded"


def file_exists(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    """With no path in its context it has nothing to judge, so it defers."""
    if not (path := json.loads(context_json or "{}").get("path")):
        return "defer"
    return "pass" if Path(path).is_file() else "fail"


register_node_handler("invoice_check", check_invoices)
register_gate_evaluator("file_exists", file_exists)
