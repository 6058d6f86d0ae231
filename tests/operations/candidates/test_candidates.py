import shutil

import pytest

from mini_ork.operations.candidates import with_lane
from support.projects import CHECKOUT


def test_a_recurring_failure_becomes_a_prompt_change_whose_text_stays_text(shop, project):
    project.run()
    assert shop.json("candidates", "list") == []
    project.run()
    (found,) = shop.json("candidates", "list")
    assert (found["kind"], found["evidence"]["runs"]) == ("prompt", 2)
    assert shop.json("candidates") == [found]
    assert project.git("status", "--porcelain", "recipes") == ""
    shop.json("candidates", "promote", found["id"])
    prompt = (shop.recipe / "prompts/any.md").read_text()
    assert prompt.startswith("Do your part.\n") and "KICKOFF_CONTENT" in prompt
    assert "{{KICKOFF_CONTENT}}" not in prompt and "${MINI_ORK_RUN_DIR}" not in prompt
    assert shop.json("candidates", "list") == []


def test_standings_become_a_lane_change_of_one_word(shop, project):
    project.cli("compile", "job")
    for lane in ("weak", "strong"):
        project.run("--lane", lane)
    for _ in range(4):
        project.sql("INSERT INTO lane_trials SELECT DISTINCT * FROM lane_trials")
    (found,) = shop.json("candidates", "list")
    assert found["summary"] == "Move work from weak to strong"
    assert "strong: 100% of 5 rounds passed" in project.cli("candidates", "show", found["id"]).stdout
    assert shop.json("candidates", "promote", found["id"])["files"] == ["workflow.yaml", "run.py"]
    assert (shop.recipe / "workflow.yaml").read_text() == shop.workflow.replace("weak", "strong")
    assert project.cli("compile", "job", "--check").returncode == 0


def test_promotion_is_refused_for_a_changed_recipe_a_foreign_module_or_a_rejection(shop, project):
    number = shop.add("strong")
    for file, cause in [("run.py", "did not write"), ("prompts/any.md", "has changed since")]:
        project.write(f"recipes/job/{file}", "mine = 1\n")
        assert cause in project.cli("candidates", "promote", number).stderr
    assert [each["status"] for each in shop.json("candidates", "list", "--all")] == ["stale"]
    assert shop.json("candidates", "reject", number, "--note", "Too dear")["note"] == "Too dear"
    assert "already rejected" in project.cli("candidates", "promote", number).stderr
    assert (shop.recipe / "workflow.yaml").read_text() == shop.workflow


def test_an_invalid_copy_is_no_candidate(shop, project):
    copy = shop.copy({"workflow.yaml": shop.workflow.replace("to: ship", "to: shop")})
    done = project.cli("candidates", "add", "job", copy)
    assert (done.returncode, "unknown-node" in done.stderr) == (2, True)
    assert project.sql("SELECT id FROM candidates") == []


def test_a_shipped_recipe_is_copied_into_the_project(shop, project):
    shipped, copy = CHECKOUT / "recipes/code-fix", project.path.parent / "mine"
    before = (shipped / "prompts/planner.md").read_text()
    shutil.copytree(shipped, copy)
    (copy / "prompts/planner.md").write_text(before + "Be brief.\n")
    number = shop.json("candidates", "add", "code-fix", copy)["id"]
    assert shop.json("candidates", "promote", number)["copied"]
    assert (shipped / "prompts/planner.md").read_text() == before
    assert (project.path / "recipes/code-fix/prompts/planner.md").read_text() == before + "Be brief.\n"
    assert sorted(each.name for each in (project.path / "recipes").iterdir()) == ["code-fix", "job"]
    assert project.cli("compile", "code-fix", "--check").returncode == 0


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\ufeffnodes: [{name: é, model_lane: a}]", "\ufeffnodes: [{name: é, model_lane: b}]"),
        ("nodes: [{name: n, type: t}]", "nodes: [{name: n, model_lane: b, type: t}]"),
        ("nodes:\r\n- name: n # c\r\n  type: t\r\n", "nodes:\r\n- name: n # c\r\n  model_lane: b\r\n  type: t\r\n"),
        ("nodes: [{model_lane: &x a}, {model_lane: *x}]", None),
    ],
)
def test_a_lane_edit_keeps_the_layout(before, after):
    assert with_lane(before.encode(), 0, "b") == (after and after.encode())
