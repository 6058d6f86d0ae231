"""Code that a model is shown unasked: the lines that its prompt cites, or without tools, the likeliest symbols."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from mini_ork.dispatch.tools.relevance import RankedFile, Ranking, rank
from mini_ork.dispatch.tools.repository_map import repository_map

_MOST_CHARACTERS = 48_000
_SHORT_FILE = 4000  # Characters. Its symbols are not worth taking apart.
_OPENING_LINES = 30  # They hold the imports, which a fix often has to change.
_RELEVANT = 0.15  # Of the best section's score.
_CITATION = re.compile(r"(?<![\w./-])([\w./-]+):(\d{1,7})(?:-(\d{1,7}))?")
_AROUND = 3  # Lines on each side of a single cited line.
CITED_BYTES = 3200


class RepositoryExcerpt(NamedTuple):
    text: str
    shown: tuple[str, ...]  # The files that it quotes.


def excerpt_room(context_tokens: int | None) -> int:
    """A character for each token of the window, which fills about a third of it."""
    return min(_MOST_CHARACTERS, context_tokens or _MOST_CHARACTERS)


def select_excerpt(workspace: Path, task: str, limit: int, background: str = "") -> RepositoryExcerpt:
    """At most `limit` characters, chosen by the paths and words in `task` and `background`."""
    ranking = rank(workspace, task, background)
    listing = f"Files in the repository:\n{repository_map(ranking, limit // 4)}\n"
    room = limit - len(listing)
    chosen: dict[str, set[int]] = {}
    quotes: dict[str, str] = {}
    for file, lines in _candidates(ranking.best):
        wanted = chosen.get(file.name, set()).union(lines)
        quote = _quote(file, wanted)
        if (growth := len(quote) - len(quotes.get(file.name, ""))) <= room:
            chosen[file.name], quotes[file.name] = wanted, quote
            room -= growth
    return RepositoryExcerpt("".join([listing, *quotes.values()])[:limit], tuple(quotes))


def cited_lines(ranking: Ranking, prompt: str) -> str:
    """The lines that the prompt cites as `path:first-last`, as many as fit. A quote saves the turn that reads them."""
    files = {file.name: file for file in ranking.best}
    chosen: dict[str, set[int]] = {}
    quotes: dict[str, str] = {}
    for name, first, last in dict.fromkeys(_CITATION.findall(prompt)):
        if file := files.get(name):
            start, end = (int(first), int(last)) if last else (int(first) - _AROUND, int(first) + _AROUND)
            wanted = chosen.get(name, set()).union(range(start, min(end, len(file.lines)) + 1))
            more = {**quotes, name: _quote(file, wanted)}
            if len("".join(more.values()).encode(errors="replace")) <= CITED_BYTES:
                chosen[name], quotes = wanted, more
    return "".join(quotes.values())


def _candidates(files: list[RankedFile]) -> Iterator[tuple[RankedFile, range]]:
    """Ranges of lines, best first."""
    scored = []
    for file in files:
        if sum(map(len, file.lines)) <= _SHORT_FILE:
            scored.append((file.score, True, file, range(1, len(file.lines) + 1)))
        best = file.sections[0][0] if file.sections else 0
        for score, section in file.sections[:100]:
            if not section.has_members:
                share = (1 + score) / (1 + best)
                scored.append((file.score * share, False, file, range(section.first, section.last + 1)))
        scored.append((file.score / 2, False, file, range(1, _OPENING_LINES + 1)))
    scored.sort(key=lambda each: each[0], reverse=True)
    return ((file, lines) for score, short, file, lines in scored if short or score >= _RELEVANT * scored[0][0])


def _quote(file: RankedFile, wanted: set[int]) -> str:
    """Blank lines never split a quote."""
    numbered = list(enumerate(file.lines, 1))
    filled = [(number, line) for number, line in numbered if line.strip()]
    if all(number in wanted for number, _ in filled):
        return _fenced(file.name, file.lines)
    runs = ([number for number, _ in run] for shown, run in groupby(filled, lambda each: each[0] in wanted) if shown)
    return "".join(
        _fenced(f"Part of {file.name}, lines {run[0]}-{run[-1]}:", file.lines[run[0] - 1 : run[-1]]) for run in runs
    )


def _fenced(title: str, lines: list[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
    return f"\n{title}\n{fence}\n{text}\n{fence}\n"
