"""The default embedder. It knows spelling, not synonyms, and needs no download."""

import hashlib
import math
from collections import Counter
from functools import lru_cache

from mini_ork.memory.embedders import register_embedder_provider
from mini_ork.memory.terms import telling_stems

SIZE = 384


class HashedEmbedder:
    version = "1"

    def embed(self, texts: list[str]) -> list[list[float]]:
        return [_vector(text) for text in texts]


def _vector(text: str) -> list[float]:
    vector = [0.0] * SIZE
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
    return [(each // 2 % SIZE, (1 if each % 2 else -1) / math.sqrt(len(parts))) for each in hashes]


register_embedder_provider("hashed", HashedEmbedder)
