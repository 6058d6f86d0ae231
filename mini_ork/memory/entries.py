"""What a memory is, and the table that holds them."""

import json
import sqlite3
from collections.abc import Collection
from typing import Any, NamedTuple

from mini_ork.state.db import Store

LARGEST_ID = 2**63 - 1


class Origin(NamedTuple):
    run_id: str | None
    node: str | None
    model: str | None


class Entry(NamedTuple):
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


def find_entries(store: Store, ids: Collection[int]) -> list[Entry]:
    rows = store.execute("SELECT * FROM memories WHERE id IN (SELECT value FROM json_each(?))", [json.dumps([*ids])])
    return [_entry(row) for row in rows]


def list_entries(store: Store, namespace: str | None, limit: int, before: int | None = None) -> list[Entry]:
    """The newest first."""
    where, values = ("", []) if namespace is None else ("namespace = ? AND", [storable(namespace)])
    query = f"SELECT * FROM memories WHERE {where} id < ? ORDER BY id DESC LIMIT ?"
    return [_entry(row) for row in store.execute(query, [*values, before or LARGEST_ID, limit])]


def embedded_otherwise(store: Store, namespace: str, embedder: str, limit: int) -> list[Entry]:
    # Two ranges of the index: `!=` would read every entry to find none.
    sides = (f"SELECT id FROM memories WHERE namespace = ?1 AND embedder {side} ?2" for side in "<>")
    rows = store.execute(f"{' UNION ALL '.join(sides)} LIMIT ?3", [namespace, embedder, limit])
    return find_entries(store, [row[0] for row in rows])


def namespaces(store: Store) -> list[str]:
    return [row[0] for row in store.execute("SELECT DISTINCT namespace FROM memories ORDER BY namespace")]


def storable(text: str) -> str:
    """SQLite refuses a lone surrogate, and its shell cuts a text short at a NUL."""
    return text.encode(errors="replace").decode().replace("\0", " ")


def _entry(row: sqlite3.Row) -> Entry:
    origin = Origin(row["run_id"], row["node"], row["model"])
    return Entry(row["id"], row["namespace"], row["text"], json.loads(row["data"]), origin, row["at"], row["embedder"])
