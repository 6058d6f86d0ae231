"""The `metamorphic` verifier: the declared relations, and for Python the relations and differential stages."""

from mini_ork.certify.findings import worst
from mini_ork.verify.discovery import is_test_path
from mini_ork.verify.job import Job
from mini_ork.verify.levels import Status
from mini_ork.verify.relations import check_declared
from mini_ork.verify.report import Report, clip, combine
from mini_ork.workflow.outcome import Result


def check(job: Job) -> Report:
    declared = check_declared(job)
    sources = [path for path in job.changed if path.endswith(".py") and not is_test_path(path)]
    if declared.verdict in (Result.FAIL, Result.UNVERIFIED) or not any((job.base / p).is_file() for p in sources):
        return declared
    return combine([declared, _explored(job)])


def _explored(job: Job) -> Report:
    """Only a counter-example fails it. A doubt becomes a note, and leaves the verifier vacuous."""
    from mini_ork.certify.oracle import explore, labs, suite_calls
    from mini_ork.certify.patch import Patch

    suite = suite_calls(job, labs(job)[1])
    if not suite:
        return Report(Result.VACUOUS, "No call from a test into the changed code could be recorded.")
    study, found = explore(job, Patch(job.base, job.head, job.changed), [program for program, _ in suite], suite)
    status = worst(stages := list(found.values()))
    detail = clip("\n\n".join(str(stage) for stage in stages if stage.status is status))
    if status is Status.UNVERIFIED:
        return Report(Result.VACUOUS, detail, notes=(detail,) * bool(study.reported))
    return Report(Result.FAIL if status is Status.REFUTED else Result.PASS, detail)
