"""Tests that are red or skipped on both sides only because the sandbox or the checkout withholds something.

Such a test could show no harm, though it would on the user's machine, so it keeps the change from being proven.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path, PurePosixPath

from mini_ork.dispatch.tools.workspace_files import is_private
from mini_ork.vcs.files import is_always_ignored, parents
from mini_ork.vcs.provision import Provision, find_copies
from mini_ork.vcs.status import ignored_entries, tracked_files
from mini_ork.verify.delta import findings
from mini_ork.verify.delta.comparison import SuiteComparison
from mini_ork.verify.delta.runs import selecting
from mini_ork.verify.diagnosis import SandboxedCommand, add_setting, withheld_from
from mini_ork.verify.report import Report
from mini_ork.verify.runners.adapter import JAVASCRIPT, NOT_SOURCE
from mini_ork.verify.runners.results import Kind, Status, Test
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.sites import Site
from mini_ork.verify.subject import Subject
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import Result

_MOST_FILES = 1000
_MOST_BYTES = 2**20
_BUILT = (".so", ".pyd", ".dylib", ".node", ".wasm", ".o", ".class", ".jar", ".map")
_CODE = (".py", ".pyi", *JAVASCRIPT, ".go", ".rs", *_BUILT)
_LEFTOVERS = (".log", ".orig", ".rej", ".bak", ".tmp", ".tsbuildinfo", "~")
_SECRET_NAME = re.compile(r"secret|credential|passw|token|private|account|(?<![a-z])(keys?|auth|local)(?![a-z])", re.I)
_SHOWN = 8


def explain(subject: Subject, comparison: SuiteComparison, report: Report) -> Report:
    """`report`, or in its place what the tests lack. Harm that has another cause is reported first."""
    if report.verdict is Result.FAIL and not report.broken:
        return report
    fixes = _fixes(subject, comparison)
    stopped = [test for test in comparison.facts.still_red if fixes.get(test.id)]
    if stopped and all(fixes.get(name) for name in report.broken):
        advice = list(
            dict.fromkeys(fix for test in (*stopped, *comparison.facts.broken) for fix in fixes.get(test.id, ()))
        )
        comparison.facts.still_red = [test for test in comparison.facts.still_red if test not in stopped]
        title = "The sandbox or a missing service stops these, even without the patch:"
        lines = [f"{len(stopped)} of the tests could not run.", *advice[:_SHOWN]]
        return Report(Result.UNVERIFIED, "\n".join([*lines, "", findings.failures(title, stopped, comparison.head)]))
    return report if report.verdict is Result.FAIL else _without_data(subject, comparison) or report


def stopped_tests(
    subject: Subject, site: Site, suite: Suite, outputs: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Of the red tests with these outputs, those that lack a grant or a service, and what would give them that."""
    sandboxed = SandboxedCommand(
        site.command("true"), subject.sites.launch, subject.change.repository.root, subject.project.sandbox
    )
    return withheld_from(outputs, sandboxed, suite.task.path)


def lacking_data(subject: Subject, suite: Suite, idle: Sequence[Test]) -> tuple[list[str], str]:
    """Of these red or skipped tests, those that pass on the base with git-ignored files, and the setting for that.

    The files go into a fresh checkout of the base, never into one that the patch's code has run in or will see.
    Nothing of that run is kept but the names of its tests.
    """
    repo = subject.sites.workspace.repository.root
    tests = [test for test in idle if test.kind is not Kind.LINT]
    files = ignored_data(repo, subject.sites.project.copy) if tests else []
    if not files:
        return [], ""
    revived = _passing_on_base(subject, suite, tests, files)
    if revived:
        revived -= _passing_on_base(subject, suite, tests, ())
    return sorted(revived), add_setting(f"copy: {json.dumps(_patterns(repo, files))}") if revived else ""


def ignored_data(repo: Path, copy: Sequence[str] = ()) -> list[str]:
    """Small ignored files inside tracked folders, which `copy` lacks: no code, build output, cache or likely secret."""
    listed = ignored_entries(repo)
    if not (entries := [name.rstrip("/") for name in listed if "/" in name.rstrip("/") and _may_be_data(name)]):
        return []
    tracked = {folder for name in tracked_files(repo) for folder in parents(name)}
    inside = (name for entry in entries if entry.partition("/")[0] in tracked for name in _files(repo, entry))
    copied = {each.path for each in find_copies(repo, copy)}
    return sorted(set(islice((name for name in inside if name not in copied), _MOST_FILES)))


def _passing_on_base(subject: Subject, suite: Suite, tests: Sequence[Test], copied: Sequence[str]) -> set[str]:
    sites = subject.sites
    logged = len(sites.log)
    with sites.at(subject.change.base) as site, ExitStack() as undo:
        undo.callback(sites.log.__delitem__, slice(logged, None))  # The output may quote the files.
        for name in copied:
            target = site.path / name
            if target.resolve() == target and not os.path.lexists(target):
                undo.callback(target.unlink, missing_ok=True)
                Provision(sites.workspace.repository.root, name).place(site.path)
        result = suite.run(site, selecting(tests), None)
    return {test.id for test in tests if result.status_of(test) is Status.PASSED}


def _may_be_data(name: str) -> bool:
    hidden = any(part.startswith(".") or part in NOT_SOURCE or part.endswith("-info") for part in name.split("/"))
    return not (hidden or name.endswith(_CODE + _LEFTOVERS) or is_always_ignored(name) or _may_be_secret(name))


def _may_be_secret(name: str) -> bool:
    return is_private(name) or bool(_SECRET_NAME.search(name))


def _files(repo: Path, name: str) -> Iterator[str]:
    path = repo / name
    if path.is_symlink() or not _may_be_data(name) or not os.access(path, os.R_OK):
        return
    if path.is_file() and path.stat().st_size <= _MOST_BYTES:
        yield name
    elif path.is_dir() and os.access(path, os.X_OK):
        yield from (file for entry in sorted(path.iterdir()) for file in _files(repo, f"{name}/{entry.name}"))


def _patterns(repo: Path, files: Sequence[str]) -> list[str]:
    """A glob stands for several files of a kind, if it takes no other."""
    kinds = defaultdict(list)
    for name in files:
        kinds[name.partition("/")[0], PurePosixPath(name).suffix].append(name)
    found: list[str] = []
    for (_, suffix), names in kinds.items():
        glob = f"{os.path.commonpath(names)}/**/*{suffix}"
        exact = len(names) > 1 and {each.path for each in find_copies(repo, [glob])} == set(names)
        found += [glob] if exact else names
    return found


def _fixes(subject: Subject, comparison: SuiteComparison) -> dict[str, list[str]]:
    """What would let each red test run, by both sides: a patch can make a stopped test fail sooner."""
    facts = comparison.facts
    if not facts.still_red:
        return {}
    outputs = {test.id: [comparison.base.output_of(test), comparison.head.output_of(test)] for test in facts.still_red}
    outputs |= {test.id: [comparison.head.output_of(test)] for test in facts.broken}
    return stopped_tests(subject, comparison.runs.site(comparison.change.head), comparison.suite, outputs)


def _without_data(subject: Subject, comparison: SuiteComparison) -> Report | None:
    skipped = comparison.head.with_status(Status.SKIPPED)
    skipped = [test for test in skipped if comparison.base.status_of(test) is Status.SKIPPED]
    revived, fix = lacking_data(subject, comparison.suite, [*comparison.facts.still_red, *skipped])
    if not revived:
        return None
    comparison.facts.still_red = [test for test in comparison.facts.still_red if test.id not in revived]
    detail = f"Tests pass only with git-ignored files of your checkout: {first_few(revived, _SHOWN)}\n{fix}"
    return Report(Result.UNVERIFIED, detail)
