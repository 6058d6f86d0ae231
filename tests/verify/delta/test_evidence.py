"""How often the judge runs a suite, and what it makes of tests that waver or hang."""

import pytest

from mini_ork.verify.delta import runs
from mini_ork.verify.delta.judge import check_change, check_fix
from support.deltas import BUG, FIX, RUNNERS, SUM, UNITTEST, Bench, calc, module


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def statuses(report):
    return [report.levels[name].status for name in ("executes", "target", "preserve")]


FAR = {"test_far.py": module("from ticks import tick", far="tick('whole')")}


@pytest.mark.parametrize("command", RUNNERS)
def test_the_head_runs_whole_once_and_the_base_never(bench, command):
    files = {"test_calc.py": calc(), **FAR}
    wrong = bench.check(files, {"calc.py": "add = lambda a, b: 3\n"}, command)
    assert (wrong.verdict, statuses(wrong)[1:], bench.runs("whole")) == ("fail", ["UNVERIFIED", "REFUTED"], (0, 1))
    right = bench.check(files, {"calc.py": FIX, "test_calc.py": calc(**SUM)}, command)
    assert (right.verdict, statuses(right), bench.runs("whole")) == ("pass", ["PROVEN"] * 3, (0, 2))


def test_the_bases_list_is_kept_until_a_tool_or_the_command_changes(bench, monkeypatch):
    (tools := bench.path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tools), prepend=":")
    files = {"test_calc.py": calc(), "test_far.py": module("from ticks import tick\ntick('loaded')", far="pass")}
    patch = {"calc.py": FIX, "test_calc.py": calc(**SUM)}
    bench.check(files, patch)
    bench.check(files, patch)
    assert bench.runs("loaded") == (1, 2)
    (tools / "new").touch()
    bench.check(files, patch)
    bench.check(files, patch, UNITTEST + " -v")
    assert bench.runs("loaded") == (3, 4)


def test_a_remembered_red_that_is_green_now_excuses_nothing(bench):
    body = f"assert os.path.exists({str(bench.path / 'up')!r}) and calc.add(1, 0) == 1"
    files = {"test_calc.py": module("import calc, os", up=body, **SUM)}
    bench.check(files, {"calc.py": BUG + "\n"})
    (bench.path / "up").touch()
    assert bench.check(files, {"calc.py": "add = lambda a, b: 3\n"}).verdict == "fail"


def wavering(condition):
    return {"test_luck.py": module("from ticks import SIDE, tick", luck=f"assert {condition}")}


ON_HEAD = "(SIDE == 'head')"


def test_a_flaky_test_does_not_refute(bench):
    files = {"test_calc.py": calc(**SUM), **wavering(f"tick('luck') % 2 != {ON_HEAD}")}
    report = bench.check(files, {"calc.py": FIX})
    (note,) = report.notes
    assert (report.verdict, note.startswith("Flaky"), note.endswith("test_luck")) == ("pass", True, True)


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


def test_a_hang_that_the_base_lacks_is_a_failure(bench, monkeypatch):
    monkeypatch.setattr(runs, "GRACE", 2)
    report = bench.check({"test_calc.py": calc()}, {"calc.py": "import time\ntime.sleep(600)\n"})
    assert (report.verdict, statuses(report)[2], "hang" in report.detail) == ("fail", "REFUTED", True)


def test_a_suite_that_is_silent_for_long_is_no_hang(bench, monkeypatch):
    monkeypatch.setattr(runs, "GRACE", 0.3)
    files = {"test_calc.py": calc(**SUM), "test_slow.py": module("import time", slow="time.sleep(1)")}
    assert bench.check(files, {"calc.py": FIX}).verdict == "pass"
    assert bench.check(files, {"calc.py": FIX}, timeout=0.2).verdict == "unverified"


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
    assert (report.verdict, "ONE = 3" in report.detail, bench.runs("whole")[1]) == ("blocked", True, 1)


def test_a_follow_up_needs_a_test_of_its_own(bench):
    files, first = {"test_calc.py": calc()}, {"calc.py": FIX, "test_calc.py": calc(**SUM)}
    ignored = bench.check(files, first | {"calc.py": FIX + "# None is handled.\n"}, proven=first)
    assert (ignored.verdict, ignored.revisable, "already PROVEN" in ignored.detail) == ("vacuous", True, True)
    tests = calc(**SUM, none="assert calc.add(None, 1) == 1")
    heeded = bench.check(files, {"calc.py": FIX.replace("a +", "(a or 0) +"), "test_calc.py": tests}, proven=first)
    assert (heeded.verdict, len(heeded.turned_green)) == ("pass", 2)


def test_a_test_of_a_new_name_proves_a_change_and_no_fix(bench):
    patch = {"calc.py": BUG + "ONE = 1\n", "test_calc.py": calc(one="assert calc.ONE == 1")}
    verdicts = [bench.check({"test_calc.py": calc()}, patch, judge=each).verdict for each in (check_fix, check_change)]
    assert verdicts == ["vacuous", "pass"]


def test_a_test_that_is_red_only_by_itself_excuses_nothing(bench):
    """It needs the test before it, and a known failure stands beside it."""
    first = module("import os", first="os.environ['READY'] = '1'", known="self.fail()")
    second = module("import calc, os", zero="assert 'READY' in os.environ and calc.add(1, 0) == 1")
    files = {"test_a.py": first, "test_b.py": second, "test_c.py": module("import calc", **SUM)}
    assert bench.check(files, {"calc.py": FIX}).verdict == "pass"
    assert bench.check(files, {"calc.py": "add = lambda a, b: 3\n"}).verdict == "fail"


def test_hash_order_cannot_look_like_a_fix(bench):
    order = {f"order{n}": f"assert hash('word{n}') % 2" for n in range(3)}
    report = bench.check({"test_calc.py": calc(**order, more="pass")}, {"calc.py": BUG + "\n"})
    assert (report.verdict, report.turned_green) == ("vacuous", ())
