"""`adequacy_gate`: the tests notice when the changed lines are made wrong."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.analysis.syntax import (
    ParsedSource,
    brief,
    edited,
    is_code,
    is_number,
    is_string,
    line_of,
    parse,
    span,
    walk,
)
from mini_ork.analysis.tests import likely_tests, test_edits
from mini_ork.gates.gate_registry import DEFER, FAIL, GATES, PASS, AdequacyTerms, Answer, ChangeGate, parse_terms
from mini_ork.vcs.trees import edit_tree
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Kind, Selection, Status, SuiteResult, Test
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.subject import Subject

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_PAIRS = (
    *("== !=", "=== !==", "< <=", "> >=", "+ -", "+= -=", "* /", "&& ||", "and or"),
    *("-eq -ne", "-lt -le", "-gt -ge"),
)
_WORD_PAIRS = ("True False", "true false", "min max", "floor ceil", "any all", "lower upper", "break continue")
_OPERATORS, _WORDS = (
    {a: b for pair in pairs for a, b in (pair.split(), pair.split()[::-1])} for pairs in (_PAIRS, _WORD_PAIRS)
)
_OPERATORS |= {"%": "*", "**": "*", "//": "/"}
# The nodes in which such a sign is an operator, and not a generic's bracket, a pointer or a redirection.
_OPERATION = re.compile(r"binary|boolean|comparison|assignment|(add|multiplic|equal|[cd](on|is)junct).*_expr|^list$")
_MOST_LINES = 500
_SLOWDOWN, _SLACK = 3, 2.0  # A mutant that takes this many times as long, and these seconds more, has hung.


class Mutant(NamedTuple):
    """A small wrong version of a line that the change adds, in any language that has a grammar."""

    path: str
    source: ParsedSource
    node: SgNode
    new: str

    @property
    def content(self) -> bytes:
        return edited(self.source, [(*span(self.node), self.new)])

    def __str__(self) -> str:
        return f"{self.path}:{line_of(self.node)}: {brief(self.node.text())} made {brief(self.new or 'nothing')}"


class MutationScore(NamedTuple):
    tried: int = 0
    survivors: Sequence[Mutant] = ()
    obstacle: str = ""  # Why none was tried.


class Baseline(NamedTuple):
    suite: Suite
    passing: list[Test]
    seconds: float


def adequacy_gate(condition: str, subject: Subject | None) -> str:

    try:
        terms = parse_terms(condition)
    except ValueError as error:
        return Answer(DEFER, str(error))
    score = measure(subject, terms) if subject else MutationScore(obstacle="this recipe makes no patch.")
    if not score.tried:
        return Answer(PASS if terms.unmeasured == "note" else DEFER, f"Adequacy was not measured: {score.obstacle}")
    caught = score.tried - len(score.survivors)
    lines = [f"The tests catch {caught} of {score.tried} mutants of the changed lines."]
    lines += [f"They let through {mutant}" for mutant in score.survivors]
    if caught / score.tried >= terms.min_score:
        return Answer(PASS, "\n".join(lines))
    return Answer(FAIL, "\n".join([*lines, f"Add tests until they catch at least {terms.min_score:.0%}."]))


def measure(subject: Subject, terms: AdequacyTerms) -> MutationScore:
    chosen = list(islice(mutants(subject.change), terms.mutants))
    if not chosen:
        return MutationScore(obstacle="the changed lines hold no operator, number or result to mutate.")
    runs = _MutantRuns(subject, terms.budget)
    baselines = runs.baselines()
    if not baselines:
        return MutationScore(obstacle=f"no test passed within half of the budget of {terms.budget} s.")
    results = [runs.catches(mutant, baselines) for mutant in chosen]
    survivors = [mutant for mutant, caught in zip(chosen, results, strict=True) if caught is False]
    tried = len(results) - results.count(None)
    return MutationScore(tried, survivors, f"no mutant could be tested within the budget of {terms.budget} s.")


def mutants(change: Change) -> Iterator[Mutant]:
    """The first of each line, then the second of each, so that a few of them are spread over the whole change."""
    files = [_by_line(change, path) for path in change.paths if is_code(path) and not change.is_test(path)]
    lines = [line for turn in zip_longest(*files) for line in turn if line][:_MOST_LINES]
    return (mutant for turn in zip_longest(*lines) for mutant in turn if mutant)


def _by_line(change: Change, path: str) -> list[list[Mutant]]:
    source = parse(path, change.read(change.head, path))
    if source is None:
        return []
    edits, wanted = test_edits(change, path), change.changed_lines(path)
    for test in (*edits.added, *(after for _, after in edits.changed)):
        wanted -= set(test.lines)
    found: dict[int, list[Mutant]] = {}
    for parent in walk(source.root, lambda inner: not is_string(inner.kind())):
        for node in parent.children() if not is_string(parent.kind()) else ():
            new = _replacement(node, parent, source.language) if line_of(node) in wanted else None
            if new is not None:
                found.setdefault(line_of(node), []).append(Mutant(path, source, node, new))
    # Within a line, whole statements come last.
    return [sorted(found[line], key=lambda each: (not each.node.is_leaf(), span(each.node))) for line in sorted(found)]


def _replacement(node: SgNode, parent: SgNode, language: str) -> str | None:
    if language == "python" and node.kind() in ("return_statement", "raise_statement"):
        return None if node.text() in ("return", "return None") else "return None"
    if not node.is_leaf():
        return None
    text = node.text()
    if is_number(node.kind()) and text.isdecimal() and "redirect" not in parent.kind():
        return str(int(text[:100]) + 1)
    if text == "not" and parent.kind() == "not_operator":
        return ""
    if text in _OPERATORS and _OPERATION.search(parent.kind()):
        return _OPERATORS[text]
    return _WORDS.get(text)


class _MutantRuns:
    """Runs the tests on mutants. Each is a tree of its own, so none can be taken for the run's work."""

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


GATES.register("adequacy_gate", ChangeGate(adequacy_gate))
