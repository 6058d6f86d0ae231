"""`status`, `show`, `logs` and `diff`."""

import shutil
import subprocess
import time

from mini_ork.operations.inspecting.runs import list_runs, run_detail
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow, create_run
from support.inspecting import fixing, look, patch, refusal
from support.projects import MINI_ORK, node, wait_for


def states(project):
    return {each["name"]: each["state"] for each in look(project, "show")["nodes"]}


def test_looking_at_no_database_creates_nothing(project):
    assert look(project, "status") == look(project, "inbox") == []
    for command in ("show", "logs", "diff", "recover"):
        assert "no run is named" in refusal(project, command)
    assert "no inbox item" in refusal(project, "inbox", "approve", 10**30)
    assert not project.home.exists()


def test_a_published_run_shows_its_rounds_and_its_audit_names_each_difference(project):
    fixing(project, [patch("wrong\x1b[2J", cost_usd=0.25), patch("fixed", cost_usd=0.5)])
    ran = project.run()
    first = look(project, "show", ran.run_id[-6:])["nodes"][0]
    assert (first["name"], first["state"], first["rounds"], first["cost_usd"]) == ("implementer", "succeeded", 2, 0.75)
    assert ran.run_id in project.cli("status").stdout
    assert "still broken" in project.cli("logs").stdout
    assert look(project, "show", "--audit")["differences"] == []
    (ran.dir / "evidence/implementer/1/reply.md").write_text("forged")
    (ran.dir / "evidence/implementer/1/planted.md").write_text("forged")
    (ran.dir / "kickoff.md").unlink()
    text = project.cli("logs", "last", "implementer", "--round", 1).stdout
    assert text.index("Do your part") < text.index("wrote wrong")
    assert "forged" not in text and "\x1b" not in text and "wrote fixed" not in text
    assert "implementer" in refusal(project, "logs", "last", "implementor")
    project.git("branch", "-f", ran.branch, "HEAD")
    named = [each["subject"] for each in look(project, "show", "--audit", code=1)["differences"]]
    assert named == ["evidence/implementer/1/reply.md", "kickoff.md", ran.branch]


def test_a_failed_node_shows_and_its_patch_applies_even_without_the_repository(project):
    project.write("make.sh", r"printf 'caf\351\r\n' > app.txt; printf '\0\1' > 'a b.bin'")
    project.git("add", "make.sh")
    nodes = [node("make", "command", run="sh make.sh", edits=True), node("rollback")]
    contract = {"expected_artifact": "patch", "failure_policy": "rollback", "rollback_policy": "rollback"}
    project.recipe(nodes, [], {"check": "false"}, contract=contract)
    assert project.run().status == look(project, "status")[0]["status"] == "rolled_back"
    assert states(project) == {"make": "succeeded", "accept": "failed", "rollback": "succeeded"}
    printed = subprocess.check_output([*MINI_ORK, "diff"], cwd=project.path)
    subprocess.run(["git", "apply"], input=printed, cwd=project.path, check=True)
    assert (project.path / "app.txt").read_bytes() == b"caf\xe9\r\n"
    assert (project.path / "a b.bin").read_bytes() == b"\0\1"
    assert project.cli("diff", "--stat").stdout.split()[3:] == ["a", "b.bin", "binary", "app.txt", "1", "1"]
    shutil.rmtree(project.path / ".git")
    assert subprocess.check_output([*MINI_ORK, "diff"], cwd=project.path) == printed


def test_a_live_run_is_running_and_a_killed_one_interrupted(project):
    register = "from pathlib import Path\nPath('imported').touch()\n"
    fixing(project, [patch("fixed", seconds=60)], files={"register.py": register})
    with project.spawn("run", "job", "-m", "Fix") as process:
        try:
            wait_for(lambda: list(project.home.glob("runs/*/evidence/implementer/1/prompt.md")))
            (project.path / "imported").unlink()
            assert states(project) == {"implementer": "running"}
        finally:
            process.kill()
    assert states(project) == {"implementer": "interrupted"}
    assert len(look(project, "status", "--only", "interrupted")) == 1
    assert not (project.path / "imported").exists()
    assert project.sql("SELECT status FROM task_runs") == [("running",)]
    fixing(project, [patch("fixed")], files={"register.py": register})
    assert look(project, "recover", "--apply")["verdict"] == "PROVEN"


def test_pages_come_quickly_from_100_000_runs_and_miss_none(tmp_path):
    with Store(tmp_path / "state.db") as store:
        with store.transaction():
            for n in range(100_000):
                create_run(store, RunRow(f"r{n}", *["x"] * 8, f"r{n}", n // 7, n // 7, "failed", result="{}"))
        began = time.process_time()
        first = list_runs(store, tmp_path)
        second = list_runs(store, tmp_path, status="failed", before=first[-1].run_id)
        assert list_runs(store, tmp_path, status="interrupted") == run_detail(store, tmp_path, "r5").children == []
        assert list_runs(store, tmp_path, before="r1")[0].run_id == "r0"
        assert time.process_time() - began < 0.1
    assert [run.run_id for run in first + second] == [f"r{n}" for n in range(99_999, 99_959, -1)]
