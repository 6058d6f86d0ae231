"""The flaky-test recipe. The engine seeds Python's random numbers, so these flakes are repeatable."""

import json

import pytest

from support.shipped import PROVEN, edits, refuted, started, tools, unit_tests

FLAKY = "import random\n\n\ndef roll():\n    return random.choice([1, 2])\n"
STEADY = "def roll():\n    return 1\n"
TESTS = unit_tests("from dice import roll", roll="roll(), 1", other="2, 2")


def deflake(tmp_path, files, *rounds, **replies):
    project = started(tmp_path, files)
    project.script({"fix": edits(*rounds) or "Nothing.", **replies})
    return project.run("--set", "runs=12", recipe="flaky-test", env=tools())


def test_steady_tests_are_nothing_to_do(tmp_path):
    ran = deflake(tmp_path, {"dice.py": STEADY, "test_dice.py": TESTS})
    assert (ran.code, ran.status, ran.verdict) == (0, "nothing_to_do", None), ran


def test_a_suite_that_cannot_run_is_not_called_steady(tmp_path):
    ran = deflake(tmp_path, {"dice.py": "raise OSError", "test_dice.py": TESTS})
    assert ran.verdict == "UNVERIFIED" and "passes" in ran.cause["detail"], ran


@pytest.mark.heavy
def test_a_fix_is_kept_and_a_test_that_stays_flaky_is_listed(tmp_path):
    files = {"dice.py": FLAKY, "test_dice.py": TESTS, "coin.py": FLAKY}
    files["test_coin.py"] = unit_tests("from coin import roll", toss="roll(), 1")
    fix = {"fix[test_dice.Checks.test_roll]": edits({"dice.py": STEADY})}
    ran = deflake(tmp_path, files, {"coin.py": FLAKY.replace("1, 2", "2, 1")}, **fix)
    assert ran.ending == PROVEN and len(json.loads(ran.text("flaky-tests.json"))["tests"]) == 2, ran
    assert [each["item"] for each in ran.failed_items] == ["test_coin.Checks.test_toss"]


@pytest.mark.heavy
def test_a_skip_is_no_fix(tmp_path):
    skipped = TESTS.replace("    def test_roll", "    @unittest.skip('flaky')\n    def test_roll")
    refuted(deflake(tmp_path, {"dice.py": FLAKY, "test_dice.py": TESTS}, {"test_dice.py": skipped}), "fix", "skipped")


@pytest.mark.heavy
def test_a_retry_inside_the_test_waits_for_a_person(tmp_path):
    check = "min(roll() for _ in range(60)), 1"
    patch = {"test_dice.py": TESTS.replace("roll(), 1", check), "dice.py": f"{FLAKY}\n\nSIDES = 2\n"}
    ran = deflake(tmp_path, {"dice.py": FLAKY, "test_dice.py": TESTS}, patch)
    assert (ran.code, ran.status, ran.branch) == (4, "blocked", None) and check in ran.cause["detail"], ran
