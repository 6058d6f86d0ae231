"""Gradients: what failed in a run, its evidence, and the change that then fixed it."""

import hashlib
import re
import time
from typing import NamedTuple

from mini_ork.state.db import Store

SUMMARY_CHARACTERS = 160
_TELLING = re.compile(r"(?i)error|fail|assert|expected|panic|missing")
_FOLDERS = re.compile(r"(?<![\w./-])(?:/[^\s/:'\"]+)+/")
_NUMBERS = re.compile(r"\b(?:0x)?[0-9a-f]*\d[0-9a-f]*\b|\b\d+(?=m?s\b)")
_TALLY = re.compile(r"\b\d+ (?:passed|failed|skipped|errors?)\b")


class Gradient(NamedTuple):
    node: str  # Whose work failed.
    source: str  # The verifier, gate, reviewer or person that said so.
    signature: str
    summary: str
    evidence: str
    fix: str = ""  # Only from a PROVEN run.
    note: str = ""
    by_hand: bool = False
    lane: str = ""


def signature_of(source: str, detail: str) -> str:
    """The same for the same failure, whatever its folders, line numbers, values and timings."""
    lines = {" ".join(_NUMBERS.sub("#", _FOLDERS.sub("", line)).split()) for line in telling_lines(detail)}
    return hashlib.sha256("\n".join([source, *sorted(lines)]).encode(errors="replace")).hexdigest()[:16]


def telling_lines(detail: str) -> list[str]:
    """Those that name the failure, where any do."""
    lines = [line.strip() for line in detail.splitlines() if any(map(str.isalpha, line))]
    return [line for line in lines if _TELLING.search(line) and not _TALLY.search(line)] or lines


def summary_of(detail: str) -> str:
    return "".join(telling_lines(detail)[-1:])[:SUMMARY_CHARACTERS]


def shortened(text: str, limit: int) -> str:
    """Its two ends: a log opens with what ran and closes with why it failed."""
    text, gap = text.strip("\n"), "\n[...]\n"
    half = (limit - len(gap)) // 2
    return text if len(text) <= limit else f"{text[:half]}{gap}{text[-half:]}"


def replace_gradients(store: Store, run_id: str, recipe: str, gradients: list[Gradient]) -> None:
    with store.transaction():
        store.execute("DELETE FROM gradients WHERE run_id = ?", [run_id])
        for each in gradients:
            store.insert("gradients", {"run_id": run_id, "recipe": recipe, **each._asdict(), "at": time.time()})
        # Forgetting them again erases their words from the new rows too.
        store.execute("UPDATE lessons SET status = status WHERE run_id = ? AND status = 'forgotten'", [run_id])
