"""A run's checkouts: the main one, where the work is done, and a pool of scratch ones."""

import itertools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from mini_ork.errors import FolderLost, MiniOrkError
from mini_ork.vcs import files
from mini_ork.vcs.checkout import Checkout
from mini_ork.vcs.git import git, git_bytes, join_z, split_z
from mini_ork.vcs.mirror import Mirror, git_dir_of
from mini_ork.vcs.provision import Provision, find_borrowed, find_copies
from mini_ork.vcs.refs import Refs
from mini_ork.vcs.repository import find_repository, list_tree

_LARGE = 5000  # Files. Fewer are deleted too quickly to be worth a process.
_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")


class Workspace:
    """Safe to use from several threads, and from one process at a time. `base` is a full commit id."""

    def __init__(
        self, repo: Path, folder: Path, run_id: str, base: str, copy: tuple[str, ...] = (), borrow: bool = True
    ) -> None:
        self._repository = find_repository(repo)
        self._folder, self._base, self._copy, self._borrow = folder.resolve(), base, copy, borrow
        self._refs = Refs(self._repository, run_id, base)
        self._mirror = Mirror(self._repository)
        self._kept_file = self._folder / "kept"
        self._turn = threading.Condition()  # guards the main checkout and `_leased`
        self._leased: str | None = None
        self._pool_lock = threading.Lock()
        self._idle: list[Checkout] = []
        self._removed = False
        self._numbers = itertools.count(1)
        self.path = self._folder / "main"
        self.branch = self._refs.branch

    @cached_property
    def base_tree(self) -> str:
        if not (tree := self._repository.resolve(f"{self._base}^{{tree}}")):
            raise MiniOrkError(f"the run's base {self._base} is not in {self._repository.root}", "start a new run")
        return tree

    @property
    def borrowed(self) -> tuple[Path, ...]:
        return tuple(each.origin / each.path for each in self._borrowed)

    @property
    def git_folders(self) -> tuple[Path, ...]:
        """What git must be able to read in the checkouts that exist now: their mirrors, and the user's objects."""
        return (*sorted(self._folder.glob(git_dir_of(Path("*")).name)), *self._mirror.object_folders)

    @property
    def kept(self) -> tuple[Path, ...]:
        """What setup made in the main checkout. Scratch checkouts point to it."""
        return tuple(self.path / path for path in sorted(self._main.kept))

    @property
    def set_up(self) -> bool:
        """Whether `keep_ignored` was called and its files are still there. If not, setup must run (again)."""
        return self._kept_file.is_file() and all(os.path.lexists(path) for path in self.kept)

    @property
    def whole(self) -> bool:
        """Whether the main checkout can be read. If so, `checkpoint` before `open` saves edits made by hand."""
        return self._main.whole

    def open(self, tree: str | None = None) -> None:
        with self._turn, files.explained(self._folder):
            tree = tree or self.base_tree
            self._refs.open()
            if not self.set_up:
                self._kept_file.unlink(missing_ok=True)
                self._keep(self._main, frozenset())
            self.restore(tree)

    def snapshot(self) -> str:
        with self._turn:
            return self._leased or self._main.snapshot()

    def checkpoint(self) -> str:
        with self._turn:
            return self._leased or self._main.settle(self._pin)

    def restore(self, tree: str) -> None:
        """Waits for a lease of the main checkout at another tree to end."""
        with self._turn:
            self._turn.wait_for(lambda: self._leased in (None, tree))
            if not self._leased:
                self._require_setup()
                self._pin(tree)
                self._main.restore(tree)

    def keep_ignored(self) -> None:
        with self._turn, files.explained(self._folder):
            self._keep(self._main, self._main.kept | self._main.ignored())
            files.write_whole(self._kept_file, join_z(sorted(self._main.kept)))

    def diff(self, tree: str, base: str | None = None) -> bytes:
        return git_bytes(self._repository.root, *_DIFF, "--patch", "--binary", base or self._base, tree, "--")

    def changed(self, tree: str, base: str | None = None) -> list[str]:
        return split_z(git(self._repository.root, *_DIFF, "--name-only", "-z", base or self._base, tree, "--"))

    @contextmanager
    def lease(self, tree: str) -> Iterator[Path]:
        if not self._take_main(tree):
            with self.scratch(tree) as checkout:
                yield checkout.path
            return
        try:
            yield self.path
        finally:
            with self._turn:
                self._leased = None
                self._turn.notify_all()
                self._require_setup()
                self._main.restore(tree)

    @contextmanager
    def scratch(self, tree: str) -> Iterator[Checkout]:
        self._require_setup()
        checkout = self._take_scratch(tree)
        try:
            self._fill(checkout, tree)
            yield checkout
        finally:
            with self._pool_lock:
                self._idle.append(checkout)

    def commit(self, tree: str, message: str) -> str:
        with self._turn:
            return self._refs.commit(tree, message)

    def warm_up(self) -> None:
        """Make a scratch checkout of the base before anyone needs it. Whoever then asks for one waits for this."""
        with self._pool_lock, suppress(MiniOrkError):  # It is tried again, and reported, when it is needed.
            if not self._removed and not self._idle:
                self._idle.append(checkout := self._checkout(f"scratch-{next(self._numbers)}"))
                self._fill(checkout, self.base_tree)

    def remove(self, trash: Path | None = None) -> None:
        """Drop the checkouts, large ones by way of `trash`. The branch, the base and the checkpoints stay."""
        with self._turn, self._pool_lock, files.explained(self._folder):
            for record in (self._kept_file, *self._folder.glob("*.tree")):  # first, so that no remnant looks whole
                record.unlink(missing_ok=True)
            self._removed = True
            if trash and self._folder.is_dir() and len(list_tree(self._repository, self.base_tree).files) > _LARGE:
                files.delete_later(self._folder, trash)
            else:
                files.delete(self._folder)

    def forget(self) -> None:
        """Drop the checkouts and the refs that hold the base and the checkpoints. The branch stays."""
        self.remove()
        self._refs.forget()

    @cached_property
    def _main(self) -> Checkout:
        main = self._checkout(self.path.name)
        kept = split_z(os.fsdecode(self._kept_file.read_bytes())) if self._kept_file.is_file() else []
        self._keep(main, frozenset(kept))
        return main

    @cached_property
    def _borrowed(self) -> list[Provision]:
        return find_borrowed(self._repository.root, list_tree(self._repository, self.base_tree)) if self._borrow else []

    @cached_property
    def _provisions(self) -> dict[str, Provision]:
        borrowed = {each.path: each for each in self._borrowed}
        copies = find_copies(self._repository.root, self._copy)
        return borrowed | {each.path: each for each in copies if not files.root_of(each.path, borrowed)}

    def _require_setup(self) -> None:
        """A deleted checkout is written again, but what setup made in it comes back only with `open`."""
        if self._main.kept and not files.is_folder(self.path):
            raise FolderLost(self.path)

    def _keep(self, main: Checkout, kept: frozenset[str]) -> None:
        main.kept = kept
        main.provisions = {path: each for path, each in self._provisions.items() if not files.root_of(path, kept)}

    def _fill(self, checkout: Checkout, tree: str) -> None:
        made = {path: Provision(self.path, path) for path in self._main.kept}
        checkout.provisions = {**self._main.provisions, **made}
        checkout.restore(tree)

    def _checkout(self, name: str) -> Checkout:
        return Checkout(self._repository, self._folder / name, self._mirror, self._base, self.base_tree)

    def _pin(self, tree: str) -> bool:
        """Keep `tree`, and accept it for `settle`: its ref must exist before any file is rewritten."""
        if tree != self.base_tree:
            self._refs.pin(tree)
        return True

    def _take_main(self, tree: str) -> bool:
        with self._turn:
            if self._leased or not self._main.whole or self._main.settle(lambda found: found == tree) != tree:
                return False
            self._leased = tree
            return True

    def _take_scratch(self, tree: str) -> Checkout:
        with self._pool_lock:
            self._idle.sort(key=lambda checkout: checkout.tree == tree)
            return self._idle.pop() if self._idle else self._checkout(f"scratch-{next(self._numbers)}")
