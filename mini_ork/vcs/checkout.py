"""One folder of files, turned into a tree and back.

The checkout remembers the stamp of every file that it wrote. One scan then tells what has changed since, and git is
started only for those paths. Any file without a remembered stamp is suspect: it is read again, or written again.
"""

import fcntl
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from mini_ork.atomic import write_atomically
from mini_ork.errors import DiskFull, FolderLost, GitError, MiniOrkError
from mini_ork.vcs import files
from mini_ork.vcs.files import FOLDER, Scan, root_of
from mini_ork.vcs.git import git, join_z, split_z
from mini_ork.vcs.mirror import Mirror
from mini_ork.vcs.provision import DEPENDENCY_FOLDERS, Provision
from mini_ork.vcs.repository import Listing, Repository, find_repository, list_tree
from mini_ork.vcs.trees import PLAIN


class Submodule(NamedTuple):
    path: str  # From the root of the outermost repository.
    commit: str
    repository: Repository


class TreeWithSubmodules(NamedTuple):
    """A tree as `git clone --recurse-submodules` would write it."""

    listing: Listing
    submodules: tuple[Submodule, ...] = ()  # Outer ones first.
    missing: tuple[tuple[str, str], ...] = ()  # The path and commit of each that the user does not have.


def with_submodules(repository: Repository, tree: str) -> TreeWithSubmodules:
    """Submodules come from the objects that the user has already. No URL is read and nothing is fetched."""
    listing = list_tree(repository, tree)
    if not listing.submodules:
        return TreeWithSubmodules(listing)
    entries: dict[str, str] = {}
    folders: set[str] = set()
    links: set[str] = set()
    found, missing = [], []
    pending = [("", tree, repository)]
    for prefix, revision, owner in pending:  # Grows as it is walked.
        listing = list_tree(owner, revision)
        entries |= {prefix + path: entry for path, entry in listing.files.items()}
        folders |= {prefix + path for path in listing.folders}
        links |= {prefix + path for path in listing.submodules}
        for path in sorted(listing.submodules):
            commit = owner.resolve(f"{revision}:{path}")
            if source := _holder(repository, prefix + path, commit):
                found.append(Submodule(prefix + path, commit, source))
                pending.append((f"{prefix}{path}/", commit, source))
            elif path in _cloned_paths(owner, revision):
                missing.append((prefix + path, commit))
    return TreeWithSubmodules(Listing(entries, frozenset(folders), frozenset(links)), tuple(found), tuple(missing))


class _Index:
    """Git's view of a checkout, through an index that lasts for one operation.

    That index records no file times, so git reads every file it is given and no edit can pass for an unchanged file.
    """

    def __init__(self, repository: Repository, checkout: Path, lock: int, inside: str = "") -> None:
        self._root, self._checkout, self._lock = checkout, checkout / inside, lock
        self._file = checkout.with_suffix(".index")
        self._env = repository.variables_for(self._checkout, self._file)
        # A file system without modes shows every file as executable. On any other, a chmod is part of the change.
        has_modes = not checkout.with_suffix(".lock").stat().st_mode & stat.S_IXUSR
        self._settings = (*PLAIN, "checkout.workers=0", f"core.fileMode={has_modes}")

    def of_submodule(self, repository: Repository, path: str) -> "_Index":
        return _Index(repository, self._root, self._lock, path)

    def ignored(self, paths: Collection[str]) -> set[str]:
        literal = [f"./{path}" for path in paths]  # a leading colon would be read as pathspec magic
        found = self._each(literal, "check-ignore", "--no-index", codes=(0, 1))
        return {path.removeprefix("./") for path in split_z(found)}

    def store(self, tree: str, removed: Collection[str], written: Collection[str]) -> str:
        """The tree that `tree` becomes with those paths removed and those read from the checkout."""
        self._read(tree)
        self._each(removed, "update-index", "--force-remove")
        self._each(written, "update-index", "--add", "--replace")
        return self._git("write-tree")

    def extract(self, tree: str, paths: Collection[str]) -> None:
        if paths:
            self._read(tree)
            self._each(paths, "checkout-index", "--force")

    def image(self, tree: str) -> bytes:
        """The bytes of an index file that holds `tree`."""
        self._read(tree)
        return self._file.read_bytes()

    def _read(self, tree: str) -> None:
        for file in (self._file, self._file.with_suffix(".index.lock")):
            file.unlink(missing_ok=True)
        self._git("read-tree", tree)

    def _each(self, paths: Collection[str], *args: str, codes: tuple[int, ...] = (0,)) -> str:
        return self._git(*args, "-z", "--stdin", stdin=join_z(paths), codes=codes) if paths else ""

    def _git(self, *args: str, stdin: str = "", codes: tuple[int, ...] = (0,)) -> str:
        hold = (self._lock,)
        return git(self._checkout, *args, stdin=stdin, env=self._env, settings=self._settings, codes=codes, hold=hold)


class Checkout:
    """A folder that holds a tree's files, with `provisions` beside them. Used by one thread at a time."""

    def __init__(self, repository: Repository, path: Path, mirror: Mirror, base: str, base_tree: str) -> None:
        self.path = path
        self.provisions: Mapping[str, Provision] = {}
        self._repository, self._mirror, self._base, self._base_tree = repository, mirror, base, base_tree
        self._record = path.with_suffix(".tree")  # absent while the files are being rewritten
        self._written: Scan = {}
        self._placed: Mapping[str, Provision] | None = None
        self._base_index = b""
        self._fill = lru_cache(maxsize=4)(partial(with_submodules, repository))
        self.tree = self._record.read_text(encoding="ascii") if self._record.is_file() else base_tree

    @property
    def whole(self) -> bool:
        """False if the checkout was never made, was deleted, or was being rewritten when its process died."""
        return files.is_folder(self.path) and self._record.is_file()

    @property
    def filled(self) -> TreeWithSubmodules:
        """Its tree, with the submodules."""
        return self._fill(self.tree)

    def attach_submodules(self) -> None:
        """Give each a git directory, so that `git submodule update` finds nothing left to do."""
        with self._working() as index:
            for path, commit, source in self.filled.submodules:
                image = index.of_submodule(source, path).image(commit)
                Mirror(source).write(self.path / path / ".git", commit, {"index": image})

    def snapshot(self) -> str:
        """The tree of the files now. Changes none of them."""
        with self._working() as index:
            return self._store(index, self._scan())

    def settle(self, wanted: Callable[[str], bool]) -> str:
        """Take a snapshot and, if it is `wanted`, leave the files as a fresh checkout of it would have them."""
        with self._working() as index:
            now = self._scan()
            tree = self._store(index, now)
            if wanted(tree):
                self._rewrite(index, now, tree)
            return tree

    def restore(self, tree: str) -> None:
        with self._working() as index:
            if not files.is_folder(self.path):
                self._record.unlink(missing_ok=True)
                files.delete(self.path)
                self.path.mkdir()
            self._rewrite(index, files.scan(self.path, {".git"}), tree)

    def ignored(self) -> frozenset[str]:
        """The topmost paths that no snapshot takes, apart from caches, provisions and git's own files."""
        with self._working() as index:
            now = self._scan()
            listing = self._fill(self._store(index, now)).listing
            extra = {path for path in now if not listing.holds(path) and not files.is_cache(path)}
            extra = {path for path in extra if not root_of(path, self.provisions) and ".git" not in path.split("/")}
            # An unignored folder is not taken whole: it would hide the files that the work adds to it.
            folders = {path for path in extra if now[path] is FOLDER}
            whole = {path for path in folders if Path(path).name in DEPENDENCY_FOLDERS}
            whole |= {path for path in folders if root_of(path, listing.submodules)}
            whole |= index.ignored([path for path in folders if not root_of(path, whole)])
            roots = (extra - folders) | whole
            return frozenset(path for path in roots if roots.isdisjoint(files.parents(path)))

    @contextmanager
    def _working(self) -> Iterator[_Index]:
        try:
            with files.explained(self.path), _private_index(self._repository, self.path) as index:
                yield index
        except MiniOrkError as error:
            vanished = isinstance(error.__cause__, FileNotFoundError) or not files.is_folder(self.path)
            if vanished and not isinstance(error, DiskFull):
                raise FolderLost(self.path) from error
            raise

    def _list(self, tree: str) -> Listing:
        return list_tree(self._repository, tree)

    def _scan(self) -> Scan:
        if not self.whole:
            raise FolderLost(self.path)
        return files.scan(self.path, {".git"})

    def _store(self, index: _Index, now: Scan) -> str:
        if now and now == self._written:
            return self.tree
        listing = self._list(self.tree)
        touched = [path for path, stamp in now.items() if stamp != self._written.get(path) and files.is_storable(stamp)]
        written = [path for path in touched if path in listing.files]
        written += self._additions(index, now, listing, [path for path in touched if path not in listing.files])
        removed = list(listing.files.keys() - now.keys())
        removed += [path for path, stamp in now.items() if not files.is_storable(stamp) and path in listing.files]
        removed += [path for path in listing.submodules if now.get(path) is not FOLDER]
        tree = index.store(self.tree, removed, written) if removed or written else self.tree
        if removed and now.keys() - self._scan().keys():  # Files are still going: the checkout is being deleted.
            raise FolderLost(self.path)
        return tree

    def _additions(self, index: _Index, now: Scan, listing: Listing, new: list[str]) -> list[str]:
        """Those of the `new` files that belong in a snapshot. One that the base tracks always does."""
        tracked = self._list(self._base_tree)
        virtualenvs = {path.removesuffix("/pyvenv.cfg") for path in new if path.endswith("/pyvenv.cfg")}
        apart = {path for path in virtualenvs - tracked.folders if f"{path}/bin/python" in now}
        apart |= {*self.provisions, *(path for path in listing.submodules if now.get(path) is FOLDER)}
        candidates = {path for path in new if not files.is_always_ignored(path) and not root_of(path, apart)}
        return sorted((candidates - index.ignored(candidates)) | (tracked.files.keys() & new))

    def _rewrite(self, index: _Index, now: Scan, tree: str) -> None:
        if (now, tree, self.provisions) != (self._written, self.tree, self._placed) or not self.whole:
            listing = self._fill(tree).listing
            self._record.unlink(missing_ok=True)
            self._written = self._replace_files(index, now, tree, listing)
            self.tree, self._placed = tree, self.provisions
            files.await_tick(self.path.with_suffix(".lock"))
            write_atomically(self._record, tree)
        self._base_index = self._base_index or index.image(self._base_tree)
        self._mirror.attach(self.path, self._base, self._base_index)

    def _replace_files(self, index: _Index, now: Scan, tree: str, listing: Listing) -> Scan:
        """Delete all that is not known to be right, write what is then missing, and return the new stamps."""
        provisions = {path: each for path, each in self.provisions.items() if each.fits(listing)}
        right = self._right_files(now, listing) | self._right_provisions(now, listing, provisions)
        above = {parent for path in provisions for parent in files.parents(path)} - listing.files.keys()
        right |= {path: FOLDER for path in listing.folders | above if now.get(path) is FOLDER}
        wrong = now.keys() - right.keys()
        for path in [path for path in wrong if wrong.isdisjoint(files.parents(path))]:
            files.delete(self.path / path)
        missing = sorted((listing.files.keys() | listing.submodules) - right.keys())
        self._extract(index, tree, missing)
        right |= {path: files.stamp_of(os.lstat(f"{self.path}/{path}")) for path in missing}
        for path in provisions.keys() - right.keys():
            right |= self._place(provisions[path])
        return dict.fromkeys(listing.folders, FOLDER) | right

    def _extract(self, index: _Index, tree: str, paths: list[str]) -> None:
        submodules = self._fill(tree).submodules
        roots = {each.path for each in submodules}
        by_owner = defaultdict(list)
        for path in paths:
            by_owner[root_of(path.rpartition("/")[0], roots) if roots else None].append(path)
        index.extract(tree, by_owner[None])
        for root, commit, source in submodules:
            inside = [path.removeprefix(f"{root}/") for path in by_owner[root]]
            index.of_submodule(source, root).extract(commit, inside)

    def _right_files(self, now: Scan, listing: Listing) -> Scan:
        """The stamps of the files that are unchanged since they were written, and are the same in the new tree."""
        if not self._written:
            return {}
        before = self.filled.listing.files
        differing = {path for path, _ in before.items() ^ listing.files.items()}
        if any(path.endswith(".gitattributes") for path in differing):  # it decides how any file is written
            return {}
        same = (path for path in before if path in now and path not in differing)
        return {path: now[path] for path in same if now[path] == self._written.get(path)}

    def _right_provisions(self, now: Scan, listing: Listing, provisions: Mapping[str, Provision]) -> Scan:
        """The stamps of the provisions that are just as they were placed."""
        placed = {path for path, each in provisions.items() if self._placed and self._placed.get(path) == each}
        if not placed:
            return {}
        extra = (now.keys() | self._written.keys()) - listing.files.keys()
        placed -= {root_of(path, placed) or "" for path in extra if now.get(path) != self._written.get(path)}
        return {path: now[path] for path in extra if root_of(path, placed)}

    def _place(self, provision: Provision) -> Scan:
        provision.place(self.path)
        target = self.path / provision.path
        stamps: Scan = dict.fromkeys(files.parents(provision.path), FOLDER)
        if os.path.lexists(target):
            stamps[provision.path] = files.stamp_of(target.lstat())
        if files.is_folder(target):
            stamps |= {f"{provision.path}/{path}": stamp for path, stamp in files.scan(target).items()}
        return stamps


def _holder(repository: Repository, path: str, commit: str) -> Repository | None:
    """The repository among the user's that has the submodule's commit."""
    for candidate in _candidates(repository, path):
        with suppress(GitError):
            if candidate.resolve(f"{commit}^{{commit}}"):
                return candidate
    return None


def _candidates(repository: Repository, path: str) -> Iterator[Repository]:
    """The checkout at that path, then every module: a submodule may have moved, or belong to another worktree."""
    if os.path.lexists(repository.root / path / ".git"):
        with suppress(GitError):
            yield find_repository(repository.root / path)
    for git_dir in dict.fromkeys((repository.git_dir, repository.common_dir)):
        for folder, inner, names in os.walk(git_dir / "modules"):
            if "HEAD" in names and "objects" in inner:
                inner[:] = ["modules"] if "modules" in inner else []
                yield Repository(Path(folder), Path(folder), Path(folder))


def _cloned_paths(repository: Repository, revision: str) -> set[str]:
    """A clone leaves a submodule empty if .gitmodules does not name it, or says `update = none`."""
    if ".gitmodules" not in list_tree(repository, revision).files:
        return set()
    listed = git(repository.root, "config", "-z", "--no-includes", "--blob", f"{revision}:.gitmodules", "--list")
    settings = {key: value for key, _, value in (entry.partition("\n") for entry in split_z(listed))}
    names = (key.removesuffix(".path") for key in settings if key.endswith(".path"))
    return {settings[f"{name}.path"] for name in names if settings.get(f"{name}.update") != "none"}


@contextmanager
def _private_index(repository: Repository, checkout: Path) -> Iterator[_Index]:
    """Git inherits the lock, so a resume waits for a git process that outlived the killed engine."""
    checkout.parent.mkdir(parents=True, exist_ok=True)
    with checkout.with_suffix(".lock").open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield _Index(repository, checkout, lock.fileno())
