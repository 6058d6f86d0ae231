"""Words from users and models, made fit for a terminal."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

DETAIL_LINES = 20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """No escape sequence gets through to move the cursor or rewrite a verdict."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def gist(text: str, width: int = 100) -> str:
    line = " ".join(text[: 10 * width].split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def opening(text: str) -> str:
    lines = text.strip().splitlines()
    return "\n".join(lines[:DETAIL_LINES] + ["..."] * (len(lines) > DETAIL_LINES))


def stopped_at(cause: Mapping[str, str]) -> str:
    return opening(f"{cause['step'] or 'setup'}: {cause['detail'] or cause['reason']}")


def fact_line(name: str, value: str) -> str:
    from textwrap import indent

    return printable(f"  {name:<12} {indent(value, ' ' * 15).lstrip()}")


def near(path: str | Path) -> str:
    """Relative to the current folder, if it lies below it."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path)


def level_lines(levels: dict[str, dict[str, str]]) -> str:
    """One line a level, with the reason for each that is in doubt."""
    doubts = {name: each["detail"] for name, each in levels.items() if each["status"] not in ("PROVEN", "n/a")}
    lines = (f"{name:<9} {each['status']:<11} {gist(doubts.get(name, ''), 70)}" for name, each in levels.items())
    return "\n".join(line.rstrip() for line in lines)
