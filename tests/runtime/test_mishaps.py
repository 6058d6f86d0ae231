"""Deleted files, lost calls, odd bytes and bugs in the engine give a true answer or a clear refusal."""

import json
import os
import shutil
import signal

import pytest

from support.model_server import ModelServer, Reply
from support.projects import Project, chain, node, wait_for

EDIT = node("edit", "command", run="echo fixed > app.txt", edits=True)
GATE = "from mini_ork.gates.gate_registry import register_gate_evaluator\n"


def test_a_killed_call_counts_at_once_and_after_a_discard(project):
    project.recipe([node("researcher")])
    with ModelServer(Reply(stop="mute")) as server:
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"call": 1}})
        for made in (1, 2):
            with project.spawn("run", "job", "-m", "Study") as process:
                wait_for(lambda made=made: len(server.requests) == made)
                assert json.loads(project.cli("cost", "--json").stdout)["cost_usd"] == made - 1
                process.send_signal(signal.SIGKILL)
        assert project.cli("discard", "last", "--yes").returncode == 0
        assert project.run("--daily-budget", "2").status == "blocked" and len(server.requests) == 2


def test_a_resume_restores_a_finished_run_or_says_why_not(project):
    project.recipe([EDIT])
    ran = project.run()
    for name in ("runs", "plans"):
        shutil.rmtree(project.home / name)
    assert project.resume(ran).verdict == "PROVEN" and "+fixed" in ran.text("artifact.patch")
    script = next(project.home.glob("plans/*/verifiers/check.sh"))
    script.unlink()
    assert project.resume(ran).verdict == "PROVEN" and script.exists()
    script.unlink()
    project.write("recipes/job/verifiers/check.sh", "false")
    assert "cannot be restored" in project.cli("run", "--resume", "last").stderr
    for name in ("runs", "records"):
        shutil.rmtree(project.home / name)
    lost = project.cli("run", "--resume", "last")
    assert lost.returncode == 2 and "so is its copy" in lost.stderr


def test_a_run_starts_from_the_base_that_is_named(project):
    project.recipe([EDIT])
    project.write("app.txt", "later\n")
    project.git("commit", "-qam", "Later")
    assert "-broken" in project.run("--base", "HEAD~1").text("artifact.patch")
    assert "is no commit" in project.cli("run", "job", "-m", "Fix", "--base", "nowhere").stderr


def test_bytes_that_are_not_utf8_give_a_run_or_a_refusal(tmp_path):
    word = os.fsdecode(b"caf\xe9")
    project = Project(tmp_path / "repo")
    project.recipe([EDIT])
    project.path = project.path.rename(tmp_path / word)
    ran = project.run(env={"CLAUDE_CODE_OAUTH_TOKEN": word * 3})
    assert ran.verdict == "PROVEN", ran
    assert project.resume(ran, "--from", "edit", "--note", word).verdict == "PROVEN"
    assert project.cli("show", env={"PYTHONIOENCODING": "utf-8:strict"}).returncode == 0
    for words in (("run", "job", "-m", word), ("show", word)):
        assert project.cli(*words).returncode == 2


@pytest.mark.parametrize("damage", ["half", "empty", "table"])
def test_doctor_fails_on_a_damaged_database(project, damage):
    from mini_ork.operations.doctor import check_database
    from mini_ork.state.db import Store

    (project.home / "runs/one").mkdir(parents=True)
    Store(file := project.home / "state.db").close()
    assert check_database(project.home, file).status == "ok"
    if damage == "table":
        project.sql("DROP TABLE journal")
    else:
        os.truncate(file, file.stat().st_size // 2 if damage == "half" else 0)
    assert check_database(project.home, file).status == "failed"


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("runtime.llm.model_calls", "write_outputs"),
        ("gates.hackability", "find_hacks"),
        ("verify.answers", "conclude"),
        ("runtime.lifecycle", "ending"),
    ],
)
def test_a_bug_in_the_engine_is_no_verdict(project, module, name):
    bug = f"import os, mini_ork.{module} as it\nif 'BUG' in os.environ:\n    it.{name} = lambda *_, **__: [][0]\n"
    project.recipe([node("implementer", gates=["hackability_gate"])], files={"register.py": bug})
    project.script({"implementer": [{"reply": "Done.", "files": {"app.txt": "fixed\n"}}]})
    ran = project.run(env={"BUG": "1"})
    assert (ran.code, ran.verdict, ran.cause["reason"]) == (3, "UNVERIFIED", "internal_error"), ran
    assert "Traceback" in ran.text(ran.cause["evidence"])
    again = project.resume(ran)
    assert (again.verdict, again.attempts) == ("PROVEN", {"implementer": 1}), again


def test_a_refresh_redoes_a_step_whose_gate_is_no_longer_replaced(project):
    nodes = [node("first", "researcher", gates=["scope_gate"]), node("stop", "command", run="exit 127")]
    code = GATE + "register_gate_evaluator('scope_gate', lambda *_: 'pass')\n"
    project.recipe(nodes, chain("first", "stop"), files={"register.py": code})
    project.script({})
    ran = project.run()
    assert "reusing the work of first" in project.resume(ran, "--refresh").stderr
    project.write("recipes/job/register.py", GATE)
    assert "reusing the work of no node" in project.resume(ran, "--refresh").stderr


def test_each_recipe_imports_its_own_modules_however_late(tmp_path):
    from mini_ork.runtime.recipe_modules import import_from_recipe

    register = """
def owners():
    import importlib, pack.inner, util
    from bare import leaf
    return {util.OWNER, pack.inner.OWNER, pack.OWNER, leaf.OWNER, importlib.import_module("util").OWNER}
"""
    files = {"register.py": register, "pack/__init__.py": "from .inner import OWNER"}
    files |= dict.fromkeys(("pack/inner.py", "bare/leaf.py"), "from util import OWNER")
    for owner in "ab":
        for name, text in {**files, "util.py": f"OWNER = {owner!r}"}.items():
            (tmp_path / owner / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / owner / name).write_text(text)
    modules = [import_from_recipe(tmp_path / owner, "register") for owner in "ab"]
    assert [module.owners() for module in modules] == [{"a"}, {"b"}]


@pytest.mark.parametrize("check", ["no_such_module:check", "operator:neg"])
def test_a_bug_in_a_shipped_verifier_is_no_verdict(tmp_path, check):
    from support.repos import make_repo
    from support.verifying import judge

    outcome = judge(make_repo(tmp_path, {"a.md": ""}), {"a.md": "new"}, "links", check=check).outcome
    assert (outcome.result, outcome.reason) == ("unverified", "internal_error") and "Traceback" in outcome.detail
