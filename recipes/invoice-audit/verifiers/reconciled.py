"""Passes when the report's table and total are exactly what invoice-check.json holds."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

TABLE_HEAD = re.compile(r"(?m)^ *\|.*\n *\|[ :|-]+$")


def rows(report: str) -> Iterator[tuple[str, ...]]:
    for line in re.findall(r"(?m)^ *\|(.*)$", TABLE_HEAD.sub("", report)):
        cells = [cell.strip(" `*").replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)]
        yield (*cells[:2], "".join(cells[2:3]).replace(",", ""))


def problems(report: str, expected: Counter[tuple[str, ...]], total: str) -> Iterator[str]:
    reported = Counter(rows(report))
    yield from (f"The table lacks this row: {' | '.join(row)}" for row in expected - reported)
    yield from (f"The check did not find this: {' | '.join(row)}" for row in reported - expected)
    stated = re.findall(r"(?i)Total in question:[ *]*(-?[\d,]+(?:\.\d+)?)", report)
    if {each.replace(",", "") for each in stated} != {total}:
        yield f"The report must say: Total in question: {total}"


def main() -> int:
    check = json.loads(Path(os.environ["MINI_ORK_RUN_DIR"], "invoice-check.json").read_bytes())
    expected = Counter((each["invoice"], each["kind"], each["amount"]) for each in check["discrepancies"])
    report = Path(os.environ["ARTIFACT_PATH"]).read_text("utf-8-sig", "replace")
    found = list(problems(report, expected, check["total"]))
    print(json.dumps({"pass": not found, "detail": "\n".join(found) or "The table and the total match the check."}))
    return int(bool(found))


if __name__ == "__main__":
    raise SystemExit(main())
