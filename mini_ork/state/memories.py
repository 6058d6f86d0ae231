"""The tables of memory: its entries, the index of their words, and their vectors."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from mini_ork.state.db import Store

LARGEST_ID = 2**63 - 1
BLOCK = 256  # The ids whose vectors share a row.
BLOCKS_AT_ONCE = 4  # So that a scan's memory stays small, and in the processor's cache.
_IN_INDEX = "namespace = ? AND embedder = ?"


class Origin(NamedTuple):
    run_id: str | None
    node: str | None
    model: str | None


class MemoryEntry(NamedTuple):
    id: int
    namespace: str
    text: str
    data: dict[str, Any]
    origin: Origin
    at: float
    embedder: str


class Recalled(NamedTuple):
    id: int
    namespace: str
    text: str
    data: dict[str, Any]
    origin: Origin
    at: float
    embedder: str
    score: float  # From 0 to 1, whatever else was found.


def erase_on_delete(store: Store) -> None:
    """Without this, pages that the index frees would keep the words of a forgotten entry."""
    store.execute("PRAGMA secure_delete = ON")


def add_entry(
    store: Store, namespace: str, text: str, terms: list[str], data: Mapping[str, Any], origin: Origin, embedder: str
) -> int:
    """`terms` are what a search by words finds it by. The caller stores its vector."""
    row = {"namespace": namespace, "text": text, "data": json.dumps(dict(data)), "embedder": embedder}
    id = store.insert("memories", {**row, **origin._asdict(), "at": time.time()})
    store.execute("INSERT INTO memory_words (rowid, terms) VALUES (?, ?)", [id, " ".join(terms)])
    return id


def delete_entries(store: Store, ids: Collection[int]) -> list[MemoryEntry]:
    """With their words and vectors. Returns those that there were."""
    with store.transaction():
        entries = find_entries(store, ids)
        for entry in entries:
            put_vectors(store, entry.namespace, entry.embedder, {entry.id: None})
            store.execute("DELETE FROM memories WHERE id = ?", [entry.id])
            store.execute("DELETE FROM memory_words WHERE rowid = ?", [entry.id])
        if entries:  # Until its segments are merged, FTS5 keeps the words of a deleted row.
            store.execute("INSERT INTO memory_words (memory_words) VALUES ('optimize')")
    return entries


def find_entries(store: Store, ids: Collection[int]) -> list[MemoryEntry]:
    rows = store.execute("SELECT * FROM memories WHERE id IN (SELECT value FROM json_each(?))", [json.dumps([*ids])])
    return [_entry(row) for row in rows]


def list_entries(store: Store, namespace: str | None, limit: int, before: int | None = None) -> list[MemoryEntry]:
    """The newest first."""
    where, values = ("", []) if namespace is None else ("namespace = ? AND", [storable(namespace)])
    query = f"SELECT * FROM memories WHERE {where} id < ? ORDER BY id DESC LIMIT ?"
    return [_entry(row) for row in store.execute(query, [*values, before or LARGEST_ID, limit])]


def embedded_otherwise(store: Store, namespace: str, embedder: str, limit: int) -> list[MemoryEntry]:
    # Two ranges of the index: `!=` would read every entry to find none.
    sides = (f"SELECT id FROM memories WHERE namespace = ?1 AND embedder {side} ?2" for side in "<>")
    rows = store.execute(f"{' UNION ALL '.join(sides)} LIMIT ?3", [namespace, embedder, limit])
    return find_entries(store, [row[0] for row in rows])


def namespaces(store: Store) -> list[str]:
    return [row[0] for row in store.execute("SELECT DISTINCT namespace FROM memories ORDER BY namespace")]


def namespace_extent(store: Store, namespace: str) -> tuple[int, int, int]:
    """The number of its entries, and the first and last id."""
    facts = (f"(SELECT {each} FROM memories WHERE namespace = ?1)" for each in ("count(*)", "min(id)", "max(id)"))
    count, first, last = store.execute(f"SELECT {', '.join(facts)}", [namespace])[0]
    return count, first, last


def ids_with_terms(store: Store, terms: list[str], limit: int) -> list[int]:
    """The entries that hold all of them, newest first. A term holds no quote, so in quotes it is never syntax."""
    match = " AND ".join(f'"{term}"' for term in terms)
    query = "SELECT rowid FROM memory_words WHERE memory_words MATCH ? ORDER BY rowid DESC LIMIT ?"
    return [row[0] for row in store.execute(query, [match, limit])] if terms else []


def terms_of(store: Store, ids: Collection[int]) -> dict[int, list[str]]:
    query = "SELECT rowid, terms FROM memory_words WHERE rowid IN (SELECT value FROM json_each(?))"
    return {id: terms.split() for id, terms in store.execute(query, [json.dumps([*ids])])}


def put_vectors(store: Store, namespace: str, embedder: str, vectors: Mapping[int, bytes | None]) -> None:
    """Call it in a transaction. None removes an id's vector, and so do zeros, which have no direction."""
    for block, ids in groupby(sorted(vectors), lambda id: id // BLOCK):
        key = (namespace, embedder, block)
        by_slot: dict[int, bytes | None] = {}
        query = f"DELETE FROM memory_vectors WHERE {_IN_INDEX} AND block = ? RETURNING slots, vectors"
        for slots, joined in store.execute(query, key):
            size = len(joined) // len(slots)
            by_slot = {slot: joined[place * size : (place + 1) * size] for place, slot in enumerate(slots)}
        by_slot |= {id % BLOCK: vectors[id] for id in ids}
        if kept := {slot: vector for slot, vector in by_slot.items() if vector and any(vector)}:
            row = (*key, bytes(kept), b"".join(kept.values()))
            store.execute("INSERT INTO memory_vectors VALUES (?, ?, ?, ?, ?)", row)


def replace_vectors(store: Store, namespace: str, embedder: str, vectors: Mapping[int, bytes]) -> None:
    """File these entries under another embedder. Any that were forgotten meanwhile are left out."""
    with store.transaction():
        entries = find_entries(store, vectors)
        for entry in entries:
            put_vectors(store, namespace, entry.embedder, {entry.id: None})
            store.execute("UPDATE memories SET embedder = ? WHERE id = ?", [embedder, entry.id])
        put_vectors(store, namespace, embedder, {entry.id: vectors[entry.id] for entry in entries})


def vector_blocks(store: Store, namespace: str, embedder: str) -> Iterator[tuple[int, bytes, bytes]]:
    """Each block's number, its slots (a byte each), and its vectors end to end."""
    query = f"SELECT block, slots, vectors FROM memory_vectors WHERE {_IN_INDEX} AND block > ? ORDER BY block LIMIT ?"
    after = -1
    while rows := store.execute(query, [namespace, embedder, after, BLOCKS_AT_ONCE]):
        yield from map(tuple, rows)
        after = rows[-1]["block"]


def storable(text: str) -> str:
    """SQLite refuses a lone surrogate, and its shell cuts a text short at a NUL."""
    return text.encode(errors="replace").decode().replace("\0", " ")


def _entry(row: sqlite3.Row) -> MemoryEntry:
    origin = Origin(row["run_id"], row["node"], row["model"])
    return MemoryEntry(
        row["id"], row["namespace"], row["text"], json.loads(row["data"]), origin, row["at"], row["embedder"]
    )
