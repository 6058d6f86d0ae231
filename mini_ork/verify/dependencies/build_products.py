"""Build products that a checkout is given, from `copy` or `setup`, and how to make them again from its own sources."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from mini_ork.config.project import Task
from mini_ork.errors import MiniOrkError
from mini_ork.vcs import files
from mini_ork.vcs.provision import Provision

if TYPE_CHECKING:
    from mini_ork.verify.sites import Site

_NATIVE = ".c .cc .cpp .cxx .h .hpp .pyx .pxd .rs .go .zig .f90 .s"
# The suffixes of products, and of the sources that they are made from.
_KINDS = (
    (".so .pyd .dylib .a .o .node .wasm", _NATIVE),
    (".class .jar", ".java .kt .scala .groovy"),
    (".js .mjs .cjs", ".ts .tsx .mts .cts .jsx .js .mjs .cjs .vue .svelte .coffee"),
    (".css", ".scss .sass .less .css"),
    (".mo", ".po"),
)
_SOURCES_OF = {product: frozenset(sources.split()) for products, sources in _KINDS for product in products.split()}
_BUILD_FOLDERS = frozenset({"dist", "build", "_build", "out", "target", "gen", "generated"})
_PROSE = (".md", ".rst", ".adoc")
# What installing leaves beside the dependencies.
_BOOKKEEPING = re.compile(
    r"\.(egg|dist)-info(/|$)|(^|/)(_version\.py$|\.husky/|\.eggs/|\.yarn/|build/(lib|bdist))|[.-]lock(\.\w+)?$"
)
_FETCHES = r"curl|wget|git (clone|submodule|lfs)"
_INSTALLS = (
    r"(\S*python\S* -m |uv |\S*/)?(pip3? (install|sync)|venv|virtualenv)|uv sync"
    r"|(poetry|pdm|pipenv|bundle) (install|sync)|(npm|pnpm|yarn|bun) (ci|install|i)|yarn(?=\s*($|&|;|--))"
    r"|corepack|go mod download|cargo fetch|(npx )?playwright install"
)
_BUILT_BY_INSTALLING = (
    "if test -f setup.py; then python setup.py build_ext --inplace; fi && "
    "if test -f package.json; then npm run --if-present postinstall && npm run --if-present prepare; fi"
)
_FIX = "in project.yaml, build it in `setup` by a step that needs no network, or build it in `test` and do not copy it"
_STEP = r"(?m)(^|&&|;)\s*(\w+=\S+ )*({})(?![\w-])(\d?>&\d|'[^']*'|\"[^\"]*\"|[^&;\n'\"])*"


def files_of(provision: Provision) -> list[str]:
    source = provision.origin / provision.path
    inner = files.scan(source).items() if files.is_folder(source) else None
    paths = (
        [f"{provision.path}/{path}" for path, stamp in inner if stamp is not files.FOLDER]
        if inner
        else [provision.path]
    )
    return [path for path in paths if not _BOOKKEEPING.search(path) and not files.is_cache(path)]


def outdated(products: Iterable[str], origin: Path, changed: Collection[str]) -> list[str]:
    """Those that are, by their kind, name or place, built from one of the `changed` files."""
    sources = [PurePosixPath(path) for path in changed if not path.endswith(_PROSE)]
    suffixes, stems = {each.suffix for each in sources}, {each.stem for each in sources}

    def is_outdated(product: PurePosixPath) -> bool:
        if product.suffix in _SOURCES_OF and not suffixes.isdisjoint(_SOURCES_OF[product.suffix]):
            return ".config." not in product.name
        if product.suffix in _SOURCES_OF:
            return False
        is_program = not product.suffix and os.access(origin / product, os.X_OK)
        is_generated = re.sub(r"(_pb2\w*|\.pb|_gen|\.gen|_generated)$", "", product.stem) in stems - {product.stem}
        in_build_folder = not _BUILD_FOLDERS.isdisjoint(product.parts[:-1])
        return is_generated or in_build_folder or (is_program and not suffixes.isdisjoint(_NATIVE.split()))

    return [path for path in products if sources and is_outdated(PurePosixPath(path))]


def has_sources(changed: Iterable[str]) -> bool:
    return any(not path.endswith(_PROSE) for path in changed)


def rebuild(site: "Site", setup: Sequence[Task], made: Collection[str], stale: Collection[str]) -> None:
    """Run `setup` again, without the steps that download or install: the site has what they brought.

    `made` is all that setup made, and `stale` what is known to be out of date. Raises if that does not come back.
    """
    downloads = any(re.search(_STEP.format(_FETCHES), task.command) for task in setup)
    removed = sorted({*stale, *(() if downloads else made)})
    with tempfile.TemporaryDirectory(dir=site.path.parent) as folder:
        aside = _move_aside(site.path, removed, Path(folder))
        for task in setup:
            _build(site, re.sub(_STEP.format(f"{_FETCHES}|{_INSTALLS}"), r"\1 true ", task.command), task.path)
        if stale and not any(os.path.lexists(site.path / path) for path in stale):
            for task in (task for task in setup if re.search(_STEP.format(_INSTALLS), task.command)):
                _build(site, _BUILT_BY_INSTALLING, task.path)
        if stale and not any(os.path.lexists(site.path / path) for path in stale):
            raise MiniOrkError(f"{min(stale)} was built from other sources than those being judged", _FIX)
        for path in aside.keys() - set(stale):  # An install step made these.
            target = site.path / path
            if not os.path.lexists(target) and target.parent.resolve() == target.parent:
                target.parent.mkdir(parents=True, exist_ok=True)
                aside[path].rename(target)


def _move_aside(checkout: Path, paths: list[str], folder: Path) -> dict[str, Path]:
    """Folders that this empties go too, as a fresh clone has none."""
    moved = {}
    for number, path in enumerate(paths):
        file = checkout / path
        if os.path.lexists(file) and file.parent.resolve() == file.parent:
            moved[path] = file.rename(folder / str(number))
            with suppress(OSError):
                os.removedirs(file.parent)
    return moved


def _build(site: "Site", line: str, folder: str) -> None:
    ran = site.run(line, folder)
    if ran.code:
        raise MiniOrkError(f"`setup` cannot build the changed sources without the network:\n{ran.output[-1500:]}", _FIX)
