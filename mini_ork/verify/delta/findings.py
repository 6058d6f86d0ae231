"""The facts of a comparison as reports, notes and levels. Nothing here runs a test."""

import re
from collections.abc import Iterator, Sequence

from mini_ork.analysis.tests import is_listed
from mini_ork.verify.delta.comparison import SuiteComparison
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.report import Expectation, Place, Report, clip
from mini_ork.verify.runners.results import BEFORE_THE_TESTS, Kind, Status, SuiteResult, Test
from mini_ork.wording import counted, first_few
from mini_ork.workflow.outcome import Result

_SHOWN = 4
_NAMED = 20
_THIN = 4  # Tests that stay red, for each that was green.
_ERROR = re.compile(r"E {2,}|\s*(?:cause: )?[\w.]*(?:Error|Exception)\b|\s*(?:Expected|Received|left|right|actual):")
_INCIDENTAL = re.compile(r"0x[0-9a-f]+|(?<![\w.])/[\w.-]+/\S+|:\d+(?::\d+)?\b|\bline \d+|\d[\d.]* ?m?s\b")
_TITLES = {
    Kind.LINT: "This step of the test command fails with the patch, and did not fail before it:",
    Kind.STEP: "This command fails with the patch, and did not fail before it:",
    Kind.LOAD: "These no longer load or build with the patch, so their tests cannot run:",
    Kind.TEST: "These fail with the patch, and did not fail before it:",
}
_OUTSIDE = "With the patch, these fail outside any one test, as in a hook or with an unhandled error:"


def objection(comparison: SuiteComparison, outdated: Sequence[str]) -> Report | None:
    """What counts against the change, or keeps it from being judged. Tests named `outdated` may be skipped or gone."""
    facts, head = comparison.facts, comparison.head
    skipped, gone = ([test for test in tests if not is_named(test, outdated)] for tests in (facts.skipped, facts.gone))
    if facts.broken or skipped or gone:
        return _regression_report(facts.broken, skipped, gone, head)
    if facts.intermittent:
        title = (
            "These failed with the patch, but not steadily, or not steadily passed without it. "
            "The patch may have made them intermittent, or dependent on the tests before them:"
        )
        return Report(Result.UNVERIFIED, failures(title, facts.intermittent, head))
    if facts.unaccounted:
        title = "These have no result on one side, so nothing shows that the patch leaves them as they were:"
        return Report(Result.UNVERIFIED, failures(title, facts.unaccounted, head))
    if head.problem or (comparison.base.problem and not comparison.base.tests):
        side, result = ("with", head) if head.problem else ("without", comparison.base)
        detail = f"The results of `{comparison.suite.name}` {side} the patch are incomplete: {result.problem}"
        return Report(Result.UNVERIFIED, f"{detail}\n\n{clip(result.output, 3000)}")
    return None


def _regression_report(
    broken: Sequence[Test], skipped: Sequence[Test], gone: Sequence[Test], head: SuiteResult
) -> Report:
    stopped = {f"{test.id}{BEFORE_THE_TESTS}" for test in broken}  # A step that stops the suite is told once.
    told = [test for test in broken if test.id not in stopped]
    titled = {title: [test for test in told if _title(test) == title] for title in (*_TITLES.values(), _OUTSIDE)}
    parts = [failures(title, tests, head) for title, tests in titled.items() if tests]
    if len(told) < len(broken):
        parts.append("That stopped the test command before it reached the tests.")
    if lost := [*skipped, *gone]:
        advice = "Restore them. Only a person can call a test outdated, with `outdated_tests`."
        parts.append(f"These ran before the patch, and are now skipped or gone:\n{names(lost)}\n{advice}")
    places = [
        *(_place(test, head.output_of(test), "fails, and did not before") for test in broken),
        *(_place(test, "", "is now skipped") for test in skipped),
        *(_place(test, "", "no longer runs") for test in gone),
    ]
    ids = () if lost else tuple(test.id for test in broken)
    return Report(Result.FAIL, "\n\n".join(parts), broken=ids, places=tuple(p for p in places[:_NAMED] if p.file))


def _title(test: Test) -> str:
    return _OUTSIDE if test.kind is Kind.LOAD and not test.file else _TITLES[test.kind]


def _place(test: Test, output: str, what: str) -> Place:
    """At the last line of the test's own file that its failure names."""
    name = re.escape(test.file.rpartition("/")[2])
    lines = re.findall(rf'\b{name}(?::|", line )(\d+)', output)
    return Place(test.file, int(lines[-1]) if lines else 0, f"{test.id} {what}.\n{clip(output, 1000)}".strip())


def expectations(comparison: SuiteComparison, outdated: Sequence[str]) -> list[Expectation]:
    """The changed expectations that a person must accept: one for each definition, however many cases it has."""
    facts, split = comparison.facts, comparison.split
    tests = [test for test in (*facts.outdated, *facts.removed) if not is_named(test, outdated)]
    # When an old file no longer loads, all of its tests fail. The edited ones show why.
    edited = {(test.file, test.output) for test in facts.outdated if split.versions(test)}
    asked: dict[tuple[str, str, int], Expectation] = {}
    for test in tests:
        if versions := split.versions(test):
            before, after = versions
            shown = after or before
            each = Expectation(test.id, shown.file, shown.line, before.text, after.text if after else "", test.output)
        elif (test.file, test.output) in edited:
            continue
        elif test in facts.outdated:
            each = Expectation(test.id, test.file, 0, *_lines_behind(comparison, test), test.output)
        else:
            each = Expectation(test.id, test.file, 0, test.id, "", "")
        asked.setdefault((each.file, test.name, each.line), each._replace(failure=clip(each.failure, 2000)))
    return list(asked.values())


def _lines_behind(comparison: SuiteComparison, test: Test) -> tuple[str, str]:
    """For a test whose own definition is not what changed: the lines of its file, or of the fixtures, on each side."""
    split = comparison.split
    paths = [test.file] if test.file in split.edits else split.shared or list(split.edits)
    return edited_lines(comparison, paths[:_SHOWN])


def edited_lines(comparison: SuiteComparison, paths: Sequence[str]) -> tuple[str, str]:
    """The lines that the change removed from these files, and those that it added."""
    hunks = [(path, hunk) for path in paths for hunk in comparison.change.hunks(path)]
    before = "\n".join(f"{path}: {line}" for path, hunk in hunks for line in hunk.removed)
    after = "\n".join(f"{path}: {line}" for path, hunk in hunks for line in hunk.added)
    return clip(before, 2000) or "(no line was removed)", clip(after, 2000) or "(no line was added)"


def question(asked: Sequence[Expectation]) -> str:
    """What a person is asked about changed expectations."""
    parts = [f"The patch changes what {counted(len(asked), 'existing test')} expected. Only a person can accept that."]
    for each in asked[:_SHOWN]:
        after = f"after:\n{clip(each.after, 700)}" if each.after else "after: removed"
        failure = f"\nas it was written, it now gives:\n{clip(each.failure, 500)}" if each.failure else ""
        parts.append(f"--- {each.test}\nbefore:\n{clip(each.before, 700)}\n{after}{failure}")
    if more := [each.test for each in asked[_SHOWN:]]:
        parts.append(f"Also: {first_few(more, _NAMED)}")
    return "\n\n".join(parts)


def nothing_turned_green(suites: Sequence[SuiteComparison]) -> Report:
    parts = ["No test went from red to green because of the fix."]
    for comparison in suites:
        if comparison.facts.still_red:
            title = "These fail with and without the patch. If one is about this bug, the bug is not fixed yet:"
            parts.append(failures(title, comparison.facts.still_red, comparison.head))
    if lacking := [test.id for comparison in suites for test in comparison.facts.lacking]:
        listed = first_few(lacking, _NAMED)
        parts.append(f"Without the fix, {listed} fails only because a new name is missing. Use names that exist there.")
    ask = (
        f"Add a test, in a test file that `{suites[0].suite.name}` runs, that fails without the fix and passes with it."
    )
    still_red = any(comparison.facts.still_red for comparison in suites)
    return Report(Result.VACUOUS, "\n\n".join([*parts, ("Otherwise: " if still_red else "") + ask]), revisable=True)


def notes(comparison: SuiteComparison) -> Iterator[str]:
    if comparison.head.tests and not comparison.has_results:
        yield f"`{comparison.suite.name}` was judged by its exit code alone."
    if comparison.facts.flaky:
        yield f"Flaky, so no evidence either way: {first_few(sorted(comparison.facts.flaky), _SHOWN)}"
    differing = [t.id for t in comparison.facts.still_red if _error(comparison.head, t) != _error(comparison.base, t)]
    if differing:
        yield f"Red before the patch, but with another error now: {first_few(differing, _SHOWN)}"
    if thin := thin_evidence(comparison):
        yield thin


def _error(result: SuiteResult, test: Test) -> list[str]:
    return [_INCIDENTAL.sub("", line).strip() for line in result.output_of(test).splitlines() if _ERROR.match(line)]


def thin_evidence(comparison: SuiteComparison) -> str:
    """A warning, if so many tests are red on both sides that the green ones show little."""
    red = len(_red_tests(comparison))
    if not red or red < _THIN * len(kept_green(comparison)):
        return ""
    total = len(_countable(comparison, comparison.base))
    return f"Thin evidence against harm: {red} of the base's {total} tests stay red."


def could_hide_harm(comparison: SuiteComparison) -> Report | None:
    """Red on both sides, where that could hide harm: a step that gives only an exit code, or nearly all tests."""
    if steps := [test for test in comparison.facts.still_red if test.id in comparison.suite.opaque_steps]:
        title = "This fails with and without the patch, and gives no result for each test, so it could hide harm:"
        return Report(Result.UNVERIFIED, failures(title, steps, comparison.head))
    if len(_red_tests(comparison)) < _THIN or not (thin := thin_evidence(comparison)):
        return None
    advice = "Make them pass, or set `test_command` in the kickoff to the tests that work here."
    return Report(Result.UNVERIFIED, f"{thin} {advice}")


def _red_tests(comparison: SuiteComparison) -> list[Test]:
    return [test for test in comparison.facts.still_red if test.kind is not Kind.LINT]


def _countable(comparison: SuiteComparison, result: SuiteResult) -> list[Test]:
    """Its tests, or for a runner that gives only an exit code, its commands."""
    kinds = (Kind.TEST, Kind.LOAD) if comparison.has_results else (Kind.STEP,)
    return [test for test in result.tests.values() if test.kind in kinds]


def green(comparison: SuiteComparison) -> list[Test]:
    return [test for test in _countable(comparison, comparison.head) if test.status is Status.PASSED]


def kept_green(comparison: SuiteComparison) -> list[Test]:
    """The base's tests that are green with the change, and are not known to have been anything else."""
    turned = {test.id for test in comparison.facts.turned_green}
    passing = {test.id for test in green(comparison)} | comparison.facts.renamed | comparison.facts.unstable
    before = (
        test for test in _countable(comparison, comparison.base) if test.status in (Status.PASSED, Status.NOT_RUN)
    )
    return [test for test in before if test.id in passing and test.id not in turned]


def executes(suites: Sequence[SuiteComparison]) -> Level:
    if unloaded := [
        test.id for comparison in suites for test in comparison.facts.broken if test.kind is Kind.LOAD and test.file
    ]:
        return Level(LevelStatus.REFUTED, f"No longer loads: {first_few(unloaded, _SHOWN)}")
    if passed := sum(len(green(comparison)) for comparison in suites):
        return Level(LevelStatus.PROVEN, f"The tests ran with the patch: {passed} passed.")
    return Level(LevelStatus.UNVERIFIED, "No test passed with the patch.")


def preserved(suites: Sequence[SuiteComparison]) -> Level:
    """The level `preserve`, for a change that has no regression."""
    if not (sound := [comparison for comparison in suites if kept_green(comparison) and not thin_evidence(comparison)]):
        thin = next(filter(None, map(thin_evidence, suites)), "")
        return Level(LevelStatus.UNVERIFIED, thin or "No test was green on the base, so none could show harm.")
    kept = sum(len(kept_green(comparison)) for comparison in sound)
    total = sum(len(_countable(comparison, comparison.base)) for comparison in sound)
    return Level(LevelStatus.PROVEN, f"Still green: {kept} of the base's {total}.")


def target(turned_green: Sequence[str]) -> Level:
    if turned_green:
        return Level(LevelStatus.PROVEN, f"Red without the patch, green with it: {first_few(turned_green, _SHOWN)}")
    return Level(LevelStatus.UNVERIFIED, "No test was shown to go from red to green.")


def is_named(test: Test, listed: Sequence[str]) -> bool:
    return is_listed(listed, test.file, [test.id, f"{test.file} {test.name}"])


def names(tests: Sequence[Test]) -> str:
    more = [f"  and {len(tests) - _NAMED} more"] if len(tests) > _NAMED else []
    return "\n".join([*(f"  {test.id}" for test in tests[:_NAMED]), *more])


def failures(title: str, tests: Sequence[Test], result: SuiteResult) -> str:
    shown = tests[:_SHOWN]
    outputs = (f"--- {test.id}\n{clip(test.output or result.output_of(test), 5000 // len(shown))}" for test in shown)
    return "\n".join([title, names(tests), "", *outputs])
