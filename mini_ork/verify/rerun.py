"""Runs the files of a job's `idle` tests in the sandbox, and answers with names alone."""

from mini_ork.verify.cases import Case, Colour
from mini_ork.verify.discovery import find_tests, source_files
from mini_ork.verify.job import Job, serve
from mini_ork.verify.old_delta import tasks_for
from mini_ork.verify.report import Report
from mini_ork.verify.selection import files_of
from mini_ork.verify.suite import Suite
from mini_ork.workflow.outcome import Result


def _rerun(job: Job) -> Report:
    only = files_of(job.base, [Case(name, Colour.RED) for name in job.idle])
    tasks = tasks_for(job) or find_tests(job.base, source_files(job.base))
    sides = [Suite(task, job.repo).run(job.base, only, job.base_limit) for task in tasks]
    green = tuple(case.name for side in sides for case in side.coloured(Colour.GREEN))
    return Report(Result.PASS, "", turned_green=green, idle=tuple(name for side in sides for name in side.idle))


if __name__ == "__main__":
    raise SystemExit(serve(_rerun))
