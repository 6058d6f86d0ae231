"""The `typecheck` verifier: the project's checker on the head, less the errors that the base has too."""

import re
from collections import Counter
from collections.abc import Iterator

from mini_ork.config.project import Task
from mini_ork.verify.checkers import NO_CHECKER, without_run_modules
from mini_ork.verify.discovery import find_typechecks
from mini_ork.verify.job import Job
from mini_ork.verify.levels import Level, Status
from mini_ork.verify.report import CANNOT_START, EMPTY_PATCH, Report, clip, combine
from mini_ork.verify.syntax import check_syntax
from mini_ork.verify.toolchain import Toolchain
from mini_ork.workflow.outcome import Result

_POSITION = re.compile(r"(?<=\w)(?::\d+)+\b|\(\d+,\d+\)|\bline \d+")
_LOCATED = re.compile(r"\.\w+(?::\d+|\(\d+,\d+\)|: error)")
_ASIDE = re.compile(r"(?:: | - )(?:note|warning|information|help)\b")
# Under mypy's `pretty`, where a message wraps depends on the length of its line number.
_UNWRAPPED = {"MYPY_FORCE_TERMINAL_WIDTH": "100000"}
GAVE_UP = "(errors prevented further checking)"
UNBLOCK = "Mend the file that it names, or list its folder under `exclude` in mypy's settings."


def check(job: Job) -> Report:
    if not job.changed:
        return EMPTY_PATCH
    tasks = job.typecheck or find_typechecks(job.base, job.changed)
    tasks = [without_run_modules(task, job.base) for task in tasks]
    report = combine([_check(job, task) for task in tasks]) if tasks else check_syntax(job)
    refuted = {"executes": Level(Status.REFUTED, "The patch adds a syntax or type error.")}
    return report._replace(levels=refuted) if report.verdict is Result.FAIL else report


def _check(job: Job, task: Task) -> Report:
    head = Toolchain(job.head, job.repo, task.path).run(task.command, _UNWRAPPED)
    if head.code == 0:
        return Report(Result.PASS, f"`{task.command}` finds no error.")
    base = Toolchain(job.base, job.repo, task.path).run(task.command, _UNWRAPPED)
    errors = list(_errors(head.output))
    if base.code == 0:
        return Report(Result.FAIL, f"`{task.command}` passed before the patch, and now says:\n{clip(head.output)}")
    if head.code in CANNOT_START or not errors or "Traceback (most recent call last)" in head.output:
        detail = f"`{task.command}` does not work on the base either:\n{clip(head.output)}"
        return Report(Result.UNVERIFIED, f"{detail.rstrip()}\n{NO_CHECKER}" if head.code in CANNOT_START else detail)
    if GAVE_UP in base.output:
        detail = f"`{task.command}` stops before it checks any type on the base:\n{clip(base.output).rstrip()}"
        return Report(Result.UNVERIFIED, f"{detail}\n{UNBLOCK}")
    if new := _new_errors(job, list(_errors(base.output)), errors):
        return Report(Result.FAIL, f"`{task.command}` finds errors that the base does not have:\n" + "\n".join(new))
    note = f"`{task.command}` finds no new error; {len(errors)} that the base has too do not count."
    return Report(Result.PASS, note, notes=(note,))


def _errors(output: str) -> Iterator[str]:
    return (line for line in output.splitlines() if _LOCATED.search(line) and not _ASIDE.search(line))


def _new_errors(job: Job, before: list[str], after: list[str]) -> list[str]:
    """Errors are counted by their words, so one keeps its identity when its line moves or its file is renamed."""
    moved = job.moved()

    def identity(line: str) -> str:
        file, _, words = _POSITION.sub("\0", line.strip()).partition("\0")
        return words if any(path == file or path.endswith(f"/{file}") for path in moved) else file + words

    excess = Counter(map(identity, after)) - Counter(map(identity, before))
    return [line for line in after if identity(line) in excess]
