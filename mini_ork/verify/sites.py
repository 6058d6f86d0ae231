"""Where a verifier's commands run: checkouts that equal a fresh clone of a tree, with that tree's dependencies."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from inspect import unwrap
from pathlib import Path
from typing import NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.config.project import Project
from mini_ork.context import getenv
from mini_ork.errors import MiniOrkError
from mini_ork.process.command import Command, Launcher, run_unconfined, shell
from mini_ork.vcs import files
from mini_ork.vcs.checkout import Checkout
from mini_ork.vcs.repository import list_tree
from mini_ork.vcs.status import modified_files
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.dependencies import build_products, supply_for
from mini_ork.verify.dependencies.installer import Installer, Supply
from mini_ork.verify.environment import GUEST, OFFLINE, keeping_guest, plain, project_environment
from mini_ork.verify.report import CANNOT_START
from mini_ork.workflow.parameters import VARIABLE_PREFIX

LONGEST_SECONDS = 3600.0
_LACKING = re.compile(
    r"No module named [\w'.]+|Cannot find (?:module|package) '[^']+'|(?<!\S)\S+: (?:command )?not found"
    r"|Failed to spawn: \S+"
    r"|No rule to make target \S+|Missing script: \S+|could not determine executable|unrecognized arguments: \S+"
    r"|no matching package named \S+|failed to (?:download|initialize build cache)|missing go\.sum entry"
)
IMAGE_VARIABLE = "MINI_ORK_IMAGE"  # Names the image of a machine that is made anew for each job.
_BESIDE_PROGRAMS = ("lib/python*/*-packages", "lib/node_modules")


class Ran(NamedTuple):
    """How a command in a site ended."""

    code: int
    output: str  # Both streams, without colours or the checkout's path.
    seconds: float = 0.0
    timed_out: bool = False

    def lacks(self) -> set[str]:
        """Signs that a tool or a dependency is not installed."""
        if self.code in CANNOT_START:
            return {"cannot start"}
        return set(_LACKING.findall(self.output)) if self.code else set()


class Sites:
    """The checkouts of one verifier. `env` is what its commands start from, and `readable` what else they may read.

    If the project has a `setup`, the workspace has been through `set_up`. `home` names the project's storage.
    """

    def __init__(
        self,
        workspace: Workspace,
        project: Project,
        home: Path,
        env: Mapping[str, str],
        launch: Launcher = run_unconfined,
        cancel: threading.Event | None = None,
        readable: Iterable[Path] = (),
    ) -> None:
        self.workspace, self.project, self.home = workspace, project, home
        self.env = {**env, **(workspace.packages.variables if workspace.packages else {})}
        self.launch, self.cancel, self.readable = launch, cancel, tuple(readable)
        self.shows_history = True  # Whether git can read the repository's commits in the checkouts.
        self.log: list[str] = []  # Each command, with its output.
        self._supplies: dict[str, Supply] = {}
        self.caches = build_products.BuildCaches(workspace.repository.common_dir, workspace.began)

    @contextmanager
    def at(self, tree: str) -> Iterator["Site"]:
        """Raises MiniOrkError if the tree's submodules, dependencies or build products cannot be had."""
        supply = self._supply(tree)
        usual = {path: each for path, each in self.workspace.provisions.items() if path not in supply.withdrawn}
        provisions = usual | {each.path: each for each in supply.provisions}
        with self.workspace.scratch(tree, provisions) as checkout:
            self._require_submodules(checkout)
            site = Site(self, checkout, supply)
            try:
                self._rebuild(site)
                yield site
            finally:
                site.close()

    @property
    def _installed_tree(self) -> str:
        """The tree whose manifests the installed dependencies follow."""
        return self.workspace.installed_tree or self.workspace.base_tree

    def _supply(self, tree: str) -> Supply:
        if tree not in self._supplies:
            workspace = self.workspace
            differing = self._differing(tree, self._installed_tree)
            if not workspace.installed_tree:
                differing |= self._base_against_users_checkout
            installer = Installer(workspace, tree, self.home, self.env, self.launch, self.cancel, self.log)
            self._supplies[tree] = supply_for(installer, differing)
        return self._supplies[tree]

    def _differing(self, tree: str, other: str) -> set[str]:
        return set() if tree == other else set(self.workspace.changed(tree, other))

    @cached_property
    def _base_against_users_checkout(self) -> set[str]:
        return self._against_users_checkout(self.workspace.base_tree)

    def _against_users_checkout(self, tree: str) -> set[str]:
        return set(modified_files(self.workspace.repository, tree))

    def _require_submodules(self, checkout: Checkout) -> None:
        for path, commit in checkout.filled.missing:
            fetched_by_setup = any(each.startswith(f"{path}/") for each in checkout.provisions)
            moved = self._differing(checkout.tree, self._installed_tree)
            if not fetched_by_setup or files.root_of(path, moved):
                fix = "run `git submodule update --init --recursive` on a commit that names it"
                raise MiniOrkError(f"the submodule {path} is not here at its commit {commit[:12]}", fix)

    def _rebuild(self, site: "Site") -> None:
        """Make again whatever was built from other sources than the site's."""
        workspace, root = self.workspace, self.workspace.repository.root
        made: list[str] = []
        stale: list[str] = []
        for origin, paths in self._products.items():
            is_copy = origin == root
            differing = (
                self._against_users_checkout(site.tree) if is_copy else self._differing(site.tree, self._installed_tree)
            )
            change = Change(workspace.repository, workspace.base_tree, site.tree)
            sources = [path for path in differing if not change.is_test(path)]
            stale += build_products.outdated(paths, origin, sources)
            made += paths if not is_copy and build_products.has_sources(sources) else []
        if stale or made:
            build_products.rebuild(site.path, site.build, self.project.setup, made, stale)

    @cached_property
    def _products(self) -> dict[Path, list[str]]:
        """The copied files, by the checkout that they come from."""
        found: dict[Path, list[str]] = {}
        submodules = list_tree(self.workspace.repository, self.workspace.base_tree).submodules
        for provision in self.workspace.provisions.values():
            if not provision.linked and not files.root_of(provision.path, submodules):
                for path in build_products.files_of(provision):
                    found.setdefault(provision.origin, []).append(path)
        return found

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the tools, installed packages, variables, grants or copied files of the base do."""
        of_the_run = ("MINI_ORK_", "ARTIFACT_PATH")
        variables = {
            name: value
            for name, value in self.env.items()
            if name.startswith(VARIABLE_PREFIX) or not name.startswith(of_the_run)
        }
        image = getenv(IMAGE_VARIABLE)
        stamps = sorted(
            {
                (str(path), _stamp(path, image))
                for path in self._installed()
                if os.access(path, os.R_OK if image else os.F_OK)
            }
        )
        facts = [variables, self.project.sandbox, self.project.setup, unwrap(self.launch) is run_unconfined, stamps]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    def _installed(self) -> Iterator[Path]:
        """The files and folders whose change time moves when something is installed."""
        for folder in map(Path, self.env.get("PATH", os.defpath).split(os.pathsep)):
            yield folder
            yield from (path for pattern in _BESIDE_PROGRAMS for path in folder.parent.glob(pattern))
        for provision in self.workspace.provisions.values():
            source = provision.origin / provision.path
            if source.name == files.NODE_MODULES:
                yield from (path for pattern in ("[!.]*", "@*/*") for path in source.glob(pattern))
            elif provision.linked:
                yield from source.glob(_BESIDE_PROGRAMS[0])
            else:
                yield source


class Site:
    """A checkout in which a project's commands run confined, on that checkout's code."""

    def __init__(self, sites: Sites, checkout: Checkout, supply: Supply) -> None:
        self.path, self.tree = checkout.path, checkout.tree
        self._sites, self._supply = sites, supply
        supplied = (each.origin / each.path for each in supply.provisions)
        workspace = sites.workspace
        history = workspace.git_folders if sites.shows_history else ()
        self._readable = (*workspace.borrowed, *history, *supplied, *supply.readable, *sites.readable)
        self._is_base = self.tree == sites.workspace.base_tree
        self._cache_folder = checkout.path.with_suffix(".cache")
        self._caches: dict[str, Path] = {}
        self._environments: dict[str, dict[str, str]] = {}
        self.environment(".")  # Before any code can have changed the checkout.

    def run(
        self,
        line: str,
        folder: str = ".",
        *,
        env: Mapping[str, str] | None = None,
        limit: float | None = None,
        writable: Iterable[Path] = (),
        readable: Iterable[Path] = (),
        alive: Callable[[], bool] | None = None,
    ) -> Ran:
        """Run a line of bash. It can write to the checkout, to its caches and to `writable`."""
        sites, cwd = self._sites, self.path / folder
        if not cwd.is_dir() or not cwd.resolve().is_relative_to(self.path):
            return Ran(CANNOT_START[-1], f"There is no folder {folder}.")
        command = self.command(line, folder)
        command = command._replace(
            env={**command.env, **(env or {})},
            timeout=limit or LONGEST_SECONDS,
            readable=(*command.readable, *readable),
            writable=(*command.writable, *writable),
            alive=alive,
        )
        done = sites.launch(command)
        output = self.plain(done.stdout + done.stderr)
        sites.log.append(f"$ {line}\n(in {folder} of tree {self.tree[:12]}, exit {done.code})\n{output}")
        return Ran(done.code, output, done.seconds, done.timed_out)

    def build(self, line: str, folder: str) -> None:
        """Run a step of `setup`. Raises MiniOrkError if it fails."""
        ran = self.run(line, folder)
        if ran.code:
            message = f"`setup` cannot build the changed sources without the network:\n{ran.output[-1500:]}"
            raise MiniOrkError(message, build_products.REBUILD_FIX)

    def command(self, line: str, folder: str = ".") -> Command:
        """The line with what every command here may reach."""
        sites = self._sites
        return Command(
            shell(f"exec 2>&1\n{keeping_guest(line)}"),
            (self.path / folder).resolve(),
            self.environment(folder),
            LONGEST_SECONDS,
            cancel=sites.cancel,
            readable=(*self._readable, GUEST),
            writable=(self.path, *self._caches.values()),
        )

    def environment(self, folder: str = ".") -> dict[str, str]:
        """The variables that a line sees in that folder."""
        if folder not in self._environments:
            sites = self._sites
            found = project_environment(
                {**sites.env, **self._supply.variables}, self.path, folder, sites.workspace.origins
            )
            if not sites.project.sandbox.network:
                found = OFFLINE | found
            self._environments[folder] = found
        return dict(self._environments[folder])

    def plain(self, text: str) -> str:
        return plain(text, self.path)

    def cache(self, name: str) -> Path:
        """A folder for a build cache, which every later command may write. It starts as the base left it."""
        if name not in self._caches:
            if not self._caches:
                files.delete(self._cache_folder)
                self._cache_folder.mkdir()
            self._sites.caches.provide(name, self._cache_folder / name, self._is_base)
            self._caches[name] = self._cache_folder / name
        return self._caches[name]

    def close(self) -> None:
        if self._is_base:
            for name, folder in self._caches.items():
                self._sites.caches.keep(name, folder)
        files.delete(self._cache_folder)


def _stamp(path: Path, image: str | None) -> str:
    """On a machine made from an image, times differ in every job. Names, which hold packages' versions, do not."""
    if not image:
        return str(path.stat().st_ctime_ns)
    if path.is_dir():
        return json.dumps([image, sorted(each.name for each in path.iterdir() if not files.is_cache(each.name))])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
