"""The embedder seam: who turns text into vectors, and the checks on what they return."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, Protocol

from mini_ork.context import getenv
from mini_ork.errors import MiniOrkError
from mini_ork.registry import Registry, did_you_mean

DEFAULT_PROVIDER = "hashed"
EMBEDDED_CHARACTERS = 8_000


class Embedder(Protocol):
    """It may also have `version`, a text that changes whenever its vectors do."""

    def embed(self, texts: list[str]) -> Iterable[Iterable[float]]: ...


Factory = Callable[[], Embedder]
EMBEDDER_REGISTRY: Registry[Factory] = Registry(
    "embedder", {"hashed": "mini_ork.memory.hashed", "fastembed": "mini_ork.memory.minilm"}
)


class Embedded(NamedTuple):
    embedder: str  # NAME[@VERSION]/SIZE
    vectors: list[bytes]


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
    """A signed byte a number. A cosine ignores length, so each vector may fill the range."""
    numbers = array("d", iter(vector))
    if not numbers or not math.isfinite(sum(numbers)):
        raise ValueError("a vector must hold finite numbers, one at least")
    scale = 127 / (max(max(numbers), -min(numbers)) or 1)
    return array("b", [round(number * scale) if number else 0 for number in numbers]).tobytes()
