"""Runs one test or typecheck command inside the sandbox, as the shipped verifiers would. Its notes are the fixes."""

import re

from mini_ork.config.project import Task
from mini_ork.verify.cases import Colour
from mini_ork.verify.checkers import NO_CHECKER, without_run_modules
from mini_ork.verify.job import Job, serve
from mini_ork.verify.obstacles import remedy
from mini_ork.verify.report import CANNOT_START, Report, clip
from mini_ork.verify.suite import Side, Suite
from mini_ork.verify.toolchain import Ran, Toolchain
from mini_ork.verify.typecheck import GAVE_UP, UNBLOCK
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import Result

_INSTALL = "install the project's dependencies, or give project.yaml a `setup` command that does"
_SHOWN = 5
_MIXED = re.compile(r"(?m)^# pass +[1-9]\d*\n# fail +[1-9]|^ *[1-9]\d* passing .*\n(.*\n)? *\d+ failing")  # TAP, mocha


def _tests(job: Job, task: Task) -> Report:
    side = (suite := Suite(task, job.repo)).run(job.head)
    return _summary(side)._replace(suspects=tuple(suite.suspects(side)), idle=side.idle)


def _summary(side: Side) -> Report:
    red = [case for case in side.cases.values() if case.colour is Colour.RED]
    green = sum(case.colour is Colour.GREEN for case in side.cases.values())
    names = tuple(case.name for case in red)
    if stopped := {case.name: fix for case in red if (fix := remedy(side.output_of(case)))}:
        detail = f"is stopped by the sandbox or a missing service in {first_few(tuple(stopped), _SHOWN)}"
        return Report(Result.UNVERIFIED, detail, notes=tuple(dict.fromkeys(stopped.values())))
    if red and not side.per_test and _MIXED.search(side.ran.output) and not side.ran.lacks():
        detail = "already has failing tests. Only its exit code is read, so a patch must make them all pass"
        return Report(Result.PASS, detail, already_failing=names)
    if red and not green and (not side.per_test or side.ran.lacks()):
        return _broken(side.ran)
    if red:
        return Report(
            Result.PASS, f"passes {green}; already failing: {first_few(names, _SHOWN)}", already_failing=names
        )
    return Report(Result.PASS, f"passes {green}" if side.per_test else "passes" if green else "finds no test")


def _types(job: Job, task: Task) -> Report:
    ran = Toolchain(job.head, job.repo, task.path).run(without_run_modules(task, job.head).command)
    if not ran.code:
        return Report(Result.PASS, "finds no error")
    if ran.code in CANNOT_START:
        return _broken(ran)._replace(notes=(NO_CHECKER,))
    if GAVE_UP in ran.output:
        return _broken(ran)._replace(notes=(UNBLOCK,))
    if "Traceback (most recent" in ran.output or not re.search(r"\.\w+(:\d+|\(\d+,\d+\)|: error)", ran.output):
        return _broken(ran)
    return Report(Result.PASS, "already finds errors; only new ones count", already_failing=(task.command,))


def _broken(ran: Ran) -> Report:
    fix = remedy(ran.output) or (_INSTALL if ran.lacks() else None)
    return Report(Result.UNVERIFIED, f"exits {ran.code}:\n{clip(ran.output, 1500)}", notes=(fix,) if fix else ())


if __name__ == "__main__":
    raise SystemExit(serve(lambda job: _tests(job, *job.test) if job.test else _types(job, *job.typecheck)))
