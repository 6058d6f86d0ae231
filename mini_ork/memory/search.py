"""The two searches of a recall: by words, and by meaning.

FTS5's own ranking scores every match of a common word, so the search by words reads a bounded number of each.
The search by meaning is an exact scan of one embedder's vectors in one namespace.
"""

import hashlib
import heapq
import math
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import Stemmer

from mini_ork.state.db import Store
from mini_ork.state.memories import BLOCK, ids_with_terms, namespace_extent, terms_of, vector_blocks

MOST_TERMS = 48
MATCHES_A_TERM = 100
TERMS_TOGETHER = 6
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNSPACED = re.compile("[\u0e01-\u0e30\u3041-\u3096\u30a1-\u30fa\u3400-\u9fff]{2,}")  # Thai, kana and Han.
_WORD = re.compile(r"[^\W_]{1,64}")
_FILLER = """
a about after all also an and any are as at be been before but by can could did do does for from had has have how i if
in into is it its may me must my no not of on or our please s should so some t than that the their them then there these
they this to up us was we were what when where which while who why will with would you your
"""
_FILLER_WORDS = frozenset(_FILLER.split())


class Overlap(NamedTuple):
    coverage: float  # The share of the query's weight that an entry holds.
    likeness: float  # The cosine of the two sets of stems.


def index_terms(namespace: str, text: str) -> list[str]:
    """What an entry is found by: its stems. `parseDates` and `parse_date` give the same two."""
    return _tagged(namespace, dict.fromkeys(_stemmed(_words(text))))


def telling_stems(text: str) -> list[str]:
    """The stems of a text without the commonest English words, unless it has no others."""
    words = _words(text)
    return _stemmed([word for word in words if word not in _FILLER_WORDS] or words)


class WordSearch:
    """The entries that share words with one query. The namespace must not be empty."""

    def __init__(self, store: Store, namespace: str, query: str) -> None:
        self._store = store
        terms = _tagged(namespace, (stem for stem, _ in Counter(telling_stems(query)).most_common(MOST_TERMS)))
        self._matches = {term: ids_with_terms(store, [term], MATCHES_A_TERM) for term in terms}
        self._entries, self._first, self._last = namespace_extent(store, namespace)
        self._weights = {term: self._weight(ids) for term, ids in self._matches.items()}

    def candidates(self, limit: int) -> set[int]:
        """The entries whose matching words weigh most, and those that hold all of the query's rarest words."""
        totals: dict[int, float] = {}
        for term, ids in self._matches.items():
            for id in ids:
                totals[id] = totals.get(id, 0) + self._weights[term]
        best = sorted(totals, key=totals.__getitem__, reverse=True)[:limit]
        known = sorted((term for term, ids in self._matches.items() if ids), key=self._weights.__getitem__)
        return {*best, *ids_with_terms(self._store, known[-TERMS_TOGETHER:], limit)}

    def overlaps(self, ids: Collection[int]) -> dict[int, Overlap]:
        return {id: self._overlap(terms) for id, terms in terms_of(self._store, ids).items()}

    def _overlap(self, terms: list[str]) -> Overlap:
        if not (shared := self._weights.keys() & terms):
            return Overlap(0, 0)
        coverage = math.fsum(self._weights[term] for term in shared) / math.fsum(self._weights.values())
        return Overlap(coverage, len(shared) / math.sqrt(len(self._weights) * len(terms)))

    def _weight(self, ids: list[int]) -> float:
        """Rarer weighs more. How common a common word is shows in how close together its newest matches lie."""
        holders: float = max(len(ids), 1)
        if len(ids) == MATCHES_A_TERM:
            holders *= (self._last - self._first + 1) / (self._last - ids[-1] + 1)
        return 1 + math.log(max(self._entries / holders, 1))


class VectorSearch:
    """The cosine distance from one query to each vector of its embedder in a namespace."""

    def __init__(self, store: Store, namespace: str, embedder: str, query: bytes) -> None:
        blocks = vector_blocks(store, namespace, embedder) if any(query) else ()
        self._blocks = {number: _Block(slots, _distances(query, vectors)) for number, slots, vectors in blocks}

    def nearest(self, limit: int) -> list[int]:
        """The ids of the nearest vectors; of equals, the newest first."""
        # The nearest n lie in the n blocks whose own nearest are nearest, and no farther off than the last of those.
        best = heapq.nsmallest(limit, ((min(block.distances), -number) for number, block in self._blocks.items()))
        reach = best[-1][0] if len(best) == limit else math.inf
        pairs = (pair for _, number in best for pair in self._within(-number, reach))
        return [id for _, id in heapq.nsmallest(limit, pairs, key=lambda pair: (pair[0], -pair[1]))]

    def _within(self, number: int, reach: float) -> list[tuple[float, int]]:
        return [(far, number * BLOCK + slot) for slot, far in zip(*self._blocks[number], strict=True) if far <= reach]

    def similarity(self, id: int) -> float | None:
        """From 0 to 1, or None for an entry that has no vector here."""
        block = self._blocks.get(id // BLOCK)
        if block is None or (place := block.slots.find(id % BLOCK)) < 0:
            return None
        return min(max(1 - block.distances[place], 0), 1)


class _Block(NamedTuple):
    slots: bytes
    distances: "array[float]"


def _distances(query: bytes, vectors: bytes) -> "array[float]":
    import simsimd

    size, count = len(query), len(vectors) // len(query)
    one, many = memoryview(query).cast("b", (1, size)), memoryview(vectors).cast("b", (count, size))
    # Never pass `out`: SimSIMD 6.5 then drops a reference to None on each call, which in time aborts Python 3.11.
    found: Any = simsimd.cdist(one, many, "cosine", out_dtype="float32")
    return array("f", bytes(found))


def _tagged(namespace: str, words: Iterable[str]) -> list[str]:
    """Each namespace has terms of its own, so a search never reads through another's matches."""
    tag = hashlib.sha256(namespace.encode()).hexdigest()[:8]
    return [f"{tag}_{word}" for word in words]


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(_UNSPACED.sub(_pairs, _HUMP.sub(" ", plain).casefold()))


def _pairs(run: re.Match[str]) -> str:
    return "".join(f" {run[0][start : start + 2]} " for start in range(len(run[0]) - 1))


def _stemmed(words: list[str]) -> list[str]:
    return list(Stemmer.Stemmer("english", 0).stemWords(words))  # A new one each time: threads cannot share one.
