"""A compact map of a repository, from which a model with tools can read the right lines at its first turn."""

from collections import Counter
from itertools import islice

from mini_ork.dispatch.tools.relevance import RankedFile, Ranking

MAP_BYTES = 1500
_SOURCES, _TESTS, _SYMBOLS = 4, 2, 6
_NAME_CHARACTERS = 70
_RELEVANT = 0.2  # Of the best file's score, or of the best symbol's in its file.
_LISTED = 20


def repository_map(ranking: Ranking, room: int = MAP_BYTES) -> str:
    """The best files with their best symbols, then the names of other files, in at most `room` bytes."""
    lines: list[str] = []
    mapped = set()
    sources = [file for file in ranking.best if not file.is_test][:_SOURCES]
    tests = [file for file in ranking.best if file.is_test][:_TESTS]
    for file in [*sources[:2], *tests, *sources[2:]]:  # A fix needs a test more than a third guess at the source.
        line = _file_line(file)
        best = (tests if file.is_test else sources)[0]
        if file.score >= best.score / 2 and _size([*lines, line]) <= room * 3 // 4:
            lines.append(line)
            mapped.add(file.name)
    others = list(islice((name for name in ranking.plain_files() if name not in mapped), _LISTED))
    folders = _folders(ranking.names) if len(others) == _LISTED else []
    while others and _size([*lines, *_by_folder(others), *folders]) > room:
        others.pop()
        folders = folders or _folders(ranking.names)
    lines += _by_folder(others)
    return "\n".join(lines + folders if _size(lines + folders) <= room else lines)


def _file_line(file: RankedFile) -> str:
    named = [(score, each) for score, each in file.sections if each.name]
    chosen = [each for score, each in named[:_SYMBOLS] if score >= _RELEVANT * named[0][0]]
    symbols = ", ".join(
        f"{' '.join(each.name.split())[-_NAME_CHARACTERS:]} {each.first}-{each.last}"
        for each in sorted(chosen, key=lambda each: each.first)
    )
    return f"{file.name} ({len(file.lines)} lines){': ' if symbols else ''}{symbols}"


def _by_folder(names: list[str]) -> list[str]:
    folders: dict[str, list[str]] = {}
    for name in names:
        folder, _, base = name.rpartition("/")
        folders.setdefault(folder or ".", []).append(base)
    return [f"{folder}/: {', '.join(sorted(bases))}" for folder, bases in folders.items()]


def _folders(names: list[str]) -> list[str]:
    counts = Counter(name.partition("/")[0] for name in names if "/" in name)
    largest = "".join(f", {count} in {folder}/" for folder, count in counts.most_common(6))
    return [f"{len(names)} files in all{largest}"]


def _size(lines: list[str]) -> int:
    return sum(len(line.encode(errors="replace")) + 1 for line in lines)
