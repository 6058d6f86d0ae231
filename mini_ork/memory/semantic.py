"""Remember, recall and forget."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from mini_ork.errors import MiniOrkError
from mini_ork.memory.embedders import (
    EMBEDDED_CHARACTERS,
    Embedder,
    embed,
    register_embedder_provider,
    selected_provider,
)
from mini_ork.memory.search import Overlap, VectorSearch, WordSearch, index_terms
from mini_ork.state.db import Store
from mini_ork.state.memories import (
    MemoryEntry,
    Origin,
    Recalled,
    add_entry,
    delete_entries,
    embedded_otherwise,
    erase_on_delete,
    find_entries,
    list_entries,
    put_vectors,
    replace_vectors,
    storable,
)

__all__ = ["Embedder", "Memory", "Origin", "Recalled", "register_embedder_provider"]

LONGEST_TEXT = 100_000
CANDIDATES = 40  # From each of the two searches, at least.
EMBEDDED_AGAIN = 64  # In one recall, after a change of embedder.
CHANCE_SIMILARITY = 0.3  # Unrelated texts come this near.
Data = Mapping[str, Any] | None


class Memory:
    def __init__(self, store: Store) -> None:
        self._store = store
        erase_on_delete(store)

    def remember(self, namespace: str, text: str, origin: Origin, data: Data = None) -> int:
        return self.remember_all(namespace, [(text, data)], origin)[0]

    def remember_all(self, namespace: str, items: Sequence[tuple[str, Data]], origin: Origin) -> list[int]:
        """Texts with their data, all or none."""
        if any(len(text) > LONGEST_TEXT for text, _ in items):
            raise MiniOrkError(f"a memory holds at most {LONGEST_TEXT:,} characters", "remember a summary of it")
        if not items:
            return []
        namespace, texts = self._clean(namespace), [self._clean(text) for text, _ in items]
        embedder, vectors = embed(texts)
        with self._store.transaction():
            ids = [
                add_entry(self._store, namespace, text, index_terms(namespace, text), data or {}, origin, embedder)
                for text, (_, data) in zip(texts, items, strict=True)
            ]
            put_vectors(self._store, namespace, embedder, dict(zip(ids, vectors, strict=True)))
        return ids

    def recall(self, namespace: str, query: str, limit: int = 5) -> list[Recalled]:
        """The best first; of equals, the newest."""
        selected_provider()  # Report a wrong name even while the namespace is empty.
        namespace, query = self._clean(namespace), self._clean(query)[:EMBEDDED_CHARACTERS]
        if limit < 1 or not query.strip() or not list_entries(self._store, namespace, 1):
            return []
        scores = self._scores(namespace, query, max(limit, CANDIDATES))
        best = sorted(scores, key=lambda id: (scores[id], id), reverse=True)[:limit]
        entries = {entry.id: entry for entry in find_entries(self._store, best) if entry.namespace == namespace}
        return [Recalled(*entries[id], scores[id]) for id in best if id in entries]

    def forget(self, id: int) -> bool:
        """Whether there was such an entry."""
        return bool(self.forget_all([id]))

    def forget_all(self, ids: Collection[int]) -> list[MemoryEntry]:
        return delete_entries(self._store, ids)

    def _clean(self, text: str) -> str:
        """Redact first: the store would not recognise a secret once it is stemmed, and an embedder may be remote."""
        return storable(self._store.clean(text) if self._store.clean else text)

    def _scores(self, namespace: str, query: str, candidates: int) -> dict[int, float]:
        embedder, (vector,) = embed([query])
        self._embed_again(namespace, embedder)
        distances = VectorSearch(self._store, namespace, embedder, vector)
        search = WordSearch(self._store, namespace, query)
        overlaps = search.overlaps({*search.candidates(candidates), *distances.nearest(candidates)})
        scores = {id: _score(overlap, distances.similarity(id)) for id, overlap in overlaps.items()}
        return {id: score for id, score in scores.items() if score}

    def _embed_again(self, namespace: str, current: str) -> None:
        if not (stale := embedded_otherwise(self._store, namespace, current, EMBEDDED_AGAIN)):
            return
        embedder, vectors = embed([entry.text for entry in stale])
        fresh = {entry.id: vector for entry, vector in zip(stale, vectors, strict=True)}
        replace_vectors(self._store, namespace, embedder, fresh)


def _score(overlap: Overlap, similarity: float | None) -> float:
    meaning = overlap.likeness if similarity is None else similarity
    return round((overlap.coverage + meaning) / 2, 4) if overlap.coverage or meaning > CHANCE_SIMILARITY else 0
