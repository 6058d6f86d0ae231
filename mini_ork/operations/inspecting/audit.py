"""Check what a run left against what the engine recorded."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence, digest_of
from mini_ork.state.runs import RunRow, find_run
from mini_ork.vcs.repository import find_repository

_MANIFEST = re.compile(r"evidence/accept/\d+/artifact\.json")


class Discrepancy(NamedTuple):
    subject: str  # A path in the run directory, or the branch.
    problem: str


class Audit(NamedTuple):
    run_id: str
    files: int
    branch: str | None
    differences: list[Discrepancy]


def audit(store: Store, home: Path, name: str) -> Audit:
    row = find_run(store, name)
    evidence = Evidence(store, home, row.id)
    differences = list(_files(evidence))
    if row.branch and (problem := _branch_problem(row, evidence)):
        differences.append(Discrepancy(row.branch, problem))
    return Audit(row.id, len(evidence.records()), row.branch, differences)


def _files(evidence: Evidence) -> Iterator[Discrepancy]:
    for path, record in sorted(evidence.records().items()):
        copy = evidence.copy_of(record.digest)
        kept = copy is not None and digest_of(copy) == record.digest
        if not evidence.intact(path):
            what = "is missing" if evidence.folder.stat(path) is None else "differs from its recorded digest"
            yield Discrepancy(path, f"{what}; its copy in the home is {'intact' if kept else 'damaged too'}")
        elif not kept:
            yield Discrepancy(path, "is intact, but its copy in the home is damaged")


def _branch_problem(row: RunRow, evidence: Evidence) -> str | None:
    """What is wrong with the run's branch. A deleted branch is fine while its commit can still be checked."""
    try:
        repository = find_repository(Path(row.project_dir))
    except MiniOrkError as error:
        return f"cannot be checked: {error.message}"
    commit = repository.resolve(f"refs/heads/{row.branch}") or row.commit_id
    if not (tree := repository.resolve(f"{commit}^{{tree}}")):
        return f"is gone, and so is its commit {commit}"
    if tree != repository.resolve(f"{row.commit_id}^{{tree}}") or tree not in set(_accepted_trees(evidence)):
        return f"is at {commit}, whose tree is not the one on record as accepted"
    return None


def _accepted_trees(evidence: Evidence) -> Iterator[str]:
    for path in filter(_MANIFEST.fullmatch, evidence.records()):
        with suppress(MiniOrkError):  # A damaged manifest is named among the files.
            yield json.loads(evidence.text(path) or "")["tree"]
