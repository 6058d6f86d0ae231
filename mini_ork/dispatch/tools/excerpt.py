"""What a model that cannot open files is shown of a repository: its file list, and the files that matter most."""

import math
import re
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mini_ork.config.text import normalise
from mini_ork.dispatch.tools.workspace_files import Decoded, EditError, list_files

_WORD = re.compile(r"[a-z_][a-z0-9_]{2,}")
_MENTION = re.compile(r"[\w./-]*\w")
_GENERATED = re.compile(r".*(\.lock|-lock\.(json|yaml)|\.min\.(js|css)|\.map|\.svg)|go\.sum")
_SEARCHED_BYTES = 16 * 1024 * 1024  # Past this, files are ranked by their paths alone.
_LARGEST_FILE = 512 * 1024
_NOTE_ROOM = 40
_MOST_CHARACTERS = 48_000


class RepositoryExcerpt(NamedTuple):
    text: str
    shown: tuple[str, ...]  # The files that it holds whole.


def excerpt_room(context_tokens: int | None) -> int:
    """A character for each token of the window, which fills about a third of it."""
    return min(_MOST_CHARACTERS, context_tokens or _MOST_CHARACTERS)


def select_excerpt(workspace: Path, hints: str, limit: int) -> RepositoryExcerpt:
    """At most `limit` characters, chosen by the paths and words in `hints`."""
    root, query = workspace.resolve(), _Query(hints)
    names = sorted(list_files(root), key=query.path_score, reverse=True)
    texts = _read(root, names)
    ranked = query.rank(texts)
    parts, shown = [_listing(list(dict.fromkeys([*ranked, *names])), limit // 4)], []
    room = limit - len(parts[0])
    for name in ranked:
        text = texts[name]
        if len(text) < room and len(part := _fenced(name, text)) <= room:
            shown.append(name)
        elif query.mentions(name):
            part = query.passage(name, text, room // 2)
            if len(part) > room:
                continue
        else:
            continue
        parts.append(part)
        room -= len(part)
    return RepositoryExcerpt("".join(parts)[:limit], tuple(shown))


class _Query:
    def __init__(self, hints: str) -> None:
        self._words = set(_WORD.findall(hints.lower()))
        paths = {PurePosixPath(mention).parts for mention in _MENTION.findall(hints) if len(mention) < 300}
        self._mentions = {"/".join(parts[start:]) for parts in paths for start in range(len(parts))}

    def mentions(self, name: str) -> int:
        """2 for the whole path, 1 for the file's name alone."""
        return 2 if name in self._mentions else int(name.rpartition("/")[2] in self._mentions)

    def path_score(self, name: str) -> float:
        words = _WORD.findall(f"{name} {name.replace('_', ' ')}".lower())
        return 1000 * self.mentions(name) + 3 * len(self._words.intersection(words))

    def rank(self, texts: dict[str, str]) -> list[str]:
        """A word counts for more the fewer files hold it, and for less in a long file."""
        hits = {name: self._words.intersection(_WORD.findall(text.lower())) for name, text in texts.items()}
        holders = Counter(word for words in hits.values() for word in words)

        def score(name: str) -> float:
            weight = math.fsum(math.log(1 + len(texts) / holders[word]) for word in hits[name])
            return self.path_score(name) + weight / math.sqrt(1 + len(texts[name]) / 4000)

        return sorted(texts, key=score, reverse=True)

    def passage(self, name: str, text: str, room: int) -> str:
        """Of a file too long to show, the lines around the one that is most like the hints."""
        lines = text.splitlines(keepends=True)
        hits = [self._words.intersection(_WORD.findall(line.lower())) for line in lines]
        holders = Counter(word for words in hits for word in words)
        best = max(range(len(lines)), key=lambda at: math.fsum(1 / holders[word] for word in hits[at]), default=0)
        start = max(0, sum(map(len, lines[:best])) - room // 3)
        window = text[start : start + room].partition("\n")[2] if start else text[:room]
        return _fenced(f"Part of {name}, which is too long to show:", window.rpartition("\n")[0])


def _read(root: Path, names: list[str]) -> dict[str, str]:
    texts, left = {}, _SEARCHED_BYTES
    for name in names:
        if left > 0 and (text := _source_text(root / name)) is not None:
            texts[name] = text
            left -= len(text)
    return texts


def _source_text(path: Path) -> str | None:
    try:
        if _GENERATED.fullmatch(path.name) or path.stat().st_size > _LARGEST_FILE:
            return None
        return normalise(Decoded(path.read_bytes(), path.name).text)
    except (OSError, EditError):
        return None


def _listing(names: list[str], room: int) -> str:
    listed = []
    for name in names:
        room -= len(name) + 1
        if room < _NOTE_ROOM:
            break
        listed.append(name)
    more = [f"... and {len(names) - len(listed)} more"] if len(listed) < len(names) else []
    return "\n".join(["Files in the repository:", *sorted(listed), *more, ""])


def _fenced(title: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
    body = text if text.endswith("\n") or not text else text + "\n"
    return f"\n{title}\n{fence}\n{body}{fence}\n"
