"""Embedders turn text into vectors. Here are their registry, the checks on what they return, and the two built in."""

import hashlib
import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

from mini_ork.context import getenv
from mini_ork.errors import MiniOrkError
from mini_ork.memory.search import telling_stems
from mini_ork.registry import Registry, did_you_mean

DEFAULT_PROVIDER = "hashed"
HASHED_SIZE = 384
MODEL = "Xenova/all-MiniLM-L6-v2"
EMBEDDED_CHARACTERS = 8_000


class Embedder(Protocol):
    """It may also have `version`, a text that changes whenever its vectors do."""

    def embed(self, texts: list[str]) -> Iterable[Iterable[float]]: ...


Factory = Callable[[], Embedder]
EMBEDDER_REGISTRY: Registry[Factory] = Registry("embedder")


class Embedded(NamedTuple):
    embedder: str  # NAME[@VERSION]/SIZE
    vectors: list[bytes]


class HashedEmbedder:
    """The default. It knows spelling, not synonyms, and needs no download."""

    version = "1"

    def embed(self, texts: list[str]) -> list[list[float]]:
        return [_vector(text) for text in texts]


class MiniLM:
    """The `fastembed` provider: all-MiniLM-L6-v2, on this machine's processor."""

    version = MODEL

    def __init__(self) -> None:
        if not find_spec("fastembed"):
            fix = "install mini-ork again with its embeddings extra; in a clone, pip install '.[embeddings]'"
            raise MiniOrkError("the fastembed embedder is not installed", fix)
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        if all(each["model"] != MODEL for each in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), dim=384)
        self._model = TextEmbedding(MODEL, cache_dir=_cache())

    def embed(self, texts: list[str]) -> Iterable[Iterable[float]]:
        return list(self._model.embed(texts, batch_size=16))


def register_embedder_provider(name: str, factory: Factory) -> None:
    EMBEDDER_REGISTRY.register(name, factory)


def asked_provider() -> str:
    return getenv("MO_EMBED_PROVIDER") or DEFAULT_PROVIDER


def selected_provider() -> str:
    """The name, checked. No factory runs."""
    if (name := asked_provider()) not in EMBEDDER_REGISTRY:
        fix = f"{did_you_mean(name, EMBEDDER_REGISTRY)} (a recipe's register.py can add one)"
        raise MiniOrkError(f'MO_EMBED_PROVIDER is "{name}", and no embedder has that name', fix)
    return name


def embed(texts: list[str]) -> Embedded:
    name = selected_provider()
    with _blamed_on(name):
        embedder = _made(EMBEDDER_REGISTRY[name])
        vectors = [_packed(vector) for vector in embedder.embed([text[:EMBEDDED_CHARACTERS] for text in texts])]
        if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1:
            raise ValueError("it must return one vector for each text, all of one size")
    version = getattr(embedder, "version", None)
    return Embedded(f"{name}{f'@{version}' if version else ''}/{len(vectors[0])}", vectors)


@cache
def _made(factory: Factory) -> Embedder:
    return factory()


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except MiniOrkError:
        raise
    except Exception as error:
        message = f'the embedder "{name}" failed: {type(error).__name__}: {error}'
        raise MiniOrkError(message, "put it right, or unset MO_EMBED_PROVIDER to use the built-in one") from error


def _packed(vector: Iterable[float]) -> bytes:
    """One signed byte for each number. A cosine ignores length, so each vector is scaled to fill the range."""
    numbers = array("d", iter(vector))
    if not numbers or not math.isfinite(sum(numbers)):
        raise ValueError("a vector must hold finite numbers, one at least")
    scale = 127 / (max(max(numbers), -min(numbers)) or 1)
    return array("b", [round(number * scale) if number else 0 for number in numbers]).tobytes()


def _vector(text: str) -> list[float]:
    vector = [0.0] * HASHED_SIZE
    for stem, count in Counter(telling_stems(text)).items():
        weight = 1 + math.log(count)
        for place, value in _features(stem):
            vector[place] += weight * value
    return vector


@lru_cache(maxsize=2**15)
def _features(stem: str) -> list[tuple[int, float]]:
    """The stem and its runs of three letters, each at a hashed place with a hashed sign. All stems weigh the same."""
    marked = f"<{stem}>"
    parts = [stem + "=", *(marked[start : start + 3] for start in range(len(stem)))]
    hashes = (int.from_bytes(hashlib.blake2b(part.encode(), digest_size=4).digest()) for part in parts)
    return [(each // 2 % HASHED_SIZE, (1 if each % 2 else -1) / math.sqrt(len(parts))) for each in hashes]


def _cache() -> str:
    """Left to itself, fastembed uses the temporary folder, which other users can write and a restart empties."""
    caches = Path(getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
    return getenv("FASTEMBED_CACHE_PATH") or str(caches / "mini-ork" / "models")


register_embedder_provider("hashed", HashedEmbedder)
register_embedder_provider("fastembed", MiniLM)
