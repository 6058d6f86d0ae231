"""Compilers' caches that are kept between runs, where no patch can poison them.

A checkout always works in a folder of its own. The base's takes the kept folder and gives it back afterwards. Any
other checkout gets a copy, which is thrown away.
"""

import hashlib
import os
import shutil
from pathlib import Path

from platformdirs import user_cache_path

from mini_ork.state.locks import locked
from mini_ork.vcs import files


class BuildCaches:
    """One repository's caches, by name. `sources_since` is a time before any checkout's files were written."""

    def __init__(self, git_dir: Path, sources_since: float) -> None:
        digest = hashlib.sha256(os.fsencode(git_dir)).hexdigest()[:16]
        self._folder = user_cache_path("mini-ork", appauthor=False) / "builds" / digest
        self._latest = sources_since - 2  # Some file systems round times.

    def is_empty(self, name: str) -> bool:
        return not any((self._folder / name).glob("*"))

    def lend(self, name: str, target: Path, to_base: bool) -> None:
        kept = self._folder / name
        with files.explained(self._folder):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(self._folder / f"{name}.lock"):
                if not kept.is_dir():
                    target.mkdir()
                elif to_base:
                    shutil.move(kept, target)
                else:
                    shutil.copytree(kept, target, symlinks=True, copy_function=shutil.copy2)
            self._backdate(target)

    def keep(self, name: str, source: Path) -> None:
        """Take back what the base's checkout built. A kill leaves the whole cache or none."""
        draft = self._folder / f"{name}.new"
        with files.explained(self._folder), locked(self._folder / f"{name}.lock"):
            if files.is_folder(source):
                files.delete(draft)
                shutil.move(source, draft)
                files.delete(self._folder / name)
                draft.rename(self._folder / name)

    def _backdate(self, folder: Path) -> None:
        """Cargo and make trust a product that is younger than its source, though it was built from another tree."""
        for parent, _, names in os.walk(folder):
            for path in (f"{parent}/{name}" for name in names):
                if os.lstat(path).st_mtime > self._latest:
                    os.utime(path, (self._latest, self._latest), follow_symlinks=False)
