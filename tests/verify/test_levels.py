"""The level vector, and the base's cache, through real runs."""

import json

import pytest

from support.projects import Project, chain, edge, node

BUG = "def add(a, b):\n    return a - b\n"
FIX = BUG.replace("-", "+")
TESTS = """\
import unittest, calc
class T(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(calc.add(1, 0), 1)
    def test_sum(self):
        self.assertEqual(calc.add(1, 2), 3)
"""
FAR = "import unittest\nclass T(unittest.TestCase):\n    def test_far(self):\n        print('the whole suite')\n"
EDIT = {"files": {"app.txt": "mended\n"}}


def vector(ran):
    assert list(ran.levels) == ["applies", "executes", "target", "preserve", "contract"]
    assert json.loads(ran.text("verdict.json"))["levels"] == ran.levels
    assert all((ran.dir / each["evidence"]).is_file() for each in ran.levels.values() if each["status"] == "PROVEN")
    return " ".join(each["status"] for each in ran.levels.values())


@pytest.fixture
def calculator(tmp_path):
    project = Project(tmp_path / "p", {"calc.py": BUG, "test_calc.py": TESTS, "test_far.py": FAR})
    checks = [node(name, "verifier", verifier_ref=f"verifiers/{name}.py") for name in ("typecheck", "test")]
    edges = [*chain("implementer", "typecheck", "test"), edge("test", "rollback", "escalates_to")]
    contract = {"success_verifiers": ["verifiers/typecheck.py", "verifiers/test.py"], "expected_artifact": "patch"}
    project.recipe([node("implementer"), *checks, node("rollback")], edges, {}, contract=contract)
    return project


def fix(project, source, *args):
    project.script({"implementer": [{"files": {"calc.py": source}}]})
    return project.run(*args)


def whole_runs(ran):
    return sum(file.read_text().count("the whole suite") for file in ran.dir.rglob("test.stderr"))


def starts(ran):
    return sum(file.read_text().count("\n(in . of tree") for file in ran.dir.rglob("test.stderr"))


def test_a_second_run_takes_the_bases_list_from_the_cache(calculator):
    wrong = fix(calculator, "add = lambda a, b: 3\n")
    assert (vector(wrong), whole_runs(wrong)) == ("PROVEN PROVEN UNVERIFIED REFUTED REFUTED", 2), wrong  # One a round.
    first, second = fix(calculator, FIX), fix(calculator, FIX)
    assert (vector(second), starts(second)) == ("PROVEN PROVEN PROVEN PROVEN PROVEN", starts(first) - 1), second
    assert "preserve REFUTED These fail" in " ".join(calculator.cli("show", wrong.run_id).stdout.split())
    assert "target PROVEN" in " ".join(calculator.cli("run", "job", "-m", "Fix").stdout.split())
    assert "cache" not in calculator.git("status", "--porcelain", "-uall")
    for file in (calculator.home / "cache/baselines").iterdir():
        file.write_text("damaged")
    assert (starts(again := fix(calculator, FIX)), again.verdict) == (starts(first), "PROVEN")


def test_the_patchs_code_cannot_write_the_cache(calculator):
    folder = calculator.home / "cache/baselines"
    source = f"{FIX}try:\n    open({str(folder / 'mine')!r}, 'w').close()\nexcept OSError:\n    pass\n"
    assert fix(calculator, source).verdict == "PROVEN"
    assert [len(file.stem) for file in folder.iterdir()] == [64]


def test_levels_that_were_never_reached(calculator):
    assert vector(fix(calculator, "def add(:\n")) == "PROVEN REFUTED UNVERIFIED UNVERIFIED REFUTED"


def claiming(**levels):
    return f"echo '{json.dumps({'verdict': 'pass', 'levels': levels})}'"


def test_a_pass_that_refutes_a_level_is_a_failure(project):
    claims = claiming(preserve={"status": "REFUTED", "detail": "Two broke."})
    project.recipe([node("check", "verifier")], verifiers={"check": claims})
    ran = project.run()
    assert (ran.verdict, ran.cause["detail"]) == ("REFUTED", "preserve is REFUTED. Two broke."), ran


def test_any_verifier_may_claim_levels(project):
    claims = claiming(executes={"status": "PROVEN"}, target={"status": "n/a"}, preserve="fine")
    project.recipe([node("check", "verifier")], verifiers={"check": claims})
    assert vector(project.run()) == "n/a PROVEN n/a UNVERIFIED PROVEN"


def test_a_claim_about_earlier_work_does_not_count(project):
    nodes = [node("check", "verifier"), node("implementer"), node("stop", "command", run="false")]
    claims = claiming(target={"status": "PROVEN"})
    project.recipe(nodes, chain("check", "implementer", "stop"), {"check": claims})
    project.script({"implementer": [EDIT]})
    assert vector(project.run()) == "PROVEN n/a n/a n/a REFUTED"


def checked_by(project, line):
    nodes = [node("implementer"), node("check", "verifier"), node("publisher"), node("rollback")]
    edges = [*chain("implementer", "check", "publisher"), edge("check", "rollback", "escalates_to")]
    project.recipe(nodes, edges, {"check": line})
    project.script({"implementer": [EDIT]})
    return project.run()


def test_a_reported_failure_amid_warnings_and_with_exit_0_is_not_published(project):
    ran = checked_by(project, """echo 'warning: {odd'; echo '{"pass":'; echo 'warning' >&2; echo 'false}'; exit 0""")
    assert (ran.ending, ran.branch) == ((1, "rolled_back", "REFUTED"), None)


def test_a_linter_that_cannot_start_keeps_the_work(project):
    ran = checked_by(project, "no-such-linter .")
    assert (ran.ending, vector(ran)) == ((3, "unverified", "UNVERIFIED"), "PROVEN n/a n/a n/a UNVERIFIED")
    assert (project.path / ran.worktree / "app.txt").read_text() == "mended\n"
