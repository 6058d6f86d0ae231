"""What builds leave: the products that `copy` or `setup` give a checkout, and the caches of compilers."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from mini_ork.config.project import Task
from mini_ork.errors import MiniOrkError
from mini_ork.locks import locked
from mini_ork.vcs import files
from mini_ork.vcs.provision import Provision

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
    r"\.(egg|dist)-info(/|$)|(^|/)(_*version_*\.py$|\.husky/|\.eggs/|\.yarn/|build/(lib|bdist))|[.-]lock(\.\w+)?$"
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
REBUILD_FIX = (
    "in project.yaml, build it in `setup` by a step that needs no network, or build it in `test` and do not copy it"
)
_STEP = r"(?m)(^|&&|;)\s*(\w+=\S+ )*({})(?![\w-])(\d?>&\d|'[^']*'|\"[^\"]*\"|[^&;\n'\"])*"


def builds_folder(git_dir: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(git_dir)).hexdigest()[:16]
    return user_cache_path("mini-ork", appauthor=False) / "builds" / digest


class BuildCaches:
    """One repository's build caches, by name, kept between runs where no patch can poison them.

    The base's checkout takes the kept folder and gives it back afterwards. Any other checkout gets a copy, which is
    thrown away. `sources_since` is a time before any checkout's files were written.
    """

    def __init__(self, git_dir: Path, sources_since: float) -> None:
        self._folder = builds_folder(git_dir)
        self._latest = sources_since - 2  # Some file systems round times.

    def is_empty(self, name: str) -> bool:
        return not any((self._folder / name).glob("*"))

    def provide(self, name: str, target: Path, to_base: bool) -> None:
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


def files_of(provision: Provision) -> list[str]:
    """The files of a copied path that a build may have made."""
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


def rebuild(
    checkout: Path,
    build: Callable[[str, str], None],
    setup: Sequence[Task],
    made: Collection[str],
    stale: Collection[str],
) -> None:
    """Run `setup` again, without the steps that download or install: the checkout has what they brought.

    `build(line, folder)` runs a line there, and raises if it fails.
    `made` is all that setup made, and `stale` what is known to be out of date. Raises if that does not come back.
    """
    downloads = any(re.search(_STEP.format(_FETCHES), task.command) for task in setup)
    removed = sorted({*stale, *(() if downloads else made)})
    with tempfile.TemporaryDirectory(dir=checkout.parent) as folder:
        aside = _move_aside(checkout, removed, Path(folder))
        for task in setup:
            build(re.sub(_STEP.format(f"{_FETCHES}|{_INSTALLS}"), r"\1 true ", task.command), task.path)
        if stale and not any(os.path.lexists(checkout / path) for path in stale):
            for task in (task for task in setup if re.search(_STEP.format(_INSTALLS), task.command)):
                build(_BUILT_BY_INSTALLING, task.path)
        if stale and not any(os.path.lexists(checkout / path) for path in stale):
            raise MiniOrkError(f"{min(stale)} was built from other sources than those being judged", REBUILD_FIX)
        for path in aside.keys() - set(stale):  # An install step made these.
            target = checkout / path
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
