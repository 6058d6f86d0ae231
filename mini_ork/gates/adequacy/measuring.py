"""Runs the tests on mutants. Each is a tree of its own, so none can be taken for the run's work."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from mini_ork.analysis.syntax import is_code
from mini_ork.analysis.tests import likely_tests
from mini_ork.gates.adequacy.mutants import Mutant, mutants
from mini_ork.gates.adequacy.terms import Terms
from mini_ork.vcs.trees import edit_tree
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Kind, Selection, Status, SuiteResult, Test
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.subject import Subject

_SLOWDOWN, _SLACK = 3, 2.0  # A mutant that takes this many times as long, and these seconds more, has hung.


class Score(NamedTuple):
    tried: int = 0
    survivors: Sequence[Mutant] = ()
    obstacle: str = ""  # Why none was tried.


class Baseline(NamedTuple):
    suite: Suite
    passing: list[Test]
    seconds: float


def measure(subject: Subject, terms: Terms) -> Score:
    chosen = list(islice(mutants(subject.change), terms.mutants))
    if not chosen:
        return Score(obstacle="the changed lines hold no operator, number or result to mutate.")
    bench = _Bench(subject, terms.budget)
    baselines = bench.baselines()
    if not baselines:
        return Score(obstacle=f"no test passed within half of the budget of {terms.budget} s.")
    fates = [bench.catches(mutant, baselines) for mutant in chosen]
    survivors = [mutant for mutant, caught in zip(chosen, fates, strict=True) if caught is False]
    tried = len(fates) - fates.count(None)
    return Score(tried, survivors, f"no mutant could be tested within the budget of {terms.budget} s.")


class _Bench:
    def __init__(self, subject: Subject, budget: float) -> None:
        self.subject, self.deadline = subject, time.monotonic() + budget
        change = subject.change
        tests = [path for path in change.files(change.head) if is_code(path) and change.is_test(path)]
        self.selection = Selection(likely_tests(change, tests))

    @property
    def left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.01)

    def baselines(self) -> list[Baseline]:
        subject, found = self.subject, []
        for suite in find_suites(subject.change, subject.project, subject.kickoff.test_command)[0]:
            result = self._run(suite, subject.change.head, self.left / 2)
            passing = [test for test in result.with_status(Status.PASSED) if test.kind is not Kind.LINT]
            if passing and not result.timed_out:
                found.append(Baseline(suite, passing, result.seconds))
        return found

    def catches(self, mutant: Mutant, baselines: Sequence[Baseline]) -> bool | None:
        """None when the budget does not allow an answer."""
        if self.left < sum(each.seconds for each in baselines):
            return None
        change = self.subject.change
        tree = edit_tree(change.repository, change.head, written={mutant.path: mutant.content})
        for baseline in baselines:
            patience, left = baseline.seconds * _SLOWDOWN + _SLACK, self.left
            result = self._run(baseline.suite, tree, min(patience, left))
            if result.timed_out:
                return True if patience <= left else None
            if any(result.status_of(test) is not Status.PASSED for test in baseline.passing):
                return True
        return False

    def _run(self, suite: Suite, tree: str, limit: float) -> SuiteResult:
        with self.subject.sites.at(tree) as site:
            return suite.run(site, self.selection, limit)
