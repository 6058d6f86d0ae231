"""What a memory is, and the table that holds them."""

import json
import re
import sqlite3
import unicodedata
from collections.abc import Collection
from typing import Any, NamedTuple

import Stemmer

from mini_ork.state.db import Store

# What a memory is, and the table that holds them.

LARGEST_ID = 2**63 - 1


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


def storable(text: str) -> str:
    """SQLite refuses a lone surrogate, and its shell cuts a text short at a NUL."""
    return text.encode(errors="replace").decode().replace("\0", " ")


def _entry(row: sqlite3.Row) -> MemoryEntry:
    origin = Origin(row["run_id"], row["node"], row["model"])
    return MemoryEntry(
        row["id"], row["namespace"], row["text"], json.loads(row["data"]), origin, row["at"], row["embedder"]
    )


# Text as the stems that are indexed, searched for and hashed. A stem is letters and digits, nothing else.

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNSPACED = re.compile("[\u0e01-\u0e30\u3041-\u3096\u30a1-\u30fa\u3400-\u9fff]{2,}")  # Thai, kana and Han.
_WORD = re.compile(r"[^\W_]{1,64}")
_FILLER = """
a about after all also an and any are as at be been before but by can could did do does for from had has have how i if
in into is it its may me must my no not of on or our please s should so some t than that the their them then there these
they this to up us was we were what when where which while who why will with would you your
"""


def stems(text: str) -> list[str]:
    """`parseDates` and `parse_date` give the same two."""
    return _stemmed(_words(text))


def telling_stems(text: str) -> list[str]:
    """Without the words that any English text has, unless it has no others."""
    words = _words(text)
    return _stemmed([word for word in words if word not in _FILLER_WORDS] or words)


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(_UNSPACED.sub(_pairs, _HUMP.sub(" ", plain).casefold()))


def _pairs(run: re.Match[str]) -> str:
    return "".join(f" {run[0][start : start + 2]} " for start in range(len(run[0]) - 1))


def _stemmed(words: list[str]) -> list[str]:
    return list(Stemmer.Stemmer("english", 0).stemWords(words))  # A new one each time: threads cannot share one.


_FILLER_WORDS = frozenset(_FILLER.split())
