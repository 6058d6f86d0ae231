"""Tests that a patch moves or renames. To the runner they are gone."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from mini_ork.verify.cases import Case
from mini_ork.verify.comparison import is_green
from mini_ork.verify.discovery import is_test_path
from mini_ork.verify.job import Job
from mini_ork.verify.swapping import swapped
from mini_ork.verify.trials import Trial


def rewritten_tests(job: Job) -> list[str]:
    """The test files to put back. A moved one's new copy makes way: pytest refuses two modules of one name."""
    tests = list(filter(is_test_path, job.changed))
    removed = {PurePosixPath(path).name for path in tests if not (job.head / path).is_file()}
    return [path for path in tests if (job.base / path).is_file() or PurePosixPath(path).name in removed]


def unaccounted(trial: Trial, lost: Sequence[Case]) -> list[Case]:
    """A test has moved if there is a new green test for it, and it still passes as and where it was written."""
    job, base, head = trial.job, trial.base, trial.head
    gone = [case for case in lost if case.name not in head.cases]
    arrived = [case for case in head.cases.values() if is_green(head, case) and case.name not in base.cases]
    if not gone or len(arrived) < len(gone) or not (paths := rewritten_tests(job)):
        return list(lost)
    with swapped(paths, job.base, job.head):
        original = trial.on_head()
    trial.moved = {case.name for case in gone if is_green(original, case)}
    return [case for case in lost if case.name not in trial.moved]
