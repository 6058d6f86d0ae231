"""Recall by meaning: an exact scan of one embedder's vectors in one namespace."""

import heapq
import math
from array import array
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from mini_ork.state.db import Store

BLOCK = 256
BLOCKS_AT_ONCE = 4  # So that a scan's memory stays small, and in the processor's cache.


class Shelf:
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
