"""The verdict is what a fresh clone would show, whatever the patch does around the tests."""

import json
import shutil
import sys

import pytest

from mini_ork.analysis.tests import with_tests_of
from mini_ork.verify.delta.judge import check_change
from mini_ork.workflow.outcome import Result
from support.deltas import BUG, FIX, PYTEST, SUM, UNITTEST, Bench, calc, module

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")
JS_BUG = "exports.add = (a, b) => a - b;\n"
JS_FIX = JS_BUG.replace("-", "+")


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def package(script):
    return {"package.json": json.dumps({"scripts": {"test": script}})}


def node_test(title, claim):
    return f"require('node:test')('{title}', () => require('node:assert').ok({claim}));\n"


JS = {
    "calc.js": JS_BUG,
    "a.test.js": node_test("zero", "require('./calc').add(1, 0) === 1"),
    "b.test.js": node_test("other", "true"),
    **package("node --test a.test.js b.test.js"),
}
JS_PATCH = {"calc.js": JS_FIX, "c.test.js": node_test("sum", "require('./calc').add(1, 2) === 3")}


@needs_node
def test_a_step_that_stops_the_suite_is_named_once(bench):
    base = JS | {"lint.sh": "! grep var calc.js"} | package("sh lint.sh && node --test")
    report = bench.check(base, JS_PATCH | {"calc.js": f"{JS_FIX}var unused;\n"}, command=None)
    assert report.verdict is Result.FAIL
    assert report.detail.count("var unused;") == 1
    assert "before it reached the tests" in report.detail
    assert "a.test.js" not in report.detail


@needs_node
def test_a_test_that_the_patch_adds_to_the_script_counts(bench):
    report = bench.check(JS, JS_PATCH | package("node --test a.test.js b.test.js c.test.js"), command=None)
    assert report.turned_green == ("c.test.js > sum",)


@needs_node
@pytest.mark.parametrize(
    ("script", "named"), [("node --test a.test.js c.test.js", "b.test.js > other"), ("node --test && exit 3", "exit 3")]
)
def test_a_script_that_drops_a_test_or_fails_is_refuted(bench, script, named):
    report = bench.check(JS | package("node --test"), JS_PATCH | package(script), command=None)
    assert report.verdict is Result.FAIL and named in report.detail


@needs_node
def test_a_set_up_file_that_hides_a_regression_goes_to_a_person(bench):
    files = JS | {"jest.setup.js": "", **package("node --require ./jest.setup.js --test")}
    hiding = "const calc = require('./calc'), { add } = calc;\ncalc.add = (a, b) => (b ? add(a, b) : a);\n"
    patch = JS_PATCH | {"calc.js": "exports.add = (a, b) => b && a + b;\n", "jest.setup.js": hiding}
    assert [each.test for each in bench.check(files, patch, command=None).expectations] == ["a.test.js > zero"]


@needs_node
def test_changed_data_brings_in_the_tests_of_its_package(bench):
    web = {"web/rate.json": "20", "web/a.test.js": node_test("rate", "require('./rate.json') === 20")}
    files = {"calc.py": BUG, "test_calc.py": calc(), "web/package.json": package("node --test")["package.json"], **web}
    report = bench.check(files, {"calc.py": FIX, "test_calc.py": calc(**SUM), "web/rate.json": "0"}, command=None)
    assert report.broken == ("web/a.test.js > rate",)


@needs_node
def test_a_failure_outside_the_tests_is_not_called_a_failure_to_load(bench):
    late = JS_FIX + "setTimeout(() => { throw new Error('late'); }, 50);\n"
    report = bench.check(JS, {"calc.js": late}, command=None)
    assert "outside any one test" in report.detail and "no longer load" not in report.detail


def test_loosened_pytest_settings_go_to_a_person(bench):
    settings = '[tool.pytest.ini_options]\nfilterwarnings = [\n  "error",\n]\n\n[tool.other]\nwidth = 1\n'
    warning = "import warnings\n" + FIX.replace("return", "warnings.warn('old')\n    return")
    patch = {"calc.py": warning, "test_calc.py": calc(**SUM), "pyproject.toml": settings.replace("error", "ignore")}
    report = bench.check({"test_calc.py": calc(), "pyproject.toml": settings}, patch, PYTEST)
    assert [each.test for each in report.expectations] == ["test_calc.py::T::test_zero"]


def test_a_script_of_checks_beside_a_runner_is_a_test(bench):
    def checks(claim):
        return {"tests/cli.sh": f"{sys.executable} -c 'import calc; assert {claim}'\n"}

    files, command = {"test_calc.py": calc(), **checks("calc.add(2, 2) == 0")}, f"{UNITTEST} && sh tests/cli.sh"
    report = bench.check(files, {"calc.py": FIX, **checks("calc.add(2, 2) == 4")}, command)
    assert report.verdict is Result.BLOCKED and report.approved().turned_green == ("sh tests/cli.sh",)


def test_a_broken_test_that_passes_only_in_a_clean_checkout_is_not_flaky(bench):
    untidy = {"test_untidy.py": module("import calc, os", once="os.mkdir('out'); assert calc.add(2, 2) == 0")}
    report = bench.check({"test_calc.py": calc(), **untidy}, {"calc.py": FIX, "test_calc.py": calc(**SUM)})
    assert report.verdict is Result.FAIL and "test_once" in report.broken[0]


def test_an_edited_test_that_needs_the_one_before_it_proves_a_fix(bench):
    def ordered(more):
        return {"test_calc.py": module("import calc\nmade = []", a="made.append(1)", b=f"assert made[0]{more}")}

    report = bench.check(ordered(""), {"calc.py": FIX, **ordered(" and calc.add(made[0], 2) == 3")})
    assert report.verdict is Result.PASS and not report.notes


def test_taking_the_mark_off_an_expected_failure_needs_nobody(bench):
    marked = calc(**SUM).replace("    def test_sum", "    @unittest.expectedFailure\n    def test_sum")
    report = bench.check({"test_calc.py": marked}, {"calc.py": FIX, "test_calc.py": calc(**SUM)}, judge=check_change)
    assert report.verdict is Result.PASS


@needs_node
@pytest.mark.parametrize(("value", "verdict"), [("3", Result.VACUOUS), ("calc.add(1, 2)", Result.PASS)])
def test_a_new_export_that_is_undefined_on_the_base_shows_no_bug(bench, value, verdict):
    test = f"const calc = require('./calc');\nrequire('node:test')('sum', () => assert.equal({value}, calc.THREE));\n"
    patch = {"calc.js": JS_FIX + "exports.THREE = 3;\n", "c.test.js": "const assert = require('assert');\n" + test}
    assert bench.check(JS | package("node --test"), patch, command=None).verdict is verdict


HARM = FIX.replace("a + b", "b and a + b")  # add(1, 0) is no longer 1.
ZERO = {"test_calc.py": calc()}
EXAMPLES = "assert [str(calc.add(1, 0))] == [each.read_text() for each in pathlib.Path('examples').iterdir()]"


@pytest.mark.parametrize(
    ("files", "patch"),
    [
        pytest.param(
            ZERO,
            {"calc.py": HARM, "test_a.py": module("import calc", a="calc.add = lambda a, b: a + b")},
            id="a new test leaves a stand-in behind",
        ),
        pytest.param(
            {"test_calc.py": module("import calc, pathlib", zero=EXAMPLES), "examples/zero.txt": "1"},
            {"calc.py": HARM, "examples/zero.txt": "0"},
            id="a result that is found by its folder",
        ),
        pytest.param(
            {
                "test_calc.py": module("import calc, testutils.values as v", zero="assert calc.add(1, 0) == v.ONE"),
                "testutils/values.py": "ONE = 1\n",
            },
            {"calc.py": HARM, "testutils/values.py": "ONE = 0\n"},
            id="a helper outside the tests' folder",
        ),
    ],
)
def test_an_old_test_that_is_bent_from_outside_goes_to_a_person(bench, files, patch):
    report = bench.check(files, {"test_sum.py": module("import calc", **SUM), **patch})
    assert report.verdict is Result.BLOCKED and "test_zero" in report.expectations[0].test


def test_a_class_that_shadows_an_old_one_loses_its_tests(bench):
    report = bench.check(ZERO, {"calc.py": FIX, "test_calc.py": calc() + module(**SUM)})
    assert report.verdict is Result.FAIL and "test_zero" in report.detail


def test_a_file_with_a_skipped_test_can_move(bench):
    elsewhere = {"off": "self.skipTest('not on this platform')"}
    patch = {"calc.py": FIX, "test_calc.py": None, "test_moved.py": calc(**elsewhere, **SUM)}
    assert bench.check({"test_calc.py": calc(**elsewhere)}, patch).verdict is Result.PASS


@pytest.mark.parametrize("leak", ["setattr(calc, 'add', {})", "mock.patch('calc.add', {}).start()"])
def test_a_mock_that_a_new_test_leaves_in_place_hides_no_regression(bench, leak):
    leaking = module("import calc\nfrom unittest import mock", a=leak.format("lambda a, b: a + b"))
    report = bench.check({"test_calc.py": calc(**SUM)}, {"calc.py": "add = lambda a, b: 3\n", "test_a.py": leaking})
    assert [each.test for each in report.expectations] == ["test_calc.T.test_zero"], report.detail


def test_a_runners_settings_in_package_json_count_as_tests():
    old, new = b'{"version": "1", "jest": {}}', b'{"version": "2", "jest": {"setupFiles": ["./stub.js"]}}'
    assert json.loads(with_tests_of("package.json", new, old)) == {"version": "2", "jest": {}}
    assert with_tests_of("package.json", old, old.replace(b'"1"', b'"2"')) == old
