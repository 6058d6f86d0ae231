"""`upgraded`: the change raises the versions of packages, the tests ran on those versions, and none broke."""

import json
import shlex
from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from mini_ork.analysis.change import Change
from mini_ork.folders import Folder
from mini_ork.upgrades.declared import Files, Package, digests, is_dependency_file, read_declared
from mini_ork.verify.delta import findings
from mini_ork.verify.delta.comparison import SuiteComparison
from mini_ork.verify.delta.judge import judge
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.report import EMPTY_PATCH, Report
from mini_ork.verify.subject import Subject
from mini_ork.wording import counted
from mini_ork.workflow.outcome import Result

RECORD = "upgrade.json"  # Where a node wrote the digests of the dependency files, which no later node may change.
_PYTHON_VERSION = "import importlib.metadata as m, sys; print(m.version(sys.argv[1]))"
_NODE_VERSION = "require(`./node_modules/${process.argv[1]}/package.json`).version"
_FOR_A_PERSON = "An upgrade is judged by the tests as they were. Undo your changes to these, and adapt the code:"


def check_upgraded(subject: Subject) -> Report:
    change = subject.change
    if not change.paths:
        return EMPTY_PATCH
    before, after = _dependency_files(change, change.base), _dependency_files(change, change.head)
    if touched := _changed_since_recorded(subject, after):
        return Report(Result.FAIL, f"The upgrade stays as it is. Undo your changes to {', '.join(touched)}.")
    old = {(each.manager, each.name): each.version for each in read_declared(before).packages}
    raised = [
        each
        for each in read_declared(after).packages
        if Version(old.get((each.manager, each.name), each.version)) < Version(each.version)
    ]
    if not raised:
        return Report(Result.FAIL, "The change raises the version of no package.")

    def claim(suites: Sequence[SuiteComparison]) -> Report:
        return _ran_on(subject, suites, {each: old[each.manager, each.name] for each in raised})

    report = judge(subject._replace(proven_tree=""), claim)
    if report.verdict is Result.BLOCKED:
        return Report(Result.FAIL, "\n  ".join([_FOR_A_PERSON, *(each.test for each in report.expectations)]))
    no_target = Level(LevelStatus.NOT_APPLICABLE, "An upgrade need not turn a test green.")
    return report._replace(levels={**report.levels, "target": no_target})


def _ran_on(subject: Subject, suites: Sequence[SuiteComparison], raised: dict[Package, str]) -> Report:
    """`raised` gives the earlier version of each package."""
    passed = sum(len(findings.kept_green(each)) for each in suites)
    if not passed:
        return Report(Result.VACUOUS, "No test passes both before and after the upgrade.")
    installed = _installed(subject, subject.change.head, list(raised))
    for package, version in installed.items():
        if not _is_upgraded(package, version):
            return Report(Result.UNVERIFIED, f"The tests ran on {package.name} {version}, not on {package.version}.")
    if not installed:
        names = ", ".join(each.name for each in raised)
        return Report(Result.VACUOUS, f"The tests run without {names}, so they show nothing about the upgrade.")
    if any(each.facts.still_red for each in suites):
        for package, version in _installed(subject, subject.change.base, list(installed)).items():
            if package.is_locked and version != Version(raised[package]):
                detail = f"Some tests are red before the upgrade too, but there they ran on {package.name} {version}."
                return Report(Result.UNVERIFIED, f"{detail} Install {raised[package]}, which the project names.")
    lines = [f"{package.name} {raised[package]} to {version}" for package, version in installed.items()]
    detail = f"Installed where the tests ran: {', '.join(lines)}. Still green: {counted(passed, 'test')}."
    return Report(Result.PASS, detail, notes=tuple(f"Upgraded {line}." for line in lines))


def _is_upgraded(package: Package, installed: Version) -> bool:
    return installed == Version(package.version) if package.is_locked else installed >= Version(package.version)


def _installed(subject: Subject, tree: str, packages: Sequence[Package]) -> dict[Package, Version]:
    """The versions that a test of that tree would load. A package that is not installed is left out."""
    found = {}
    with subject.sites.at(tree) as site:
        for package in packages:
            name = shlex.quote(package.name)
            in_node = f"node -p {shlex.quote(_NODE_VERSION)} -- {name}"
            in_python = f'"$(command -v python || command -v python3)" -c {shlex.quote(_PYTHON_VERSION)} {name}'
            ran = site.run(in_node if package.manager == "npm" else in_python, limit=subject.limit)
            try:
                found[package] = Version(ran.output.strip().rpartition("\n")[2])
            except InvalidVersion:
                continue
    return found


def _dependency_files(change: Change, tree: str) -> Files:
    paths = filter(is_dependency_file, change.files(tree))
    return {path: (change.read(tree, path) or b"").decode(errors="replace") for path in paths}


def _changed_since_recorded(subject: Subject, files: Files) -> list[str]:
    """The next upgrade reads these files with the network, so they must hold nothing that a model wrote."""
    record = Folder(subject.run_dir).read(RECORD) if subject.run_dir else None
    if record is None:
        return []
    change, recorded, now = subject.change, json.loads(record)["files"], digests(files)
    edited = {path for path in change.paths if is_dependency_file(path) and recorded.get(path) != now.get(path)}
    undone = {path for path in recorded.keys() & now.keys() if recorded[path] != now[path]}
    return sorted(edited | undone)
