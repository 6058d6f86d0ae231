"""Where a run's nodes work: a git worktree if the recipe edits, else the project itself, to read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.verify.environment import GUEST, redirecting

if TYPE_CHECKING:
    from mini_ork.vcs.checkout import Checkout
    from mini_ork.vcs.workspace import Workspace


class RunWorkspace:
    """The workspace of a recipe that edits nothing: the project itself, with no trees and no diff."""

    tree = base_tree = ""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def borrowed(self) -> tuple[Path, ...]:
        """The folders that a command must be able to read besides its checkout. Ask once that checkout is leased."""
        return ()

    def environment(self, env: Mapping[str, str], checkout: Path) -> dict[str, str]:
        """`env`, and what makes Python import the code of that checkout wherever an editable install points."""
        return dict(env)

    def caches(self, checkout: Path) -> dict[str, Path]:
        """The build caches of a model's commands in that checkout, by the variable that names each."""
        return {}

    def reset(self) -> None:
        """Undo whatever was written since the last checkpoint."""

    def checkpoint(self) -> None:
        """Make the files as they are now the run's work."""

    def diff(self) -> bytes:
        return b""

    def changed(self) -> list[str]:
        return []

    @contextmanager
    def lease(self) -> Iterator[Path]:
        """A checkout of the work whose edits are discarded."""
        yield self.path


class WorktreeWorkspace(RunWorkspace):
    """The workspace of a recipe that edits: a git worktree, and the tree of its last checkpoint."""

    def __init__(self, worktree: Workspace, tree: str) -> None:
        super().__init__(worktree.path)
        self.worktree = worktree
        self.tree = tree
        self.base_tree = worktree.base_tree
        self._changed_in = lru_cache(maxsize=1)(worktree.changed)  # Every gate and verifier asks.

    @property
    def borrowed(self) -> tuple[Path, ...]:
        return (*self.worktree.borrowed, *self.worktree.git_folders, GUEST)

    def environment(self, env: Mapping[str, str], checkout: Path) -> dict[str, str]:
        packages = self.worktree.packages
        return redirecting({**env, **(packages.variables if packages else {})}, checkout, self.worktree.origins)

    def caches(self, checkout: Path) -> dict[str, Path]:
        """Go builds outside the checkout, its standard library too. No verifier reads this copy of the base's cache."""
        from mini_ork.verify.dependencies.build_products import BuildCaches

        if not self._has_go:
            return {}
        folder = checkout.with_suffix(".go-cache")
        if not folder.exists():
            BuildCaches(self.worktree.repository.common_dir, self.worktree.began).provide("go", folder, to_base=False)
        return {"GOCACHE": folder}

    @cached_property
    def _has_go(self) -> bool:
        from mini_ork.vcs.repository import list_tree

        return any(f"/{path}".endswith("/go.mod") for path in list_tree(self.worktree.repository, self.base_tree).files)

    def reset(self) -> None:
        self.worktree.restore(self.tree)

    def checkpoint(self) -> None:
        self.tree = self.worktree.checkpoint()

    def diff(self) -> bytes:
        return self.worktree.diff(self.tree)

    def changed(self) -> list[str]:
        return list(self._changed_in(self.tree))

    @contextmanager
    def lease(self) -> Iterator[Path]:
        with self.worktree.lease(self.tree) as path:
            yield path


class ScratchWorkspace(WorktreeWorkspace):
    """A separate checkout for a speculative copy. `pin` protects each of its trees from garbage collection."""

    def __init__(self, worktree: Workspace, checkout: Checkout, pin: Callable[[str], bool]) -> None:
        super().__init__(worktree, checkout.tree)
        self.path = checkout.path
        self._checkout = checkout
        self._pin = pin

    def reset(self) -> None:
        self._pin(self.tree)
        self._checkout.restore(self.tree)

    def checkpoint(self) -> None:
        self.tree = self._checkout.settle(self._pin)
