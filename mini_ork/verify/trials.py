"""Every run of one suite after the base's first: bounded in time, and repeated where one colour decides the verdict."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from mini_ork.verify.cases import Case
from mini_ork.verify.comparison import is_green, is_mended, is_red
from mini_ork.verify.job import Job
from mini_ork.verify.report import Report, clip
from mini_ork.verify.selection import files_of
from mini_ork.verify.suite import Side, Suite
from mini_ork.workflow.outcome import Result

RERUNS = 3
_RERUNS_TO_BLAME = 10  # On the base, before an intermittent failure is put down to the patch.
_SLOWER = 5
_QUICK = 5.0  # Seconds. A longer suite that cannot select is repeated only once.
Run = Callable[[Sequence[str]], Side]


class Stopped(Exception):
    """Nothing more can be learnt by running this suite."""

    def __init__(self, verdict: Result, detail: str) -> None:
        self.report = Report(verdict, detail)


def stamps(place: Path) -> dict[str, int]:
    """When each file last changed, by the clock that a program cannot set."""
    below = (f"{parent}/{name}" for parent, folders, files in os.walk(place) for name in (*folders, *files))
    found = {}
    for path in (str(place), *below):  # Not pathlib, which takes most of the time in a large checkout.
        with suppress(OSError):
            found[path] = os.lstat(path).st_ctime_ns
    return found


class Trial:
    def __init__(self, job: Job, suite: Suite, base: Side) -> None:
        self.job, self.suite, self.base = job, suite, base
        self.head = base  # Until the patch has been run.
        self.early: Side | None = None  # The likely tests, with the patch.
        self.limit = job.grace + _SLOWER * base.ran.seconds
        self.flaky: set[str] = set()
        self.moved: set[str] = set()  # Green tests of the base that now have another name.
        self.doubtful: dict[str, Case] = {}  # Steady on the base, and red just once with the patch.

    def on_base(self, only: Sequence[str] = ()) -> Side:
        return self.suite.run(self.job.base, only, self.limit)

    def on_head(self, only: Sequence[str] = ()) -> Side:
        before = stamps(self.job.base)
        side = self.suite.run(self.job.head, only, self.limit)
        if stamps(self.job.base) != before:
            raise Stopped(Result.FAIL, "The patch's code wrote in the checkout of the base, which it is compared with.")
        if side.ran.timed_out:
            raise self._hang(side, self.on_base(only))
        return side

    def _hang(self, head: Side, base: Side) -> Stopped:
        """The base is timed again, since the machine may be busier than it was."""
        stopped = f"`{self.suite.name}` was stopped after {self.limit:.0f} s"
        if base.ran.seconds > self.limit / 2:
            return Stopped(Result.UNVERIFIED, f"{stopped}, and the base has become as slow. The machine may be busy.")
        detail = f"The tests hang with the patch: {stopped}, and takes {base.ran.seconds:.1f} s without it."
        return Stopped(Result.FAIL, f"{detail}\n\n{clip(head.ran.output, 3000)}")

    def regressions(self, cases: Sequence[Case], *, whole: bool = True) -> list[Case]:
        """Of tests that were just red with the patch, those for which the patch is to blame.

        Only the base can show that a test of its own is flaky. `whole` allows a run of its whole suite to settle one.
        """
        cases = [case for case in cases if case.name not in self.flaky]
        heads = self._repeat(self.on_head, self.job.head, cases, RERUNS)
        reds = {case.name: sum(is_red(side, case) for side in heads) for case in cases}
        old = [case for case in cases if self._was_green(case)]
        times = RERUNS if all(reds[case.name] == len(heads) for case in old) else _RERUNS_TO_BLAME
        cleared = self._cleared_by_base(old, times, whole)
        self.flaky |= {c.name for c in cases if c not in old and not is_red(self.base, c) and reds[c.name] < len(heads)}
        left = [case for case in cases if case.name not in cleared | self.flaky]
        once = {case.name: case for case in left if case in old and not reds[case.name]}
        once = {name: case for name, case in once.items() if name not in self.doubtful}
        self.doubtful |= once
        return [case for case in left if case.name not in once]

    def _was_green(self, case: Case) -> bool:
        """A file or command that ran on the base has no case of its own there, only its tests."""
        if case.covers is None or case.name in self.base.cases:
            return is_green(self.base, case)
        return any(case.covers in name for name in self.base.cases)

    def _cleared_by_base(self, cases: list[Case], times: int, whole: bool) -> set[str]:
        bases = self._repeat(self.on_base, self.job.base, cases, times)
        self.flaky |= {case.name for case in cases if len({is_red(side, case) for side in bases}) > 1}
        always = [case for case in cases if all(is_red(side, case) for side in bases)]
        if not always or not whole:
            return {case.name for case in always}
        # Either they need the rest of the suite, or they have turned red since the base was first run.
        fresh = self.on_base()
        turned = {case.name: fresh.cases[case.name] for case in always if is_red(fresh, case)}
        self.base = self.base._replace(cases={**self.base.cases, **turned})
        return set(turned)

    def steadily_red(self, cases: Sequence[Case]) -> list[Case]:
        """In the base's checkout, with whichever test files it now holds."""
        sides = self._repeat(self.on_base, self.job.base, cases, RERUNS)
        return self._steady(cases, lambda case: all(is_red(side, case) for side in sides))

    def steadily_mended(self, cases: Sequence[Case], probe: Side) -> list[Case]:
        early = [self.early] if self.early and all(case.name in self.early.cases for case in cases) else []
        sides = early + self._repeat(self.on_head, self.job.head, cases, RERUNS - len(early))
        return self._steady(cases, lambda case: all(is_mended(case, probe, side) for side in sides))

    def _steady(self, cases: Sequence[Case], holds: Callable[[Case], bool]) -> list[Case]:
        self.flaky |= {case.name for case in cases if not holds(case)}
        return [case for case in cases if case.name not in self.flaky]

    def _repeat(self, run: Run, checkout: Path, cases: Sequence[Case], times: int) -> list[Side]:
        if not cases:
            return []
        only = files_of(checkout, cases) if self.base.selects or self.head.selects else []
        first = run(only)
        if only and not all(case.name in first.cases for case in cases if case.covers is None):
            first = run(only := [])
        once = first.ran.timed_out or (not only and first.ran.seconds > _QUICK)
        return [first, *(run(only) for _ in range(0 if once else times - 1))]
