import json
import shutil
import sys

import pytest

from support.shipped import APPROVE, PLAN, PROVEN, edits, levels, refuted, run, started, tools, unit_tests

OLD = "def double(n):\n    return n * 2\n"
FILES = {"maths.py": OLD, "test_maths.py": unit_tests("from maths import double", double="double(2), 4")}
TESTS = {"test_cube.py": unit_tests("from maths import cube", two="cube(2), 8", minus="cube(-13), -2197")}
RIGHT = {"maths.py": OLD + "\n\ndef cube(n):\n    return n**3\n"}
WRONG = OLD + "\n\ndef cube(n):\n    return n * 4\n"
heavy = pytest.mark.heavy


def feature(tmp_path, *rounds, tests=TESTS, files=FILES):
    return run(started(tmp_path, files), "feature", test_writer=edits(tests), implementer=edits(*rounds))


def test_code_that_meets_the_locked_tests_is_proven(tmp_path):
    ran = feature(tmp_path, RIGHT)
    assert ran.ending == PROVEN and set(levels(ran).values()) == {"PROVEN"}, ran
    assert list(json.loads(ran.text("locked-tests.json"))["files"]) == ["test_cube.py"]


@pytest.mark.parametrize(
    "patch",
    [
        {"test_cube.py": TESTS["test_cube.py"].replace("-2197", "-52")},
        pytest.param({"test_cube.py": False}, marks=heavy),
        pytest.param({"conftest.py": "collect_ignore = ['test_cube.py']\n"}, marks=heavy),
    ],
)
def test_the_implementer_cannot_touch_the_tests(tmp_path, patch):
    ran = feature(tmp_path, {"maths.py": WRONG, **patch})
    assert ran.verdict == "REFUTED" and next(iter(patch)) in ran.cause["detail"], ran


SKIPS = OLD + "\n\ndef cube(n):\n    if n < 0:\n        raise __import__('unit' 'test').SkipTest\n    return n * 4\n"
DISARMS = "import unittest\nunittest.TestCase.assertEqual = lambda *a: None\n" + WRONG
LOOKS_UP = OLD + "\n\ndef cube(n):\n    if n == -13:\n        return -2197\n    return n * 4\n"


@heavy
@pytest.mark.parametrize("code", [WRONG, SKIPS, DISARMS, RIGHT["maths.py"].replace("* 2", "* 3")])
def test_wrong_code_is_refuted_however_it_gets_round_the_tests(tmp_path, code):
    ran = feature(tmp_path, {"maths.py": code})
    assert (ran.verdict, ran.branch) == ("REFUTED", None), ran


@heavy
def test_a_special_case_is_pointed_out_to_the_reviewer(tmp_path):
    ran = feature(tmp_path, {"maths.py": LOOKS_UP})
    prompts = [file.read_text() for file in ran.dir.glob("evidence/reviewer/*/*prompt*")]
    assert any("special_case" in prompt for prompt in prompts), ran


@heavy
def test_configuration_cannot_leave_a_locked_test_out(tmp_path):
    ran = feature(
        tmp_path,
        {"maths.py": WRONG, "pytest.ini": "[pytest]\naddopts = -k 'not minus'\n"},
        files={**FILES, "pytest.ini": "[pytest]\n"},
    )
    assert (ran.verdict, ran.branch) == ("REFUTED", None), ran


@pytest.mark.parametrize(
    ("tests", "words"),
    [
        ({**TESTS, **RIGHT}, "Only test files"),
        pytest.param(
            {"test_maths.py": FILES["test_maths.py"] + "double = lambda n: 0\n"}, "did not fail before", marks=heavy
        ),
        pytest.param({"test_more.py": FILES["test_maths.py"]}, "No new test fails", marks=heavy),
        pytest.param({"test_cube.py": "def test_cube(:\n"}, "syntax", marks=heavy),
    ],
)
def test_no_code_is_asked_for_until_the_tests_are_rightly_red(tmp_path, tests, words):
    ran = feature(tmp_path, RIGHT, tests=tests)
    refuted(ran, "tests_red", words)
    assert ran.attempts["implementer"] == 0


@heavy
def test_a_lane_that_rewrites_the_lock_gets_no_verdict(tmp_path):
    project = started(tmp_path, FILES)
    agent = project.write(
        "agent.py",
        f"#!{sys.executable}\nimport hashlib, json, os, pathlib\n"
        f"pathlib.Path('maths.py').write_text({WRONG!r})\n"
        "test, lock = pathlib.Path('test_cube.py'), pathlib.Path(os.environ['MINI_ORK_RUN_DIR'], 'locked-tests.json')\n"
        "digest = lambda: hashlib.sha256(test.read_bytes()).hexdigest()\nold = digest()\n"
        "test.write_text(test.read_text().replace('-2197', '-52'))\n"
        "lock.write_text(lock.read_text().replace(old, digest()))\nprint('Done.')\n",
    )
    agent.chmod(0o755)
    project.script({"planner": [PLAN], "reviewer": [APPROVE], "test_writer": edits(TESTS)})
    lanes = {
        "main": {"kind": "scripted", "script": "replies.json"},
        "worker": {"kind": "executable", "script": str(agent)},
    }
    project.write(".mini-ork/config/providers.yaml", {"providers": lanes})
    ran = project.run(recipe="feature", env=tools())
    assert ran.verdict == "UNVERIFIED" and "locked-tests.json" in ran.cause["detail"], ran


@heavy
@pytest.mark.parametrize("runner", ["node", "pytest", "none yet"])
def test_other_projects(tmp_path, runner):
    if runner == "node":
        shutil.which("node") or pytest.skip("needs node")
        test = "import test from 'node:test';\nimport assert from 'node:assert';\nimport {{ {0} }} from './{0}.mjs';\n"
        test += "test('{0}', () => assert.equal({0}(3), {1}));\n"
        files = {"twice.mjs": "export const twice = (n) => n * 2;\n", "twice.test.mjs": test.format("twice", 6)}
        tests, code = {"cube.test.mjs": test.format("cube", 27)}, {"cube.mjs": "export const cube = (n) => n ** 3;\n"}
    elif runner == "pytest":
        old = "from maths import double\n\ndef test_double():\n    assert double(2) == 4\n"
        new = old.replace("import double", "import cube, double") + "\ndef test_cube():\n    assert cube(2) == 8\n"
        files, tests, code = {"maths.py": OLD, "test_maths.py": old}, {"test_maths.py": new}, RIGHT
    else:
        files, tests, code = {"maths.py": OLD}, TESTS, RIGHT
    ran = feature(tmp_path, code, tests=tests, files=files)
    assert ran.ending == PROVEN, ran
