# ruff: noqa: PTH110, PTH112, PTH114, PTH117, PTH118, PTH120, PTH123, PTH208
"""Starts with every Python of the project under test, of any version, so it imports nothing from the engine.

It makes that Python import the checkout's code wherever an editable install points, and hooks its test runners.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module

TYPE_CHECKING = False  # Importing typing would slow every process that the tests start.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

CHECKOUT = os.environ.get("MINI_ORK_CHECKOUT", "")
# The checkouts that editable installs point into, and the folders inside them that stay where they are.
TARGETS = dict.fromkeys(os.environ.get("MINI_ORK_ORIGINS", "").split(os.pathsep), CHECKOUT)
TARGETS.update({kept: kept for kept in map(os.path.realpath, (sys.prefix, sys.base_prefix, CHECKOUT))})
RUNNERS = {
    "_pytest.config": ("mini_ork_journal", "hook_pytest"),
    "unittest": ("mini_ork_unittest_hooks", "hook_unittest"),
    "django.test.runner": ("mini_ork_unittest_hooks", "hook_django"),
}


def relocate(path: str) -> str:
    """The checkout's counterpart of a path in another checkout; any other path unchanged."""
    real = os.path.realpath(path) + os.sep
    origin = max((root for root in TARGETS if root and real.startswith(root + os.sep)), key=len, default="")
    if not origin or TARGETS[origin] == origin or installed(real):
        return path
    return TARGETS[origin] + real[len(origin) : -1]


def installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path or "node_modules" in path


class Redirect:
    """Asks the other finders, an editable install's among them, and moves their answer into the checkout."""

    def __init__(self) -> None:
        self.asking: set[str] = set()  # Another finder may ask all the others too.

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self.asking:
            return None
        self.asking.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self.asking.discard(name)
        if spec and name in RUNNERS and "MINI_ORK_TESTS" in os.environ:
            return hooked(moved(spec))
        if spec:
            return moved(spec)
        return linked(name) if path is None else None


def hooked(spec: ModuleSpec) -> ModuleSpec:
    """A test runner's module, which gets its hook as soon as it has loaded."""
    loader: Any = spec.loader
    execute = loader.exec_module

    def exec_module(module: Any) -> None:
        execute(module)
        guest, function = RUNNERS[spec.name]
        getattr(import_module(guest), function)(module)

    loader.exec_module = exec_module
    return spec


def linked(name: str) -> ModuleSpec | None:
    """A module that was installed as a link, as `flit install --symlink` does, to a checkout that is out of sight."""
    from importlib.machinery import PathFinder

    for folder in filter(installed, sys.path):
        for link in (os.path.join(folder, name), os.path.join(folder, name + ".py")):
            if os.path.islink(link) and relocate(link) != link:
                return PathFinder.find_spec(name, [os.path.dirname(relocate(link))])
    return None


def moved(spec: ModuleSpec) -> ModuleSpec:
    if not (spec.has_location and spec.origin):
        folders = spec.submodule_search_locations
        if isinstance(folders, list):  # A namespace package that an editable install maps.
            folders[:] = [relocate(folder) if os.path.isabs(folder) else folder for folder in folders]
        return spec
    if (origin := relocate(spec.origin)) == spec.origin:
        return spec
    from importlib.util import spec_from_file_location

    if os.path.exists(origin) and (ours := spec_from_file_location(spec.name, origin)):
        return ours
    raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)


def listed_folders() -> list[str]:
    """The absolute paths in .pth files. Python has passed over those that the sandbox does not show."""
    found = []
    for folder in filter(os.path.isdir, filter(installed, sys.path)):
        for name in sorted(os.listdir(folder)):
            if name.endswith(".pth") and os.access(os.path.join(folder, name), os.R_OK):
                with open(os.path.join(folder, name), "rb") as file:
                    found += [os.fsdecode(line.rstrip()) for line in file if line.startswith(b"/")]
    return found


def redirect_setuptools() -> None:
    """Its finders look for a file before they answer, so they must look in the checkout."""
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            packages = getattr(module, "MAPPING", {})
            packages.update({package: relocate(path) for package, path in packages.items()})
            for folders in getattr(module, "NAMESPACES", {}).values():
                folders[:] = map(relocate, folders)


def prefer_checkout() -> None:
    """Its sources go after the standard library, and before any installed copy of them."""
    sys.path += [entry for entry in listed_folders() if entry not in sys.path and os.path.isdir(relocate(entry))]
    sys.path[:] = [relocate(entry) if os.path.isdir(relocate(entry)) else entry for entry in sys.path]
    redirect_setuptools()
    first = next((index for index, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    sys.path[first:first] = filter(None, os.environ.get("MINI_ORK_SOURCES", "").split(os.pathsep))
    sys.meta_path.insert(0, Redirect())


def run_hidden_sitecustomize() -> None:
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if CHECKOUT:
    run_hidden_sitecustomize()
    prefer_checkout()
    if "MINI_ORK_LINES" in os.environ:
        import_module("mini_ork_lines").start()
