"""Recall by words. FTS5's own ranking scores every match of a common word, so this reads a bounded number of each."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from mini_ork.memory.terms import stems, telling_stems
from mini_ork.state.db import Store

MOST_TERMS = 48
MATCHES_A_TERM = 100
TERMS_TOGETHER = 6


class Overlap(NamedTuple):
    coverage: float  # The share of the query's weight that an entry holds.
    likeness: float  # The cosine of the two sets of stems.


def index(store: Store, namespace: str, id: int, text: str) -> None:
    terms = " ".join(_tagged(namespace, dict.fromkeys(stems(text))))
    store.execute("INSERT INTO memory_words (rowid, terms) VALUES (?, ?)", [id, terms])


def unindex(store: Store, ids: Iterable[int]) -> None:
    for id in ids:
        store.execute("DELETE FROM memory_words WHERE rowid = ?", [id])
    # Until its segments are merged, FTS5 keeps the words of a deleted row.
    store.execute("INSERT INTO memory_words (memory_words) VALUES ('optimize')")


class WordSearch:
    """One query in one namespace, which is not empty."""

    def __init__(self, store: Store, namespace: str, query: str) -> None:
        self._store = store
        terms = _tagged(namespace, (stem for stem, _ in Counter(telling_stems(query)).most_common(MOST_TERMS)))
        self._matches = {term: self._holding([term], MATCHES_A_TERM) for term in terms}
        facts = (f"(SELECT {each} FROM memories WHERE namespace = ?1)" for each in ("count(*)", "min(id)", "max(id)"))
        self._entries, self._first, self._last = store.execute(f"SELECT {', '.join(facts)}", [namespace])[0]
        self._weights = {term: self._weight(ids) for term, ids in self._matches.items()}

    def candidates(self, limit: int) -> set[int]:
        """Those that weigh most, and those that hold all the rarest words, however common even these are."""
        totals: dict[int, float] = {}
        for term, ids in self._matches.items():
            for id in ids:
                totals[id] = totals.get(id, 0) + self._weights[term]
        best = sorted(totals, key=totals.__getitem__, reverse=True)[:limit]
        known = sorted((term for term, ids in self._matches.items() if ids), key=self._weights.__getitem__)
        return {*best, *self._holding(known[-TERMS_TOGETHER:], limit)}

    def overlaps(self, ids: Collection[int]) -> dict[int, Overlap]:
        query = "SELECT rowid, terms FROM memory_words WHERE rowid IN (SELECT value FROM json_each(?))"
        return {id: self._overlap(terms.split()) for id, terms in self._store.execute(query, [json.dumps([*ids])])}

    def _overlap(self, terms: list[str]) -> Overlap:
        if not (shared := self._weights.keys() & terms):
            return Overlap(0, 0)
        coverage = math.fsum(self._weights[term] for term in shared) / math.fsum(self._weights.values())
        return Overlap(coverage, len(shared) / math.sqrt(len(self._weights) * len(terms)))

    def _holding(self, terms: list[str], limit: int) -> list[int]:
        """The newest first. A stem holds no quote, so in quotes it is never syntax."""
        match = " AND ".join(f'"{term}"' for term in terms)
        query = "SELECT rowid FROM memory_words WHERE memory_words MATCH ? ORDER BY rowid DESC LIMIT ?"
        return [row[0] for row in self._store.execute(query, [match, limit])] if terms else []

    def _weight(self, ids: list[int]) -> float:
        """Rarer weighs more. How common a common word is shows in how close together its newest matches lie."""
        holders: float = max(len(ids), 1)
        if len(ids) == MATCHES_A_TERM:
            holders *= (self._last - self._first + 1) / (self._last - ids[-1] + 1)
        return 1 + math.log(max(self._entries / holders, 1))


def _tagged(namespace: str, words: Iterable[str]) -> list[str]:
    """Each namespace has terms of its own, so a search never reads through another's matches."""
    tag = hashlib.sha256(namespace.encode()).hexdigest()[:8]
    return [f"{tag}_{word}" for word in words]
