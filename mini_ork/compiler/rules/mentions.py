"""Whether a prompt or a script speaks of a file, and so may be what writes it."""

import os
import posixpath
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from mini_ork.compiler.paths import is_file
from mini_ork.compiler.resolve import Resolved
from mini_ork.config.findings import FindingsError
from mini_ork.config.text import read_text


class Mentions:
    """The files are read only when asked, which a recipe whose nodes declare their outputs never does."""

    def __init__(self, resolved: Resolved, home: Path | None) -> None:
        self._resolved = resolved
        self._home = home

    def lack(self, path: str) -> bool:
        """False too where a node or a file cannot be read: that has its own finding, and may be the cause."""
        return self._text is not None and posixpath.basename(path) not in self._text

    @cached_property
    def _text(self) -> str | None:
        recipe = self._resolved.recipe
        if not recipe.whole or any(spec.at.faulty for spec in recipe.nodes):
            return None
        try:
            return "\n".join((*self._inline(), *map(read_text, set(self._files()))))
        except FindingsError:
            return None

    def _inline(self) -> Iterator[str]:
        for spec in self._resolved.recipe.nodes:
            yield f"{spec.node.run or ''} {list(spec.node.env.values())} {spec.node.extra}"
        yield from (reference.verifier.command or "" for reference in self._resolved.verifiers.references)

    def _files(self) -> Iterator[Path]:
        resolved, folder = self._resolved, self._resolved.recipe.folder
        yield from (folder / prompt for prompt in resolved.prompts)
        yield from (folder / ref.verifier.script for ref in resolved.verifiers.references if ref.verifier.script)
        for place in (folder, *([self._home / "verifiers"] if self._home else [])):
            yield from (file for file in _scripts_below(place) if file != folder / "run.py")


def _scripts_below(folder: Path) -> Iterator[Path]:
    """A script that the recipe names may hand the work to another."""
    for parent, inner, names in os.walk(folder):
        inner[:] = [name for name in inner if not name.startswith(".") and name != "node_modules"]
        yield from filter(is_file, (Path(parent, name) for name in names if name.endswith((".py", ".sh"))))
