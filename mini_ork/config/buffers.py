"""An editor's unsaved text, which the compiler reads in place of the files on disk."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

_BUFFERS: ContextVar[Mapping[str, str] | None] = ContextVar("buffers", default=None)


@contextmanager
def overlaid(texts: Mapping[Path, str]) -> Iterator[None]:
    """Within the block these files have these texts. An inner block adds to an outer one."""
    token = _BUFFERS.set({**(_BUFFERS.get() or {}), **{os.path.realpath(file): text for file, text in texts.items()}})
    try:
        yield
    finally:
        _BUFFERS.reset(token)


def buffered(file: Path | str) -> str | None:
    buffers = _BUFFERS.get()
    return buffers.get(os.path.realpath(file)) if buffers and "\0" not in str(file) else None


def exists(file: Path | str) -> bool:
    """Whether it is a file, saved or not."""
    return os.path.isfile(file) or buffered(file) is not None  # noqa: PTH113 - Path.is_file raises on a long name.


def open_bytes(file: Path) -> BinaryIO:
    text = buffered(file)
    return file.open("rb") if text is None else io.BytesIO(text.encode(errors="surrogatepass"))


def read_bytes(file: Path) -> bytes:
    with open_bytes(file) as stream:
        return stream.read()
