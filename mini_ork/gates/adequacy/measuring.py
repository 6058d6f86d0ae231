"""Runs in the sandbox. The mutants go into the disposable checkout, so none can ever be taken for the run's work."""

import os
import time
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from mini_ork.gates.adequacy.mutants import Mutant, mutants
from mini_ork.gates.adequacy.terms import VARIABLE, Terms, parse_terms
from mini_ork.gates.hackability.change import read_changes
from mini_ork.verify.cases import Colour
from mini_ork.verify.discovery import find_tests
from mini_ork.verify.job import Job, serve
from mini_ork.verify.report import Report
from mini_ork.verify.selection import likely_tests
from mini_ork.verify.suite import Side, Suite
from mini_ork.verify.swapping import swapped
from mini_ork.workflow.outcome import Result

_SLOWDOWN, _SLACK = 3, 2.0  # A mutant that takes this many times as long, and these seconds more, has hung.


class Baseline(NamedTuple):
    suite: Suite
    side: Side

    def coloured(self, colour: Colour, side: Side | None = None) -> set[str]:
        return {case.name for case in (side or self.side).coloured(colour)}


def measure(job: Job) -> Report:
    terms = parse_terms(os.environ[VARIABLE])
    deadline = time.monotonic() + terms.budget
    changes = read_changes(job.base, job.head, job.changed)
    changes = [change for change in changes if not (job.head / change.after.path).is_symlink()]
    if not (chosen := list(islice(mutants(changes), terms.mutants))):
        return Report(Result.VACUOUS, "the changed lines hold no operator, number or result to mutate.")
    with swapped(job.changed, job.head, job.base):
        bench = _Bench(job, deadline)
        if not (baselines := bench.baselines()):
            return Report(Result.VACUOUS, f"no test passed within half of the budget of {terms.budget} s.")
        fates = [(mutant, caught) for mutant in chosen if (caught := bench.catches(mutant, baselines)) is not None]
    return _report([mutant for mutant, caught in fates if not caught], len(fates), terms)


class _Bench:
    def __init__(self, job: Job, deadline: float) -> None:
        self.job, self.deadline = job, deadline
        self.likely = likely_tests(job.base, job.changed)

    @property
    def left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.01)

    def baselines(self) -> list[Baseline]:
        job = self.job
        suites = [Suite(task, job.repo) for task in job.test or find_tests(job.base, job.changed)]
        found = [Baseline(suite, suite.run(job.base, self.likely, self.left / 2)) for suite in suites]
        return [each for each in found if each.coloured(Colour.GREEN) and not each.side.ran.timed_out]

    def catches(self, mutant: Mutant, baselines: Sequence[Baseline]) -> bool | None:
        """None when the budget does not allow an answer."""
        if self.left < sum(each.side.ran.seconds for each in baselines):
            return None
        file = self.job.base / mutant.file.path
        file.write_text(mutant.text, encoding="utf-8")
        try:
            return next((answer for answer in map(self._notices, baselines) if answer is not False), False)
        finally:
            file.write_bytes(mutant.file.content)

    def _notices(self, baseline: Baseline) -> bool | None:
        patience, left = baseline.side.ran.seconds * _SLOWDOWN + _SLACK, self.left
        all_green = not baseline.coloured(Colour.RED)  # Otherwise the first failure may be an old one.
        side = baseline.suite.run(self.job.base, self.likely, min(patience, left), stop_at_failure=all_green)
        if side.ran.timed_out:
            return True if patience <= left else None
        return bool(baseline.coloured(Colour.GREEN) - baseline.coloured(Colour.GREEN, side))


def _report(survivors: Sequence[Mutant], tried: int, terms: Terms) -> Report:
    if not tried:
        return Report(Result.VACUOUS, f"no mutant could be tested within the budget of {terms.budget} s.")
    caught = tried - len(survivors)
    lines = [f"The tests catch {caught} of {tried} mutants of the changed lines."]
    lines += [f"They let through {mutant}" for mutant in survivors]
    if caught / tried >= terms.min_score:
        return Report(Result.PASS, "\n".join(lines))
    return Report(Result.FAIL, "\n".join([*lines, f"Add tests until they catch at least {terms.min_score:.0%}."]))


if __name__ == "__main__":
    raise SystemExit(serve(measure))
