"""One checkout with the other's test files."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def swapped(paths: Sequence[str], origin: Path, checkout: Path) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        _lay(paths, checkout, own := Path(folder).resolve())
        _lay(paths, origin, checkout)
        try:
            yield
        finally:
            _lay(paths, own, checkout)


def _lay(paths: Sequence[str], origin: Path, checkout: Path) -> None:
    for path in sorted(paths, key=lambda path: (origin / path).is_file()):
        source, target = origin / path, checkout / path
        if not target.parent.resolve().is_relative_to(checkout):
            continue  # A link leads out of the checkout.
        if target.is_symlink() or target.is_file():
            target.unlink()
        if source.is_symlink() or source.is_file():
            shutil.rmtree(target, ignore_errors=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target, follow_symlinks=False)
