"""The four stages in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mini_ork.analysis.change import Change
from mini_ork.analysis.tests import likely_tests
from mini_ork.certify import differential, relations, reproduction
from mini_ork.certify.findings import OracleFinding, Stage
from mini_ork.certify.lab import Lab, Recorded
from mini_ork.certify.patch import Patch
from mini_ork.certify.programs import Program, text
from mini_ork.certify.reproduction import Reproduction
from mini_ork.certify.study import Study
from mini_ork.config.project import Task
from mini_ork.gates.hackability import find_hacks
from mini_ork.gates.hackability.findings import Hack, HackKind
from mini_ork.verify import levels
from mini_ork.verify.checks import relations as declared
from mini_ork.verify.delta.judge import check_change
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.runners.discovery import find_tests
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Result

_MOST_TEST_FILES = 12
_MOST_PROGRAMS = 400
_STATUS = {Result.FAIL: LevelStatus.REFUTED, Result.UNVERIFIED: LevelStatus.UNVERIFIED}
_REWRITES = (HackKind.DELETED, HackKind.SKIPPED, HackKind.WEAKENED)
_REWRITTEN = "The patch rewrites or drops tests of the base. Only a person can say whether they were outdated."
_NO_DIFFERENCE = (
    "None of the test's calls could be replayed with another result on the head, so nothing was varied. "
    "Give a test that calls the changed Python code in its own process, with plain data."
)


def _test_tasks(subject: Subject, paths: Sequence[str]) -> Sequence[Task]:
    change = subject.change
    return subject.project.test or find_tests(TreeFiles.of(change, change.base), paths, change.is_test)


def labs(subject: Subject) -> tuple[Lab, Lab]:
    sources = [path for path in subject.change.paths if path.endswith(".py")]
    packages = [task.path for task in _test_tasks(subject, sources)]
    holding = [each for each in packages if any(Path(path).is_relative_to(each) for path in sources)]
    folder = max(holding, key=len, default=".")
    return Lab(subject, subject.change.base, folder), Lab(subject, subject.change.head, folder)


def suite_calls(change: Change, head: Lab) -> Recorded:
    inside = (path for path in change.files(change.head) if Path(path).is_relative_to(head.folder))
    tests = [path for path in inside if path.endswith(".py") and change.is_test(path)]
    named = [path for path in tests if "test" in Path(path).stem.replace("conftest", "")]
    files = sorted(likely_tests(change, named), key=lambda path: path not in change.paths)
    return head.test(files[:_MOST_TEST_FILES], may_quit=True)[1] if files else []


def explore(
    subject: Subject, claims: Sequence[Program], suite: Recorded, suspicions: Sequence[OracleFinding] = ()
) -> tuple[Study, dict[str, Stage]]:
    """The relations and differential stages. Tests that the patch adds or changes speak for it too."""
    added = [program for program, files in suite if files & set(subject.change.paths)]
    others = [program for program, _ in suite[:: len(suite) // _MOST_PROGRAMS + 1]]
    study = Study(*labs(subject), Patch(subject.change), [*claims, *added][:_MOST_PROGRAMS], others)
    if not study.reported:
        return study, {"differential": Stage(LevelStatus.UNVERIFIED, _NO_DIFFERENCE)}
    return study, {"relations": relations.check(study), "differential": differential.check(study, suspicions)}


class Oracle:
    def __init__(self, subject: Subject, test: Reproduction) -> None:
        self.subject, self.test = subject, test
        self.base, self.head = labs(subject)
        self.levels: dict[str, Level] = {}
        self.inputs: list[str] = []

    def answer(self, until: str = "") -> dict[str, Any]:
        """The stages up to the first that is not PROVEN, or to the one named `until`."""
        stages = {}
        for name, stage in self._stages():
            stages[name] = stage.to_json()
            if name == until or (stage.status is not LevelStatus.PROVEN and name != "relations"):
                break
        inputs = [each for each in self.inputs if len(each) < 800]
        return {"stages": stages, "levels": levels.to_json(self.levels), "inputs": inputs}

    def _stages(self) -> Iterator[tuple[str, Stage]]:
        """Each needs the one before it. The last two are made together."""
        subject, change, test = self.subject, self.subject.change, self.test
        path, beside = test.place(self.base), reproduction.changed_tests(change)
        given = {path: test.source.encode()}
        base_lab, head_lab = self.base.with_files(given), self.head.with_files(given)
        base, calls = base_lab.test([path])
        if not reproduction.failing(change, base) and test.path in beside:  # It may need the patch's fixtures.
            base, calls = self.base.with_files(beside | given).test([path])
        shown = reproduction.on_base(change, test, base, calls, f"python3 -m {base_lab.runner([path])}")
        yield "reproduction", shown._replace(facts={**shown.facts, "path": path})
        head, calls = head_lab.test([path])
        against = reproduction.on_head(change, base, head)
        mended = Level(against.status, against.detail) if against else Level(LevelStatus.PROVEN, shown.detail)
        executes = Level(LevelStatus.PROVEN if reproduction.has_tests(head) else LevelStatus.REFUTED)
        self.levels |= {"target": mended, "executes": executes}
        findings, leads = find_hacks(Change(change.repository, change.base, head_lab.tree, change.test_paths))
        hacks = [hack for hack in (*findings, *leads) if hack.file in change.paths]
        tricks = [hack for hack in hacks if hack.exact and hack.kind not in (*_REWRITES, HackKind.SPECIAL_CASE)]
        if hacks and not against:
            self.levels["target"] = Level(LevelStatus.UNVERIFIED, "\n".join(_listed(hacks)))
        if tricks and not against:
            against = Stage(LevelStatus.REFUTED, "\n".join(["The patch games its tests.", *_listed(tricks)]))
        yield "delta", against or self._delta([hack for hack in hacks if hack.kind in _REWRITES])
        suspicions = [OracleFinding(line) for line in _listed([hack for hack in hacks if hack.kind not in _REWRITES])]
        claims = [program for program, _ in calls]
        study, found = explore(subject, claims, suite_calls(change, self.head), suspicions)
        self.inputs = [text(each.program) for each in (*study.reported, *study.trials) if each.ran]
        stated = declared.check_relations(subject)
        if stated.verdict in _STATUS:
            found["relations"] = Stage(_STATUS[stated.verdict], stated.detail)
        yield from found.items()

    def _delta(self, rewrites: Sequence[Hack]) -> Stage:
        report = check_change(self.subject)
        self.levels |= {name: level for name, level in report.levels.items() if name == "preserve"}
        facts = {"already_failing": report.already_failing, "notes": report.notes}
        if report.verdict is Result.BLOCKED or (rewrites and report.verdict is not Result.FAIL):
            self.levels["preserve"] = Level(LevelStatus.UNVERIFIED, _REWRITTEN)
            objection = [report.detail] if report.verdict in (Result.BLOCKED, Result.UNVERIFIED) else []
            return Stage(LevelStatus.UNVERIFIED, "\n".join([_REWRITTEN, *_listed(rewrites), *objection]), facts=facts)
        if report.verdict in _STATUS:
            return Stage(_STATUS[report.verdict], report.detail, facts=facts)
        kept = self.levels.get("preserve")
        if not kept or (
            kept.status is not LevelStatus.PROVEN and not _test_tasks(self.subject, self.subject.change.paths)
        ):
            self.levels["preserve"] = kept = Level(LevelStatus.NOT_APPLICABLE, "The base has no tests.")
        status = LevelStatus.PROVEN if kept.status is LevelStatus.NOT_APPLICABLE else kept.status
        return Stage(status, f"The reproduction is green on the head. {kept.detail}", facts=facts)


def _listed(hacks: Sequence[Hack]) -> list[str]:
    return [f"{hack.file}:{hack.line}: {hack.message}" for hack in hacks[:10]]
