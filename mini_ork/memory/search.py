"""Recall by words. FTS5's own ranking scores every match of a common word, so this reads a bounded number of each."""

import hashlib
import heapq
import json
import math
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from mini_ork.memory.entries import stems, telling_stems
from mini_ork.state.db import Store

# Recall by words. FTS5's own ranking scores every match of a common word, so this reads a bounded number of each.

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


# Recall by meaning: an exact scan of one embedder's vectors in one namespace.

BLOCK = 256
BLOCKS_AT_ONCE = 4  # So that a scan's memory stays small, and in the processor's cache.


class VectorIndex:
    """The vectors that may be compared with each other. Write inside a transaction."""

    def __init__(self, store: Store, namespace: str, embedder: str) -> None:
        self._store, self._key = store, (namespace, embedder)

    def put(self, vectors: Mapping[int, bytes | None]) -> None:
        """None removes an id's vector, and so do zeros, which have no direction."""
        for block, ids in groupby(sorted(vectors), lambda id: id // BLOCK):
            held = {**self._read(block), **{id % BLOCK: vectors[id] for id in ids}}
            self._write(block, {slot: vector for slot, vector in held.items() if vector and any(vector)})

    def compare(self, query: bytes) -> "Distances":
        blocks = self._blocks() if any(query) else ()
        return Distances({block: _Block(slots, _distances(query, vectors)) for block, slots, vectors in blocks})

    def _blocks(self) -> Iterator[tuple[int, bytes, bytes]]:
        query = (
            "SELECT block, slots, vectors FROM memory_vectors WHERE namespace = ? AND embedder = ? AND block > ?"
            " ORDER BY block LIMIT ?"
        )
        after = -1
        while rows := self._store.execute(query, [*self._key, after, BLOCKS_AT_ONCE]):
            yield from map(tuple, rows)
            after = rows[-1]["block"]

    def _read(self, block: int) -> dict[int, bytes]:
        query = "SELECT slots, vectors FROM memory_vectors WHERE namespace = ? AND embedder = ? AND block = ?"
        if not (row := self._store.one(query, [*self._key, block])):
            return {}
        slots, vectors = row
        size = len(vectors) // len(slots)
        return {slot: vectors[place * size : (place + 1) * size] for place, slot in enumerate(slots)}

    def _write(self, block: int, held: dict[int, bytes]) -> None:
        key = [*self._key, block]
        self._store.execute("DELETE FROM memory_vectors WHERE namespace = ? AND embedder = ? AND block = ?", key)
        if held:
            row = [*key, bytes(held), b"".join(held.values())]
            self._store.execute("INSERT INTO memory_vectors VALUES (?, ?, ?, ?, ?)", row)


class _Block(NamedTuple):
    slots: bytes
    distances: "array[float]"


class Distances:
    """From one query to everything on a shelf."""

    def __init__(self, blocks: dict[int, _Block]) -> None:
        self._blocks = blocks

    def nearest(self, limit: int) -> list[int]:
        """Of equals, the newest."""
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


def _distances(query: bytes, vectors: bytes) -> "array[float]":
    import numkong

    size, count = len(query), len(vectors) // len(query)
    found = array("f", bytes(4 * count))
    one, many = memoryview(query).cast("b", (1, size)), memoryview(vectors).cast("b", (count, size))
    out: Any = memoryview(found).cast("B").cast("f", (1, count))  # The library's stubs know only views of integers.
    numkong.cdist(one, many, "angular", out=out)
    return found
