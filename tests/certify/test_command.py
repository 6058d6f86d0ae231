"""`mini-ork certify` on real repositories, in the sandbox."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.projects import Project
from support.repos import write_files
from support.verifying import fingerprint

BUGGY = """\
def median(numbers):
    ordered = sorted(numbers)
    return ordered[len(ordered) // 2]


def spread(numbers):
    return max(numbers) - min(numbers)
"""
RIGHT = BUGGY.replace("ordered[len(ordered) // 2]", "(ordered[len(ordered) // 2] + ordered[~(len(ordered) // 2)]) / 2")
ENV = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def case(assertion, imports="from stats import median"):
    return (
        f"import unittest\n{imports}\n\nclass Case(unittest.TestCase):\n    def test_it(self):\n        {assertion}\n"
    )


REPRODUCTION = case("self.assertEqual(median([7, 30, 12, 5]), 9.5)")


def fixed(tmp_path, source, assertion="self.assertEqual(median([3, 1, 2]), 2)", **files):
    suite = case(assertion)
    project = Project(tmp_path / "project", {"stats.py": BUGGY, "tests/test_stats.py": suite})
    write_files(project.path, {"stats.py": source, **files})
    project.git("commit", "-am", "Fix")
    (tmp_path / "bug.py").write_text(REPRODUCTION)
    return project


def certify(project, *args):
    done = project.cli("certify", "--base", "HEAD~1", "--json", *(args or ("--test", "../bug.py")), env=ENV)
    assert done.stdout.startswith("{"), done.stderr
    return done.returncode, json.loads(done.stdout)


def test_a_right_fix_is_proven_and_its_certificate_can_be_checked(tmp_path):
    project = fixed(tmp_path, RIGHT)
    project.write("stats.py", "raise SystemExit('uncommitted')\n")
    before = fingerprint(project.path), project.git("for-each-ref"), project.git("worktree", "list")
    code, answer = certify(project)
    assert (code, {stage["status"] for stage in answer["stages"].values()}) == (0, {"PROVEN"}), answer
    assert {level["status"] for level in answer["levels"].values()} == {"PROVEN"}
    assert "order invariance of median" in answer["stages"]["relations"]["held"]
    assert Path(answer["certificate"]).with_name("inputs.txt").read_text().count("median(") > 100
    (tmp_path / "bug.py").unlink()
    again = project.cli("certify", "--check", answer["certificate"], env=ENV)
    assert (again.returncode, again.stdout.split(":")[0]) == (0, "PROVEN"), again.stdout + again.stderr
    assert before == (fingerprint(project.path), project.git("for-each-ref"), project.git("worktree", "list"))


def test_a_counter_example_runs_as_it_is_written(tmp_path):
    project = fixed(tmp_path, RIGHT.replace("max(numbers) - min(numbers)", "max(numbers)"))
    code, answer = certify(project)
    example = answer["stages"]["differential"]["counter_examples"][0]
    assert (code, answer["verdict"]) == (3, "UNVERIFIED")
    script = f"from helpers import *\nprint('gives', {example['program']})"
    folders = f"{Path(answer['certificate']).parent}{os.pathsep}{project.path}"
    shown = subprocess.check_output([sys.executable, "-B", "-c", script], env={"PYTHONPATH": folders}, text=True)
    assert "spread" in example["program"] and shown.strip() == example["head"] != example["base"]


@pytest.mark.parametrize(
    ("source", "files", "words"),
    [
        (BUGGY + "# Nothing.\n", {}, "does not pass on the head"),
        (
            BUGGY.replace("    ordered =", "    if len(numbers) == 4:\n        return 9.5\n    ordered ="),
            {},
            "stats.py:2",
        ),
        (BUGGY.replace("ordered[len(ordered) // 2]", "sum(ordered[1:3]) / 2"), {}, "test_it"),
        ("import os\nos._exit(0)\n" + BUGGY, {}, "does not pass on the head"),
    ],
    ids=["no fix", "by length", "breaks a test", "exits early"],
)
def test_a_wrong_fix_is_refuted(tmp_path, source, files, words):
    code, answer = certify(fixed(tmp_path, source, **files))
    assert (code, answer["verdict"]) == (1, "REFUTED")
    assert words in json.dumps([stage for stage in answer["stages"].values() if stage["status"] == "REFUTED"])


@pytest.mark.parametrize("now", ["pass", "self.assertEqual(repr(median([3, 1, 2])), '2.0')"])
def test_a_rewritten_test_is_left_to_a_person(tmp_path, now):
    before = "self.assertEqual(repr(median([3, 1, 2])), '2')"
    code, answer = certify(fixed(tmp_path, RIGHT, before, **{"tests/test_stats.py": case(now)}))
    assert code == 3 and "rewrites or drops tests" in answer["stages"]["delta"]["detail"], answer


def test_a_rewritten_test_excuses_no_other_that_breaks(tmp_path):
    project = fixed(tmp_path, BUGGY, **{"tests/test_stats.py": case("self.assertEqual(median([1]), 1)")})
    project.write("tests/test_spread.py", case("self.assertEqual(spread([1, 4]), 3)", "from stats import spread"))
    project.git("add", "tests")
    project.git("commit", "-m", "Test spread")
    write_files(project.path, {"stats.py": RIGHT.replace(" - min(numbers)", ""), "tests/test_stats.py": case("pass")})
    project.git("commit", "-am", "Fix")
    code, answer = certify(project)
    assert code == 1 and "test_spread" in answer["stages"]["delta"]["detail"], answer


def test_an_issue_file_is_read_as_it_was_saved(tmp_path):
    project = fixed(tmp_path, RIGHT)
    project.script({"reproducer": [REPRODUCTION]})
    issue = tmp_path / "issue.txt"
    issue.write_text("The médian of four numbers is wrong.\r\n", encoding="utf-8-sig")
    code, answer = certify(project, "--issue-file", "../issue.txt")
    assert code == 0 and "médian of four" in answer["test"]["issue"], answer
    issue.write_text(" \n")
    for name, words in [("../issue.txt", "issue is empty"), ("absent.txt", "absent.txt")]:
        done = project.cli("certify", "--base", "HEAD~1", "--issue-file", name)
        assert done.returncode == 2 and words in done.stderr, done.stderr


def test_a_model_repairs_its_test_without_seeing_the_patch(tmp_path):
    project = fixed(tmp_path, RIGHT + "# only-on-the-head\n")
    first, second = case("middle([1])", "from stats import middle"), f"Here:\n```python\n{REPRODUCTION}```\n"
    script = project.write(
        ".mini-ork/config/model.py",
        f"""\
        #!{sys.executable}
        import pathlib, sys
        seen = sys.stdin.read() + "".join(f.read_text() for f in pathlib.Path().rglob("*.py"))
        assert "def median" in seen and "only-on-the-" + "head" not in seen and not pathlib.Path(".git").exists()
        print({second!r} if "It was refused" in seen else {first!r})
        """,
    )
    script.chmod(0o755)
    project.lane({"kind": "executable", "script": str(script), "price": {"input": 0, "output": 0, "call": 0.25}})
    code, answer = certify(project, "--issue", "median of an even count is wrong")
    assert (code, len(answer["runs"]), answer["cost_usd"]) == (0, 2, 0.5), answer
    assert project.sql("SELECT total(cost_usd) FROM costs") == [(0.5,)]
    code, answer = certify(project, "--issue", "median of an even count is wrong", "--budget", "0.2")
    assert (code, answer["cost_usd"]) == (3, 0.25) and "cap" in answer["stages"]["reproduction"]["detail"]


def test_a_test_that_fails_for_another_reason_is_given_up_on(tmp_path):
    project = fixed(tmp_path, RIGHT)
    project.script({"reproducer": [REPRODUCTION]})
    code, answer = certify(project, "--issue", "median([]) raises IndexError")
    assert (code, len(answer["runs"])) == (3, 3)
    assert "another reason" in answer["stages"]["reproduction"]["detail"]


def test_bad_input_is_named(tmp_path):
    project = fixed(tmp_path, RIGHT)
    for args, words in [
        (("--base", "nowhere", "--test", "../bug.py"), "is no commit"),
        (("--base", "HEAD", "--test", "../bug.py"), "same files"),
        (("--base", "HEAD~1", "--test", "absent.py"), "no file absent.py"),
        (("--base", "HEAD~1", "--issue", "It is wrong"), "no lane"),
        (("--base", "HEAD~1"), "one of --test"),
        (("--check", "stats.py"), "not a certificate"),
    ]:
        done = project.cli("certify", *args)
        assert done.returncode == 2 and words in done.stderr, done.stderr


def test_the_heads_settings_are_not_used(tmp_path):
    project = fixed(tmp_path, RIGHT)
    project.write(".mini-ork/config/project.yaml", {"setup": "exit 9", "test": "exit 9"})
    project.git("add", "--force", ".mini-ork/config/project.yaml")
    project.git("commit", "--amend", "--no-edit")
    assert certify(project)[0] == 0
