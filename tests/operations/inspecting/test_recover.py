"""`recover` names the cause, and its next step works."""

import json

from mini_ork.dispatch.providers import Failure
from mini_ork.recovery.advice import TROUBLE
from support.inspecting import FIXED, fixing, look, patch, refusal
from support.projects import edge


def test_every_provider_failure_has_advice():
    assert {f"provider_{failure}" for failure in Failure} <= TROUBLE.keys()


def test_refuted_work_gets_a_round_with_a_note(project):
    fixing(project, [patch("wrong"), patch("fixed")], "rollback")
    ran = project.run()
    before = project.sql("SELECT * FROM task_runs")
    hint = look(project, "recover")
    assert (hint["step"], hint["blame"], hint["apply"][2]) == ("check", "work", "--note")
    assert json.loads(ran.text("retry-hint.json")) == hint
    assert project.sql("SELECT * FROM task_runs") == before
    assert look(project, "recover", "--apply")["status"] == "published"
    assert "Nothing failed" in refusal(project, "recover", "--apply")


def test_a_mended_recipe_and_hand_edits_are_taken(project):
    recipe = fixing(project, [patch("wrong")], check="no-such-tool")
    ran = project.run()
    hint = look(project, "recover")
    assert (hint["reason"], hint["blame"], hint["apply"]) == ("cannot_start", "environment", ["--resume", ran.run_id])
    (recipe / "verifiers/check.sh").write_text(FIXED)
    (project.worktrees / ran.run_id / "main/app.txt").write_text("fixed by hand\n")
    assert f"--resume {ran.run_id} --keep-edits --refresh" in project.cli("recover").stdout
    assert project.git("show", look(project, "recover", "--apply")["branch"] + ":app.txt") == "fixed by hand"


def test_a_resting_lane_gives_way_to_one_that_answered(project):
    fixing(project, [patch("fixed")], implementer={"retry": {"initial_interval": 0.01}})
    project.write(".mini-ork/config/down.json", {"replies": {"*": [{"error": "server"}]}})
    lanes = {
        name: {"kind": "scripted", "script": f"{file}.json"} for name, file in [("main", "down"), ("b", "replies")]
    }
    project.write(".mini-ork/config/providers.yaml", {"providers": lanes})
    ran = project.run()
    assert look(project, "recover")["apply"] == ["--resume", ran.run_id]
    project.run("--lane", "b")
    hint = look(project, "recover", ran.run_id)
    assert (hint["blame"], hint["apply"][2:]) == ("provider", ["--lane", "b"])
    assert look(project, "recover", ran.run_id, "--apply")["verdict"] == "PROVEN"


def test_rounds_that_repeat_a_failure_need_a_persons_own_note(project):
    loop = edge("check", "implementer", "retries", max_rounds=9)
    fixing(project, [patch(number) for number in range(10)], edges=[loop])
    project.run()
    hint = look(project, "recover")
    assert (hint["reason"], hint["apply"]) == ("no_progress", None)
