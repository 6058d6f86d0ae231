"""Passes when every claim has a footnote, every footnote names a file of the project, and every quote is in it."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from pathlib import Path

SHORTEST = 4  # Words. Fewer can be found in almost any text.
MARK = re.compile(r"\[\^([\w-]+)\]")
FOOTNOTE = re.compile(r"(?m)^\[\^([\w-]+)\]:(.*)$")
SOURCE = re.compile(r' *`([^`]+?)(?::\d+(?:-\d+)?)?`[ :,]*"(.+)"\.? *')
TABLE_HEAD = re.compile(r"(?m)^\|.*\n\|[ :|-]+$")
BLOCK = re.compile(r"\n\s*\n|\n(?=[ \t]*(?:[-*+] |\d+[.)] |\|))")
STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def plain(text: str) -> str:
    """Line breaks, case and the shape of quotation marks do not make a quote wrong."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(STRAIGHT).casefold().split())


def read(file: Path) -> str:
    content = file.read_bytes()
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")


@cache
def source(path: str) -> str | None:
    """None for anything but a readable file of the project. What the run wrote or was told is no evidence."""
    run = Path(os.environ["MINI_ORK_RUN_DIR"]).resolve()
    try:
        file = Path(path).resolve()
        inside = file.is_relative_to(Path.cwd()) and not file.is_relative_to(run)
        text = plain(read(file)) if inside and file.is_file() else None
    except (OSError, ValueError, RuntimeError):
        return None
    return None if text == plain(read(run / "kickoff.md")) else text


def is_long(quote: str) -> bool:
    """Some scripts put no spaces between words."""
    return len(quote.split()) >= SHORTEST or sum(unicodedata.east_asian_width(c) == "W" for c in quote) >= 2 * SHORTEST


def holds(path: str, quote: str) -> bool:
    """A quote may not stop inside a number or a word: 20 is not 200."""
    words = re.escape(plain(quote).rstrip(".,;"))
    return bool(re.search(rf"(?<![a-z0-9]){words}(?![a-z0-9]|(?<=\d)[.,]\d)", source(path) or ""))


def footnote_problems(label: str, text: str) -> Iterator[str]:
    if not (found := SOURCE.fullmatch(text)):
        yield f'[^{label}] is not written as `path` "passage".'
    elif source(found[1]) is None:
        yield f"[^{label}]: {found[1]} is not a source. Cite a readable file of the project, other than the kickoff."
    elif not is_long(found[2]):
        yield f"[^{label}]: quote at least {SHORTEST} words."
    elif not holds(found[1], found[2]):
        yield f'[^{label}]: {found[1]} does not say "{found[2]}". Copy one unbroken passage exactly.'


def claims(report: str) -> Iterator[tuple[str, bool]]:
    """Each block of text, and whether it needs a source. A line that only leads into a list does not."""
    parts = ["", *re.split(r"(?m)^#{1,6} +(.*)$", TABLE_HEAD.sub("", FOOTNOTE.sub("", report)))]
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        for block in filter(re.compile(r"\w").search, map(str.strip, BLOCK.split(body))):
            leads_in = block.endswith(":") and len(block.split()) < 3 * SHORTEST
            yield block, plain(heading) != "open questions" and not leads_in


def claim_problems(claim: str, needs_source: bool, paths: dict[str, str]) -> Iterator[str]:
    labels = MARK.findall(claim)
    if needs_source and not labels:
        yield f"This cites no source: {claim[:100]}"
    yield from (f"[^{label}] has no usable footnote." for label in labels if label not in paths)
    for quote in filter(is_long, re.findall(r'"([^"]*)"', claim)) if labels else ():
        if not any(holds(paths[label], quote) for label in labels if label in paths):
            yield f'"{quote}" is in none of the files that its paragraph cites.'


def problems(report: str) -> Iterator[str]:
    footnotes = FOOTNOTE.findall(report)
    paths = {label: found[1] for label, text in footnotes if (found := SOURCE.fullmatch(text))}
    for label, text in footnotes:
        yield from footnote_problems(label, text)
    blocks = list(claims(report))
    for claim, needs_source in blocks:
        yield from claim_problems(claim, needs_source, paths)
    if not any(needs_source and MARK.search(claim) for claim, needs_source in blocks):
        yield "The synthesis makes no claim that has a source."


def main() -> int:
    report = "\n".join(read(Path(os.environ["ARTIFACT_PATH"])).translate(STRAIGHT).splitlines())
    found = list(dict.fromkeys(problems(report)))
    checked = f"Quotes, all found in their sources: {len(FOOTNOTE.findall(report))}."
    print(json.dumps({"pass": not found, "detail": "\n".join(found) or checked}))
    return int(bool(found))


if __name__ == "__main__":
    raise SystemExit(main())
