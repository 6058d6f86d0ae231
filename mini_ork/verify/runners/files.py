"""A project's files as discovery and the adapters see them: from git objects, and from one folder."""

import json
import posixpath
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

from mini_ork.analysis.change import Change

NOT_SOURCE = {"node_modules", "venv", "site-packages", "target", "build", "dist", "__pycache__"}


class Files:
    """Names are from `folder`, and may begin with `..`. `paths` and `folder` are from the repository's root."""

    def __init__(self, paths: Collection[str], read: Callable[[str], bytes | None], folder: str = ".") -> None:
        self.paths, self._read, self.folder = frozenset(paths), read, folder

    @classmethod
    def of(cls, change: Change, tree: str) -> "Files":
        return cls(change.files(tree), lambda path: change.read(tree, path))

    def at(self, name: str) -> "Files":
        return Files(self.paths, self._read, self.path(name))

    def path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    def has(self, *names: str) -> bool:
        return any(self.path(name) in self.paths for name in names)

    def text(self, name: str) -> str:
        """Empty if there is no such file."""
        data = self._read(self.path(name)) if self.has(name) else None
        return (data or b"").decode("utf-8-sig", "replace")

    def json(self, name: str) -> dict[str, Any]:
        """Empty unless the file holds a JSON object."""
        try:
            data = json.loads(self.text(name))
        except ValueError:
            return {}
        return data if isinstance(data, dict) else {}

    def is_package(self, *manifests: str) -> bool:
        return self.folder == "." or self.has(*manifests)

    @cached_property
    def sources(self) -> list[str]:
        """The files below the folder, without those in hidden, installed or built folders."""
        prefix = "" if self.folder == "." else f"{self.folder}/"
        names = sorted(path.removeprefix(prefix) for path in self.paths if path.startswith(prefix))
        return [name for name in names if not any(up in NOT_SOURCE or up[0] == "." for up in name.split("/")[:-1])]


def is_inside(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")
