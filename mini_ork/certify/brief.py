"""What a challenger is told: its job, the change, and where the change's tests are weak."""

from __future__ import annotations

from collections.abc import Iterator

from mini_ork.analysis.change import Change
from mini_ork.analysis.syntax import is_code, language_of
from mini_ork.analysis.tests import likely_tests
from mini_ork.gates.hackability import find_hacks
from mini_ork.vcs.trees import readable_patch
from mini_ork.verify.checks.coverage import changed_line_coverage
from mini_ork.verify.checks.docs import is_documentation
from mini_ork.verify.report import clip
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.subject import Subject

CHALLENGE = """\
A change (the head) was made to a project (the base) for this task, and the project's tests pass with it. About \
one such change in five is wrong all the same: it mends only part of the problem or only the tested inputs, hides \
an error, or breaks something nearby. Find out whether this one is, by writing tests. An objection without a test \
counts for nothing.

First work out from the task what a right change must do, and list the inputs of that class that the change's own \
tests leave out. Then go through each changed line, and ask which callers and inputs it now treats differently \
from the base. Use `run` with `on: both` to compare many inputs at once.

Then call `hand_in` with two new test files for the project's own runner, each of several small, separate tests:

- kind `bug`: other inputs of the class that the task is about. Each fails on the base, and passes with a right \
change.
- kind `neighbour`: behaviour near the changed lines that must stay. Each passes on the base, and with a right \
change.

A test that fails on the head refutes the change, so it must be fair: the task's author would agree that the \
change is wrong. These are not fair: a flaw of the base with another cause, or beyond what the task sets out to \
mend; a difference that follows from doing what the task asks; wording, internals or a choice that the task leaves \
open; behaviour on nonsense that nobody could rely on. If a test of yours fails and is not fair, hand in its file \
again without it."""
REPRODUCE = """\
Reproduce the problem that this task describes. Do not fix it. Call `hand_in` with one new test file of kind \
`bug`, for the project's own runner. Its tests must fail on the code as it is, on the wrong behaviour, and pass \
with any right fix. So assert only what the task calls for, through names that exist now or that the task gives."""
_CODE_BYTES, _MOST_BYTES, _TEST_BYTES = 12_000, 60_000, 5000
_OPENING_LINES = 25
_MOST_LEADS = 8


def material(subject: Subject) -> Iterator[tuple[str, str]]:
    """The titled sections that follow the instructions. Empty ones are left out by the caller."""
    change = subject.change
    tests = [path for path in change.paths if change.is_test(path)]
    prose = [path for path in change.paths if is_documentation(path) and path not in tests]
    code = [path for path in change.paths if path not in (*tests, *prose)]
    near, whole = _diff(change, code, context=12), _diff(change, code, whole_functions=True)
    is_short = len(whole) <= min(2 * len(near), _CODE_BYTES)  # To git, a whole class may be one function.
    yield "The change", clip(max(near, whole, key=len) if is_short else near, _MOST_BYTES)
    yield "Its tests", clip(_diff(change, tests), _TEST_BYTES)
    yield "Its documentation", clip(_diff(change, prose, context=0), _TEST_BYTES // 2)
    leads = find_hacks(change, subject.kickoff.outdated_tests)[1][:_MOST_LEADS]
    yield "Leads (suspicions to check, not findings)", "\n".join(map(str, leads))
    missed = {path: sorted(lines.missed) for path, lines in changed_line_coverage(subject).items() if lines}
    listed = (f"{path}: {clip(', '.join(map(str, lines)), 300)}" for path, lines in missed.items() if lines)
    yield "Changed lines that no test runs", "\n".join(listed)
    yield from how_tests_are_written(subject, tests)


def how_tests_are_written(subject: Subject, changed_tests: list[str]) -> Iterator[tuple[str, str]]:
    change = subject.change
    suites = find_suites(change, subject.project, subject.kickoff.test_command)[0]
    yield "The project's tests run with", "\n".join(dict.fromkeys(step.line for each in suites for step in each.steps))
    languages = set(map(language_of, change.paths or change.files(change.head)))
    files = [path for path in change.files(change.head) if is_code(path) and change.is_test(path)]
    files = [path for path in files if language_of(path) in languages and "conftest" not in path]
    if examples := [path for path in changed_tests if path in files] or likely_tests(change, files) or files:
        opening = change.text(change.head, examples[0]).split("\n")[:_OPENING_LINES]
        yield f"How {examples[0]} begins. Name and place your files like it", clip("\n".join(opening), 1500)


def _diff(change: Change, paths: list[str], context: int = 3, whole_functions: bool = False) -> str:
    if not paths:
        return ""
    patch = readable_patch(change.repository, change.base, change.head, paths, context, whole_functions)
    lines = patch.decode(errors="replace").split("\n")
    return "\n".join(line for line in lines if not line.startswith(("diff --git ", "index ")))
