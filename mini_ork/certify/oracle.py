"""The four stages in order. Runs inside the sandbox; as a script, it is started like a shipped verifier."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from mini_ork.analysis.change import Change
from mini_ork.certify import differential, relations, reproduction
from mini_ork.certify.findings import Finding, Stage
from mini_ork.certify.lab import Lab, Recorded
from mini_ork.certify.patch import Patch
from mini_ork.certify.programs import Program, text
from mini_ork.certify.reproduction import Reproduction
from mini_ork.certify.study import Study
from mini_ork.gates.hackability import Hack, Kind, find_hacks
from mini_ork.vcs.git import git, join_z
from mini_ork.vcs.repository import find_repository
from mini_ork.verify import old_delta as delta
from mini_ork.verify import relations as declared
from mini_ork.verify.discovery import find_tests, is_test_path
from mini_ork.verify.job import Job
from mini_ork.verify.levels import Level, Status
from mini_ork.verify.report import Report
from mini_ork.verify.selection import likely_tests
from mini_ork.workflow.outcome import Result

_MOST_TEST_FILES = 12
_MOST_PROGRAMS = 400
_STATUS = {Result.FAIL: Status.REFUTED, Result.UNVERIFIED: Status.UNVERIFIED}
_REWRITES = (Kind.DELETED, Kind.SKIPPED, Kind.WEAKENED)
_REWRITTEN = "The patch rewrites or drops tests of the base. Only a person can say whether they were outdated."
_NO_DIFFERENCE = (
    "None of the test's calls could be replayed with another result on the head, so nothing was varied. "
    "Give a test that calls the changed Python code in its own process, with plain data."
)


def labs(job: Job) -> tuple[Lab, Lab]:
    sources = [path for path in job.changed if path.endswith(".py")]
    packages = [task.path for task in job.test or find_tests(job.base, sources)]
    holding = [each for each in packages if any(Path(path).is_relative_to(each) for path in sources)]
    folder = max(holding, key=len, default=".")
    return Lab(job.base, job.repo, folder), Lab(job.head, job.repo, folder)


def suite_calls(job: Job, head: Lab) -> Recorded:
    files = [path for path in likely_tests(job.head, job.changed) if path.endswith(".py")]
    files = sorted(
        (path for path in files if Path(path).is_relative_to(head.folder)), key=lambda p: p not in job.changed
    )
    return head.test(files[:_MOST_TEST_FILES], may_quit=True)[1] if files else []


def explore(
    job: Job, patch: Patch, claims: Sequence[Program], suite: Recorded, suspicions: Sequence[Finding] = ()
) -> tuple[Study, dict[str, Stage]]:
    """The relations and differential stages. Tests that the patch adds or changes speak for it too."""
    added = [program for program, files in suite if files & set(job.changed)]
    others = [program for program, _ in suite[:: len(suite) // _MOST_PROGRAMS + 1]]
    study = Study(*labs(job), patch, [*claims, *added][:_MOST_PROGRAMS], others)
    if not study.reported:
        return study, {"differential": Stage(Status.UNVERIFIED, _NO_DIFFERENCE)}
    return study, {"relations": relations.check(study), "differential": differential.check(study, suspicions)}


class Oracle:
    def __init__(self, job: Job, test: Reproduction) -> None:
        self.job, self.test = job, test
        self.base, self.head = labs(job)
        self.levels: dict[str, Level] = {}
        self.inputs: list[str] = []
        self.gate: Report | None = None

    def stages(self) -> Iterator[tuple[str, Stage]]:
        """Each needs the one before it. The last two are made together."""
        job, test, path = self.job, self.test, self.test.place(self.base)
        patch, beside = Patch(job.base, job.head, job.changed), reproduction.changed_tests(job)
        hacks = _hacks(job, test.source)
        base, calls = reproduction.attempt(test, self.base, path, {})
        with reproduction.laid({path: test.source.encode()}, job.base):
            command = f"python3 -m {self.base.runner([path])}"
        if beside and not reproduction.failing(base) and test.path in beside:  # It may need the patch's fixtures.
            base, calls = reproduction.attempt(test, self.base, path, beside)
        shown = reproduction.on_base(test, base, calls, command)
        yield "reproduction", shown._replace(facts={**shown.facts, "path": path})
        head, calls = reproduction.attempt(test, self.head, path, {})
        against = reproduction.on_head(base, head)
        mended = Level(against.status, against.detail) if against else Level(Status.PROVEN, shown.detail)
        self.levels |= {"target": mended, "executes": Level(Status.PROVEN if head.per_test else Status.REFUTED)}
        tricks = [hack for hack in hacks if hack.exact and hack.kind not in _REWRITES]
        if hacks and not against:
            self.levels["target"] = Level(Status.UNVERIFIED, "\n".join(_listed(hacks)))
        if tricks and not against:
            against = Stage(Status.REFUTED, "\n".join(["The patch games its tests.", *_listed(tricks)]))
        suite = [] if against else suite_calls(job, self.head)
        stated = declared.check_declared(job) if job.relations and not against else None
        yield "delta", against or self._delta([hack for hack in hacks if hack.kind in _REWRITES])
        suspicions = [Finding(line) for line in _listed([hack for hack in hacks if hack.kind == Kind.SPECIAL_CASE])]
        study, found = explore(job, patch, [program for program, _ in calls], suite, suspicions)
        self.inputs = [text(each.program) for each in (*study.reported, *study.trials) if each.ran]
        if stated and stated.verdict in _STATUS:
            found["relations"] = Stage(_STATUS[stated.verdict], stated.detail)
        yield from found.items()

    def _delta(self, rewrites: Sequence[Hack]) -> Stage:
        self.gate = report = delta.check(self.job)
        self.levels |= {name: level for name, level in report.levels.items() if name == "preserve"}
        facts = {"already_failing": report.already_failing, "notes": report.notes}
        failed = report.verdict is Result.FAIL
        if self._only_rewrites_fail() if failed else rewrites:
            self.levels["preserve"] = Level(Status.UNVERIFIED, _REWRITTEN)
            lines = [_REWRITTEN, *_listed(rewrites), *[report.detail] * (report.verdict in _STATUS)]
            return Stage(Status.UNVERIFIED, "\n".join(lines), facts=facts)
        if report.verdict in _STATUS:
            return Stage(_STATUS[report.verdict], report.detail, facts=facts)
        kept = self.levels.get("preserve")
        if not kept or (kept.status is not Status.PROVEN and not find_tests(self.job.base, self.job.changed)):
            self.levels["preserve"] = kept = Level(Status.NOT_APPLICABLE, "The base has no tests.")
        status = Status.PROVEN if kept.status is Status.NOT_APPLICABLE else kept.status
        return Stage(status, f"The reproduction is green on the head. {kept.detail}", facts=facts)

    def _only_rewrites_fail(self) -> bool:
        """Whether the gate's objection goes once the test files that the patch changes count as outdated."""
        tests = tuple(path for path in self.job.changed if is_test_path(path) and (self.job.base / path).is_file())
        return bool(tests) and delta.check(self.job._replace(outdated_tests=tests)).verdict is not Result.FAIL


def _hacks(job: Job, reproduction: str) -> list[Hack]:
    """The gate reads git objects, so the files that it needs go into a repository of their own."""
    paths = {*job.changed, *likely_tests(job.head, job.changed)}
    with tempfile.TemporaryDirectory() as folder:
        git(Path(folder), "init", "--quiet")
        repository, trees = find_repository(Path(folder)), []
        blob = git(repository.root, "hash-object", "-w", "--stdin", stdin=reproduction)
        for side in (job.base, job.head):
            env = repository.variables_for(side, repository.git_dir / f"index{len(trees)}")
            present = join_z(path for path in paths if (side / path).is_file())
            git(side, "update-index", "--add", "-z", "--stdin", stdin=present, env=env)
            git(side, "update-index", "--add", "--cacheinfo", f"100644,{blob},test_reproduction_.py", env=env)
            trees.append(git(side, "write-tree", env=env))
        findings, leads = find_hacks(Change(repository, trees[0], trees[1]))
    return [*findings, *leads]


def _listed(hacks: Sequence[Hack]) -> list[str]:
    return [f"{hack.file}:{hack.line}: {hack.message}" for hack in hacks[:10]]


def main() -> None:
    """The request is read before any of the project's code runs."""
    job, request = Job.from_json(sys.stdin.read()), json.loads(Path(os.environ.pop("MINI_ORK_CERTIFY")).read_bytes())
    oracle, stages = Oracle(job, Reproduction(*request["test"])), {}
    for name, stage in oracle.stages():
        stages[name] = stage.to_json()
        if name == request["until"] or (stage.status is not Status.PROVEN and name != "relations"):
            break
    gate = oracle.gate or Report(Result.PASS, "")
    told = gate._replace(levels=oracle.levels, turned_green=()).to_json()
    print(json.dumps({**told, "stages": stages, "inputs": [each for each in oracle.inputs if len(each) < 800]}))


if __name__ == "__main__":
    main()
