"""A node type that checks invoices in code, and a gate type. mini-ork loads this file once, before the run."""

import csv
import io
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from mini_ork.cli.execute_handlers import NodeDispatch, register_node_handler
from mini_ork.config.text import read_text
from mini_ork.errors import MiniOrkError
from mini_ork.gates.gate_registry import register_gate_evaluator

SAMPLES = Path(__file__).parent / "sample"
ORDER_COLUMNS = ("order", "vendor", "quantity", "unit_price")
NUMBERS = ("quantity", "unit_price", "total")
CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥₹]|(?<![A-Z])[A-Z]{3}(?![A-Z])")
TOTAL = re.compile(r"(?i)\b((sub)?totals?|sum)\b")


class Record(NamedTuple):
    """A row as it is written."""

    place: str
    cells: dict[str, str]

    @property
    def numbers(self) -> dict[str, str]:
        return {name: cell for name, cell in self.cells.items() if name in NUMBERS and not TOTAL.search(cell)}

    @property
    def labels(self) -> list[str]:
        return [cell for name, cell in self.cells.items() if cell and name not in self.numbers]

    @property
    def is_summary(self) -> bool:
        """Its only label says that it is a total, or it has sums alone. A vendor may well be named Total."""
        if not self.labels:
            return bool(self.cells.get("total"))
        return len(self.labels) == 1 and bool(TOTAL.search(self.labels[0]))


class Row(NamedTuple):
    order: str
    vendor: str
    quantity: Decimal
    unit_price: Decimal
    invoice: str = ""
    total: Decimal = Decimal(0)


def named_file(name: str, workspace: Path) -> Path:
    """A handler runs outside the sandbox, so it keeps to the project by itself."""
    root = (SAMPLES if name.startswith("sample:") else workspace).resolve()
    if not (file := (root / name.removeprefix("sample:")).resolve()).is_relative_to(root):
        raise MiniOrkError(f"{name} is outside the project", "copy it in, and give its path from the project's root")
    return file


def tidy(cell: str) -> str:
    """Without the invisible characters and the odd spaces that come with pasted text."""
    visible = (each for each in unicodedata.normalize("NFKC", cell) if unicodedata.category(each) != "Cf")
    return " ".join("".join(visible).split())


def column_name(cell: str) -> str:
    return re.sub(r"[ _-]+", "_", cell.lower())


def split_lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    for cells in reader:
        yield reader.line_num, [tidy(cell) for cell in cells]


def find_header(file: Path, text: str, columns: tuple[str, ...]) -> tuple[str, int, list[str]]:
    """The separator, line and names of the first row that holds every column. Whatever is above it is a title."""
    fewest = list(columns)
    for separator in ",;\t|":
        with suppress(csv.Error):  # Quotes make no sense under the wrong separator.
            for line, cells in split_lines(text, separator):
                names = [column_name(cell) for cell in cells]
                fewest = min(fewest, [name for name in columns if name not in names], key=len)
                if not fewest:
                    return separator, line, names
    fix = f"save it as CSV, with a header row that names {', '.join(columns)}"
    raise MiniOrkError(f"{file.name} has no column {', '.join(fewest)}", fix)


def read_records(file: Path, columns: tuple[str, ...]) -> Iterator[Record]:
    text = read_text(file)
    separator, header_line, names = find_header(file, text, columns)
    if twice := [name for name in columns if names.count(name) > 1]:
        raise MiniOrkError(f"{file.name} has two columns named {twice[0]}", "rename the one that is not meant")
    line = header_line
    try:
        for line, cells in split_lines(text, separator):
            if line <= header_line or not any(cells) or [column_name(cell) for cell in cells] == names:
                continue
            place = f"{file.name}, line {line}"
            if any(cells[len(names) :]):
                raise MiniOrkError(f"{place} has more cells than the header", f"quote any that holds {separator!r}")
            named = dict(zip_longest(names, cells, fillvalue=""))
            yield Record(place, {name: named[name] for name in columns})
    except csv.Error as error:
        raise MiniOrkError(f"{file.name} is not CSV after line {line}: {error}", "look for a stray quote") from error


def number(cell: str, mark: str) -> Decimal | None:
    """The cell's value if `mark` is the decimal mark, or None if it is then no number."""
    text = CURRENCY.sub("", cell).replace("\N{MINUS SIGN}", "-").strip()
    text = re.sub(r"^\((.*)\)$|^(.*)-$|^- *(.*)$", lambda found: f"-{found[found.lastindex].strip()}", text)
    group = "[ '\N{RIGHT SINGLE QUOTATION MARK}" + ("," if mark == "." else ".") + "]"
    whole = rf"\d{{1,12}}|[1-9]\d{{0,2}}(?:{group}\d{{3}}){{1,3}}"
    if not re.fullmatch(rf"[-+]?(?:(?:{whole})(?:[{mark}]\d+)?|[{mark}]\d+)(?:[Ee][-+]0?\d)?", text):
        return None
    return Decimal(re.sub(group, "", text).replace(",", "."))


def decimal_mark(records: list[Record]) -> str:
    """The one mark under which every number of the file can be read. It is never guessed."""
    cells = [(each.place, name, cell) for each in records for name, cell in each.numbers.items() if cell]
    marks = [".", ","]
    for place, name, cell in cells:
        marks = [mark for mark in marks if number(cell, mark) is not None]
        if not marks:
            fix = "write numbers as 1234.50 or as 1234,50, one way throughout the file"
            raise MiniOrkError(f"{place}: the {name} {cell!r} cannot be read as a number", fix)
    for place, name, cell in cells:
        if len({number(cell, mark) for mark in marks}) > 1:
            fix = "save the file without thousands separators, and with two or four decimals"
            raise MiniOrkError(f"{place}: the {name} {cell!r} may hold decimals or thousands", fix)
    return marks[0]


def read_rows(records: list[Record]) -> Iterator[Row]:
    """Leaves out rows of totals. Any other row that is incomplete stops the audit."""
    mark = decimal_mark(records)
    running, earlier = Decimal(0), {Decimal(0)}
    for record in records:
        values = {name: number(cell, mark) for name, cell in record.numbers.items()}
        if record.is_summary:
            total = values.get("total")
            if total is not None and running - total not in earlier:
                fix = "look for a missing row, or delete this one"
                raise MiniOrkError(f"{record.place}: the total {total} is not the sum of the rows above", fix)
            continue
        optional = ("order",) if "invoice" in record.cells else ()
        given = {**record.cells, **{name: values.get(name) for name in record.cells if name in NUMBERS}}
        if empty := [name for name, value in given.items() if value in ("", None) and name not in optional]:
            raise MiniOrkError(f"{record.place} has no {', '.join(empty)}", "fill the row in, or delete it")
        if rounded := [cell for cell in record.labels if re.fullmatch(r"\d([.,]\d+)?E\+\d+", cell)]:
            fix = "format the column as text, and export it again"
            raise MiniOrkError(f"{record.place}: a spreadsheet has rounded the number {rounded[0]}", fix)
        row = Row(**given)
        earlier.add(running)
        running += row.total
        yield row


def require_one_currency(records: list[Record]) -> None:
    first = ""
    for record in records:
        for currency in CURRENCY.findall(" ".join(record.numbers.values())):
            first = first or currency
            if currency != first:
                raise MiniOrkError(f"{record.place} is in {currency}, and others in {first}", "use one currency")


def key(vendor: str, reference: str) -> tuple[str, str]:
    """Spreadsheets drop the leading zeros of a reference that is all digits."""
    return vendor.casefold(), re.sub(r"^0+(?=\d+$)", "", reference.casefold())


def cents(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal("0.01"), ROUND_HALF_UP)


def by_order(orders: list[Row]) -> dict[tuple[str, str], Row]:
    indexed: dict[tuple[str, str], Row] = {}
    for row in orders:
        if indexed.setdefault(key(row.vendor, row.order), row) is not row:
            raise MiniOrkError(f"the order {row.order} is listed twice", "give each order one row")
    return indexed


def discrepancies(invoices: list[Row], orders: list[Row]) -> Iterator[tuple[Row, str, Decimal]]:
    ordered, seen = by_order(orders), set()
    billed: defaultdict[Row, Decimal] = defaultdict(Decimal)
    for row in invoices:
        if key(row.vendor, row.invoice) in seen:
            yield row, "duplicate", row.total
        elif (order := ordered.get(key(row.vendor, row.order))) is None:
            yield row, "no_order", row.total
        else:
            billed[order] += row.quantity
            yield from ((row, kind, amount) for kind, amount in excess(row, order, billed[order]).items() if amount)
        seen.add(key(row.vendor, row.invoice))


def excess(row: Row, order: Row, billed: Decimal) -> dict[str, Decimal]:
    """The parts do not overlap, so they add up to what was billed beyond the order."""
    beyond = max(Decimal(0), min(row.quantity, billed - order.quantity))
    return {
        "arithmetic": cents(row.total) - cents(row.quantity * row.unit_price),
        "price": cents(max(Decimal(0), row.unit_price - order.unit_price) * (row.quantity - beyond)),
        "quantity": cents(beyond * row.unit_price),
    }


def audit(invoice_file: Path, order_file: Path) -> dict[str, object]:
    billed = list(read_records(invoice_file, ("invoice", *ORDER_COLUMNS, "total")))
    ordered = list(read_records(order_file, ORDER_COLUMNS))
    invoices, orders = list(read_rows(billed)), list(read_rows(ordered))
    require_one_currency([*billed, *ordered])
    for file, rows in ((invoice_file, invoices), (order_file, orders)):
        if not rows:
            raise MiniOrkError(f"{file.name} has no rows under its header", "export it again, with no filter set")
    found = [
        {"invoice": row.invoice, "vendor": row.vendor, "order": row.order, "kind": kind, "amount": cents(amount)}
        for row, kind, amount in discrepancies(invoices, orders)
    ]
    total = cents(sum((each["amount"] for each in found), Decimal(0)))
    return {"invoices_checked": len(invoices), "discrepancies": found, "total": total}


def check_invoices(nd: NodeDispatch) -> tuple[int, str]:
    invoices, orders = nd.parameters["invoices"], nd.parameters["orders"]
    result = audit(named_file(invoices, nd.workspace), named_file(orders, nd.workspace))
    (nd.run_dir / "invoice-check.json").write_text(json.dumps(result, indent=2, default=str), encoding="utf-8")
    return 0, "succeeded"


def file_exists(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    """With no path in its context it has nothing to judge, so it defers."""
    if not (path := json.loads(context_json or "{}").get("path")):
        return "defer"
    return "pass" if Path(path).is_file() else "fail"


register_node_handler("invoice_check", check_invoices)
register_gate_evaluator("file_exists", file_exists)
