"""The checks in order. One that depends on a failed one is left out."""

import re
from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.home import check_home
from mini_ork.config.document import unsilenced
from mini_ork.config.findings import FindingsError, Severity
from mini_ork.config.project import load_project
from mini_ork.context import RunContext
from mini_ork.dispatch.sandbox import choice as sandbox
from mini_ork.errors import MiniOrkError
from mini_ork.operations.doctor.diagnosis import Diagnosis, Status, failure
from mini_ork.operations.doctor.lanes import check_lanes
from mini_ork.operations.doctor.project import check_commands
from mini_ork.secrets import vault
from mini_ork.state.db import MEND, Store
from mini_ork.vcs.base import take_base
from mini_ork.vcs.git import git
from mini_ork.wording import first_few

# Check that state.db is whole.


def check_database(home: Path, path: Path) -> Diagnosis:
    if not path.exists():
        return Diagnosis("database", Status.OK, f"the first run will create {path}")
    try:
        damage = _damage(home, path)
    except MiniOrkError as error:
        return failure("database", error)
    if damage:
        return Diagnosis("database", Status.FAILED, f"{path} is damaged: {damage}", MEND)
    return Diagnosis("database", Status.OK, f"{path} is whole")


def _damage(home: Path, path: Path) -> str | None:
    if not path.stat().st_size and any(home.glob("runs/*")):  # SQLite would take it for a new database.
        return "it is empty, though there have been runs"
    with Store(path) as store, Store(path, in_memory=True) as fresh:
        report: str = store.execute("PRAGMA integrity_check(1)")[0][0]
        if report != "ok":
            return " ".join(report.split())
        missing = sorted(_names(fresh) - _names(store))
    return f"it lacks {first_few(missing, 5)}" if missing else None


def _names(store: Store) -> set[str]:
    return {name for (name,) in store.execute("SELECT name FROM sqlite_master")}


# The checks in order. One that depends on a failed one is left out.

_OLDEST_GIT = (2, 30)


def examine(home: Path, root: Path, choice: str, *, offline: bool) -> Iterator[Diagnosis]:
    redactor = vault.Redactor(home)
    if faults := list(_configuration(home)):  # Before the redactor, which needs to read the vault.
        yield from faults
        return
    yield Diagnosis("config", Status.OK, f"{home / 'config'} is valid")
    yield check_database(home, RunContext.from_env().db)
    for found in _checks(home, root, choice, offline):
        yield found._replace(detail=redactor.clean(found.detail), fix=redactor.clean(found.fix))


def _configuration(home: Path) -> Iterator[Diagnosis]:
    if not (home / "config").is_dir():
        yield Diagnosis("config", Status.FAILED, f"there is no {home / 'config'}", "run `mini-ork init`")
    errors = [finding for finding in unsilenced(check_home(home)) if finding.severity is Severity.ERROR]
    yield from (failure("config", FindingsError([finding])) for finding in errors)
    try:
        vault.read_private(home)
    except MiniOrkError as error:
        yield failure("vault", error)


def _checks(home: Path, root: Path, choice: str, offline: bool) -> Iterator[Diagnosis]:
    project, base, launch = load_project(home), None, None
    try:
        version = _git_version(root)
        base = take_base(root, home)
        yield Diagnosis("git", Status.OK, f"{version}, at {base.head[:10]} in {root}")
    except MiniOrkError as error:
        yield failure("git", error)
    try:
        yield _sandbox(choice)
        launch = sandbox.make_launcher(choice, project, home, root)
    except MiniOrkError as error:
        yield failure("sandbox", error)
    yield from check_lanes(home, None if offline else launch)
    if base and launch:
        yield from check_commands(root, base.commit, project, home, launch)


def _git_version(root: Path) -> str:
    version = git(root, "--version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        raise MiniOrkError(f"{version} is too old", "install git 2.30 or later")
    return version


def _sandbox(choice: str) -> Diagnosis:
    if choice == "none":
        return Diagnosis("sandbox", Status.NOTE, "none: commands run with all of your access")
    chosen = sandbox.choose(choice, fresh=True)
    if chosen.flaw:
        return Diagnosis("sandbox", Status.NOTE, f"{chosen.name} {chosen.flaw}, so `auto` does not take it")
    return Diagnosis("sandbox", Status.OK, chosen.name)
