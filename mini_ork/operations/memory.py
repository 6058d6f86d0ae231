"""Search, list and forget a home's memories."""

from collections.abc import Collection

from mini_ork.errors import MiniOrkError
from mini_ork.memory.embedders import EMBEDDER_REGISTRY, asked_provider, selected_provider
from mini_ork.memory.semantic import Memory
from mini_ork.registry import did_you_mean
from mini_ork.state.db import Store
from mini_ork.state.memories import MemoryEntry, Recalled, find_entries, list_entries, namespaces


def search_memories(store: Store, namespace: str | None, query: str, limit: int) -> list[Recalled]:
    _load_embedder()
    memory = Memory(store)
    found = (entry for each in _chosen(store, namespace) for entry in memory.recall(each, query, limit))
    return sorted(found, key=lambda entry: (entry.score, entry.id), reverse=True)[:limit]


def list_memories(store: Store, namespace: str | None, limit: int, before: int | None) -> list[MemoryEntry]:
    _chosen(store, namespace)
    return list_entries(store, namespace, limit, before)


def forget_memories(store: Store, ids: Collection[int]) -> list[MemoryEntry]:
    if missing := set(ids) - {entry.id for entry in find_entries(store, ids)}:
        raise MiniOrkError(f"there is no memory {min(missing)}, so none was forgotten", "see `mini-ork memory list`")
    return Memory(store).forget_all(ids)


def _chosen(store: Store, namespace: str | None) -> list[str]:
    known = namespaces(store)
    if namespace is not None and known and namespace not in known:
        raise MiniOrkError(f'no memory is in a namespace "{namespace}"', did_you_mean(namespace, known))
    return [each for each in known if namespace in (None, each)]


def _load_embedder() -> None:
    if (name := asked_provider()) not in EMBEDDER_REGISTRY:
        from mini_ork.operations.extensions import load_provider

        load_provider("register_embedder_provider", name)
    selected_provider()
