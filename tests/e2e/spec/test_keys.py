"""Recipe keys and command lines of the public interface that no test of one feature comes by."""

import json
import re
import runpy
import subprocess
import sys
from itertools import pairwise

import pytest

from support.projects import SHARED, Ran, chain, edge, node
from support.shipped import APPROVE

NOTES = dict.fromkeys(("cost_model", "runtime_model", "heterogeneity", "kickoff_shape", "acceptance_criteria"), "Some.")


def findings(project, *options):
    done = project.cli("validate", "--format", "json", *options)
    return done.returncode, json.loads(done.stdout)["findings"]


def test_notes_nulls_and_own_keys_are_accepted_in_silence(project):
    common = {**NOTES, "version": 1, "description": None, "tags": ["a"], "x-mine": 1}
    idle = node("idle", "command", run="true", model_lane="none", prompt_ref="prompts/any.md", gates=None)
    keys = {
        "task_class": {**common, "task_class": "job"},
        "workflow": common,
        "contract": {**common, "risk_class": "x"},
    }
    project.recipe([idle], **keys)
    assert findings(project, "--strict") == (0, [])
    assert project.run().verdict == "PROVEN"


def test_each_key_without_behaviour_gets_a_warning(project):
    loop = {"convergence_check": "a", "divergence_kill": "b"}
    human = {"human_decision_artifact": "a", "selected_option_artifact": "b"}
    contract, task_class = {"publish_modes": ["a"], "verdict_schema": {}}, {"human_decision_required": True}
    nodes = [node("researcher", skills=["a"], tools={"mcp": {"a": 1}})]
    workflow = {**human, "recursion": {"max_iterations": 2, **loop}}
    project.recipe(nodes, workflow=workflow, contract=contract, task_class=task_class)
    code, found = findings(project)
    named = {each["message"].split('"')[1] for each in found if each["rule"] == "unsupported-key"}
    assert (code, named) == (0, {*loop, *human, *contract, *task_class, "skills", "mcp"})
    assert list(found[0]) == ["file", "line", "column", "severity", "rule", "message", "fix"]
    assert findings(project, "--strict")[0] == 1


def test_a_task_class_may_name_its_other_files(project):
    names = {"artifact_contract_ref": "terms.yaml", "default_workflow": "graph.yaml"}
    folder = project.recipe([node("idle", "command", run="true")], task_class=names)
    (folder / "artifact_contract.yaml").rename(folder / "terms.yaml")
    (folder / "workflow.yaml").rename(folder / "graph.yaml")
    assert project.cli("compile").returncode == 0
    module = [sys.executable, folder / "run.py", project.write("kickoff.md", "Go"), "--json"]
    assert Ran(subprocess.run(module, cwd=project.path, capture_output=True, text=True)).verdict == "PROVEN"
    (folder / "terms.yaml").write_text((folder / "terms.yaml").read_text().replace("composite", "data"))
    assert subprocess.run(module, cwd=project.path, capture_output=True).returncode == 2


def test_a_required_artifact_that_is_missing_fails_before_the_chain(project):
    project.recipe([node("idle", "command", run="true")], contract={"required_artifacts": ["a.md"]})
    project.write("recipes/job/verifiers/check.sh", "cat a.md")
    ran = project.run()
    assert (ran.verdict, ran.results) == ("REFUTED", {"check": "skipped"}) and "a.md" in ran.cause["detail"]


def test_every_forward_edge_makes_its_target_wait(project):
    kinds = ["depends_on", "verifies", "blocks", "verifies_user_choice", "supplies_context_to"]
    names = [f"n{index}" for index in range(len(kinds) + 1)]
    nodes = [node(name, "command", run="true") for name in reversed(names)]
    project.recipe(nodes, [edge(*pair, kind) for pair, kind in zip(pairwise(names), kinds, strict=True)])
    ran = project.run()
    assert ran.verdict == "PROVEN"
    assert [row[0] for row in project.sql("SELECT step FROM attempts ORDER BY started_at")] == [*names, "accept"]


def test_the_wait_between_attempts_grows_up_to_its_limit(project):
    retry = {"max_attempts": 4, "initial_interval": 0.02, "backoff_factor": 20, "max_interval": 0.5, "jitter": False}
    project.recipe([node("researcher", retry=retry)])
    project.script({"researcher": [{"error": "server"}]})
    assert project.run().ending == (3, "unverified", "UNVERIFIED")
    waits = [late - early for (early,), (late,) in pairwise(project.sql("SELECT at FROM costs ORDER BY id"))]
    assert len(waits) == 3 and waits[1] >= 0.4 and 0.5 <= waits[2] < 8


def test_a_kickoff_on_stdin_and_the_result_as_verdict_json(project):
    project.recipe([node("researcher"), node("publisher")], chain("researcher", "publisher"))
    project.script({})
    env = {"MO_ROUTING_POLICY": "workflow_default"}
    done = project.cli("run", "job", "-", "--json", "--jobs", 1, input="Count the sheep", env=env)
    result, ran = json.loads(done.stdout), Ran(done)
    assert result == json.loads(ran.text("verdict.json")) and "sheep" in ran.text("kickoff.md")
    assert set(result) >= {"run_id", "run_dir", "status", "verdict", "cost_usd", "branch", "nodes", "levels"}
    assert set(ran.nodes["researcher"]) >= {"status", "finish_reason", "attempts"}
    assert set(ran.verifiers[0]) >= {"name", "result", "evidence"}


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real recipes are not here")
@pytest.mark.parametrize(
    ("recipe", "plan"),
    [
        ("research-synthesis", {"question": "Why?", "angles": {"cost": ["a"]}, "must_cover": ["b"]}),
        ("bug-audit-cmgk", {"objective": "Audit", "areas": [{"name": "io", "globs": ["*.txt"]}], "severity": "high"}),
        ("refactor-audit", {"goal": "Audit", "steps": [{"lens": "cost", "looks_at": ["app.txt"]}], "limits": None}),
    ],
)
def test_a_real_recipe_runs_on_a_plan_with_keys_of_its_own(project, recipe, plan):
    runpy.run_path(str(SHARED / "tools/fill_recipes.py"))["main"](project.path / "recipes")
    prompt = re.search(r"prompt_ref: *([\w/.-]+)", (project.path / "recipes" / recipe / "workflow.yaml").read_text())[1]
    project.write(f"recipes/{recipe}/{prompt}", f"Reply with JSON in this form:\n{json.dumps(plan)}\n")
    project.script({"planner": [json.dumps(plan)], "synthesizer": ["# Findings"], "reviewer": [APPROVE]})
    ran = project.run(recipe=recipe)
    assert (ran.ending, ran.nodes["planner"]["finish_reason"]) == ((0, "published", "PROVEN"), "succeeded"), ran
    assert json.loads(ran.text("plan.json")) == plan
    (shown,) = ran.dir.glob("evidence/glm_lens/*/prompt*.md")
    assert all(key in shown.read_text() for key in plan)
