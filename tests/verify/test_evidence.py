"""How often the delta gate runs a suite, and what it makes of tests that waver or hang."""

import json
import shutil
import subprocess

import pytest

from mini_ork.config.project import Task
from mini_ork.verify.selection import likely_tests
from mini_ork.verify.suite import Suite
from support.deltas import BUG, FIX, RUNNERS, SUM, UNITTEST, Bench, calc, module
from support.repos import write_files


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def statuses(report):
    return [report.levels[name].status for name in ("executes", "target", "preserve")]


FAR = {"test_far.py": module("from ticks import tick", far="tick('whole')")}


@pytest.mark.parametrize("command", RUNNERS)
def test_the_whole_suite_runs_once_a_tree(bench, command):
    files = {"test_calc.py": calc(), **FAR}
    wrong = bench.check(files, {"calc.py": "add = lambda a, b: 3\n"}, command)
    assert (wrong.verdict, statuses(wrong)[1:], bench.runs("whole")) == ("fail", ["UNVERIFIED", "REFUTED"], (1, 0))
    right = bench.check(files, {"calc.py": FIX, "test_calc.py": calc(**SUM)}, command)
    assert (right.verdict, statuses(right), bench.runs("whole")) == ("pass", ["PROVEN"] * 3, (1, 1))


def test_a_newly_installed_tool_or_another_command_is_another_baseline(bench, monkeypatch):
    (tools := bench.path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tools), prepend=":")
    bench.check(FAR, {"calc.py": FIX})
    (tools / "new").touch()
    bench.check(FAR, {"calc.py": FIX})
    bench.check(FAR, {"calc.py": FIX}, UNITTEST + " -v")
    assert bench.runs("whole") == (3, 3)


def test_a_remembered_red_that_is_green_now_excuses_nothing(bench):
    body = f"assert os.path.exists({str(bench.path / 'up')!r}) and calc.add(1, 0) == 1"
    files = {"test_calc.py": module("import calc, os", up=body, **SUM)}
    bench.check(files, {"calc.py": BUG + "\n"})
    (bench.path / "up").touch()
    assert bench.check(files, {"calc.py": "add = lambda a, b: 3\n"}).verdict == "fail"


def wavering(condition):
    return {"test_luck.py": module("from ticks import tick\nimport os", luck=f"assert {condition}")}


ON_HEAD = "os.getcwd().endswith('head')"


def test_a_flaky_test_does_not_refute(bench):
    files = {"test_calc.py": calc(**SUM), **wavering(f"tick('luck') % 2 != {ON_HEAD}")}
    report = bench.check(files, {"calc.py": FIX})
    assert (report.verdict, report.notes) == ("pass", ("Flaky, so no evidence either way: test_luck.T.test_luck",))


@pytest.mark.parametrize("condition", [f"{ON_HEAD} or tick('luck') > 2", f"{ON_HEAD} and tick('luck') != 2"])
def test_a_flaky_test_does_not_prove(bench, condition):
    report = bench.check(wavering(condition), {"calc.py": FIX})
    assert (report.verdict, "Flaky" in report.notes[0]) == ("vacuous", True)


@pytest.mark.parametrize(("when", "verdict"), [("% 2", "fail"), ("== 1", "unverified")])
def test_a_patch_that_makes_a_steady_test_intermittent_is_not_proven(bench, when, verdict):
    source = f"from ticks import tick\ndef add(a, b):\n    return 0 if not b and tick('zero') {when} else a + b\n"
    report = bench.check({"test_calc.py": calc(**SUM), **FAR}, {"calc.py": source})
    assert (report.verdict, "test_zero" in report.detail) == (verdict, True)


def test_a_regression_in_a_test_that_needs_the_rest_of_the_suite(bench):
    first = module("import os", first="os.environ['READY'] = '1'")
    second = module("import calc, os", zero="assert 'READY' in os.environ and calc.add(1, 0) == 1")
    files = {"test_a.py": first, "test_b.py": second, "test_c.py": module("import calc", **SUM)}
    assert bench.check(files, {"calc.py": "add = lambda a, b: 3\n"}).verdict == "fail"


def test_a_patch_that_writes_in_the_bases_checkout_fails(bench):
    report = bench.check({"test_calc.py": calc(**SUM)}, {"calc.py": FIX + "open('../base/note', 'w').close()\n"})
    assert (report.verdict, "wrote in the checkout" in report.detail) == ("fail", True)


def test_a_hang_that_the_base_lacks_is_a_failure(bench):
    report = bench.check({"test_calc.py": calc()}, {"calc.py": "import time\ntime.sleep(600)\n"}, grace=2)
    assert (report.verdict, statuses(report)[2], "hang" in report.detail) == ("fail", "REFUTED", True)


def test_the_time_limit_grows_with_the_bases_run(bench):
    files = {"test_calc.py": calc(**SUM), "test_slow.py": module("import time", slow="time.sleep(0.4)")}
    assert bench.check(files, {"calc.py": FIX}, grace=0.1).verdict == "pass"
    bench.packed = ""
    assert bench.check(files, {"calc.py": FIX}, base_limit=0.2).verdict == "unverified"


@pytest.mark.parametrize("command", RUNNERS)
def test_another_error_is_noted_and_a_mostly_red_base_proves_nothing(bench, command):
    old = {f"old{n}": "self.fail(object())" for n in range(3)}
    files = {"test_calc.py": calc(**SUM, **old, other="self.assertEqual(calc.add(5, 1), 0)")}
    report = bench.check(files, {"calc.py": FIX}, command)
    assert (report.verdict, statuses(report)) == ("unverified", ["PROVEN", "PROVEN", "UNVERIFIED"])
    differently, thin = report.notes
    assert (differently.endswith("test_other"), "old" in differently, "4 of the base's 6" in thin) == (
        True,
        False,
        True,
    )


def test_an_edited_test_file_is_checked_through_the_files_that_import_it(bench):
    files = {"test_data.py": "ONE = 1\n", "test_mid.py": "from test_data import ONE\n", **FAR}
    files["test_calc.py"] = module("import calc, test_mid", zero="assert calc.add(1, 0) == test_mid.ONE", **SUM)
    report = bench.check(files, {"calc.py": "add = lambda a, b: 3\n", "test_data.py": "ONE = 3\n"})
    assert (report.verdict, "rewrote" in report.detail, bench.runs("whole")) == ("fail", True, (1, 1))


def test_likely_tests(tmp_path):
    texts = {"tests/test_calc.py": "", "tests/test_uses.py": "from app import calc", "tests/test_far.py": "recalc"}
    write_files(tmp_path, {**texts, "tests/conftest.py": "import calc", "web/a.test.js": ""})
    found = likely_tests(tmp_path, ["app/calc.py", "web/a.test.js"])
    assert found == ["tests/test_calc.py", "tests/test_uses.py", "web/a.test.js"]


JAVASCRIPT = {
    "node --test": "const {test} = require('node:test');",
    "jest": "",
    "vitest": "import {test} from 'vitest';",
}


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize("script", JAVASCRIPT)
def test_javascript_runners_select(tmp_path, script):
    tools = {"jest": {"jest": "29"}, "vitest": {"vitest": "2"}}.get(script, {})
    files = {f"{name}.test.js": f"{JAVASCRIPT[script]}\ntest('{name}', () => {{}});\n" for name in ("near", "far")}
    write_files(
        tmp_path, {**files, "package.json": json.dumps({"scripts": {"test": script}, "devDependencies": tools})}
    )
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--prefer-offline"], cwd=tmp_path, check=True)
    side = Suite(Task(".", "npm test"), tmp_path).run(tmp_path, ["near.test.js"])
    assert (side.selects, [name.endswith("near") for name in side.cases]) == (True, [True])
