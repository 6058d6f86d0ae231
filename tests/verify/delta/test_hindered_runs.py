"""What the sandbox or the worktree withholds is no verdict on the work. What fails anywhere still is one."""

import json
import socket

import pytest

from support.projects import Project, node

CALC = "def add(a, b):\n    return a - b\ndef size(text):\n    return len(text)\n"
MENDED = CALC.replace("a - b", "a + b")
HARMFUL = MENDED.replace("len(text)", "0")
TESTS = """\
import os, pathlib, pty, unittest
from calc import add, size
class T(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), 3)
    def test_old(self):
        self.assertEqual(1, 2)
"""
ALIKE_IN_BOTH_SANDBOXES = pytest.mark.parametrize(
    "sandbox", ["bubblewrap", pytest.param("landlock", marks=pytest.mark.heavy)], indirect=True
)


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    (folder / "fixture.txt").write_text("abc")
    return folder


def case(name, text):
    return f"    def test_{name}(self):\n        self.assertEqual(size({text}), 3)\n"


def calculator(tmp_path, **texts):
    tests = TESTS + "".join(case(*each) for each in texts.items())
    project = Project(tmp_path / "p", {"calc.py": CALC, "test_calc.py": tests, ".gitignore": "data/\n"})
    project.write("data/local.txt", "abc")
    return project


def fix(project, sandbox, files, settings=None, **env):
    plan = json.dumps({"summary": "Add, do not subtract.", "steps": ["Change the sign."]})
    project.script({"planner": [plan], "implementer": [{"files": files}], "reviewer": ['{"verdict": "pass"}']})
    project.write(".mini-ork/config/project.yaml", settings or {})
    ran = project.run("--sandbox", sandbox, recipe="code-fix", env={"WORD": "abc", **env})
    return ran, json.loads(max(ran.dir.rglob("test.stdout")).read_text())


def old(report):
    return [name[name.rindex("test_") :] for name in report["already_failing"]]


@ALIKE_IN_BOTH_SANDBOXES
def test_withheld_inputs_are_named_and_their_grants_expose_the_harm(tmp_path, sandbox, outside):
    file = str(outside / "fixture.txt")
    texts = {"read": f"open({file!r}).read()", "copy": "open('data/local.txt').read()", "env": "os.environ['WORD']"}
    project = calculator(tmp_path, **texts)
    ran, report = fix(project, sandbox, {"calc.py": HARMFUL})
    assert (ran.verdict, old(report)) == ("UNVERIFIED", ["test_old"]), ran
    doctor = project.cli("doctor", "--offline", "--sandbox", sandbox, env={"WORD": "abc"})
    for grant in (f'read: ["{file}"]', 'copy: ["data/local.txt"]', 'env: ["WORD"]'):
        assert grant in report["detail"]
        assert grant in " ".join(doctor.stdout.split())
    assert doctor.returncode
    settings = {"sandbox": {"read": [file]}, "copy": ["data/local.txt"], "env": ["WORD"]}
    ran, report = fix(project, sandbox, {"calc.py": HARMFUL}, settings)
    assert (ran.verdict, old(report)) == ("REFUTED", ["test_old"]), ran


@ALIKE_IN_BOTH_SANDBOXES
def test_what_exists_nowhere_is_already_failing(tmp_path, sandbox, outside):
    texts = {"read": f"open('{outside}/no.txt').read()", "copy": "open('data/no.txt').read()"}
    texts |= {"green": "'abc'", "green_too": "'xyz'"}  # A base that is nearly all red proves nothing.
    ran, report = fix(calculator(tmp_path, **texts, env="os.environ['NO_WORD']"), sandbox, {"calc.py": MENDED})
    assert (ran.verdict, len(old(report))) == ("PROVEN", 4), ran


def test_a_terminal_is_given_or_named(tmp_path, sandbox):
    project = calculator(tmp_path, pty="pty.openpty() and 'abc'", os="os.openpty() and 'abc'")
    ran, report = fix(project, sandbox, {"calc.py": HARMFUL})
    assert old(report) == ["test_old"]
    assert ran.verdict == "REFUTED" or (sandbox, ran.verdict) == ("landlock", "UNVERIFIED"), ran
    assert ("bubblewrap" in report["detail"]) == (ran.verdict == "UNVERIFIED")


@pytest.mark.parametrize("sandbox", ["bubblewrap"], indirect=True)
def test_files_in_the_home_folder_and_beside_the_checkout(tmp_path, sandbox, outside):
    texts = {"home": "(pathlib.Path.home() / 'fixture.txt').read_text()", "up": "open('../outside/fixture.txt').read()"}
    ran, report = fix(calculator(tmp_path, **texts), sandbox, {"calc.py": HARMFUL}, HOME=str(outside))
    assert (ran.verdict, old(report)) == ("UNVERIFIED", ["test_old"]), ran


@pytest.mark.parametrize(("text", "verdict"), [("os.environ['WORD']", "UNVERIFIED"), ("'ab'", "REFUTED")])
def test_a_new_red_test_is_excused_only_if_it_is_stopped_too(tmp_path, text, verdict):
    project = calculator(tmp_path, env="os.environ['WORD']")
    tests = (project.path / "test_calc.py").read_text() + case("new", text)
    assert fix(project, "none", {"calc.py": MENDED, "test_calc.py": tests})[0].verdict == verdict


def run_line(project, sandbox, line, kind="verifier"):
    if kind == "verifier":
        project.recipe([node("check", "verifier")], verifiers={"check": line})
    else:
        project.recipe([node("step", "command", run=line)])
    return project.run("--sandbox", sandbox)


@pytest.mark.parametrize("kind", ["verifier", "command"])
@ALIKE_IN_BOTH_SANDBOXES
def test_a_denied_write_is_unverified(project, sandbox, outside, kind):
    project.write(".mini-ork/config/project.yaml", {"sandbox": {"read": [str(outside)]}})
    ran = run_line(project, sandbox, f"echo x > {outside}/out.txt", kind)
    assert ran.verdict == "UNVERIFIED", ran
    assert f'write: ["{outside}"]' in json.dumps(ran.cause).replace('\\"', '"')


def test_a_hidden_file_and_a_closed_port_are_unverified(project, sandbox, outside):
    assert run_line(project, sandbox, f"cat {outside}/fixture.txt").verdict == "UNVERIFIED"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ran = run_line(project, sandbox, f"echo > /dev/tcp/127.0.0.1/{(port := listener.getsockname()[1])}")
    assert (ran.verdict, f"ports: [{port}]" in str(ran.cause)) == ("UNVERIFIED", True), ran


@ALIKE_IN_BOTH_SANDBOXES
def test_a_verifier_that_simply_fails_is_a_fail(project, sandbox, outside):
    not_executable = "touch $TMPDIR/tool; cp $TMPDIR/tool $MINI_ORK_RUN_DIR; $MINI_ORK_RUN_DIR/tool"
    lines = [f"cat {outside}/no.txt", not_executable, "echo 'port 1: Connection refused'", "false"]
    assert run_line(project, sandbox, "\n".join(lines)).verdict == "REFUTED"


@ALIKE_IN_BOTH_SANDBOXES
def test_a_failed_lookup_is_the_sandboxs_only_while_it_withholds_the_network(project, sandbox):
    line = "echo 'curl: (6) Could not resolve host: example.invalid'; exit 6"
    assert "network: true" in str(run_line(project, sandbox, line).cause)
    assert run_line(project, "none", line).verdict == "REFUTED"
    project.write(".mini-ork/config/project.yaml", {"sandbox": {"network": True}})
    assert run_line(project, sandbox, line).verdict == "REFUTED"
