"""The files of the run directory that one node's tools and commands may reach."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from mini_ork.dispatch.providers import DispatchRequest
from mini_ork.folders import Folder

_PATH = re.compile(r"[\w./*<>{}$-]+")
_PLACEHOLDER = re.compile(r"<[^<>]*>|\$?\{[^{}]*\}")
_EVIDENCE = "evidence/"
_VARIABLE = re.compile(r"\$\{MINI_ORK_RUN_DIR\}|\$MINI_ORK_RUN_DIR\b")


def expanded(text: str, run_dir: Path) -> str:
    """A prompt may name the run directory by its shell variable, and models pass that on to the file tools."""
    return _VARIABLE.sub(lambda _: str(run_dir), text)


class RunFiles:
    """The node's own outputs and the files that its prompt names, but never a `system_only` output.

    A prompt names a file by its path, its folder, or a pattern such as `lens-*.md` or `lens-<name>.md`.
    """

    def __init__(self, request: DispatchRequest) -> None:
        self._request = request
        self._root = request.run_dir
        self._folder = Folder(request.run_dir)
        text = expanded(f"{request.system}\n{request.prompt}", self._root)
        in_full = re.findall(rf"{re.escape(str(self._root))}/?({_PATH.pattern})?", text)
        patterns = {_PLACEHOLDER.sub("*", path).rstrip("./") or "*" for path in in_full}
        own = {path.relative_to(self._root).as_posix() for path in request.outputs}
        self._exact = own | {word.rstrip("./") for word in _PATH.findall(text)} | patterns
        self._patterns = [pattern for pattern in patterns if "*" in pattern]

    def name_of(self, path: str) -> str | None:
        """The name in the run directory of a full path that lies there."""
        file = Path(os.path.normpath(expanded(path, self._root)))
        return file.relative_to(self._root).as_posix() if file.is_relative_to(self._root) else None

    def names(self) -> list[str]:
        files = (Path(folder, name) for folder, _, names in os.walk(self._root) for name in names)
        found = (file.relative_to(self._root).as_posix() for file in files if not file.is_symlink())
        return sorted(filter(self._allows, found))

    def read(self, name: str) -> bytes | None:
        return self._folder.read(name) if self._allows(name) else None

    def matching(self, glob: str) -> list[str]:
        """The absolute paths that are in that folder or match that glob."""
        glob = expanded(glob, self._root)
        paths = (self._root / name for name in self.names())
        return [str(path) for path in paths if path.is_relative_to(glob) or fnmatchcase(str(path), glob)]

    def readable(self) -> tuple[Path, ...]:
        """What a sandbox may show of the run directory."""
        return tuple(self._root / name for name in self.names()) if self._request.hidden else (self._root,)

    @contextmanager
    def writable(self) -> Iterator[tuple[Path, ...]]:
        """What a command may change. A sandbox grants only files that exist, so absent outputs are empty meanwhile."""
        request = self._request
        if not request.hidden and (request.edits or request.tools is not None):
            yield (self._root,)
            return
        outputs = request.outputs if request.edits or request.tools is not None else ()
        absent = [path for path in outputs if not os.path.lexists(path)]
        for path in absent:
            self._folder.write(path.relative_to(self._root).as_posix(), b"")
        try:
            yield outputs
        finally:
            for path in absent:
                if self._folder.read(path.relative_to(self._root).as_posix()) == b"":
                    path.unlink()

    def _allows(self, name: str) -> bool:
        hidden = self._request.hidden
        if f"{name}/".startswith(hidden):
            return False
        if name.startswith(_EVIDENCE):  # Replies and logs, which may quote a system_only output.
            return not hidden and name in self._exact
        places = [name, *(parent.as_posix() for parent in Path(name).parents[:-1])]
        return not self._exact.isdisjoint(places) or any(fnmatchcase(name, each) for each in self._patterns)
