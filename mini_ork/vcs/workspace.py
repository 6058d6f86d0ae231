"""A run's checkouts: the main one, where the work is done, and a pool of scratch ones."""

import itertools
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.vcs import files
from mini_ork.vcs.branches import Refs
from mini_ork.vcs.checkout import Checkout
from mini_ork.vcs.git import git
from mini_ork.vcs.installation import BORROWED, Installation, PackageCache, load_installation
from mini_ork.vcs.mirror import Mirror, git_dir_of
from mini_ork.vcs.provision import Provision, find_borrowed, find_copies, find_version_files, made_in
from mini_ork.vcs.repository import find_repository, list_tree
from mini_ork.vcs.trees import binary_patch, changed_paths

_LARGE = 5000  # Files. Fewer are deleted too quickly to be worth a process.


class Workspace:
    """Safe to use from several threads, and from one process at a time. `base` is a full commit id.

    The checkouts get the user's own dependency folders if `borrow` is true, and otherwise those of an installation.
    """

    def __init__(
        self, repo: Path, folder: Path, run_id: str, base: str, copy: tuple[str, ...] = (), borrow: bool = True
    ) -> None:
        self.repository = find_repository(repo)
        self._folder, self.base, self._copy, self._borrow = folder.resolve(), base, copy, borrow
        self._refs = Refs(self.repository, run_id, base)
        self._mirror = Mirror(self.repository)
        self._main_lock = threading.Condition()  # guards the main checkout and `_leased`
        self._leased: str | None = None
        self._pool_lock = threading.Lock()
        self._idle: list[Checkout] = []
        self._removed = False
        self._numbers = itertools.count(1)
        self.path = self._folder / "main"
        self.branch = self._refs.branch
        self.packages: PackageCache | None = None
        self.installed_tree = ""  # The tree that `setup` ran on, if it did.
        self.began = time.time()  # Every file of a checkout that it gives out is younger.

    @cached_property
    def base_tree(self) -> str:
        if not (tree := self.repository.resolve(f"{self.base}^{{tree}}")):
            raise MiniOrkError(f"the run's base {self.base} is not in {self.repository.root}", "start a new run")
        return tree

    @property
    def borrowed(self) -> tuple[Path, ...]:
        """The dependency folders that the checkouts link to, and the packages that setup downloaded."""
        linked = (each.origin / each.path for each in self.provisions.values() if each.linked)
        return (*linked, *(self.packages.downloads if self.packages else ()))

    @cached_property
    def origins(self) -> tuple[Path, ...]:
        """The other checkouts that an editable install among the dependencies may point into."""
        listing = git(self.repository.root, "worktree", "list", "--porcelain").split("\n")
        worktrees = [Path(line.removeprefix("worktree ")) for line in listing if line.startswith("worktree ")]
        linked = [each for each in self.provisions.values() if each.linked]
        found = (self.repository.root, *worktrees, *(each.origin for each in linked), *map(made_in, linked))
        return tuple(dict.fromkeys(path.resolve() for path in found if path))

    @property
    def git_folders(self) -> tuple[Path, ...]:
        """What git must be able to read in the checkouts that exist now: their mirrors, and the user's objects."""
        return (*sorted(self._folder.glob(git_dir_of(Path("*")).name)), *self._mirror.object_folders)

    @property
    def whole(self) -> bool:
        """Whether the main checkout can be read. If so, `checkpoint` before `open` saves edits made by hand."""
        return self._main.whole

    def keep_base(self) -> None:
        """Hold the base with a ref, as `open` does. A run whose setup fails needs that to be resumed."""
        self._refs.open()

    def open(self, tree: str | None = None) -> None:
        with self._main_lock, files.explained(self._folder):
            tree = tree or self.base_tree
            self.keep_base()
            self.restore(tree)

    def snapshot(self) -> str:
        """The tree of the main checkout's files now."""
        with self._main_lock:
            return self._leased or self._main.snapshot()

    def checkpoint(self) -> str:
        """Take a snapshot, keep it with a ref, and clear the checkout of whatever the snapshot leaves out."""
        with self._main_lock:
            return self._leased or self._main.settle(self._pin)

    def restore(self, tree: str) -> None:
        """Make the main checkout hold `tree`. Waits while it is leased at another tree."""
        with self._main_lock:
            self._main_lock.wait_for(lambda: self._leased in (None, tree))
            if not self._leased:
                self._pin(tree)
                self._main.restore(tree)

    def use(self, installation: Installation, packages: PackageCache | None = None, tree: str = "") -> None:
        """Before `open`: give every checkout what was installed. That is remembered, so no snapshot takes it."""
        with self._main_lock, files.explained(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            installation.save(self._folder)
            self.packages, self.installed_tree = packages, tree or self.base_tree
            for cached in ("_main", "provisions", "origins"):
                vars(self).pop(cached, None)

    def hold(self, installation: Installation) -> None:
        """Keep a further installation from being dropped while these checkouts exist."""
        folder = self._folder / BORROWED / installation.root.parent.name
        with self._main_lock, files.explained(folder):
            folder.mkdir(parents=True, exist_ok=True)
            installation.save(folder)

    def diff(self, tree: str, base: str | None = None) -> bytes:
        return binary_patch(self.repository, base or self.base, tree)

    def changed(self, tree: str, base: str | None = None) -> list[str]:
        return changed_paths(self.repository, base or self.base, tree)

    @contextmanager
    def lease(self, tree: str) -> Iterator[Path]:
        """A checkout of `tree` whose changes are thrown away: the main one if it is free, else one from the pool."""
        if not self._take_main(tree):
            with self.scratch(tree) as checkout:
                yield checkout.path
            return
        try:
            yield self.path
        finally:
            with self._main_lock:
                self._leased = None
                self._main_lock.notify_all()
                self._main.restore(tree)

    @contextmanager
    def scratch(self, tree: str, provisions: Mapping[str, Provision] | None = None) -> Iterator[Checkout]:
        """A checkout of `tree` from the pool."""
        checkout = self._take_scratch(tree)
        try:
            checkout.provisions = self.provisions if provisions is None else provisions
            checkout.restore(tree)
            yield checkout
        finally:
            with self._pool_lock:
                self._idle.append(checkout)

    def commit(self, tree: str, message: str) -> str:
        with self._main_lock:
            return self._refs.commit(tree, message)

    def warm_up(self) -> None:
        """Make a scratch checkout of the base before anyone needs it. Whoever then asks for one waits for this."""
        with self._pool_lock, suppress(MiniOrkError):  # It is tried again, and reported, when it is needed.
            if not self._removed and not self._idle:
                checkout = self._checkout(f"scratch-{next(self._numbers)}")
                self._idle.append(checkout)
                checkout.restore(self.base_tree)

    def remove(self, trash: Path | None = None) -> None:
        """Drop the checkouts, large ones by way of `trash`. The branch, the base and the checkpoints stay."""
        with self._main_lock, self._pool_lock, files.explained(self._folder):
            for record in self._folder.glob("*.tree"):  # first, so that no remnant looks whole
                record.unlink(missing_ok=True)
            self._removed = True
            if trash and self._folder.is_dir() and len(list_tree(self.repository, self.base_tree).files) > _LARGE:
                files.delete_later(self._folder, trash)
            else:
                files.delete(self._folder)

    def forget(self) -> None:
        """Drop the checkouts and the refs that hold the base and the checkpoints. The branch stays."""
        self.remove()
        self._refs.forget()

    @cached_property
    def _main(self) -> Checkout:
        return self._checkout(self.path.name)

    @cached_property
    def provisions(self) -> dict[str, Provision]:
        """The ignored files that a checkout is given, by path."""
        root = self.repository.root
        if self._borrow:
            listing = list_tree(self.repository, self.base_tree)
            dependencies = [*find_borrowed(root, listing), *find_version_files(root, listing)]
        else:
            installation = load_installation(self._folder)
            dependencies = installation.provisions if installation else []
        by_path = {each.path: each for each in dependencies}
        copies = find_copies(root, self._copy)
        return by_path | {each.path: each for each in copies if not files.root_of(each.path, by_path)}

    def _checkout(self, name: str) -> Checkout:
        checkout = Checkout(self.repository, self._folder / name, self._mirror, self.base, self.base_tree)
        checkout.provisions = self.provisions
        return checkout

    def _pin(self, tree: str) -> bool:
        """Keep `tree`, and accept it for `settle`: its ref must exist before any file is rewritten."""
        if tree != self.base_tree:
            self._refs.pin(tree)
        return True

    def _take_main(self, tree: str) -> bool:
        with self._main_lock:
            if self._leased or not self._main.whole or self._main.settle(lambda found: found == tree) != tree:
                return False
            self._leased = tree
            return True

    def _take_scratch(self, tree: str) -> Checkout:
        with self._pool_lock:
            self._idle.sort(key=lambda checkout: checkout.tree == tree)
            return self._idle.pop() if self._idle else self._checkout(f"scratch-{next(self._numbers)}")
