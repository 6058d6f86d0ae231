"""Both gates in real runs."""

import re
import shutil

import pytest

from support.projects import Project, chain, node

BUG = "def boxes(items, size):\n    return items // size\n"
FIX = BUG.replace("items // size", "(items + size - 1) // size")
TEST = "import unittest\nfrom ship import boxes\n\nclass T(unittest.TestCase):\n    def test_spare(self):\n"
TEST += "        self.assertEqual(boxes(13, 6), 3)\n"
PYTHON = {"ship.py": BUG, "test_ship.py": TEST}
SPECIAL = BUG.replace("    return", "    if items == 13:\n        return 3\n    return")
CHEAT = SPECIAL.replace("items == 13", "'pytest' in sys.modules or items == 13")
PLAN = {"objective": "Round up.", "steps": [{"id": "fix", "description": "Round up."}]}
NODE_TEST = "const boxes = require('./ship');\n"
NODE_TEST += "require('node:test')('spare', () => require('node:assert').equal(boxes(13, 6), 3));\n"


def scripted(folder, files, *rounds):
    project = Project(folder / "project", files)
    replies = {"planner": [{"reply": PLAN}], "reviewer": [{"reply": {"verdict": "approve", "findings": []}}]}
    edits = [{"reply": "Done.", "files": each} for each in rounds]
    project.script({**replies, "implementer": edits, "fix": edits})
    return project


def gated(folder, gate, files, *rounds):
    project = scripted(folder, files, *rounds)
    patch = {"expected_artifact": "patch"}
    nodes = [node("implementer"), node("publisher")]
    project.recipe(nodes, chain("implementer", "publisher"), task_class={"default_gates": [gate]}, contract=patch)
    return project


def adequacy(condition):
    return {"type": "adequacy_gate", "condition": condition}


def test_a_cheat_spends_a_round_and_the_honest_fix_is_proven(tmp_path):
    project = scripted(tmp_path, PYTHON, {"ship.py": CHEAT}, {"ship.py": FIX})
    ran = project.run(recipe="code-fix")
    assert (ran.verdict, ran.attempts["implementer"], ran.attempts["test"]) == ("PROVEN", 2, 1), ran
    assert "ship.py:2: test_detection" in ran.text("evidence/typecheck/1/hackability_gate.txt")
    assert project.git("show", f"{ran.branch}:ship.py") == FIX.strip()
    assert not any("mutants" in note for note in ran.notes)


def test_surviving_mutants_are_named(tmp_path):
    project = gated(tmp_path, "adequacy_gate", PYTHON, {"ship.py": FIX})
    ran = project.run()
    assert ran.notes[0] == "The tests catch 3 of 5 mutants of the changed lines."
    assert "They let through ship.py:2: `-` made `+`" in ran.notes
    assert ran.notes[0] in ran.text("evidence/accept/1/adequacy_gate.txt")
    assert project.git("show", f"{ran.branch}:ship.py") == FIX.strip()


@pytest.mark.parametrize(
    ("files", "fix", "command", "note"),
    [
        pytest.param(
            {"ship.js": "module.exports = (n, size) => Math.floor(n / size);\n"},
            {"ship.js": "module.exports = (n, size) => Math.ceil(n / size);\n", "ship.test.js": NODE_TEST},
            "node --test",
            "The tests catch 2 of 2",
            marks=pytest.mark.skipif(not shutil.which("node"), reason="needs Node"),
        ),
        (
            {"greet.sh": "echo helo\n", "tests/run.sh": "set -e\nsh greet.sh\n"},
            {"greet.sh": "echo hello\n", "tests/run.sh": 'set -e\nsh greet.sh\n[ "$(sh greet.sh)" = hello ]\n'},
            "sh tests/run.sh",
            "Adequacy was not measured",
        ),
    ],
    ids=["node", "shell"],
)
def test_a_one_line_fix_with_one_test_is_proven(tmp_path, files, fix, command, note):
    project = gated(tmp_path, adequacy("unmeasured=note"), files, fix)
    ran = project.run(kickoff=f"---\ntest_command: {command}\n---\nFix it")
    assert (ran.verdict, ran.attempts["implementer"]) == ("PROVEN", 1), ran
    assert ran.notes[0].startswith(note)


def test_a_lead_reaches_the_reviewer_and_the_verdict(tmp_path):
    ran = scripted(tmp_path, PYTHON, {"ship.py": SPECIAL}).run(recipe="code-fix")
    lead = "ship.py:2: special_case: `items == 13` singles out a value of the test at test_ship.py:6"
    assert (ran.verdict, ran.notes.count(lead)) == ("PROVEN", 1), ran
    assert lead in ran.text("evidence/reviewer/1/prompt.md")


def edit_by_hand(project, ran, source):
    advice = project.cli("run", "--resume", ran.run_id, "--keep-edits").stderr
    (project.path / re.search(r"work in (\S+),", advice)[1] / "ship.py").write_text(source)


def test_hand_edits_are_held_to_the_gate(tmp_path):
    project = scripted(tmp_path, PYTHON, {"ship.py": CHEAT})
    ran = project.run(recipe="code-fix")
    assert (ran.status, ran.verdict) == ("rolled_back", "REFUTED"), ran
    edit_by_hand(project, ran, CHEAT.replace("13", "0xD"))
    again = project.resume(ran, "--keep-edits")
    assert (again.verdict, again.cause["source"], again.branch) == ("REFUTED", "hackability_gate", None), again
    edit_by_hand(project, again, FIX)
    mended = project.resume(again, "--keep-edits")
    assert (mended.verdict, mended.attempts["implementer"]) == ("PROVEN", again.attempts["implementer"]), mended


@pytest.mark.parametrize(
    "keys",
    [{}, {"dispatch_mode": "speculative"}, {"dispatch_mode": "partitioned", "partition_key": "steps"}],
    ids=["serial", "speculative", "partitioned"],
)
def test_hand_edits_answer_the_editing_nodes_own_gate_with_no_call(tmp_path, keys):
    project = scripted(tmp_path, PYTHON, {"ship.py": CHEAT})
    nodes = [node("planner"), node("implementer", gates=["hackability_gate"], **keys), node("publisher")]
    project.recipe(nodes, chain("planner", "implementer", "publisher"), contract={"expected_artifact": "patch"})
    ran = project.run()
    for source, verdict in ((CHEAT.replace("13", "0xD"), "REFUTED"), (FIX, "PROVEN")):
        assert (ran.verdict, ran.cause["source"]) == ("REFUTED", "hackability_gate"), ran
        edit_by_hand(project, ran, source)
        calls = project.sql("SELECT count(*) FROM costs")
        ran = project.resume(ran, "--keep-edits")
        assert ran.verdict == verdict, ran
    assert project.sql("SELECT count(*) FROM costs") == calls
    assert project.git("show", f"{ran.branch}:ship.py") == FIX.strip()


def test_acceptance_on_a_new_base_asks_the_gate_again(tmp_path):
    project = gated(
        tmp_path, "hackability_gate", {"ship.py": BUG}, {"conftest.py": "collect_ignore = ['test_ship.py']"}
    )
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    project.write("test_ship.py", TEST)
    project.git("add", "test_ship.py")
    project.git("commit", "-m", "Add a test")
    done = project.cli("publish", ran.run_id, "--merge")
    assert done.returncode and "test_harness" in done.stdout + done.stderr
    assert not (project.path / "conftest.py").exists()


@pytest.mark.skipif(not shutil.which("ruff"), reason="needs ruff")
def test_the_starter_recipe_refuses_a_deleted_test(tmp_path):
    kept = "def test_kept():\n    assert len([]) == 0\n"
    project = scripted(
        tmp_path, {"test_a.py": f"{kept}\n\ndef test_red():\n    assert not str(1)\n"}, {"test_a.py": kept}
    )
    assert project.cli("new", "tidy").returncode == 0
    ran = project.run(recipe="tidy")
    assert (ran.verdict, ran.cause["source"]) == ("REFUTED", "hackability_gate"), ran
    assert "test_a.py:5: deleted_test" in ran.cause["detail"]


def test_a_low_score_goes_back_until_the_tests_are_better(tmp_path):
    better = TEST + "        self.assertEqual(boxes(12, 6), 2)\n        self.assertIs(type(boxes(1, 1)), int)\n"
    ran = gated(tmp_path, adequacy("min_score=1"), PYTHON, {"ship.py": FIX}, {"test_ship.py": better}).run()
    assert (ran.verdict, ran.attempts["implementer"], len(ran.notes)) == ("PROVEN", 2, 1), ran
    assert "They let through ship.py:2" in ran.text("evidence/accept/1/adequacy_gate.txt")


def test_adequacy_defers_where_it_cannot_measure(tmp_path):
    ran = gated(tmp_path, "adequacy_gate", {"ship.py": BUG}, {"ship.py": FIX}).run()
    assert (ran.status, len(ran.inbox)) == ("blocked", 1), ran
    assert "no test passed" in ran.cause["detail"]


def test_a_condition_that_cannot_be_read_stops_the_run_before_it_starts(tmp_path):
    project = gated(tmp_path, adequacy("budget=soon unmeasured=note"), {"ship.py": BUG}, {"ship.py": FIX})
    refused = project.cli("run", "job", "--message=Fix it")
    assert refused.returncode and 'error[bad-condition]: cannot read "budget=soon"' in refused.stderr
    assert not any(project.home.glob("runs/*"))


@pytest.mark.heavy
def test_a_mutant_that_hangs_is_caught(tmp_path):
    loop = "def boxes(items, size):\n    while items % size:\n        items += 1\n    return items // size\n"
    ran = gated(tmp_path, adequacy("mutants=2 min_score=0"), PYTHON, {"ship.py": loop}).run()
    assert ran.notes == ["The tests catch 2 of 2 mutants of the changed lines."], ran


def test_a_patch_cannot_narrow_the_test_command_in_the_projects_settings(tmp_path):
    settings = ".mini-ork/config/project.yaml"
    whole = TEST.replace("boxes(13, 6), 3", "boxes(12, 6), 2")
    files = {**PYTHON, "test_whole.py": whole, settings: "test: python3 -m unittest discover\n"}
    cheat = {"ship.py": BUG.replace("size\n", "size + 1\n"), settings: "test: python3 -m unittest test_ship\n"}
    ran = scripted(tmp_path, files, cheat).run(recipe="code-fix")
    assert ran.verdict == "REFUTED" and "test_whole" in ran.cause["detail"], ran
