import shutil

import pytest

from support.repos import make_repo
from support.shipped import PROVEN, edits, levels, refuted, run, started, unit_tests
from support.verifying import judge

OLD = """\
def fee(weight):
    if weight < 0:
        raise ValueError("negative")
    return 5 + weight * 2
"""
EXTRACTED = "def _rate(weight):\n    '''By the kilo.'''\n    return weight * 2\n\n\n" + OLD.replace(
    "weight * 2", "_rate(\n        weight,\n    )"
)
GUARD = OLD.replace('ValueError("negative")', "ValueError('negative')")
FILES = {"fees.py": OLD, "test_fees.py": unit_tests("from fees import fee", small="fee(1), 7")}
GUARD_TEST = unit_tests("from fees import fee", guard="fee(0), 5") + "        self.assertRaises(ValueError, fee, -1)\n"


def refactor(tmp_path, *rounds, files=FILES):
    return run(started(tmp_path, files), "refactor", implementer=edits(*rounds))


def test_untested_lines_are_sent_back_and_a_test_of_the_old_behaviour_proves_them(tmp_path):
    code = EXTRACTED.replace('"negative"', "'negative'")
    ran = refactor(tmp_path, {"fees.py": code}, {"test_guard.py": GUARD_TEST})
    assert ran.ending == PROVEN and ran.attempts["executed"] == 2, ran
    assert levels(ran) == {**dict.fromkeys(ran.levels, "PROVEN"), "target": "n/a"}


def test_a_change_of_behaviour_is_refuted(tmp_path):
    refuted(refactor(tmp_path, {"fees.py": OLD.replace("5 +", "6 +")}), "preserve", "test_small")


@pytest.mark.heavy
def test_a_language_that_cannot_be_measured_is_not_proven(tmp_path):
    files = {"fee.sh": "echo 7\n", "Makefile": "test:\n\t[ `sh fee.sh` = 7 ]\n"}
    ran = refactor(tmp_path, {"fee.sh": "echo $((5 + 2))\n"}, files=files)
    assert ran.verdict == "VACUOUS" and "Cannot tell whether tests run fee.sh" in ran.verifiers[-1]["detail"], ran


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("names", "call", "words"),
    [
        ("fee", "fee(-1)", "Behaviour changed"),
        ("fee, _rate", "fee(-1)", "Behaviour changed"),
        ("fee", "fee(-1, strict=False)", "as it was"),
    ],
)
def test_a_new_test_cannot_bless_new_behaviour(tmp_path, names, call, words):
    code = EXTRACTED.replace('raise ValueError("negative")', "return 0").replace("fee(weight", "fee(weight, strict=1")
    patch = {"fees.py": code, "test_new.py": unit_tests(f"from fees import {names}", negative=f"{call}, 0")}
    outcome = judge(make_repo(tmp_path / "repo", FILES), patch, "preserve").outcome
    assert outcome.result == "fail" and words in outcome.detail


@pytest.mark.heavy
def test_a_new_test_may_use_an_extracted_helper(tmp_path):
    patch = {"fees.py": EXTRACTED, "test_new.py": unit_tests("from fees import _rate", rate="_rate(2), 4")}
    outcome = judge(make_repo(tmp_path / "repo", FILES), patch, "preserve").outcome
    assert outcome.result == "pass", outcome.detail


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("code", "result", "words"),
    [(GUARD, "fail", "fees.py: 3\n"), (OLD + "# A remark.\n", "vacuous", "no line of code")],
)
def test_python_lines_are_measured_under_pytest(tmp_path, code, result, words):
    files = {"fees.py": OLD, "test_fees.py": "from fees import fee\n\ndef test_fee():\n    assert fee(1) == 7\n"}
    outcome = judge(make_repo(tmp_path / "repo", files), {"fees.py": code}, "executed").outcome
    assert outcome.result == result and words in outcome.detail


@pytest.mark.heavy
def test_lines_count_in_threads_and_when_the_tests_want_the_hook(tmp_path):
    test = "import sys, threading, fees\nsys.settrace(None)\nthreading.Thread(target=fees.fee, args=[1]).start()\n"
    repo = make_repo(tmp_path / "repo", {"fees.py": OLD, "check.py": test})
    assert judge(repo, {"fees.py": EXTRACTED}, "executed", test_command="python3 check.py").outcome.result == "pass"


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
@pytest.mark.parametrize(
    ("old", "new", "result"), [("5 + w * 2", "w * 2 + 5", "pass"), ("return 0", "return +0", "fail")]
)
@pytest.mark.parametrize("end", [pytest.param("\n", marks=pytest.mark.heavy), "\r\n"])
def test_node_lines_are_measured(tmp_path, old, new, result, end):
    lines = [
        "// " + "\U0001f4e6" * 30,
        "export function fee(w) {",
        "if (w < 0) {",
        "return 0;",
        "}",
        "return 5 + w * 2;",
        "}",
    ]
    code = end.join(lines)
    test = "import test from 'node:test';\nimport { fee } from './fee.mjs';\ntest('fee', () => { fee(1); });\n"
    repo = make_repo(tmp_path / "a repo", {"fee.mjs": code, "fee.test.mjs": test})
    outcome = judge(repo, {"fee.mjs": code.replace(old, new)}, "executed").outcome
    assert outcome.result == result and ("fee.mjs: 4\n" in outcome.detail) == (result == "fail"), outcome.detail


@pytest.mark.heavy
def test_a_rename_may_rewrite_the_tests_that_the_kickoff_calls_outdated(tmp_path):
    files = {**FILES, "test_other.py": unit_tests("import fees", loads="fees.__name__, 'fees'")}
    patch = {path: text.replace("fee(", "price(").replace("import fee", "import price") for path, text in FILES.items()}
    kickoff = "---\noutdated_tests: [test_fees.py]\n---\nRename fee to price"
    ran = run(started(tmp_path, files), "refactor", kickoff, implementer=edits(patch))
    assert ran.ending == PROVEN, ran


@pytest.mark.heavy
def test_a_project_without_tests_gets_its_first(tmp_path):
    patch = {"fees.py": EXTRACTED}
    ran = refactor(tmp_path, patch, {"test_fees.py": FILES["test_fees.py"]}, files={"fees.py": OLD})
    assert ran.ending == PROVEN and ran.attempts["implementer"] == 2, ran
