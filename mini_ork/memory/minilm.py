"""The `fastembed` provider: all-MiniLM-L6-v2, on this machine's processor."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from mini_ork.context import getenv
from mini_ork.errors import MiniOrkError
from mini_ork.memory.embedders import register_embedder_provider

MODEL = "Xenova/all-MiniLM-L6-v2"


class MiniLM:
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


def _cache() -> str:
    """Left to itself, fastembed uses the temporary folder, which other users can write and a restart empties."""
    caches = Path(getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
    return getenv("FASTEMBED_CACHE_PATH") or str(caches / "mini-ork" / "models")


register_embedder_provider("fastembed", MiniLM)
