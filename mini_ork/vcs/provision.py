"""Ignored files that a checkout needs in order to run: copies, and folders of links to installed dependencies."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mini_ork.context import HOME_NAME
from mini_ork.errors import MiniOrkError
from mini_ork.vcs.files import NODE_MODULES, is_cache, is_folder, parents
from mini_ork.vcs.git import git, split_z
from mini_ork.vcs.repository import Listing

DEPENDENCY_FOLDERS = (".venv", "venv", NODE_MODULES)
VERSION_FILES = ("_version.py", "__version__.py", "version.py")
_BUILD_CACHES = frozenset({".cache", ".vite", ".vite-temp", ".tmp"})  # tools write these inside node_modules


class Provision(NamedTuple):
    """A path to take from the checkout `origin`. It is copied, or if `linked`, becomes a real folder of links."""

    origin: Path
    path: str
    linked: bool = False

    def fits(self, listing: Listing) -> bool:
        """Whether the tree leaves room. A parent that is a link could lead out of the checkout."""
        return not listing.holds(self.path) and not any(parent in listing.files for parent in parents(self.path))

    def place(self, checkout: Path) -> None:
        source, target = self.origin / self.path, checkout / self.path
        target.parent.mkdir(parents=True, exist_ok=True)
        if self.linked and source.is_dir():
            self._link_entries(source, target, checkout)
        elif source.is_file():
            shutil.copy2(source, target)
        else:
            self._copy(source, target, checkout)

    def _copy(self, source: Path, target: Path, checkout: Path) -> None:
        """A link that leads into the origin leads into the checkout instead."""
        if source.is_symlink():
            to = source.readlink()
            target.symlink_to(checkout / to.relative_to(self.origin) if to.is_relative_to(self.origin) else to)
        elif source.is_dir():
            target.mkdir()
            for entry in source.iterdir():
                self._copy(entry, target / entry.name, checkout)
        elif source.is_file():
            shutil.copy2(source, target)

    def _link_entries(self, source: Path, target: Path, checkout: Path) -> None:
        target.mkdir()
        for entry in source.iterdir():
            if is_cache(entry.name) or (source.name == NODE_MODULES and entry.name in _BUILD_CACHES):
                continue
            if entry.name == ".gitignore":  # git does not read one through a link
                shutil.copy2(entry, target)
            elif (entry.name == ".bin" or entry.name.startswith("@")) and is_folder(entry):
                self._link_entries(entry, target / entry.name, checkout)
            else:
                (target / entry.name).symlink_to(self._destination(entry, checkout))

    def _destination(self, entry: Path, checkout: Path) -> Path:
        """`entry`, unless it links to the project's own code (a workspace package): then the checkout's copy."""
        real = Path(os.path.realpath(entry)) if entry.is_symlink() else None
        if real is None or not real.is_relative_to(self.origin) or real.is_relative_to(self.origin / self.path):
            return entry
        inside = real.relative_to(self.origin)
        return entry if NODE_MODULES in inside.parts else checkout / inside


def find_borrowed(root: Path, base: Listing) -> list[Provision]:
    """The untracked dependency folders in any tracked folder of the user's checkout."""
    prefixes = ["", *(f"{folder}/" for folder in sorted(base.folders - base.submodules))]
    paths = (prefix + name for prefix in prefixes for name in DEPENDENCY_FOLDERS)
    present = (path for path in paths if os.access(f"{root}/{path}/", os.F_OK))
    return [Provision(root, path, linked=True) for path in present if not base.holds(path)]


def find_version_files(root: Path, base: Listing) -> list[Provision]:
    """The modules that installing a Python project writes into its packages, as setuptools-scm and hatch-vcs do."""
    packages = (path.removesuffix("__init__.py") for path in base.files if path.endswith("/__init__.py"))
    paths = (package + name for package in packages for name in VERSION_FILES)
    return [Provision(root, path) for path in paths if not base.holds(path) and _is_version_file(root / path)]


def _is_version_file(file: Path) -> bool:
    """A plain `version.py` may be the user's own new module, so it must say that it is generated."""
    if not file.is_file() or file.is_symlink():
        return False
    return file.name.startswith("_") or b"generated" in file.read_bytes()[:500].lower()


def made_in(provision: Provision) -> Path | None:
    """The checkout that a virtual environment was made in. After a copy or a move, its editable installs lead there."""
    script = provision.origin / provision.path / "bin/activate"
    text = os.fsdecode(script.read_bytes()) if script.is_file() else ""
    found = re.search(rf"""(?m)VIRTUAL_ENV=["']?(/.*)/{re.escape(provision.path)}["']?$""", text)
    return Path(found[1]).resolve() if found else None


def find_copies(root: Path, patterns: Iterable[str]) -> list[Provision]:
    """The untracked files that `patterns` name, as files, folders or globs from the repository root."""
    globs = [f":(glob){_checked(pattern)}{below}" for pattern in patterns for below in ("", "/**")]
    paths = split_z(git(root, "ls-files", "--others", "-z", "--", *globs)) if globs else []
    files = (path for path in paths if (root / path).is_file() and not is_cache(path))
    return [Provision(root, path) for path in files if HOME_NAME not in path.split("/")]


def _checked(pattern: str) -> PurePosixPath:
    path = PurePosixPath(pattern)
    if path.is_absolute() or ".." in path.parts:
        fix = "in project.yaml, give a path or glob from the repository's root"
        raise MiniOrkError(f'the copy entry "{pattern}" lies outside the repository', fix)
    return path
