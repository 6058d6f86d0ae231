"""Which recipe a kickoff calls for, by each recipe's keywords, regexes and path globs. No model is asked."""

import math
import re
import time
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex
from pathspec import GitIgnoreSpec
from Stemmer import Stemmer

from mini_ork.config.kickoff import Kickoff

MAX_CHARACTERS = 50_000
PATTERN_SECONDS = 0.25  # For all the regexes and globs of one recipe.
MAX_REPEATS = 100_000
WORD, PHRASE, IN_TITLE, REGEX, GLOB = 1, 2, 2, 3, 2
_WORD = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w--[_\p{Han}\p{Hiragana}\p{Katakana}]]+[+#]*", regex.V1
)
_FENCED = re.compile(r"^ *(```|~~~).*?(^ *\1|\Z)", re.MULTILINE | re.DOTALL)
_PATH = re.compile(r"[\w./*@:\\-]+")
_LOOKS_LIKE_A_PATH = re.compile(r"/|\.[A-Za-z]|^[A-Z]{4,}$|^[A-Z][a-z]+file$")


class Matches(NamedTuple):
    keywords: Sequence[str] = ()
    regex: Sequence[str] = ()
    path_globs: Sequence[str] = ()


class Hit(NamedTuple):
    kind: str  # keyword, regex or path
    pattern: str
    text: str  # What the kickoff says.
    points: int


class Score(NamedTuple):
    hits: list[Hit]
    problems: list[str]  # Patterns that were left out, and why.

    @property
    def points(self) -> int:
        return sum(hit.points for hit in self.hits)


class Words:
    """A text in which a phrase is found whatever the form of its words."""

    def __init__(self, text: str) -> None:
        self.written = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
        self.stems = f" {' '.join(Stemmer('english', 0).stemWords(self.written))} "

    def find(self, phrase: "Words") -> str | None:
        if not phrase.written or (at := self.stems.find(phrase.stems)) < 0:
            return None
        first = self.stems.count(" ", 0, at)
        return " ".join(self.written[first : first + len(phrase.written)])


class Reading:
    """A kickoff, read once for all recipes. Words in pasted code and logs are not the author's, and are no keywords."""

    def __init__(self, kickoff: Kickoff) -> None:
        self.text = kickoff.body.strip()[:MAX_CHARACTERS]
        prose = _FENCED.sub("", self.text).strip()
        self.title, self.body = Words(prose.partition("\n")[0]), Words(prose)
        self.paths = list(dict.fromkeys((*kickoff.scope, *_paths(self.text))))

    def score(self, matches: Matches) -> Score:
        search = _Search()
        hits = [*self._keywords(matches.keywords), *self._regexes(matches.regex, search)]
        hits += self._globs(matches.path_globs, search)
        return Score(sorted(hits, key=lambda hit: -hit.points), search.problems)

    def _keywords(self, keywords: Sequence[str]) -> Iterator[Hit]:
        forms = {(words := Words(keyword)).stems: (keyword, words) for keyword in reversed(keywords)}
        for keyword, words in reversed(forms.values()):
            if text := (in_title := self.title.find(words)) or self.body.find(words):
                points = PHRASE if len(words.written) > 1 else WORD
                yield Hit("keyword", keyword, text, points * IN_TITLE if in_title else points)

    def _regexes(self, patterns: Sequence[str], search: "_Search") -> Iterator[Hit]:
        for pattern in dict.fromkeys(patterns):
            if found := search.among(pattern, pattern, [self.text]):
                yield Hit("regex", pattern, found[self.text][:200], REGEX)

    def _globs(self, globs: Sequence[str], search: "_Search") -> Iterator[Hit]:
        """As in .gitignore, the last glob that matches a path decides. A glob counts once."""
        decided: dict[str, str] = {}
        for glob in globs:
            try:
                patterns = GitIgnoreSpec.from_lines([glob.removeprefix("./")]).patterns
            except (ValueError, re.error):
                search.problems.append(f"{glob} is no glob")
                continue
            for compiled in filter(None, (getattr(each, "regex", None) for each in patterns)):
                decided |= dict.fromkeys(search.among(glob, compiled.pattern, self.paths), glob)
        first = {glob: path for path, glob in reversed(decided.items()) if not glob.startswith("!")}
        return (Hit("path", glob, path, GLOB) for glob, path in first.items())


class _Search:
    """One recipe's patterns, which share a time limit."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._left = PATTERN_SECONDS

    def among(self, name: str, pattern: str, texts: Sequence[str]) -> dict[str, str]:
        """Each text that matches, with the match. A pattern may take half of the time that is left."""
        began = time.process_time()
        try:
            compiled, end = _compile(pattern), began + self._left / 2
            found = {text: compiled.search(text, timeout=max(end - time.process_time(), 0.001)) for text in texts}
            return {text: match[0] for text, match in found.items() if match}
        except TimeoutError:
            self.problems.append(f"{name} takes too long on this kickoff")
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            self.problems.append(f"{name} cannot be used: {error}")
        finally:
            self._left -= time.process_time() - began
        return {}


def _compile(pattern: str) -> "regex.Pattern[str]":
    """The library unrolls counted repeats, and no time limit covers that."""
    if math.prod(int(count) or 1 for count in re.findall(r"\{(\d+)", pattern)) > MAX_REPEATS:
        raise ValueError(f"its counted repeats multiply to more than {MAX_REPEATS:,}")
    return regex.compile(pattern)


def _paths(text: str) -> Iterator[str]:
    for token in _PATH.findall(text):
        path = token.partition(":")[0].replace("\\", "/").rstrip(".").removeprefix("./")
        if len(path) < 256 and _LOOKS_LIKE_A_PATH.search(path):
            yield path
