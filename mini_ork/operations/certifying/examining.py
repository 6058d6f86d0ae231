"""Certify the change between two revisions, in checkouts that are thrown away."""

from __future__ import annotations

import secrets
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.certify.lab import GUEST
from mini_ork.certify.oracle import Oracle
from mini_ork.certify.reproduction import Reproduction
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import load_project
from mini_ork.config.text import normalise, read_text
from mini_ork.context import RunContext, git_root
from mini_ork.dispatch.process import base_environment
from mini_ork.dispatch.sandbox import make_launcher
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.operations.certifying.record import Certificate, Revisions, issue_certificate, read_certificate
from mini_ork.runtime.options import Options
from mini_ork.runtime.setting_up import set_up
from mini_ork.vcs.git import git
from mini_ork.vcs.repository import Repository, find_repository
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.sites import Sites
from mini_ork.verify.subject import Subject


class Request(NamedTuple):
    base: str
    head: str
    test: Path | Reproduction | None = None
    issue: str = ""
    seconds: float = 1800.0


def certify(request: Request, options: Options) -> Certificate:
    repository, home = _repository(), RunContext.from_env().home
    revisions = Revisions(_commit(repository, request.base), _commit(repository, request.head))
    test = _given(request.test, repository, revisions) if isinstance(request.test, Path) else request.test
    with _bench(repository, home, revisions, request.seconds, options) as bench:
        written: dict[str, Any] = {}
        if test is None:
            from mini_ork.operations.certifying.issue import Author

            author = Author(bench, request.issue, options._replace(home=home))
            test, answer = author.write()
            written = {"runs": author.runs, "cost_usd": author.cost}
        if not written or answer["stages"]["reproduction"]["status"] == "PROVEN":
            answer = bench.examine(test)
    return issue_certificate(home, revisions, test, answer, written)


def check_again(file: Path, seconds: float, options: Options) -> tuple[Certificate, str]:
    """A new certificate for the same commits and test, and the verdict that the old one gave."""
    revisions, test, verdict = read_certificate(file)
    return certify(Request(*revisions, test, seconds=seconds), options), verdict


def _repository() -> Repository:
    if git_root(Path.cwd()) is None:
        raise MiniOrkError(f"{Path.cwd()} is not in a git repository", "run certify in the project's checkout")
    return find_repository(Path.cwd())


def _commit(repository: Repository, revision: str) -> str:
    named = "" if revision.startswith(("-", "^")) else repository.resolve(revision)
    if not (commit := named and repository.resolve(f"{named}^{{commit}}")):
        raise MiniOrkError(
            f'"{revision}" is no commit of {repository.root}', "give a branch, tag or id; fetch it first"
        )
    return commit


def _given(file: Path, repository: Repository, revisions: Revisions) -> Reproduction:
    """A file on disk, or else one that the head or the base holds."""
    real = file.resolve()
    path = real.relative_to(repository.root).as_posix() if real.is_relative_to(repository.root) else ""
    for commit in revisions[::-1] if path and not file.exists() else ():
        if blob := repository.resolve(f"{commit}:{path}"):
            return Reproduction(normalise(git(repository.root, "cat-file", "blob", blob)) + "\n", path)
    if not file.exists():
        raise MiniOrkError(f"there is no file {file}, here or in either revision", "give a pytest or unittest file")
    return Reproduction(read_text(file), path)


class Bench(NamedTuple):
    workspace: Workspace
    subject: Subject
    seconds: float

    def examine(self, test: Reproduction, until: str = "") -> dict[str, Any]:
        """The oracle's answer, up to the stage `until`."""
        sites = self.subject.sites
        sites.cancel = threading.Event()
        timer = threading.Timer(self.seconds, sites.cancel.set)
        timer.start()
        try:
            answer = Oracle(self.subject, test).answer(until)
        except Cancelled:
            if not sites.cancel.is_set():
                raise
            stopped = {"status": "UNVERIFIED", "detail": f"It timed out after {self.seconds:.0f} s."}
            answer = {"stages": {"reproduction": stopped}}
        finally:
            timer.cancel()
        return {**answer, "log": "\n".join(sites.log)}


@contextmanager
def _bench(repo: Repository, home: Path, revisions: Revisions, seconds: float, options: Options) -> Iterator[Bench]:
    project = load_project(home)
    launch = make_launcher(options.sandbox or "auto", project, home, repo.root)
    with tempfile.TemporaryDirectory(prefix="mini-ork-certify-") as name:
        folder, run_id = Path(name).resolve(), f"certify-{secrets.token_hex(4)}"
        workspace = Workspace(repo.root, folder / "worktree", run_id, revisions.base, project.copy, not project.setup)
        change = Change(repo, workspace.base_tree, repo.resolve(f"{revisions.head}^{{tree}}"), project.test_paths)
        if not change.paths:
            raise MiniOrkError("the base and the head have the same files", "commit the fix, and name it with --head")
        try:
            if project.setup:
                set_up(project, workspace, home, launch)
            workspace.open()
            sites = Sites(workspace, project, home, base_environment(project.env), launch, readable=[GUEST])
            yield Bench(workspace, Subject(change, sites, project, Kickoff("", "")), seconds)
        finally:
            workspace.forget()
