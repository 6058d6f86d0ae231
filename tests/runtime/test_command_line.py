"""`run`, `python run.py` and `demo`, as people call them."""

import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from mini_ork.config.kickoff import Kickoff
from mini_ork.errors import MiniOrkError
from mini_ork.operations.run import plan_for
from mini_ork.runtime import Options, execute
from support.projects import Project, node
from support.repos import git


def test_the_demo_fails_a_round_and_then_ends_proven(project, tmp_path):
    done = project.cli("demo", tmp_path / "demo")
    assert done.returncode == 0, done.stderr
    assert all(words in done.stdout for words in ("PROVEN", "scripted", "mini-ork/", "run.py", "evidence"))
    assert "FAIL test" in done.stderr
    branch = git(tmp_path / "demo", "branch", "--list", "mini-ork/*").strip()
    assert "per_box - 1" in git(tmp_path / "demo", "show", f"{branch}:shipping.py")
    assert not project.home.exists()


def test_the_module_runs_without_the_compiler_and_not_when_stale(project):
    recipe = project.recipe([node("researcher")])
    project.script({})
    assert project.cli("compile").returncode == 0
    command = [sys.executable, "-X", "importtime", recipe / "run.py", "-", "--json"]
    done = subprocess.run(command, cwd=project.path, input="Look", capture_output=True, text=True)
    assert json.loads(done.stdout)["verdict"] == "PROVEN"
    assert "mini_ork.compiler" not in done.stderr
    project.recipe([node("renamed", "researcher")])
    done = subprocess.run(command, cwd=project.path, input="Look", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "workflow.yaml has changed" in done.stderr
    assert list(project.run().nodes) == ["renamed"]


def test_a_dry_run_needs_no_lane_and_leaves_no_run(project):
    project.recipe([node("implementer"), node("check", "verifier"), node("publisher")], verifiers={"check": "exit 1"})
    ran = project.run("--dry-run")
    assert (ran.code, ran.verdict, ran.attempts["publisher"]) == (0, None, 1)
    assert not (project.home / "state.db").exists()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["job", "absent.md"], "absent.md does not exist"),
        (["job", "-m", " "], "kickoff is empty"),
        (["jbo", "-m", "go"], 'did you mean "job"'),
        (["job", "-m", "go", "--lane", "mian"], 'did you mean "main"'),
        (["bad", "-m", "go"], "workflow.yaml:"),
        (["--resume", "nothing"], "no runs"),
    ],
)
def test_bad_input_exits_2_before_anything_runs(project, args, words):
    project.recipe([node("researcher")])
    project.recipe([node("researcher", modle_lane="x")], name="bad")
    project.script({})
    done = project.cli("run", *args)
    assert done.returncode == 2
    assert words in done.stderr
    assert "Fix:" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (project.home / "runs").exists()


def test_a_terminal_gets_live_progress(tmp_path):
    project = Project(tmp_path / "project")
    project.recipe([node("researcher")])
    project.script({"researcher": [{"reply": "x", "seconds": 0.4}]})
    ours, theirs = pty.openpty()
    shown = b""
    with project.spawn("run", "job", "-m", "go", stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
        assert "PROVEN" in process.stdout.read()
    assert b"\x1b[2K" in shown, "a line is redrawn in place"
    assert b"researcher" in shown


def test_a_missing_project_is_refused_and_never_replaced_by_another(project, tmp_path):
    recipe = project.recipe([node("implementer")])
    project.script({"implementer": [{"error": "auth"}]})
    home = shutil.move(project.home, tmp_path / "home")
    (plain := tmp_path / "plain").mkdir()
    elsewhere = {"cwd": plain, "env": {"MINI_ORK_HOME": str(home)}}
    done = project.cli("run", recipe, "-m", "go", **elsewhere)
    assert (done.returncode, "git" in done.stderr) == (2, True)
    with pytest.raises(MiniOrkError, match="does not exist"):
        execute(plan_for(recipe, home), Kickoff("go", "go"), Options(cwd=tmp_path / "absent", recipe_dir=recipe))
    ran = project.run(env=elsewhere["env"])
    project.path.rename(tmp_path / "moved")
    done = project.cli("run", "--resume", ran.run_id, **elsewhere)
    assert (done.returncode, "is gone" in done.stderr) == (2, True)
