"""The paths and variables of a run, and the only ways to change its environment."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from mini_ork import resources

HOME_NAME = ".mini-ork"
Overrides = Mapping[str, str | None]
_overlay: ContextVar[Overrides] = ContextVar("mini_ork_environ", default=MappingProxyType({}))
_folder: ContextVar[Path | None] = ContextVar("mini_ork_folder", default=None)


def environ() -> dict[str, str]:
    """The process environment as the current run sees it."""
    return {name: value for name, value in {**os.environ, **_overlay.get()}.items() if value is not None}


def getenv(name: str) -> str | None:
    overlay = _overlay.get()
    return overlay[name] if name in overlay else os.environ.get(name)


def apply_env_overrides(overrides: Overrides) -> None:
    """Set variables until the current scope ends, or for the process outside any scope. None removes one."""
    if _overlay.get():
        _overlay.set({**_overlay.get(), **overrides})
    else:
        _export(overrides)


@contextmanager
def scoped_environ(overrides: Overrides, *, private: bool = False) -> Iterator[None]:
    """Set variables for this context alone. The main thread also exports them to os.environ, unless `private`."""
    exports = not private and threading.current_thread() is threading.main_thread()
    before = {name: os.environ.get(name) for name in overrides} if exports else {}
    token = _overlay.set({**_overlay.get(), **overrides})
    _export({name: overrides[name] for name in before})
    try:
        yield
    finally:
        _export(before)
        _overlay.reset(token)


def _export(overrides: Overrides) -> None:
    for name, value in overrides.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def current_folder() -> Path:
    """The folder that projects, homes and recipes are looked for from: the process's, unless `in_folder` names one."""
    return _folder.get() or Path.cwd()


@contextmanager
def in_folder(folder: Path) -> Iterator[None]:
    """Like a change of directory for this context alone, so that threads can work in different projects."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def git_root(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), None)


def find_home(start: Path) -> Path:
    """The nearest home from `start` up to the git root; without one, where a new one goes."""
    top = git_root(start) or start
    folders = (folder for folder in (start, *start.parents) if folder.is_relative_to(top))
    return next((folder / HOME_NAME for folder in folders if (folder / HOME_NAME).is_dir()), start / HOME_NAME)


@dataclass(frozen=True)
class RunContext:
    """Where mini-ork keeps things and which run is current, as the MINI_ORK_* variables give them."""

    root: Path
    home: Path
    db: Path
    run_id: str | None = None
    run_dir: Path | None = None
    recipe: str | None = None
    task_class: str | None = None

    @classmethod
    def from_env(cls, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> RunContext:
        given = {name: value for name, value in (environ() if env is None else env).items() if value}
        here = cwd or current_folder()

        def path(name: str) -> Path | None:
            return (here / given[name]).resolve() if name in given else None

        home = path("MINI_ORK_HOME") or find_home(here)
        run_id = given.get("MINI_ORK_RUN_ID")
        return cls(
            root=path("MINI_ORK_ROOT") or resources.ROOT,
            home=home,
            db=path("MINI_ORK_DB") or home / "state.db",
            run_id=run_id,
            run_dir=path("MINI_ORK_RUN_DIR") or (home / "runs" / run_id if run_id else None),
            recipe=given.get("MINI_ORK_RECIPE"),
            task_class=given.get("MINI_ORK_TASK_CLASS"),
        )

    def as_env(self) -> dict[str, str]:
        return {f"MINI_ORK_{name.upper()}": str(value) for name, value in vars(self).items() if value is not None}
