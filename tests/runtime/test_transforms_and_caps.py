"""Transforms, hidden outputs, `eval`, and the caps on loops and on runs of a class."""

import json

import pytest

from support.projects import chain, edge, node

REGISTER = """\
from mini_ork.cli.execute_handlers import register_transform

def shout(nd):
    nd.outputs["loud"].write_text(nd.inputs["say"].read_text().upper())

register_transform("shout", shout)
"""


def test_a_registered_transform_writes_its_outputs(project):
    loud = node("loud", "transform", transform="shout", outputs=[{"name": "loud", "path": "loud.txt"}])
    edges = [edge("say", "loud", "supplies_context_to")]
    project.recipe([node("say", "command", run="echo hi"), loud], edges, files={"register.py": REGISTER})
    assert project.run().text("loud.txt") == "HI\n"


def test_a_panel_reaches_its_judge_without_names_or_the_label_map(project):
    outputs = [{"name": "panel", "path": "panel.md"}, {"name": "map", "path": "map.json", "visibility": "system_only"}]
    nodes = [node(f"{name}_lens", "researcher", model_lane=f"{name}ly") for name in ("red", "blue")]
    nodes += [node("blind", "transform", transform="panel.anonymize@v1", outputs=outputs), node("synth", "reviewer")]
    pairs = (("red_lens", "blind"), ("blue_lens", "blind"), ("blind", "synth"))
    project.recipe(nodes, [edge(*pair, "supplies_context_to") for pair in pairs])
    project.script({"red_lens": "Red Lens on redly: one", "blue_lens": "blue_lens, by main: two"})
    ran = project.run()
    prompt, labels = ran.text("evidence/synth/1/prompt.md"), json.loads(ran.text("map.json"))
    red = next(label for label, source in labels.items() if source["node"] == "red_lens")
    assert f"## {red}\n\n```\n[redacted] on [redacted]: one" in prompt
    assert "[redacted], by [redacted]: two" in prompt
    assert "lens" not in prompt.lower()


def test_a_system_only_plan_reaches_no_prompt(project):
    planner = node("planner", outputs=[{"name": "plan", "path": "plan.json", "visibility": "system_only"}])
    project.recipe([planner, node("eval")], chain("planner", "eval"))
    project.script({"planner": {"reply": {"hidden": "zebra"}}, "eval": {"error": "auth"}})
    ran = project.run()
    assert "zebra" not in ran.text("evidence/eval/1/prompt.md")
    assert (ran.verdict, ran.nodes["eval"]["finish_reason"]) == ("PROVEN", "advisory")


@pytest.mark.parametrize(
    ("caps", "status", "spent"),
    [
        ({"budget_cap_per_iter_usd": 2.5}, "accepted", 8),
        ({"budget_cap_per_iter_usd": 1}, "blocked", 1),
        ({"budget_cap_total_usd": 3}, "blocked", 3),
    ],
)
def test_recursion_keeps_to_its_caps(project, caps, status, spent):
    edges = [edge("draft", "polish"), edge("polish", "draft", recursive=True)]
    nodes = [node("draft", "researcher"), node("polish", "researcher")]
    project.recipe(nodes, edges, workflow={"recursion": {"max_iterations": 3, **caps}})
    project.script({"*": [{"reply": f"take {number}", "cost_usd": 1} for number in range(5)]})
    ran = project.run()
    assert (ran.status, ran.cost_usd) == (status, spent), ran


def test_runs_of_a_class_take_turns(project):
    project.recipe([node("work", "command", run="sleep 1")], task_class={"max_parallel_runs": 1})
    processes = [project.spawn("run", "job", "-m", "Go") for _ in range(2)]
    said = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert "max_parallel_runs is 1" in said
    first, second = project.sql("SELECT started_at, ended_at FROM attempts WHERE step = 'work' ORDER BY started_at")
    assert first[1] <= second[0]
