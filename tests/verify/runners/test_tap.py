"""node-tap's reports, in the form that version 21 writes. test_mocha_and_tape.py runs the real one."""

from types import SimpleNamespace

import pytest

from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.runners.steps import split_steps
from mini_ork.verify.runners.tap_results import Tap
from mini_ork.verify.sites import Ran

REPORT = """\
# Subtest: test/a.js
    ok 1 - outside a subtest
    # Subtest: group \\# one
        # Subtest: good
            ok 1 - took 3.17 ms
            1..1
        ok 1 - good # time=2.046ms
        # Subtest: bad
            not ok 1 - should be equal
              ---
              diff: |
                ok 1 - quoted
                ...
                the rest
              ...
            1..1
        not ok 2 - bad # time=96.824ms
        1..2
    not ok 2 - group \\# one # time=115.678ms
    ok 3 - later # SKIP why
    1..3
not ok 1 - test/a.js # time=7315.672ms
# Subtest: test/b.js
    1..0 # no tests found
not ok 2 - test/b.js # time=5872.302ms
# Subtest: test/helper.js
    1..0 # no tests found
ok 3 - test/helper.js # SKIP no tests found
# { total: 6, pass: 2, fail: 2, skip: 2 }
"""


def parsed(report, more):
    return Tap(SimpleNamespace(read=lambda name: report, path=str)).parse(Ran(1, report + more))


def test_each_subtest_answers_for_its_own_assertions():
    tests = {test.id: test for test in parsed(REPORT, "Error: no such module").tests}
    assert {name: test.status for name, test in tests.items()} == {
        "test/a.js": "passed",
        "test/a.js > group # one": "passed",
        "test/a.js > group # one > good": "passed",
        "test/a.js > group # one > bad": "failed",
        "test/a.js > later": "skipped",
        "test/b.js (as a whole)": "failed",
    }
    assert tests["test/a.js > group # one > bad"].output.endswith("the rest")
    assert "no such module" in tests["test/b.js (as a whole)"].output


def test_a_file_that_times_out_keeps_its_name_and_those_of_its_tests():
    report = "# Subtest: a.js\n    # Subtest: one\n        ok 1\n    ok 1 - one\nnot ok 1 - timeout!\n"
    assert [(test.id, test.status) for test in parsed(report, "").tests] == [
        ("a.js (as a whole)", "failed"),
        ("a.js > one", "passed"),
    ]


def test_a_report_without_its_totals_is_incomplete():
    assert [bool(parsed(report, "").problem) for report in (REPORT, REPORT.partition("# {")[0])] == [False, True]


def test_a_failure_of_coverage_alone_is_not_buried_under_passing_tests():
    results = parsed("1..1\n# Subtest: a.js\n    ok 1 - fine\n    1..1\nok 1 - a.js\n", "index.ts | 98.91 | 149")
    assert "coverage" in results.output and "98.91" in results.output and "fine" not in results.output


@pytest.mark.parametrize(
    ("line", "version", "is_read"),
    [("tap", "^21.6.2", True), ("tap", "^16.3.0", False), ("tap report", "21", False), ("tap -o x.tap", "21", False)],
)
def test_only_a_run_of_a_known_version_is_read(line, version, is_read):
    files = TreeFiles(["package.json"], lambda path: b'{"devDependencies": {"tap": "%s"}}' % version.encode())
    assert [step.adapter is Tap for step in split_steps(line, files).steps()] == [is_read]
