"""Rank a repository's files, and the symbols in them, by how much they have to do with a task.

Each stage looks closer at fewer files: all are ranked by path, some by content, and only the best are parsed.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mini_ork.analysis.sections import Section, sections
from mini_ork.analysis.syntax import is_code
from mini_ork.config.text import normalise
from mini_ork.dispatch.tools.workspace_files import Decoded, EditError, is_private, locate, unignored_files
from mini_ork.errors import GitError
from mini_ork.vcs.status import files_holding

_IDENTIFIER = re.compile(r"\w{3,}")
_CALL = re.compile(r"\b(\w{3,})\(")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_a-zA-Z0-9]+")
_COMPOUND = re.compile(r"\w_|_\w|[a-z][A-Z]")
_ENDING = re.compile(r"(?<=...)(ing|ed|es|e|s)$")
_MENTION = re.compile(r"[\w./-]+")
_GENERATED = re.compile(r".*(\.lock|-lock\.(json|yaml)|\.min\.(js|css)|\.map|\.svg)|go\.sum")
_TEST = re.compile(r"(^|[/._-])(tests?|specs?)([/._-]|$)|Tests?\.")
_SECONDARY = re.compile(r"(^|/)(examples?|benchmarks?|docs?|vendor)/|\.(pyi|d\.ts)$")
_COMMON = re.compile("the|and|for|with|that|this|when|from|not|are|its|but|has|was|should|into|than|then|fix|bug")
_BACKGROUND = 0.15  # The weight of a word that is in the prompt but not in the task.
_LARGEST_FILE = 512 * 1024
_FILES_READ, _CHARACTERS_READ = 1500, 8 * 1024 * 1024
_FILES_PARSED = 24
_NAMES_SEARCHED = 12


class RankedFile(NamedTuple):
    name: str
    lines: list[str]
    score: float
    sections: list[tuple[float, Section]]  # Best first.

    @property
    def is_test(self) -> bool:
        return is_code(self.name) and bool(_TEST.search(self.name))


class Ranking(NamedTuple):
    root: Path
    best: list[RankedFile]
    names: list[str]  # Of all files, best first. Some may be links or gone.

    def plain_files(self) -> Iterator[str]:
        for name in self.names:
            with suppress(EditError, OSError):
                if locate(self.root, name).is_file():
                    yield name


def rank(workspace: Path, task: str, background: str = "") -> Ranking:
    """Paths and compound names count wherever they stand. Other words count for little in `background`."""
    root, query = workspace.resolve(), _Query(task, background)
    names = sorted({name for name in unignored_files(root) if not is_private(name)})
    holders = query.holders(root) if len(names) > _FILES_READ else set()
    names.sort(key=lambda name: _kind(name) * (1 + query.in_path(name) + 5 * (name in holders)), reverse=True)
    texts = _read(root, names)
    scores = {
        name: _kind(name) * score + query.in_path(name)
        for name, score in zip(texts, query.scores(list(texts.values()), usual_length=20_000), strict=True)
    }
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    files = [_rank_sections(name, texts[name], scores[name], query) for name in ranked[:_FILES_PARSED]]
    files.sort(key=lambda file: file.score, reverse=True)
    return Ranking(root, files, list(dict.fromkeys([*(file.name for file in files), *ranked, *names])))


class _Query:
    def __init__(self, task: str, background: str) -> None:
        everything = f"{task}\n{background}"
        written = dict.fromkeys(_IDENTIFIER.findall(everything))
        self._compounds = [name for name in written if _COMPOUND.search(name)]
        self._names = {*_IDENTIFIER.findall(task), *self._compounds}
        self._called = set(_CALL.findall(task))
        self._weights = {
            **dict.fromkeys(_terms(background), _BACKGROUND),
            **dict.fromkeys(_terms(task), 1.0),
            **{name.lower(): 2.0 for name in self._compounds},
        }
        paths = {PurePosixPath(each.rstrip(".")).parts for each in _MENTION.findall(everything) if len(each) < 300}
        self._paths = {"/".join(parts[start:]) for parts in paths for start in range(len(parts))}

    def holders(self, root: Path) -> set[str]:
        """The files that hold the task's most telling names, for a repository that is too large to read."""
        names = self._compounds or sorted(self._names, key=lambda name: (-len(name), name))[:3]
        try:
            return set(files_holding(root, names[:_NAMES_SEARCHED])) if names else set()
        except GitError:
            return set()

    def in_path(self, name: str) -> float:
        mentioned = 40 if name in self._paths else 10 * (name.rpartition("/")[2] in self._paths)
        return mentioned + 2 * _kind(name) * self._weight_of(_terms(name.rpartition(".")[0]))

    def in_name(self, name: str) -> float:
        own, terms = name.rpartition(".")[2], _terms(name)
        exact = 0 if own not in self._names else 20 if _COMPOUND.search(own) or own in self._called else 5
        return exact + 4 * self._weight_of(terms) / math.sqrt(len(terms) or 1)

    def scores(self, texts: Sequence[str], usual_length: int) -> list[float]:
        """A term counts for more the fewer texts hold it, and for less in a long text."""
        hits = [_terms(text) & self._weights.keys() for text in texts]
        holders = Counter(term for terms in hits for term in terms)
        return [
            math.fsum(self._weights[term] * math.log(1 + len(texts) / holders[term]) for term in terms)
            / math.sqrt(1 + len(text) / usual_length)
            for text, terms in zip(texts, hits, strict=True)
        ]

    def _weight_of(self, terms: Collection[str]) -> float:
        return math.fsum(self._weights.get(term, 0) for term in terms)


def _rank_sections(name: str, text: str, score: float, query: _Query) -> RankedFile:
    lines, found = text.removesuffix("\n").split("\n"), sections(name, text)
    bodies = ["" if each.has_members else "\n".join(lines[each.first - 1 : each.last]) for each in found]
    scores = query.scores(bodies, usual_length=2000)
    scored = [(body / 2 + query.in_name(each.name), each) for body, each in zip(scores, found, strict=True)]
    scored.sort(key=lambda pair: pair[0], reverse=True)
    return RankedFile(name, lines, score + _kind(name) * (scored[0][0] if scored else 0), scored)


def _kind(name: str) -> float:
    """Prose shares more words with a task than code does, and tests more than the code that they test."""
    if not is_code(name):
        return 0.25
    return 0.6 if _TEST.search(name) or _SECONDARY.search(name) else 1.0


def _terms(text: str) -> set[str]:
    return {term for identifier in set(_IDENTIFIER.findall(text)) for term in _terms_of(identifier)}


@lru_cache(maxsize=50_000)
def _terms_of(identifier: str) -> tuple[str, ...]:
    """`parseHeaders` gives `pars`, `header` and `parseheaders`."""
    words = (word.lower() for word in _WORD.findall(identifier) if len(word) > 2)
    stems = tuple(_ENDING.sub("", word) for word in words if not _COMMON.fullmatch(word))
    return (*stems, identifier.lower()) if _COMPOUND.search(identifier) else stems


def _read(root: Path, names: list[str]) -> dict[str, str]:
    texts, left = {}, _CHARACTERS_READ
    for name in names[:_FILES_READ]:
        with suppress(OSError, EditError):
            path = locate(root, name)
            if left > 0 and not _GENERATED.fullmatch(path.name) and path.stat().st_size <= _LARGEST_FILE:
                texts[name] = normalise(Decoded(path.read_bytes(), name).text)
                left -= len(texts[name])
    return texts
