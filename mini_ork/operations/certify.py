"""`mini-ork certify`: certify the change between two revisions in temporary checkouts, and write the certificate."""

from __future__ import annotations

import json
import math
import os
import re
import secrets
import shlex
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork import __version__
from mini_ork import certify as package
from mini_ork.analysis.change import Change
from mini_ork.certify.lab import GUEST
from mini_ork.certify.oracle import Oracle
from mini_ork.certify.reproduction import Reproduction
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import load_project
from mini_ork.config.text import normalise, read_text
from mini_ork.context import RunContext, git_root
from mini_ork.dispatch.lanes import load_lanes
from mini_ork.dispatch.ledger import Caps
from mini_ork.dispatch.sandbox.choice import make_launcher
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.folders import Folder, private_folder
from mini_ork.operations.run import plan_for
from mini_ork.process.command import base_environment
from mini_ork.runtime import Options, execute
from mini_ork.runtime.setup import set_up
from mini_ork.secrets.redaction import Redactor
from mini_ork.vcs.base import judge_settings
from mini_ork.vcs.objects import read_blob
from mini_ork.vcs.repository import Repository, find_repository
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify import levels
from mini_ork.verify.levels import LEVELS, Level, LevelStatus
from mini_ork.verify.sites import Sites
from mini_ork.verify.subject import Subject

STAGES = ("reproduction", "delta", "relations", "differential")
FILE = "certificate.json"
Certificate = dict[str, Any]
TRIES = 3
_NOT_RUN = {"status": LevelStatus.UNVERIFIED.value, "detail": "Not run.", "skipped": True}
_RECIPE = Path(package.__file__).with_name("reproduce")
_SHOWN = 24_000  # Characters of the base's source.
_BLOCK = re.compile(r"(?ms)^(`{3,})(?:py\w*)?[ \t]*\n(.*?)^\1[ \t]*$")


class Revisions(NamedTuple):
    base: str
    head: str


class CertifyRequest(NamedTuple):
    base: str
    head: str
    test: Path | Reproduction | None = None
    issue: str = ""
    seconds: float = 1800.0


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


def certify(request: CertifyRequest, options: Options) -> Certificate:
    repository, home = _repository(), RunContext.from_env().home
    revisions = Revisions(_commit(repository, request.base), _commit(repository, request.head))
    test = _given(request.test, repository, revisions) if isinstance(request.test, Path) else request.test
    with _bench(repository, home, revisions, request.seconds, options) as bench:
        written: dict[str, Any] = {}
        if test is None:
            author = Author(bench, request.issue, options._replace(home=home))
            test, answer = author.write()
            written = {"runs": author.runs, "cost_usd": author.cost}
        if not written or answer["stages"]["reproduction"]["status"] == "PROVEN":
            answer = bench.examine(test)
    return issue_certificate(home, revisions, test, answer, written)


def check_again(file: Path, seconds: float, options: Options) -> tuple[Certificate, str]:
    """A new certificate for the same commits and test, and the verdict that the old one gave."""
    revisions, test, verdict = read_certificate(file)
    return certify(CertifyRequest(*revisions, test, seconds=seconds), options), verdict


class Author:
    def __init__(self, bench: Bench, issue: str, options: Options) -> None:
        self.bench, self.issue, self.options = bench, issue, options
        self.runs: list[str] = []
        self.cost: float | None = 0.0

    def write(self) -> tuple[Reproduction, dict[str, Any]]:
        """The last test that was written, and how it did on the base. The model never learns of the head."""
        test, advice = Reproduction("", issue=self.issue), ""
        with tempfile.TemporaryDirectory(prefix="mini-ork-base-") as name:
            sources = self._export(base := Path(name).resolve())
            for _ in range(TRIES):
                reply, trouble = self._ask(f"# Reproduce: {self.issue}\n\n{sources}{advice}", base)
                if trouble:
                    return test, {"stages": {"reproduction": {"status": "UNVERIFIED", "detail": trouble}}}
                test = test._replace(source=max((code for _, code in _BLOCK.findall(reply)), key=len, default=reply))
                stage = (answer := self.bench.examine(test, "reproduction"))["stages"]["reproduction"]
                if stage["status"] == "PROVEN":
                    break
                advice = f"\n\n# Your last test\n\n```python\n{test.source}\n```\n\nIt was refused. {stage['detail']}"
        return test, answer

    def _export(self, folder: Path) -> str:
        """Copy the base's files without its history, which holds the patch. Returns those most like the issue."""
        workspace, change = self.bench.workspace, self.bench.subject.change
        workspace.restore(workspace.base_tree)
        paths = change.files(change.base)
        paths = [path for path in paths if (file := workspace.path / path).is_file() and not file.is_symlink()]
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(workspace.path / path, folder / path)
        return _excerpts(
            {p: (folder / p).read_text("utf-8", "replace") for p in paths if p.endswith(".py")},
            self.issue,
            change.is_test,
        )

    def _ask(self, task: str, base: Path) -> tuple[str, str]:
        """The reply, or why there is none."""
        assert self.options.home
        budget = max(self._cap() - (self.cost or 0), 0)
        # It does not learn, since a lesson could show it the very patch that it must not see.
        options = self.options._replace(cwd=base, recipe_dir=_RECIPE, budget=budget, learns=False)
        result = execute(plan_for(_RECIPE, self.options.home), Kickoff(task, task), options)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        self.runs.append(result.id)
        self.cost = None if self.cost is None or result.cost_usd is None else self.cost + result.cost_usd
        if result.nodes["reproducer"]["status"] != "succeeded":
            return "", f"No test was written: {result.cause['detail'] if result.cause else result.status}"
        return (result.folder / "reproduction.md").read_text("utf-8", "replace"), ""

    def _cap(self) -> float:
        """All the tries share one run's cap."""
        assert self.options.home
        cap = load_lanes(self.options.home).setting("budget", {}).get("run_usd", Caps().run)
        return self.options.budget if self.options.budget is not None else math.inf if cap == "none" else cap


def issue_certificate(
    home: Path, revisions: Revisions, test: Reproduction, answer: dict[str, Any], written: dict[str, Any]
) -> Certificate:
    name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"
    (folder := private_folder(home, "certificates").resolve() / name).mkdir(mode=0o700)
    stages = {name: answer["stages"].get(name, _NOT_RUN) for name in STAGES}
    verdict = _worst(stages, STAGES).status
    certificate = {
        "verdict": verdict.value,
        **revisions._asdict(),
        "stages": stages,
        "levels": levels.to_json(_levels(answer, stages, str(folder / FILE))),
        "certificate": str(folder / FILE),
        "check": f"mini-ork certify --check {shlex.quote(str(folder / FILE))}",
        "test": test._asdict(),
        "runs": [],
        "cost_usd": 0.0,
        **written,
        "version": __version__,
    }
    files = {
        "reproduction.py": test.source,
        "inputs.txt": "\n\n".join(answer.get("inputs", ())),
        "helpers.py": (GUEST / "mini_ork_helpers.py").read_text(encoding="utf-8"),
        "log.txt": answer.get("log", ""),
        FILE: json.dumps(certificate, indent=2),
    }
    clean = Redactor(home).clean
    for file, text in files.items():
        Folder(folder).write(file, clean(text).encode(errors="replace"))
    return dict(json.loads(clean(files[FILE])))


def read_certificate(file: Path) -> tuple[Revisions, Reproduction, str]:
    try:
        data = json.loads(read_text(file / FILE if file.is_dir() else file))
        found = Revisions(data["base"], data["head"]), Reproduction(**data["test"]), data["verdict"]
        path = Path(found[1].path)
        if (
            not all(isinstance(each, str) for each in (*found[0], *found[1]))
            or path.is_absolute()
            or ".." in path.parts
        ):
            raise ValueError
    except (ValueError, LookupError, TypeError):
        raise MiniOrkError(f"{file} is not a certificate", f"give a {FILE} that certify wrote") from None
    return found


def _worst(stages: dict[str, Any], names: tuple[str, ...]) -> Level:
    found = [Level(LevelStatus(stages[name]["status"]), stages[name]["detail"]) for name in names]
    return levels.merged({"contract": each} for each in found)["contract"]


def _levels(answer: dict[str, Any], stages: dict[str, Any], evidence: str) -> dict[str, Level]:
    found = {
        **dict.fromkeys(LEVELS, Level(LevelStatus.UNVERIFIED, "Not measured.")),
        **levels.from_json(answer.get("levels")),
        "applies": Level(LevelStatus.PROVEN, "Both revisions were checked out."),
        "contract": _worst(stages, STAGES[2:]),
    }
    return {name: level._replace(evidence=evidence) for name, level in found.items()}


def _excerpts(files: dict[str, str], issue: str, is_test: Callable[[str], bool]) -> str:
    words = set(re.findall(r"\w{3,}", issue.casefold()))

    def likeness(path: str) -> float:
        names = re.findall(r"(?:def|class) (\w+)", files[path].casefold()) + re.findall(r"\w+", path.casefold())
        return len(words.intersection(names)) + 0.5 * (not is_test(path))

    shown, room = [], _SHOWN
    for path in sorted(files, key=likeness, reverse=True):
        if room > 0 and files[path].strip():
            shown.append(f"## {path}\n\n````python\n{files[path][:room]}\n````")
            room -= len(files[path])
    return "\n\n".join(["# The project's code", *shown])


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
            return Reproduction(normalise(read_blob(repository.root, blob).decode(errors="surrogateescape")), path)
    if not file.exists():
        raise MiniOrkError(f"there is no file {file}, here or in either revision", "give a pytest or unittest file")
    return Reproduction(read_text(file), path)


@contextmanager
def _bench(repo: Repository, home: Path, revisions: Revisions, seconds: float, options: Options) -> Iterator[Bench]:
    project = load_project(judge_settings(repo, home, revisions.base))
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
